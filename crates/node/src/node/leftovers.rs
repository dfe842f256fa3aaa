//! Sorts what an earlier run of the daemon left: pods that are still wanted are adopted, and the rest is removed.

use std::fs;
use std::sync::Arc;

use coracle_model::Str;
use coracle_runtime::{Container, Sandbox, SandboxId};
use foldhash::{HashMap, HashSet};

use super::Node;
use crate::life::Found;
use crate::pod::ground;

pub async fn adopt(node: &Arc<Node>) -> anyhow::Result<()> {
    let Some(host) = &node.host else { return Ok(()) };
    host.plugins.resume(node).await?;
    let pods = node.cluster.pods.all();
    let own = pods.iter().filter(|pod| pod.node_name == node.name());
    let wanted: HashMap<_, _> = own.map(|pod| (pod.local_uid(), pod)).collect();
    let (sandboxes, containers) = tokio::try_join!(node.runtime.sandboxes(), node.runtime.containers())?;

    let mut found = HashMap::<Str, Found>::default();
    let mut unwanted = Vec::<SandboxId>::new();
    for sandbox in sandboxes {
        // A finished pod keeps its stopped sandbox, for the logs.
        let is_usable = wanted.get(sandbox.pod.uid.as_str()).is_some_and(|pod| sandbox.ready || !pod.is_active());
        if is_usable && !found.contains_key(sandbox.pod.uid.as_str()) {
            found.insert(sandbox.pod.uid.as_str().into(), with_containers(sandbox, &containers));
        } else {
            unwanted.push(sandbox.id);
        }
    }
    for uid in node.network.attached().iter().filter(|uid| !found.contains_key(uid.as_str())) {
        node.network
            .detach(uid)
            .await
            .unwrap_or_else(|error| tracing::warn!("unlinking a pod of an earlier run: {error}"));
    }
    // Before any pod starts, so that a container never runs beside its own successor.
    for removed in futures::future::join_all(unwanted.iter().map(|id| node.runtime.remove_sandbox(id))).await {
        removed.unwrap_or_else(|error| tracing::warn!("removing a sandbox of an earlier run: {error}"));
    }
    *host.found.lock() = found;

    let folders = host.folders("");
    let entries = fs::read_dir(&folders.disk)?.chain(fs::read_dir(&folders.memory)?).flatten();
    let uids = entries.filter_map(|entry| entry.file_name().into_string().ok()).chain(host.plugins.holders());
    for uid in uids.filter(|uid| !wanted.contains_key(uid.as_str())).collect::<HashSet<_>>() {
        let node = node.clone();
        tokio::spawn(async move { ground::remove_files(&node, &uid).await });
    }
    Ok(())
}

/// What the runtime has of one pod, for a task that starts again.
pub async fn of_pod(node: &Node, uid: &str) -> coracle_runtime::Result<Found> {
    let (sandboxes, containers) = tokio::try_join!(node.runtime.sandboxes(), node.runtime.containers())?;
    let newest =
        sandboxes.into_iter().filter(|sandbox| sandbox.pod.uid == uid).max_by_key(|sandbox| sandbox.created_at);
    Ok(newest.map(|sandbox| with_containers(sandbox, &containers)).unwrap_or_default())
}

fn with_containers(sandbox: Sandbox, all: &[Container]) -> Found {
    let containers = all.iter().filter(|container| container.sandbox == sandbox.id).cloned().collect();
    Found { sandbox: Some(sandbox), containers }
}
