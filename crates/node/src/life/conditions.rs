//! The conditions that the node keeps on a pod.

use coracle_model::{Condition, Time};

use super::{Life, Refusal, Track};
use crate::spec::{Phase, Pod, PodStatus, Role};

pub const READY: &str = "Ready";
const SANDBOX_READY: &str = "PodReadyToStartContainers";
const INITIALIZED: &str = "Initialized";
const CONTAINERS_READY: &str = "ContainersReady";
const SCHEDULED: &str = "PodScheduled";
const RESIZE_PENDING: &str = "PodResizePending";
const RESIZE_IN_PROGRESS: &str = "PodResizeInProgress";
pub const DISRUPTION_TARGET: &str = "DisruptionTarget";

/// In the order that they are stored.
pub const OWN_CONDITIONS: [&str; 8] = [
    DISRUPTION_TARGET,
    RESIZE_PENDING,
    RESIZE_IN_PROGRESS,
    SANDBOX_READY,
    INITIALIZED,
    READY,
    CONTAINERS_READY,
    SCHEDULED,
];

impl Life {
    pub(super) fn set_conditions(&self, pod: &Pod, status: &mut PodStatus, now: Time) {
        let finished = match status.phase {
            Phase::Succeeded => Some(Refusal::new("PodCompleted", "")),
            Phase::Failed => Some(Refusal::new("PodFailed", "")),
            _ => None,
        };
        let containers_unready = finished.clone().or_else(|| unready_containers(pod, status));
        let unready = containers_unready.clone().or_else(|| unmet_gates(pod));
        let uninitialized = self.incomplete_init_containers(pod, status.phase);
        let has_sandbox = self.sandbox.is_some() && (self.ground.ready || self.tracks.iter().any(Track::is_active));
        let eviction = self.end.as_ref().filter(|end| end.disrupted).and_then(|end| end.failure.as_ref());
        let completed = finished.clone().filter(|_| status.phase == Phase::Succeeded);

        let passing = [
            (RESIZE_PENDING, self.resize_refusal.as_deref().cloned().filter(|_| !self.is_ending())),
            (RESIZE_IN_PROGRESS, self.resize_in_progress()),
        ];
        status.conditions.retain(|old| !passing.iter().any(|(kind, why)| old.kind == *kind && why.is_none()));
        let mut set = |kind: &str, holds: bool, why: Option<Refusal>| {
            let Refusal { reason, message } = why.unwrap_or_else(|| Refusal::new("", ""));
            let observed_generation = Some(pod.metadata.generation);
            Condition { observed_generation, ..Condition::new(kind, holds, &reason, message, now) }
                .set_in(&mut status.conditions);
        };
        if let Some(eviction) = eviction.filter(|_| finished.is_some()) {
            set(DISRUPTION_TARGET, true, Some(Refusal::new("TerminationByKubelet", &eviction.message)));
        }
        for (kind, why) in passing.into_iter().filter(|(_, why)| why.is_some()) {
            set(kind, true, why);
        }
        set(SANDBOX_READY, has_sandbox && finished.is_none(), None);
        set(INITIALIZED, uninitialized.is_none(), uninitialized.or(completed));
        set(READY, unready.is_none(), unready);
        set(CONTAINERS_READY, containers_unready.is_none(), containers_unready);
        set(SCHEDULED, true, None);
    }

    fn incomplete_init_containers(&self, pod: &Pod, phase: Phase) -> Option<Refusal> {
        // Init containers run again in a new sandbox, but the condition does not go back.
        if phase == Phase::Running || pod.status.holds(INITIALIZED) {
            return None;
        }
        let names = pod.spec.init_containers.iter().skip(self.initialized).map(|container| container.name.as_str());
        listing("ContainersNotInitialized", "incomplete", names.collect())
    }

    fn resize_in_progress(&self) -> Option<Refusal> {
        let mut runs = self.tracks.iter().filter_map(Track::run);
        runs.find_map(|run| match &run.resize_failure {
            Some(failure) => Some(Refusal::new("Error", &failure.0)),
            None => run.resizing.then(|| Refusal::new("", "")),
        })
    }
}

fn unready_containers(pod: &Pod, status: &PodStatus) -> Option<Refusal> {
    let lasting = pod.members().zip(status.containers()).filter(|(m, _)| matches!(m.role, Role::App | Role::Sidecar));
    let names = lasting.filter(|(_, container)| !container.ready).map(|(_, container)| container.name.as_str());
    listing("ContainersNotReady", "unready", names.collect())
}

fn listing(reason: &str, adjective: &str, names: Vec<&str>) -> Option<Refusal> {
    let message = || format!("containers with {adjective} status: [{}]", names.join(" "));
    (!names.is_empty()).then(|| Refusal::new(reason, message()))
}

fn unmet_gates(pod: &Pod) -> Option<Refusal> {
    let unmet = pod.spec.readiness_gates.iter().filter_map(|gate| {
        let gate = &gate.condition_type;
        match Condition::find(&pod.status.conditions, gate) {
            None => Some(format!("corresponding condition of pod readiness gate {gate:?} does not exist.")),
            Some(condition) if condition.is_true() => None,
            Some(other) => {
                Some(format!("the status of pod readiness gate {gate:?} is not \"True\", but {}", other.status))
            }
        }
    });
    let unmet: Vec<_> = unmet.collect();
    (!unmet.is_empty()).then(|| Refusal::new("ReadinessGatesNotReady", unmet.join(", ")))
}
