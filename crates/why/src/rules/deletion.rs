//! Objects that are being deleted, and what holds them.

use coracle_model::json::Read;
use coracle_model::resource::PODS;
use serde_json::{Value, json};

use super::{node, plug_ins};
use crate::case::Case;
use crate::container::Container;
use crate::object::{is_deleting, is_finished, name, title};
use crate::remedy::kubectl_on;
use crate::words::{seconds, some_of};
use crate::{Cause, Finding, Hop, HopState};

/// How long past its deletion time an object may linger before that is a finding.
const GRACE: u64 = 5;
/// How long a pod that ignores SIGTERM is given the benefit of the doubt.
const STOP_PATIENCE: i64 = 10;
const CLAIM_PROTECTION: &str = "kubernetes.io/pvc-protection";

/// Whether the object is being deleted, in which case nothing else about it matters.
pub(super) fn is_under_way<'a>(case: &mut Case<'a>, object: &'a Value) -> bool {
    if is_deleting(object) && !is_stuck(case, object) {
        case.waiting(Hop::Api, "being deleted");
        note_slow_stops(case, &[object]);
    }
    is_deleting(object)
}

/// Finds what holds the first of these pods whose deletion is overdue.
pub(super) fn find_stuck<'a>(case: &mut Case<'a>, pods: &[&'a Value]) {
    for pod in pods {
        if is_stuck(case, pod) {
            break;
        }
    }
}

/// Finds what holds an overdue deletion.
fn is_stuck<'a>(case: &mut Case<'a>, object: &'a Value) -> bool {
    let overdue = case.age(object.at("metadata.deletionTimestamp").time());
    let has_stopped = object["kind"] == "Pod" && is_deleting(object) && is_finished(object);
    if has_stopped && let Some(finding) = plug_ins::unmount_failed(case, object) {
        case.find(finding);
        return true;
    }
    if overdue < GRACE {
        return false;
    }
    let finalizers: Vec<_> = object.at("metadata.finalizers").texts().collect();
    let Some(first) = finalizers.first() else {
        return object["kind"] == "Pod" && node::is_down_under(case, object);
    };
    let fix = match *first {
        CLAIM_PROTECTION => {
            let mounts = |pod: &&Value| {
                pod.at("spec.volumes")
                    .items()
                    .iter()
                    .any(|volume| volume.at("persistentVolumeClaim.claimName") == name(object))
            };
            let users: Vec<_> = case.list(PODS).unwrap_or_default().into_iter().filter(mounts).map(name).collect();
            format!("Delete the pods that still mount it: {}.", some_of(users))
        }
        "foregroundDeletion" => "It goes when its dependents have; ask about those.".into(),
        _ => {
            let removal = json!([
                {"op": "test", "path": "/metadata/finalizers/0", "value": first},
                {"op": "remove", "path": "/metadata/finalizers/0"},
            ]);
            let command = kubectl_on(object, "patch", &["--type=json", "-p", &removal.to_string()]);
            format!("Start the controller that owns {first}. If it is gone for good, skip its clean-up:{command}")
        }
    };
    let summary = format!("The deletion of {} is held by the finalizer {}.", title(object), some_of(finalizers));
    case.find(
        Finding::new(Cause::HeldByFinalizer, summary, fix).shown_by([format!("It is {} overdue.", seconds(overdue))]),
    );
    true
}

/// A pod that is still running well after its SIGTERM slows every rollout, and holds up one that waits for it.
pub(super) fn note_slow_stops(case: &mut Case, pods: &[&Value]) {
    let now = case.now().unix();
    let stopping_for = |pod: &Value| {
        let grace = pod.at("metadata.deletionGracePeriodSeconds").int();
        Some(grace.saturating_add(now - pod.at("metadata.deletionTimestamp").time()?.unix()))
            .filter(|waited| (STOP_PATIENCE..=grace).contains(waited))
    };
    let lingering = pods.iter().find_map(|pod| {
        let is_deaf =
            |container: &Container| container.is_running() && container.spec.at("lifecycle.preStop").is_null();
        Some((*pod, stopping_for(pod)?, Container::all(pod).find(is_deaf)?))
    });
    let Some((pod, waited, container)) = lingering else { return };
    let grace = pod.at("metadata.deletionGracePeriodSeconds").int();
    let summary = format!(
        "Container {} is still running {waited}s after SIGTERM, so each stop takes up to {grace}s.",
        container.name()
    );
    let fix = "Handle SIGTERM in the process. A shell passes it on only to a command started with `exec`.";
    if case.report.hops.iter().any(|step| step.hop <= Hop::Controller && step.state == HopState::Waiting) {
        let finding = Finding::new(Cause::SigtermIgnored, summary, fix).about(container.name());
        case.find(finding.for_pod(name(pod)));
    } else {
        case.note(format!("{summary} {fix}"));
    }
}
