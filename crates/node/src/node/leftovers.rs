//! Sorts what an earlier run of the daemon left: pods that are still wanted are adopted, and the rest is removed.

use std::fs;
use std::sync::Arc;

use coracle_model::Str;
use coracle_model::pod::Role;
use coracle_runtime::{Container, Exit, Sandbox, SandboxId};
use foldhash::{HashMap, HashSet};

use super::{Node, PodView};
use crate::life::Found;
use crate::pod::ground;
use crate::retry::persist;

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
        let is_finished = |pod: &PodView| !pod.is_active() || has_ended_in(pod, &sandbox, &containers);
        let is_usable = wanted.get(sandbox.pod.uid.as_str()).is_some_and(|pod| sandbox.ready || is_finished(pod));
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
    Ok(())
}

/// The daemon may have been killed after it stopped a finished pod's sandbox, and before it told the API.
fn has_ended_in(pod: &PodView, sandbox: &Sandbox, all: &[Container]) -> bool {
    let is_final = |exit: &Exit| match pod.spec.restart_policy.as_str() {
        "Never" => !exit.lost,
        policy => policy == "OnFailure" && exit.code == 0,
    };
    pod.spec.containers.iter().filter(|spec| spec.role == Role::Main).all(|spec| {
        let mut runs = all.iter().filter(|run| run.sandbox == sandbox.id && spec.name == run.name);
        runs.any(|run| run.exit.as_ref().is_some_and(is_final))
    })
}

/// Once the node has been offered its pods: removes what belongs to none, also to one that left the API meanwhile.
pub fn remove_unclaimed(node: &Arc<Node>) -> anyhow::Result<()> {
    let Some(host) = &node.host else { return Ok(()) };
    let folders = host.folders("");
    let entries = fs::read_dir(&folders.disk)?.chain(fs::read_dir(&folders.memory)?).flatten();
    let uids = entries.filter_map(|entry| entry.file_name().into_string().ok()).chain(host.plugins.holders());
    let mut found = std::mem::take(&mut *host.found.lock());
    let mut unclaimed: HashSet<Str> = uids.map(Str::from).chain(found.keys().cloned()).collect();
    unclaimed.retain(|uid| !node.pods.lock().contains_key(uid));
    for uid in unclaimed {
        let (node, sandbox) = (node.clone(), found.remove(&uid).and_then(|found| found.sandbox));
        tokio::spawn(async move {
            if let Some(sandbox) = sandbox {
                persist("unlinking a pod", || node.network.detach(&uid)).await;
                persist("removing a sandbox", || node.runtime.remove_sandbox(&sandbox.id)).await;
            }
            ground::remove_files(&node, &uid).await;
        });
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
