//! Gives each Node a part of the pod range, as `spec.podCIDR`.

use std::collections::HashMap;
use std::sync::Arc;

use coracle_client::{Cache, Context, Next, PatchKind, Queue};
use coracle_model::node::{Node, SIMULATED};
use coracle_model::resource::NODES;
use coracle_model::resources::PODS;
use coracle_model::{ObjectKey, Str};
use ipnet::Ipv4Net;
use parking_lot::Mutex;
use serde_json::json;

use crate::Ranges;
use crate::ranges::overlap;

/// By name, so that a node that is deleted while it runs, and so registers again, keeps its pods' addresses.
type Former = Arc<Mutex<HashMap<Str, Ipv4Net>>>;

/// Only one process of a cluster may run it at a time.
pub async fn assign_ranges(context: Context, ranges: Ranges) {
    let (nodes, queue, former) = (context.cache::<Node>(NODES), Queue::default(), Former::default());
    let remembered = former.clone();
    nodes.subscribe(move |old, new| {
        let Some((gone, range)) = old.filter(|_| new.is_none()).and_then(|old| Some((old, range_of(old)?))) else {
            return;
        };
        let mut former = remembered.lock();
        former.retain(|_, earlier| !overlap(*earlier, range));
        former.insert(gone.metadata.name.clone(), range);
    });
    queue.follow(&nodes, |node| Some(node.metadata.key()));
    let shared = context.clone();
    let reconcile = move |key| assign(shared.clone(), nodes.clone(), former.clone(), ranges, key);
    // With one worker, each choice sees the one before.
    queue.run(&context, 1, reconcile).await;
}

pub(super) fn range_of(node: &Node) -> Option<Ipv4Net> {
    node.spec.pod_cidr.parse().ok()
}

async fn assign(
    context: Context,
    nodes: Cache<Node>,
    former: Former,
    ranges: Ranges,
    key: ObjectKey,
) -> anyhow::Result<Next> {
    let Some(node) = nodes.get(&key) else { return Ok(Next::Idle) };
    let (meta, pods) = (&node.metadata, node.status.allocatable.get(PODS));
    if !node.spec.pod_cidr.is_empty() || pods <= 0 || meta.labels.contains_key(SIMULATED) {
        return Ok(Next::Idle);
    }
    let taken: Vec<_> = nodes.all().iter().filter_map(|node| range_of(node)).collect();
    let Some(range) = choose(&ranges, &taken, former.lock().get(&meta.name).copied(), pods) else {
        let message =
            format!("no range for {pods} pods is free in {}: delete a Node, or lower --max-pods", ranges.pods());
        context.recorder.warning(meta.object_ref(NODES), "CIDRNotAvailable", &message);
        anyhow::bail!(message);
    };
    let patch = json!({"metadata": {"uid": meta.uid}, "spec": {"podCIDR": range, "podCIDRs": [range]}});
    context.client.patch(NODES, &key, PatchKind::Merge, patch).await?;
    Ok(Next::Idle)
}

/// A /24, or more if the node's pods and those that are just leaving need it, but at most a quarter of the whole.
fn choose(ranges: &Ranges, taken: &[Ipv4Net], former: Option<Ipv4Net>, pods: i64) -> Option<Ipv4Net> {
    let pods = pods.clamp(1, 1 << 24).unsigned_abs();
    let bits = (pods + pods / 4 + 8).next_power_of_two().ilog2() as u8;
    let prefix = (32 - bits).min(24).max(ranges.pods().prefix_len() + 2);
    let is_free = |range: &Ipv4Net| !taken.iter().chain([&ranges.load_balancers()]).any(|own| overlap(*own, *range));
    former.into_iter().chain(ranges.pods().subnets(prefix).ok()?).find(is_free)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_free_and_large_enough() {
        let net = |text: &str| text.parse::<Ipv4Net>().unwrap();
        let (ranges, taken) = (Ranges::default(), [net("10.244.0.0/24")]);
        assert_eq!(choose(&ranges, &taken, None, 110), Some(net("10.244.1.0/24")));
        assert_eq!(choose(&ranges, &taken, None, 500), Some(net("10.244.4.0/22")));
        assert_eq!(choose(&ranges, &taken, Some(net("10.244.7.0/24")), 110), Some(net("10.244.7.0/24")));
        assert_eq!(choose(&ranges, &taken, Some(taken[0]), 110), Some(net("10.244.1.0/24")));
        assert_eq!(choose(&ranges, &[net("10.244.0.0/17"), net("10.244.128.0/18")], None, i64::MAX), None);
    }
}
