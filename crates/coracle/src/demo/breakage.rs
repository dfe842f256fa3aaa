//! Breaks the demo's rollout, and has `coracle why` explain it.

use std::time::Duration;

use anyhow::{Context, Result};
use coracle_client::{Access, Client, PatchKind};
use coracle_model::ObjectKey;
use coracle_model::resource::DEPLOYMENTS;
use coracle_why::{Cluster, Inquiry, Subject, Target, Verdict};
use serde_json::json;

use super::{NAME, NAMESPACE, PATIENCE};
use crate::output::say;

pub async fn break_and_explain(client: &Client, access: Access) -> Result<()> {
    say(format!("\nNow an update with a slip in it, a memory limit of 64m:\n\n$ coracle why deploy/{NAME}"));
    let container = json!({"name": NAME, "resources": {"limits": {"memory": "64m"}}});
    let slip = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
    let key = ObjectKey::new(NAMESPACE, NAME);
    client.patch(DEPLOYMENTS, &key, PatchKind::Strategic, slip).await.context("updating the Deployment")?;

    let cluster = Cluster::new(access, PATIENCE)?;
    let inquiry = Inquiry {
        subject: Subject::Target(Target { resource: DEPLOYMENTS, name: Some(NAME.into()) }),
        namespace: NAMESPACE.into(),
        sends_requests: true,
        request_path: None,
    };
    loop {
        let reports = cluster.diagnose(&inquiry).await?;
        if let Some(report) = reports.0.iter().find(|report| report.verdict == Verdict::Stopped) {
            say(crate::why::style().report(report).trim_end());
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
