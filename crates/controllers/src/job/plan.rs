//! The next step of a Job that has not finished: count, judge, then run on or wind down.

use std::sync::Arc;

use coracle_model::json::Read;
use coracle_model::pod::Pod;
use coracle_model::resource::{JOBS, PODS};
use coracle_model::{Condition, Time};
use serde_json::json;

use super::launch::start_and_stop;
use super::tally::{Tally, tally};
use super::{FAILURE, Job, JobStatus, SUCCESS, TRACKING, Uncounted};
use crate::plan::{Plan, Write};
use crate::workload::count;
use crate::workload::pods::{self, BURST};

fn condition(kind: &str, holds: bool, reason: &str, message: impl Into<String>, now: Time) -> Condition {
    Condition { last_probe_time: Some(now), ..Condition::new(kind, holds, reason, message, now) }
}

pub fn plan(job: &Job, pods: &[Arc<Pod>], now: Time) -> Plan {
    let tally = tally(job, pods);
    let active: Vec<&Pod> = pods.iter().map(|pod| &**pod).filter(|pod| pod.is_active()).collect();
    let terminating = count(pods.iter().filter(|pod| pod.metadata.is_deleting() && !pod.is_finished()));
    let mut status = JobStatus {
        active: count(&active),
        ready: Some(count(active.iter().filter(|pod| pod.is_ready()))),
        terminating: Some(terminating),
        ..tally.status.clone()
    };
    let mut plan =
        Plan::of(tally.counted.iter().take(BURST).map(|pod| Write::remove_finalizer(PODS, &pod.metadata, TRACKING)));
    // A finished pod takes little reading, and a rest would delay its successor.
    plan.weight = active.len() + pods.len() / 50;
    plan.progress = tally.succeeded;
    if job.verdict().is_none() {
        note_suspension(job, &mut status, now, &mut plan);
    }

    let deadline =
        status.start_time.zip(job.spec.active_deadline_seconds).map(|(start, seconds)| start.plus_seconds(seconds));
    let deadline = deadline.filter(|_| !job.spec.suspend);
    if let Some(verdict) = job.verdict().cloned().or_else(|| judge(job, &tally, &active, deadline, now)) {
        // The verdict is stored first, or the pods that it stops would look like its cause.
        if job.verdict().is_some() {
            plan.write_all(active.iter().take(BURST).map(|pod| pods::delete(pod)));
        }
        verdict.clone().set_in(&mut status.conditions);
        let is_counted = status.uncounted_terminated_pods == Some(Uncounted::default());
        if is_counted && pods.iter().all(|pod| pod.is_finished() && !pod.metadata.has_finalizer(TRACKING)) {
            finish(&verdict, &mut status, now, &mut plan);
        }
    } else if !job.metadata.is_deleting() {
        plan.wake_at(deadline);
        start_and_stop(job, pods, &tally, now, &mut plan);
    }
    plan.status = Write::status(JOBS, &job.metadata, &job.status, &status);
    plan
}

fn note_suspension(job: &Job, status: &mut JobStatus, now: Time, plan: &mut Plan) {
    let was_suspended = Condition::find(&status.conditions, "Suspended").is_some_and(Condition::is_true);
    let suspend = job.spec.suspend;
    if !suspend && (was_suspended || status.start_time.is_none()) {
        status.start_time = Some(now);
    }
    if suspend != was_suspended {
        let (event, reason, message) = if suspend {
            ("Suspended", "JobSuspended", "Job suspended")
        } else {
            ("Resumed", "JobResumed", "Job resumed")
        };
        condition("Suspended", suspend, reason, message, now).set_in(&mut status.conditions);
        plan.normal(event, message);
    }
}

fn judge(job: &Job, tally: &Tally, active: &[&Pod], deadline: Option<Time>, now: Time) -> Option<Condition> {
    let spec = &job.spec;
    let restarts = active.iter().fold(0_i32, |sum, pod| sum.saturating_add(pods::restarts(pod)));
    // Under `Never`, only sidecars restart.
    let restarted_too_often =
        restarts >= spec.backoff_limit.max(1) && json!(spec.template.spec).at("restartPolicy") == "OnFailure";
    let (failed_indexes, completions) = (tally.failed_indexes.count(), spec.completions.unwrap_or(1));
    let (kind, reason, message) = if let Some(why) = &tally.fatal {
        (FAILURE, "PodFailurePolicy", why.clone())
    } else if tally.failed > spec.backoff_limit || restarted_too_often {
        (FAILURE, "BackoffLimitExceeded", "Job has reached the specified backoff limit".into())
    } else if deadline.is_some_and(|deadline| deadline <= now) {
        (FAILURE, "DeadlineExceeded", "Job was active longer than specified deadline".into())
    } else if spec.max_failed_indexes.is_some_and(|most| failed_indexes > most) {
        (FAILURE, "MaxFailedIndexesExceeded", "Job has exceeded the specified maximal number of failed indexes".into())
    } else if failed_indexes > 0 && failed_indexes.saturating_add(tally.succeeded) >= completions {
        (FAILURE, "FailedIndexes", "Job has failed indexes".into())
    } else if let Some(rule) = spec.success_policy.met_by(&tally.completed, completions) {
        (SUCCESS, "SuccessPolicy", format!("Matched rules at index {rule}"))
    } else if tally.succeeded >= completions && active.is_empty() {
        (SUCCESS, "CompletionsReached", "Reached expected number of succeeded pods".into())
    } else {
        return None;
    };
    Some(condition(kind, true, reason, message, now))
}

fn finish(verdict: &Condition, status: &mut JobStatus, now: Time, plan: &mut Plan) {
    let kind = if verdict.kind == SUCCESS {
        status.completion_time = Some(now.max(status.start_time.unwrap_or(now)));
        plan.normal("Completed", "Job completed");
        "Complete"
    } else {
        plan.warning(&verdict.reason, &verdict.message);
        "Failed"
    };
    status.start_time.get_or_insert(now);
    condition(kind, true, &verdict.reason, &verdict.message, now).set_in(&mut status.conditions);
}
