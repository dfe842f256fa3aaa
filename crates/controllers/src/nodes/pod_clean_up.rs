//! Removes the pods that no node will: those whose node is gone, and finished ones when there are too many.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use coracle_client::{Cache, Context, Queue};
use coracle_model::node::Node;
use coracle_model::pod::Pod;
use coracle_model::resource::{NODES, PODS};
use coracle_model::{ObjectKey, Str, Time};
use itertools::Itertools;
use parking_lot::Mutex;

use super::{OUT_OF_SERVICE, PodsByNode, disruption};
use crate::lookup::Filtered;
use crate::plan::{Plan, Write, plan_for_cluster, plan_queued};
use crate::workload::pods::set_conditions;

/// A node that is deleted may register again.
const RETURN_SECONDS: i64 = 40;
/// Finished pods past the threshold are removed together, since finding the oldest reads them all.
const GATHERING: Duration = Duration::from_secs(5);

fn is_out_of_service(node: &Node) -> bool {
    !node.is_ready() && node.spec.taints.iter().any(|taint| taint.key == OUT_OF_SERVICE)
}

pub async fn run(context: Context, threshold: usize) {
    let pods = context.cache::<Pod>(PODS);
    tokio::join!(remove_stranded(&context, &pods), remove_finished(&context, &pods, threshold));
}

async fn remove_stranded(context: &Context, pods: &Cache<Pod>) {
    let (nodes, queue) = (context.cache::<Node>(NODES), Queue::default());
    // Until the nodes are listed, every pod would seem to have lost its own.
    nodes.synced().await;
    let (started, deleted) = (Time::now(), Arc::new(Mutex::new(HashMap::<Str, Time>::new())));
    let (noting, by_node, affected) = (deleted.clone(), PodsByNode::new(pods), queue.clone());
    nodes.subscribe(move |old, new| {
        let Some(node) = new.or(old).filter(|_| new.is_none_or(|new| is_out_of_service(new))) else { return };
        if new.is_none() {
            let (mut deleted, now) = (noting.lock(), Time::now());
            deleted.retain(|_, when| when.plus_seconds(RETURN_SECONDS) > now);
            deleted.insert(node.metadata.name.clone(), now);
        }
        by_node.on(&node.metadata.name).iter().for_each(|pod| affected.add(pod.metadata.key()));
    });
    let known = nodes.clone();
    queue.follow(pods, move |pod| {
        let is_stranded = match pod.is_bound().then(|| known.get(&ObjectKey::cluster(&pod.node_name))) {
            None => pod.metadata.is_deleting(),
            Some(node) => node.is_none_or(|node| is_out_of_service(&node)),
        };
        is_stranded.then(|| pod.metadata.key())
    });
    plan_queued(context, pods, &queue, move |pod, now| {
        let missing_since = deleted.lock().get(&pod.node_name).copied().unwrap_or(started);
        plan(pod, nodes.named("", &pod.node_name).as_deref(), missing_since, now)
    })
    .await;
}

fn plan(pod: &Pod, node: Option<&Node>, missing_since: Time, now: Time) -> Plan {
    let given_up_at = missing_since.max(pod.metadata.creation_timestamp).plus_seconds(RETURN_SECONDS);
    let causes = match node {
        None if pod.is_bound() && given_up_at > now => return Plan::waking_at(given_up_at),
        None if pod.is_bound() => vec![disruption("DeletionByPodGC", "PodGC: node no longer exists", now)],
        _ if pod.metadata.is_deleting() && node.is_none_or(is_out_of_service) => Vec::new(),
        _ => return Plan::default(),
    };
    // A finalizer may keep the pod, and its owner needs to see that it has ended.
    let mut plan = Plan::of((!pod.is_finished()).then(|| set_conditions(pod, &causes).with("status.phase", "Failed")));
    plan.then();
    plan.write_all((pod.metadata.deletion_grace_period_seconds != Some(0)).then(|| delete_now(pod)));
    plan
}

fn delete_now(pod: &Pod) -> Write {
    Write::delete(PODS, &pod.metadata).with("gracePeriodSeconds", 0)
}

async fn remove_finished(context: &Context, pods: &Cache<Pod>, threshold: usize) {
    if threshold == 0 {
        return;
    }
    let finished = Filtered::new(pods, |pod| pod.is_finished() && !pod.metadata.is_deleting());
    let queue = Queue::default();
    let (counted, due) = (finished.clone(), queue.clone());
    pods.subscribe(move |_, new| {
        if new.is_some_and(|pod| pod.is_finished()) && counted.count() > threshold {
            due.add_after((), GATHERING);
        }
    });
    plan_for_cluster(context, &queue, move || past_threshold(&finished.all(), threshold)).await;
}

/// Evicted pods go first, then the oldest.
fn past_threshold(finished: &[Arc<Pod>], threshold: usize) -> Plan {
    let in_order = finished.iter().sorted_by_key(|pod| (pod.reason != "Evicted", pod.metadata.creation_timestamp));
    Plan::of(in_order.take(finished.len().saturating_sub(threshold)).map(|pod| delete_now(pod)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{NOW, Object, ago, object, pod};

    #[test]
    fn a_pod_fails_and_goes_once_its_node_has_been_gone_a_while() {
        let gone_for = |seconds| plan(&pod("web").on("a").build(), None, ago(seconds), *NOW);
        assert_eq!(gone_for(10).wake, Some(ago(-30)));
        assert_eq!(gone_for(40).summary(), ["patch pods web", "then", "delete pods web"]);
        assert_eq!(gone_for(40).body(0)["status"]["phase"], "Failed");
    }

    #[test]
    fn a_deletion_is_forced_only_on_a_node_that_is_out_of_service() {
        let on =
            |node: Object| plan(&pod("web").on("a").deleting().build(), Some(&node.view()), *NOW, *NOW).has_writes();
        let taints = json!([{"key": OUT_OF_SERVICE, "effect": "NoExecute"}]);
        assert_eq!((on(object("a")), on(object("a").with("spec.taints", taints))), (false, true));
    }

    #[test]
    fn evicted_and_old_pods_make_way() {
        let pods =
            [pod("new").created(1), pod("old").created(9), pod("evicted").created(1).with("status.reason", "Evicted")];
        assert_eq!(past_threshold(&pods.map(Object::build), 1).summary(), ["delete pods evicted", "delete pods old"]);
    }
}
