//! Notices that a container has ended, and records why, with its last lines.

use std::sync::Arc;
use std::time::Duration;

use coracle_client::{Client, NodeGateway, full_body};
use coracle_model::ending::{self, EndedBy, Ending};
use coracle_model::pod::{ContainerStatus, Pod};
use coracle_model::resource::SECRETS;
use coracle_model::{ObjectKey, Str};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::{Entry, Hop, HopState, Journal, Secrets};

const LOG_LINES: usize = 10;
const LOG_PATIENCE: Duration = Duration::from_secs(5);
/// When more containers than this end at once, the rest are recorded without their lines.
const READS_AT_ONCE: usize = 256;

pub(crate) struct End {
    container: Str,
    detail: String,
    state: HopState,
    /// Whether the status has moved on, so that the run is the previous one.
    is_previous: bool,
}

/// A status may skip from one run to the next, and only the node's note tells of a first run that was never seen.
pub(crate) fn between(old: &Pod, new: &Pod) -> Vec<End> {
    let noted = |pod: &Pod| pod.metadata.annotations.get(ending::ANNOTATION).map(ending::parse).unwrap_or_default();
    let (noted_before, noted) = (noted(old), noted(new));
    let end_of = |status: &ContainerStatus| {
        let before = old.container_statuses.iter().find(|before| before.name == status.name);
        let ending = noted.get(&status.name);
        let has_ended = match ending {
            Some(ending) => noted_before.get(&status.name).is_none_or(|old| old.container_id != ending.container_id),
            None => has_ended_plainly(before, status),
        };
        has_ended.then(|| describe(new, status, ending))
    };
    new.container_statuses.iter().filter_map(end_of).collect()
}

fn has_ended_plainly(before: Option<&ContainerStatus>, now: &ContainerStatus) -> bool {
    // This is what the node says of a container that never started.
    if now.terminated.as_ref().is_some_and(|end| end.reason == "ContainerStatusUnknown") {
        return false;
    }
    let Some(before) = before else { return now.terminated.is_some() };
    let has_restarted = now.restart_count > before.restart_count;
    if before.running {
        return !now.running || has_restarted;
    }
    !now.running && (has_restarted || (now.terminated.is_some() && before.terminated.is_none()))
}

fn describe(pod: &Pod, status: &ContainerStatus, ending: Option<&Ending>) -> End {
    let code = ending.map(|ending| ending.exit_code).or(status.terminated.as_ref().map(|end| end.exit_code));
    let (state, how) = match ending.map(|ending| ending.by) {
        None if pod.metadata.is_deleting() => (HopState::NotReached, "stopped"),
        None => (HopState::NotReached, "exited"),
        Some(EndedBy::Itself) => (HopState::Stopped, "exited"),
        Some(EndedBy::OutOfMemory) => (HopState::Stopped, "ran out of memory and was killed"),
        Some(EndedBy::LivenessProbe) => (HopState::Stopped, "was killed by its liveness probe"),
        Some(EndedBy::StartupProbe) => (HopState::Stopped, "was killed by its startup probe"),
        Some(EndedBy::PostStartHook) => (HopState::Stopped, "was killed for its failed postStart hook"),
        Some(EndedBy::Eviction) => (HopState::Stopped, "was evicted"),
        Some(EndedBy::Deadline) => (HopState::Stopped, "was killed at the pod's deadline"),
        Some(EndedBy::NodeRestart) => (HopState::Stopped, "ended with a restart of its node"),
        Some(EndedBy::Deletion | EndedBy::Update | EndedBy::PodFinished) => {
            (HopState::Stopped, "did not stop within its grace period and was killed")
        }
    };
    let memory = ending.filter(|ending| ending.by == EndedBy::OutOfMemory).and_then(|ending| ending.memory_limit);
    let limit = memory.map(|limit| format!(", limit {limit}")).unwrap_or_default();
    End {
        detail: format!("{} {how} (status {}{limit})", status.name, code.unwrap_or_default()),
        container: status.name.clone(),
        is_previous: status.terminated.is_none(),
        state,
    }
}

#[derive(Clone)]
pub(crate) struct LastWords {
    journal: Arc<Journal>,
    client: Client,
    nodes: Arc<dyn NodeGateway>,
    reads: Arc<Semaphore>,
}

impl LastWords {
    pub fn new(journal: Arc<Journal>, client: Client, nodes: Arc<dyn NodeGateway>) -> Self {
        Self { journal, client, nodes, reads: Arc::new(Semaphore::new(READS_AT_ONCE)) }
    }

    /// A container that stops when its pod is deleted has nothing to explain, so its log is not read.
    pub fn record(&self, pod: &Pod, end: End) {
        let entry = Entry::new("Pod", &pod.metadata, Hop::Container, end.state, end.detail.as_str());
        let is_routine = end.state != HopState::Stopped && pod.metadata.is_deleting();
        let Some(turn) = self.reads.clone().try_acquire_owned().ok().filter(|_| !is_routine) else {
            return self.journal.add(entry);
        };
        let (this, node, spec, key) = (self.clone(), pod.node_name.clone(), pod.spec.clone(), pod.metadata.key());
        tokio::spawn(async move {
            let log = tokio::time::timeout(LOG_PATIENCE, this.read(&node, &key, &spec.secrets, &end)).await;
            this.journal.add(Entry { log: log.ok().flatten().unwrap_or_default(), ..entry });
            drop(turn);
        });
    }

    async fn read(&self, node: &str, pod: &ObjectKey, secret_names: &[Str], end: &End) -> Option<Vec<String>> {
        let query = format!("tailLines={LOG_LINES}&limitBytes={}&previous={}", Secrets::LOG_BYTES, end.is_previous);
        let path = format!("/containerLogs/{pod}/{}?{query}", end.container);
        let request = http::Request::get(path).body(full_body("")).ok()?;
        let response = self.nodes.serve(node, request).await.ok().filter(|response| response.status().is_success())?;
        let log = response.into_body().collect().await.ok()?.to_bytes();
        let mut secrets: Vec<Value> = Vec::new();
        // Without every Secret, the lines cannot be made safe.
        for name in secret_names {
            secrets.push(self.client.get(SECRETS, &ObjectKey::new(&pod.namespace, name)).await.ok()?);
        }
        Some(Secrets::of(&secrets).log_lines(&String::from_utf8_lossy(&log)))
    }
}
