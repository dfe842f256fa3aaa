//! How far a set of pods has come.

use coracle_model::json::Read;
use serde_json::Value;

use super::outline::Outline;
use crate::case::Case;
use crate::container::Container;
use crate::object::{condition, holds};
use crate::words::count;
use crate::{Hop, HopState};

/// The time at which a pod passed a hop, which may be null, or `None` if it has not.
type Passed = fn(&Value) -> Option<&Value>;

fn since<'v>(pod: &'v Value, kind: &str) -> Option<&'v Value> {
    holds(pod, kind).then(|| &condition(pod, kind)["lastTransitionTime"])
}

/// The hops that each pod passes, with the word for having done so.
pub(crate) const POD_HOPS: [(Hop, &str, Passed); 4] = [
    (Hop::Scheduler, "placed", |pod| {
        (!pod.at("spec.nodeName").is_blank()).then(|| &condition(pod, "PodScheduled")["lastTransitionTime"])
    }),
    (Hop::Node, "set up", |pod| {
        let is_held = |container: Container| {
            !container.has_run() && !matches!(container.waiting_reason(), "PodInitializing" | "RunContainerError")
        };
        let has_begun = Container::all(pod).any(|container| container.has_run()) && !Container::all(pod).any(is_held);
        has_begun.then(|| since(pod, "PodReadyToStartContainers").unwrap_or(&Value::Null))
    }),
    (Hop::Container, "running", |pod| {
        let all_up = Container::all(pod).all(|container| container.is_running() || container.has_finished_well());
        all_up.then(|| {
            Container::all(pod)
                .map(|container| container.status.at("state.running.startedAt"))
                .max_by_key(|at| at.time())
        })?
    }),
    (Hop::Readiness, "ready", |pod| {
        since(pod, "Ready").or((pod.at("status.phase") == "Succeeded").then_some(&Value::Null))
    }),
];

/// A hop is done when every pod has passed it, and waiting when some pod is at it.
pub(super) fn mark_hops(case: &mut Case, pods: &[&Outline]) {
    let mut came = pods.len();
    for (index, (hop, word, _)) in POD_HOPS.into_iter().enumerate() {
        let times = || pods.iter().filter_map(|pod| pod.passed.get(index).copied());
        let passed = times().count();
        let is_past_a_stop = case.report.hops.iter().any(|step| step.hop < hop && step.state == HopState::Stopped);
        let state = if !pods.is_empty() && passed == pods.len() {
            HopState::Done
        } else if passed < came && !is_past_a_stop {
            HopState::Waiting
        } else {
            HopState::NotReached
        };
        let detail = if came == 0 { String::new() } else { format!("{passed} of {} {word}", count(pods.len(), "pod")) };
        case.mark(hop, state, detail, times().flatten().max().filter(|_| state == HopState::Done));
        came = passed;
    }
}
