//! Judging, creating and deleting the pods of a workload.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use coracle_client::PatchKind;
use coracle_model::json::Edit;
use coracle_model::pod::{Phase, Pod};
use coracle_model::resource::PODS;
use coracle_model::{Condition, Meta, Time};
use serde_json::{Value, json};

use crate::plan::Write;

/// The most pods that one plan creates or deletes.
pub const BURST: usize = 500;
/// A pod that fails is replaced no sooner than this after it was made, so that a node that refuses every pod does
/// not set off a storm of them.
const SHORTEST_LIFE_SECONDS: i64 = 5;
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// A pod is available once it has been ready for `minReadySeconds`.
#[derive(Clone, Copy)]
pub struct Availability {
    pub min_ready_seconds: i32,
    pub now: Time,
}

impl Availability {
    fn starts(self, pod: &Pod) -> Option<Time> {
        Some(pod.ready_since()?.plus_seconds(self.min_ready_seconds.into()))
    }

    pub fn holds(self, pod: &Pod) -> bool {
        self.starts(pod).is_some_and(|start| self.min_ready_seconds == 0 || start <= self.now)
    }

    /// When the next of these pods becomes available by waiting alone.
    pub fn next(self, pods: &[Arc<Pod>]) -> Option<Time> {
        pods.iter().filter(|pod| !self.holds(pod)).filter_map(|pod| self.starts(pod)).min()
    }
}

/// When a pod that has ended may be replaced, if that is not yet.
pub fn replaceable_at(pod: &Pod, now: Time) -> Option<Time> {
    Some(pod.metadata.creation_timestamp.plus_seconds(SHORTEST_LIFE_SECONDS))
        .filter(|at| pod.is_finished() && *at > now)
}

pub fn restarts(pod: &Pod) -> i32 {
    pod.container_statuses.iter().fold(0, |sum, container| sum.saturating_add(container.restart_count))
}

/// Whether a change to a pod can change the plan of the workload that owns it.
pub fn matters(old: &Pod, new: &Pod) -> bool {
    let state = |pod: &Pod| (pod.is_finished(), pod.ready_since(), pod.metadata.is_deleting(), restarts(pod));
    state(old) != state(new) || old.metadata.finalizers != new.metadata.finalizers
}

/// Puts first the pods that are missed least: the least advanced, then the cheap, the crowded and the young.
pub fn sort_for_deletion(pods: &mut [&Arc<Pod>], availability: Availability) {
    let mut on_node: HashMap<&str, usize> = HashMap::new();
    pods.iter().for_each(|&pod| *on_node.entry(&pod.node_name).or_default() += 1);
    pods.sort_by_cached_key(|pod| {
        let progress = (pod.is_bound(), pod.phase != Phase::Pending, pod.phase == Phase::Running);
        let cost: i32 = pod.metadata.annotations.get(DELETION_COST).and_then(|cost| cost.parse().ok()).unwrap_or(0);
        let crowding = on_node.get(pod.node_name.as_str()).copied();
        let rest = Reverse((crowding, pod.ready_since(), restarts(pod), pod.metadata.creation_timestamp));
        (pod.is_ready(), availability.holds(pod), progress, cost, rest)
    });
}

/// Creates `pod` in the namespace of `owner`, with a name that starts with `prefix`.
pub fn create(owner: &Meta, prefix: &str, mut pod: Value) -> Write {
    pod.put("metadata.generateName", format!("{prefix}-"));
    Write::create(PODS, &owner.namespace, pod)
        .if_done("SuccessfulCreate", "Created pod: ")
        .if_refused("FailedCreate", "Error creating: ")
}

pub fn delete(pod: &Pod) -> Write {
    Write::delete(PODS, &pod.metadata)
        .if_done("SuccessfulDelete", format!("Deleted pod: {}", pod.metadata.name))
        .if_refused("FailedDelete", "Error deleting: ")
}

/// Sets conditions of a pod, and leaves its others as they are.
pub fn set_conditions(pod: &Pod, conditions: &[Condition]) -> Write {
    Write::patch_as(PatchKind::Strategic, PODS, &pod.metadata, json!({"status": {"conditions": conditions}}))
        .on("status")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{NOW, ago, pod};

    #[test]
    fn the_pods_that_are_missed_least_go_first() {
        let pods = [
            pod("dear").ready(50).on("a").annotated(DELETION_COST, "9").build(),
            pod("old").ready(90).on("b").build(),
            pod("young").ready(20).on("c").build(),
            pod("crowded").ready(99).on("a").build(),
            pod("not-yet-available").ready(1).on("d").annotated(DELETION_COST, "9").build(),
            pod("running").with("status.phase", json!("Running")).on("e").build(),
            pod("bound").on("f").build(),
            pod("unbound").build(),
        ];
        let mut sorted: Vec<_> = pods.iter().collect();
        let availability = Availability { min_ready_seconds: 10, now: *NOW };
        sort_for_deletion(&mut sorted, availability);
        assert!(sorted.into_iter().eq(pods.iter().rev()));
        assert_eq!(availability.next(&pods), Some(ago(-9)));
    }
}
