//! A Deployment's counts and conditions.

use std::sync::Arc;

use coracle_model::{Condition, Status, Time};
use serde::{Deserialize, Serialize};

use super::Deployment;
use crate::replica_set::{REPLICA_FAILURE, ReplicaSet};

const PROGRESSING: &str = "Progressing";
const FINISHED: &str = "NewReplicaSetAvailable";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";
const PAUSED: &str = "DeploymentPaused";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeploymentStatus {
    observed_generation: i64,
    replicas: i32,
    updated_replicas: i32,
    ready_replicas: i32,
    available_replicas: i32,
    unavailable_replicas: i32,
    conditions: Vec<Condition>,
    pub collision_count: Option<i32>,
}

fn condition(kind: &str, holds: bool, reason: &str, message: impl Into<String>, now: Time) -> Condition {
    Condition { last_update_time: Some(now), ..Condition::new(kind, holds, reason, message, now) }
}

/// The status with all but the Progressing condition brought up to date.
pub fn counted(
    deployment: &Deployment,
    sets: &[Arc<ReplicaSet>],
    new: Option<&ReplicaSet>,
    now: Time,
) -> DeploymentStatus {
    let sum = |field: fn(&ReplicaSet) -> i32| sets.iter().fold(0_i32, |sum, set| sum.saturating_add(field(set)));
    let available_replicas = sum(|set| set.status.available_replicas);
    let mut status = DeploymentStatus {
        observed_generation: deployment.metadata.generation,
        replicas: sum(|set| set.status.replicas),
        updated_replicas: new.map_or(0, |new| new.status.replicas),
        ready_replicas: sum(|set| set.status.ready_replicas),
        available_replicas,
        unavailable_replicas: sum(|set| set.spec.replicas).saturating_sub(available_replicas).max(0),
        ..deployment.status.clone()
    };
    status.set(if i64::from(available_replicas) >= deployment.spec.bounds().fewest_available {
        condition("Available", true, "MinimumReplicasAvailable", "Deployment has minimum availability.", now)
    } else {
        let message = "Deployment does not have minimum availability.";
        condition("Available", false, "MinimumReplicasUnavailable", message, now)
    });
    let mut newest_first = new.into_iter().chain(sets.iter().map(|set| &**set));
    match newest_first.find_map(|set| Condition::find(&set.status.conditions, REPLICA_FAILURE)) {
        Some(failure) => status.set(Condition { last_update_time: failure.last_transition_time, ..failure.clone() }),
        None => status.conditions.retain(|condition| condition.kind != REPLICA_FAILURE),
    }
    status
}

impl DeploymentStatus {
    /// A condition that says the same as before keeps its times and message.
    fn set(&mut self, new: Condition) {
        let old = Condition::find(&self.conditions, &new.kind);
        if old.is_none_or(|old| (&old.status, &old.reason) != (&new.status, &new.reason)) {
            new.set_in(&mut self.conditions);
        }
    }

    pub fn is_complete(&self, deployment: &Deployment) -> bool {
        [self.replicas, self.updated_replicas, self.available_replicas] == [deployment.spec.replicas; 3]
    }

    fn is_ahead_of(&self, before: &Self) -> bool {
        let gains = |status: &Self| {
            let old = i64::from(status.replicas) - i64::from(status.updated_replicas);
            [status.updated_replicas.into(), status.ready_replicas.into(), status.available_replicas.into(), -old]
        };
        gains(self).into_iter().zip(gains(before)).any(|(now, before)| now > before)
    }

    pub fn note_created(&mut self, set: &str, now: Time) {
        let message = format!("Created new replica set {set:?}");
        condition(PROGRESSING, true, "NewReplicaSetCreated", message, now).set_in(&mut self.conditions);
    }

    pub fn note_create_error(&mut self, set: &str, refusal: &Status, now: Time) {
        let message = format!("Failed to create new replica set {set:?}: {}", refusal.message);
        self.set(condition(PROGRESSING, false, "ReplicaSetCreateError", message, now));
    }

    /// Sets the Progressing condition, and gives the time at which the rollout will have taken too long.
    pub fn judge_progress(&mut self, deployment: &Deployment, new: Option<&ReplicaSet>, now: Time) -> Option<Time> {
        let Some(limit) = deployment.spec.progress_deadline_seconds.filter(|limit| *limit != i32::MAX) else {
            self.conditions.retain(|condition| condition.kind != PROGRESSING);
            return None;
        };
        let subject = match new {
            Some(new) => format!("ReplicaSet {:?}", new.metadata.name),
            None => format!("Deployment {:?}", deployment.metadata.name),
        };
        let progress =
            |holds, reason, verdict| condition(PROGRESSING, holds, reason, format!("{subject} {verdict}."), now);
        let undecided = |reason, message| Condition {
            status: "Unknown".into(),
            ..condition(PROGRESSING, false, reason, message, now)
        };
        let reason = Condition::find(&self.conditions, PROGRESSING).map(|old| old.reason.clone()).unwrap_or_default();
        let is_same_rollout = self.replicas == self.updated_replicas;

        if deployment.spec.paused {
            if reason != TIMED_OUT {
                self.set(undecided(PAUSED, "Deployment is paused"));
            }
            return None;
        } else if reason == FINISHED && is_same_rollout {
            return None;
        } else if self.is_complete(deployment) {
            progress(true, FINISHED, "has successfully progressed").set_in(&mut self.conditions);
            return None;
        } else if self.is_ahead_of(&deployment.status) || reason == FINISHED {
            progress(true, "ReplicaSetUpdated", "is progressing").set_in(&mut self.conditions);
        } else if reason == PAUSED {
            self.set(undecided("DeploymentResumed", "Deployment is resumed"));
        } else if let Some(new) = new.filter(|_| reason.is_empty()) {
            let message = format!("Found new replica set {:?}", new.metadata.name);
            self.set(condition(PROGRESSING, true, "FoundNewReplicaSet", message, now));
        }

        let last = Condition::find(&self.conditions, PROGRESSING).filter(|last| last.reason != TIMED_OUT)?;
        let deadline = last.last_update_time?.plus_seconds(i64::from(limit) + 1);
        if deadline <= now {
            self.set(progress(false, TIMED_OUT, "has timed out progressing"));
        }
        (deadline > now).then_some(deadline)
    }
}
