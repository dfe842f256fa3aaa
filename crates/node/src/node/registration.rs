//! Keeps each node's Node object and Lease in the API.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use coracle_client::{Client, Context, Next, PatchKind, Queue, ignore_not_found, keep_alive};
use coracle_model::node::SIMULATED;
use coracle_model::resource::{LEASES, NODES};
use coracle_model::{Condition, MicroTime, ObjectKey, Str, Time};
use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Cluster, Node, NodeView, extended};
use crate::pressure::Shortage;

const LEASE_SECONDS: u32 = 40;
const RENEWAL: Duration = Duration::from_secs(10);
/// Writes at once, so that many share one sync of the store.
const CONCURRENCY: usize = 256;

pub async fn start(nodes: &Arc<HashMap<Str, Arc<Node>>>, cluster: &Cluster, context: Context) -> anyhow::Result<()> {
    cluster.nodes.synced().await;
    let registrations: Vec<_> = nodes.values().map(|node| register(node.clone(), context.client.clone())).collect();
    let revisions: Vec<_> = futures::stream::iter(registrations).buffer_unordered(CONCURRENCY).try_collect().await?;
    cluster.nodes.reached(revisions.into_iter().max().unwrap_or_default()).await;
    for old in cluster.nodes.all() {
        if old.metadata.labels.contains_key(SIMULATED) && !nodes.contains_key(&old.metadata.name) {
            let removed = ignore_not_found(context.client.delete(NODES, &old.metadata).await);
            removed.context("removing a simulated node of an earlier run")?;
        }
    }

    let queue = Queue::<Str>::default();
    let own = nodes.clone();
    queue.follow(&cluster.nodes, move |view| own.get(&view.metadata.name).map(|node| node.identity.name.clone()));
    for node in nodes.values() {
        let Some(host) = &node.host else { continue };
        tokio::spawn(follow(host.pressure.subscribe(), queue.clone(), node.identity.name.clone()));
        if let Some(trouble) = node.runtime.trouble() {
            tokio::spawn(follow(trouble, queue.clone(), node.identity.name.clone()));
        }
    }
    let (nodes, owner) = (nodes.clone(), context.client.clone());
    let keep = move |name: Str| keep_up(nodes.get(&name).cloned(), owner.clone());
    tokio::spawn(async move { keep_alive("node-status", || queue.run(&context, CONCURRENCY, keep.clone())).await });
    Ok(())
}

async fn follow<T>(mut state: watch::Receiver<T>, queue: Queue<Str>, node: Str) {
    while state.changed().await.is_ok() {
        queue.add(node.clone());
    }
}

/// Returns the revision of its last write. `owner` sets the labels and taints that a node may not set on itself.
async fn register(node: Arc<Node>, owner: Client) -> anyhow::Result<u64> {
    let (identity, old) = (&node.identity, node.view());
    let mut status = identity.status(&*node.runtime, node.host.is_some());
    status["conditions"] = json!(conditions(&node, old.as_deref()));
    if node.host.is_some() && node.cluster.ranges.underlay().is_some() {
        status["daemonEndpoints"] = json!({"kubeletEndpoint": {"Port": crate::NODE_PORT}});
    }
    let written = async {
        let Some(old) = old else {
            let metadata = json!({"name": identity.name, "labels": identity.labels});
            let spec = json!({"taints": identity.taint.as_slice()});
            return Ok(owner
                .create(NODES, "", json!({"metadata": metadata, "spec": spec, "status": status}))
                .await?
                .revision);
        };
        let others = old.spec.taints.iter().filter(|taint| taint.key != SIMULATED);
        let taints: Vec<_> = others.chain(&identity.taint).collect();
        let mut patch = json!({"metadata": {"labels": identity.labels}});
        // A joined node may not write taints, and others change them as it starts.
        if !taints.iter().copied().eq(&old.spec.taints) {
            patch["spec"] = json!({"taints": taints});
        }
        let labelled = owner.patch(NODES, &old.metadata.key(), PatchKind::Merge, patch).await?;
        anyhow::Ok(node.write_status(status).await?.max(labelled.revision))
    };
    let revision = written.await.with_context(|| format!("registering node {}", node.name()))?;
    node.note("Starting", "Starting kubelet.");
    note_readiness(&node);
    Ok(revision)
}

fn fault(node: &Node) -> Option<String> {
    node.runtime_trouble().or_else(|| node.network_fault())
}

fn note_readiness(node: &Node) {
    let state = if fault(node).is_none() { "NodeReady" } else { "NodeNotReady" };
    node.note(state, format!("Node {} status is now: {state}", node.name()));
}

fn conditions(node: &Node, old: Option<&NodeView>) -> Vec<Condition> {
    let (now, shortages) = (Time::now(), node.shortages());
    let pressures = Shortage::ALL.map(|shortage| {
        let holds = shortages.contains(&shortage);
        let (state, message) = shortage.wording(holds);
        Condition::new(
            shortage.condition(),
            holds,
            &format!("KubeletHas{state}"),
            format!("kubelet has {message}"),
            now,
        )
    });
    let ready = match fault(node) {
        Some(fault) => Condition::new("Ready", false, "KubeletNotReady", fault, now),
        None => Condition::new("Ready", true, "KubeletReady", "kubelet is posting ready status", now),
    };
    let dated = |condition: Condition| {
        let same = old.and_then(|old| old.condition(&condition.kind)).filter(|old| old.status == condition.status);
        let last_transition_time = same.map_or(Some(now), |same| same.last_transition_time);
        Condition { last_transition_time, last_heartbeat_time: Some(now), ..condition }
    };
    pressures.into_iter().chain([ready]).map(dated).collect()
}

async fn keep_up(node: Option<Arc<Node>>, owner: Client) -> anyhow::Result<Next> {
    let Some(node) = node else { return Ok(Next::Idle) };
    let Some(view) = node.view() else {
        // Deleting a simulated node is how to rehearse losing one.
        if let Some(host) = &node.host {
            *node.lease.lock() = None;
            register(node.clone(), owner).await?;
            host.images.changed.notify_one();
        }
        return Ok(Next::Idle);
    };
    let allocatable = extended::allocatable_changes(&node, &view);
    if !allocatable.is_empty() {
        node.write_status(json!({"allocatable": allocatable})).await?;
    }
    let wanted = conditions(&node, Some(&view));
    let is_stale = |wanted: &Condition| {
        view.condition(&wanted.kind).is_none_or(|old| (&old.status, &old.message) != (&wanted.status, &wanted.message))
    };
    let is_stale = wanted.iter().any(is_stale);
    // The Lease goes first, or whoever marked the node as silent would do so again.
    if is_stale || until_renewal(&node).is_zero() {
        let now = Instant::now();
        renew_lease(&node, &view).await.context("renewing the node's Lease")?;
        *node.lease.lock() = Some(now);
    }
    if is_stale {
        node.write_status(json!({"conditions": wanted})).await?;
        if node.host.is_some() && view.is_ready() == fault(&node).is_some() {
            note_readiness(&node);
        }
    }
    Ok(Next::After(until_renewal(&node)))
}

fn until_renewal(node: &Node) -> Duration {
    node.lease.lock().map_or(Duration::ZERO, |renewed| RENEWAL.saturating_sub(renewed.elapsed()))
}

async fn renew_lease(node: &Node, view: &NodeView) -> anyhow::Result<()> {
    let key = ObjectKey::new("kube-node-lease", node.name());
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": key.name, "uid": view.metadata.uid});
    let lease = json!({
        "metadata": {"name": key.name, "ownerReferences": [owner]},
        "spec": {"holderIdentity": key.name, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": MicroTime::now()},
    });
    if ignore_not_found(node.client.patch(LEASES, &key, PatchKind::Merge, lease.clone()).await)?.is_none() {
        node.client.create(LEASES, &key.namespace, lease).await?;
    }
    Ok(())
}
