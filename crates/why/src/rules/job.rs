//! Jobs and CronJobs, which serve by finishing.

use coracle_model::json::Read;
use coracle_model::resource::{JOBS, PODS};
use serde_json::{Value, json};

use super::{creation, pod, workload};
use crate::case::Case;
use crate::object::{condition, created, holds, is_controlled_by, is_finished, name, title};
use crate::remedy::{kubectl_on, patch};
use crate::words::count;
use crate::{Cause, Finding, Hop};

fn is_suspended(case: &mut Case, object: &Value) -> bool {
    let is_suspended = object.at("spec.suspend").flag();
    if is_suspended {
        let fix = format!("Let it run:{}", patch(object, "spec.suspend", json!(false)));
        case.find(Finding::new(Cause::Suspended, format!("{} is suspended.", title(object)), fix));
    }
    is_suspended
}

pub(super) fn judge<'a>(case: &mut Case<'a>, job: &'a Value) -> Option<()> {
    if holds(job, "Complete") {
        case.done(Hop::Controller, "made its pods", job.at("status.startTime").time());
        let succeeded = count(job.at("status.succeeded").int(), "pod");
        case.done(Hop::Container, format!("{succeeded} succeeded"), job.at("status.completionTime").time());
        return Some(());
    }
    if is_suspended(case, job) {
        return None;
    }
    let (owner, pods) = (workload::top_owner(case, job), case.owned_by(PODS, job)?);
    if let Some(failure) = ["Failed", "FailureTarget"].into_iter().find(|kind| holds(job, kind)) {
        explain_failure(case, owner, job, &pods, condition(job, failure));
        return None;
    }
    let running: Vec<_> = pods.iter().copied().filter(|pod| !is_finished(pod)).collect();
    if running.is_empty() && !creation::is_refused(case, owner, job) {
        match job.at("status.startTime").time() {
            Some(_) => case.waiting(Hop::Controller, "is about to make the next pod, or to finish"),
            None => workload::never_acted_on(case, job),
        }
    }
    case.done(Hop::Controller, format!("made {}", count(pods.len(), "pod")), job.at("status.startTime").time());
    let newest = pods.iter().copied().max_by_key(|pod| created(pod));
    let is_retrying = newest.filter(|pod| running.is_empty() && pod.at("status.phase") == "Failed");
    let before = case.report.findings.len();
    pod::judge_all(case, owner, &is_retrying.map_or(running, |pod| vec![pod]));
    // Until the Job says that it has failed, it tries again.
    for finding in case.report.findings.iter_mut().skip(before) {
        finding.may_heal |= finding.cause == Cause::Crashed;
    }
    if case.is_clear() {
        let wanted = job.at("spec.completions").as_i64().unwrap_or(1);
        case.waiting(Hop::Container, format!("{} of {wanted} completions", job.at("status.succeeded").int()));
    }
    Some(())
}

fn explain_failure<'a>(case: &mut Case<'a>, owner: &'a Value, job: &'a Value, pods: &[&'a Value], failure: &Value) {
    let verdict = format!("The Job has failed: {}.", failure["message"].text().trim_end_matches('.'));
    if failure["reason"] == "DeadlineExceeded" {
        let deadline = job.at("spec.activeDeadlineSeconds").int();
        let summary =
            format!("{} did not finish within its activeDeadlineSeconds of {deadline}, and was stopped.", title(job));
        let fix = "Raise activeDeadlineSeconds, or find what it waits for, and create the Job again.";
        return case.find(Finding::new(Cause::DeadlineExceeded, summary, fix).shown_by([verdict]));
    }
    case.done(Hop::Controller, format!("made {}", count(pods.len(), "pod")), job.at("status.startTime").time());
    let before = case.report.findings.len();
    let failed: Vec<_> = pods.iter().copied().filter(|pod| pod.at("status.phase") == "Failed").collect();
    pod::judge_all(case, owner, &failed);
    if let Some(root) = case.report.findings.get_mut(before) {
        root.may_heal = false;
        root.fix += &format!("\nThe Job will not try again ({}), so create it anew.", failure["reason"].text());
        return root.evidence.insert(0, verdict);
    }
    let summary =
        format!("{} has failed ({}), and its pods are gone with their logs.", title(job), failure["reason"].text());
    let fix = format!(
        "Create it again with restartPolicy: Never, which keeps failed pods. On Coracle, `coracle why {} --history` has their last lines.",
        title(job)
    );
    case.find(Finding::new(Cause::JobFailed, summary, fix).at(Hop::Container).shown_by([verdict]));
}

pub(super) fn judge_cron_job<'a>(case: &mut Case<'a>, cron_job: &'a Value) -> Option<()> {
    if is_suspended(case, cron_job) {
        return None;
    }
    let mut jobs = case.list(JOBS)?;
    jobs.retain(|job| is_controlled_by(job, cron_job));
    jobs.sort_by_key(|job| std::cmp::Reverse(created(job)));
    if jobs.is_empty() && creation::is_refused(case, cron_job, cron_job) {
        return None;
    }
    let Some(newest) = jobs.first() else {
        case.done(Hop::Controller, format!("runs at {}", cron_job.at("spec.schedule").text()), None);
        let command = kubectl_on(cron_job, &format!("create job {}-now --from", name(cron_job)), &[]);
        case.note(format!("It has no Job yet. To try it now: {}", command.trim()));
        return Some(());
    };
    judge(case, newest);
    // A run that has only just begun says less than the one before it.
    let failed_before = jobs.get(1).filter(|job| holds(job, "Failed") && !holds(newest, "Complete"));
    failed_before.filter(|_| case.report.findings.is_empty()).and_then(|job| judge(case, job))
}
