//! Whether the runtime and its network are ready. CRI has no call that waits for a change in that.

use std::sync::Arc;
use std::time::Duration;

use coracle_grpc::{Status, within};

use super::{Cri, api};

const WHILE_WELL: Duration = Duration::from_secs(5);
const WHILE_ILL: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(30);

impl Cri {
    pub(super) async fn status(&self) -> Result<api::Status, Status> {
        within(PATIENCE, self.channel.call("/runtime.v1.RuntimeService/Status", ())).await
    }

    pub(super) async fn check_health(&self) {
        let trouble = trouble_in(self.status().await.ok());
        self.trouble.send_if_modified(|known| std::mem::replace(known, trouble.clone()) != trouble);
    }

    pub(super) async fn follow_health(self: Arc<Self>) {
        loop {
            if self.trouble.borrow().is_some() {
                tokio::time::sleep(WHILE_ILL).await;
            } else {
                let _ = tokio::time::timeout(WHILE_WELL, self.doubt.notified()).await;
            }
            self.check_health().await;
        }
    }
}

/// In the kubelet's words.
fn trouble_in(status: Option<api::Status>) -> Option<String> {
    let conditions = status.and_then(|status| status.status).unwrap_or_default().conditions;
    let find = |kind: &str| conditions.iter().find(|condition| condition.kind == kind);
    if !find("RuntimeReady").is_some_and(|runtime| runtime.holds) {
        return Some("container runtime is down".into());
    }
    let api::Condition { reason, message, .. } = find("NetworkReady").filter(|network| !network.holds)?;
    Some(format!("container runtime network not ready: NetworkReady=false reason:{reason} message:{message}"))
}
