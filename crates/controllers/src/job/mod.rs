//! Jobs: run pods until enough have succeeded or too many have failed.

mod indexes;
mod launch;
mod plan;
mod policy;
mod tally;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use coracle_client::{Context, Queue};
use coracle_model::pod::Pod;
use coracle_model::resource::{JOBS, PODS};
use coracle_model::{Condition, Meta, Str, Time};
use serde::{Deserialize, Serialize};

use crate::plan::{Plan, Write, plan_each, plan_queued};
use crate::workload::family::{Family, controller_key};
use crate::workload::template::Template;
use crate::workload::{PodSelector, pods, workload};

/// Keeps a pod until its Job has counted it.
const TRACKING: &str = "batch.kubernetes.io/job-tracking";
const SUCCESS: &str = "SuccessCriteriaMet";
const FAILURE: &str = "FailureTarget";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Job {
    pub metadata: Meta,
    spec: Spec,
    pub status: JobStatus,
}

workload!(Job);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: PodSelector,
    template: Template,
    parallelism: i32,
    completions: Option<i32>,
    completion_mode: Str,
    backoff_limit: i32,
    backoff_limit_per_index: Option<i32>,
    max_failed_indexes: Option<i32>,
    active_deadline_seconds: Option<i64>,
    ttl_seconds_after_finished: Option<i64>,
    pod_failure_policy: policy::FailurePolicy,
    success_policy: policy::SuccessPolicy,
    pod_replacement_policy: Str,
    suspend: bool,
    managed_by: Option<Str>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobStatus {
    conditions: Vec<Condition>,
    pub start_time: Option<Time>,
    pub completion_time: Option<Time>,
    active: i32,
    ready: Option<i32>,
    terminating: Option<i32>,
    succeeded: i32,
    failed: i32,
    completed_indexes: String,
    failed_indexes: Option<String>,
    uncounted_terminated_pods: Option<Uncounted>,
}

/// The uids of pods that have ended and may still have the finalizer.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Uncounted {
    succeeded: Vec<Str>,
    failed: Vec<Str>,
}

impl Job {
    fn holds(&self, kinds: [&str; 2]) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| kinds.contains(&&*condition.kind) && condition.is_true())
    }

    /// The Complete or Failed condition.
    pub fn ending(&self) -> Option<&Condition> {
        self.holds(["Complete", "Failed"])
    }

    /// How the Job will end, once its pods have.
    fn verdict(&self) -> Option<&Condition> {
        self.holds([SUCCESS, FAILURE])
    }

    fn is_indexed(&self) -> bool {
        self.spec.completion_mode == "Indexed"
    }

    fn is_managed_elsewhere(&self) -> bool {
        self.spec.managed_by.as_ref().is_some_and(|manager| manager != "kubernetes.io/job-controller")
    }

    /// Whether a pod that is being deleted counts as running until it has ended.
    fn waits_for_terminating(&self) -> bool {
        self.spec.pod_replacement_policy == "Failed"
    }
}

pub async fn run(context: Context) {
    let (jobs, queue) = (context.cache::<Job>(JOBS), Queue::default());
    let family = Family::<Pod>::new(&context, PODS, &jobs, &queue, pods::matters);

    let (pods, tracked) = (family.members.clone(), Queue::default());
    let tracked_key = |pod: &Pod| pod.metadata.has_finalizer(TRACKING).then(|| pod.metadata.key());
    tracked.follow(&pods, tracked_key);
    let (of_jobs, abandoned, owners) = (pods.clone(), tracked.clone(), jobs.clone());
    jobs.subscribe(move |old, new| {
        for job in old.iter().filter(|_| new.is_none_or(|new| new.ending().is_some())) {
            of_jobs
                .owned_by(&job.metadata.uid)
                .iter()
                .filter_map(|pod| tracked_key(pod))
                .for_each(|key| abandoned.add(key));
        }
    });

    tokio::join!(
        plan_each(&context, &jobs, &queue, move |job, now| match job.ending() {
            None if !job.is_managed_elsewhere() => family.plan(&**job, |pods| plan::plan(job, &pods, now)),
            _ => Plan::default(),
        }),
        plan_queued(&context, &pods, &tracked, move |pod, _| {
            release_abandoned(&pod.metadata, controller_key(&pod.metadata, JOBS).and_then(|key| owners.get(&key)))
        }),
    );
}

/// Takes the finalizer off a pod that no Job will count.
fn release_abandoned(pod: &Meta, job: Option<Arc<Job>>) -> Plan {
    let owner = job.filter(|job| pod.controller().is_some_and(|controller| controller.uid == job.metadata.uid));
    let is_counted = owner.is_some_and(|job| job.ending().is_none() || job.is_managed_elsewhere());
    Plan::of((!is_counted && pod.has_finalizer(TRACKING)).then(|| Write::remove_finalizer(PODS, pod, TRACKING)))
}

/// Deletes finished Jobs after `ttlSecondsAfterFinished`.
pub async fn run_expiry(context: Context) {
    plan_each(&context, &context.cache::<Job>(JOBS), &Queue::default(), |job, now| expire(job, now)).await;
}

fn expire(job: &Job, now: Time) -> Plan {
    let expiry = || Some(job.ending()?.last_transition_time?.plus_seconds(job.spec.ttl_seconds_after_finished?));
    match expiry().filter(|_| !job.metadata.is_deleting()) {
        Some(later) if later > now => Plan::waking_at(later),
        due => Plan::of(
            due.map(|_| Write::delete_if_unchanged(JOBS, &job.metadata).with("propagationPolicy", "Foreground")),
        ),
    }
}
