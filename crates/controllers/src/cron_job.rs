//! CronJobs: start a Job on a schedule, and keep a few of those that finished.

use std::iter::successors;
use std::sync::Arc;

use coracle_client::{Context, Queue, view};
use coracle_model::cron::Schedule;
use coracle_model::json::Edit;
use coracle_model::resource::{CRON_JOBS, JOBS};
use coracle_model::{Meta, ObjectRef, Str, Time};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::job::Job;
use crate::plan::{Plan, Write, plan_each};
use crate::workload::amount;
use crate::workload::family::controller_key;
use crate::workload::template::Template;

const SCHEDULED_AT: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";
const MANY_MISSED: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
struct CronJob {
    metadata: Meta,
    spec: Spec,
    status: CronStatus,
}

view!(CronJob);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    schedule: String,
    time_zone: Option<Str>,
    starting_deadline_seconds: Option<i64>,
    concurrency_policy: Str,
    suspend: bool,
    job_template: Template,
    successful_jobs_history_limit: Option<i32>,
    failed_jobs_history_limit: Option<i32>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CronStatus {
    active: Vec<ObjectRef>,
    last_schedule_time: Option<Time>,
    last_successful_time: Option<Time>,
}

pub async fn run(context: Context) {
    let (crons, jobs, queue) = (context.cache::<CronJob>(CRON_JOBS), context.cache::<Job>(JOBS), Queue::default());
    queue.follow(&jobs, |job| controller_key(&job.metadata, CRON_JOBS));
    plan_each(&context, &crons, &queue, move |cron, now| {
        let mut owned = jobs.owned_by(&cron.metadata.uid);
        owned.retain(|job| job.metadata.namespace == cron.metadata.namespace);
        plan(cron, &owned, now)
    })
    .await;
}

fn scheduled_at(job: &Job) -> Option<Time> {
    job.metadata.annotations.get(SCHEDULED_AT)?.parse().ok()
}

fn plan(cron: &CronJob, jobs: &[Arc<Job>], now: Time) -> Plan {
    let CronJob { metadata, spec, status: before } = cron;
    let mut plan = Plan::default();
    // A Job that was made by hand from this template is not one of its runs.
    let is_running = |job: &&Job| job.ending().is_none() && !job.metadata.is_deleting() && scheduled_at(job).is_some();
    let running: Vec<&Job> = jobs.iter().map(|job| &**job).filter(is_running).collect();
    let status = CronStatus {
        active: running.iter().map(|job| job.metadata.object_ref(JOBS)).collect(),
        last_schedule_time: jobs.iter().map(|job| scheduled_at(job)).fold(before.last_schedule_time, Option::max),
        last_successful_time: jobs
            .iter()
            .map(|job| job.status.completion_time)
            .fold(before.last_successful_time, Option::max),
    };
    for ObjectRef { name, uid, .. } in
        before.active.iter().filter(|was| !status.active.iter().any(|is| is.uid == was.uid))
    {
        match jobs.iter().find(|job| job.metadata.uid == *uid).and_then(|job| job.ending()) {
            Some(ending) => {
                plan.normal("SawCompletedJob", format!("Saw completed job: {name}, condition: {}", ending.kind))
            }
            None if spec.concurrency_policy == "Replace" => {}
            None => plan.normal("MissingJob", format!("Active job went missing: {name}")),
        }
    }
    plan.status = Write::status(CRON_JOBS, metadata, before, &status);
    // A Job is the only record of its run until the status holds it too.
    if plan.status.is_none() {
        plan.write_all(past_limit(jobs, "Complete", spec.successful_jobs_history_limit));
        plan.write_all(past_limit(jobs, "Failed", spec.failed_jobs_history_limit));
    }
    if !spec.suspend && !metadata.is_deleting() {
        let since = status.last_schedule_time.unwrap_or(metadata.creation_timestamp);
        match Schedule::new(&spec.schedule, spec.time_zone.as_deref()) {
            Ok(schedule) => start_due(cron, &schedule, since, &running, now, &mut plan),
            Err(error) => {
                plan.warning("UnparseableSchedule", format!("unparseable schedule: {:?} : {error}", spec.schedule))
            }
        }
    }
    plan
}

fn delete(job: &Job) -> Write {
    Write::delete(JOBS, &job.metadata)
        .if_done("SuccessfulDelete", format!("Deleted job {}", job.metadata.name))
        .if_refused("FailedDelete", "Error deleting job: ")
}

fn past_limit(jobs: &[Arc<Job>], ending: &str, limit: Option<i32>) -> Vec<Write> {
    let ended =
        jobs.iter().filter(|job| !job.metadata.is_deleting() && job.ending().is_some_and(|its| its.kind == ending));
    let newest_first = ended.sorted_by_key(|job| job.status.start_time).rev();
    newest_first.skip(limit.map_or(usize::MAX, amount)).map(|job| delete(job)).collect()
}

/// The last time that the schedule named after `since`, and whether there were many before it.
fn last_due(schedule: &Schedule, since: Time, now: Time) -> Option<(Time, bool)> {
    let due_after = |start| {
        successors(schedule.next_after(start), |time| schedule.next_after(*time)).take_while(|time| *time <= now)
    };
    let (missed, last) = due_after(since).take(MANY_MISSED + 1).enumerate().last()?;
    if missed < MANY_MISSED {
        return Some((last, false));
    }
    // After a long stop, look back from now instead of stepping through it all.
    let mut starts = (6..40).map(|power| now.plus_seconds(-(1 << power)).max(since));
    Some((starts.find_map(|start| due_after(start).last())?, true))
}

fn start_due(cron: &CronJob, schedule: &Schedule, since: Time, running: &[&Job], now: Time, plan: &mut Plan) {
    let CronJob { metadata, spec, .. } = cron;
    // A name has the minute in it, so there is at most one run in each.
    let end_of_minute = cron.status.last_schedule_time.map(|_| since.plus_seconds(59 - since.unix().rem_euclid(60)));
    let due = last_due(schedule, since, now);
    plan.wake_at(schedule.next_after(due.map_or(since, |(due, _)| due)));
    let Some((due, missed_many)) = due.filter(|(due, _)| Some(*due) > end_of_minute) else { return };
    if spec.starting_deadline_seconds.is_some_and(|seconds| due.plus_seconds(seconds) < now) {
        return plan.warning("MissSchedule", format!("Missed scheduled time to start a job: {due}"));
    }
    if missed_many && spec.starting_deadline_seconds.is_none() {
        let message = "too many missed start times. Set or decrease .spec.startingDeadlineSeconds or check clock skew";
        plan.warning("TooManyMissedTimes", message);
    }
    if spec.concurrency_policy == "Forbid" && !running.is_empty() {
        let message = "Not starting job because prior execution is running and concurrency policy is Forbid";
        return plan.normal("JobAlreadyActive", message);
    }
    if spec.concurrency_policy == "Replace" {
        plan.write_all(running.iter().map(|job| delete(job)));
        plan.then();
    }
    let name = format!("{}-{}", metadata.name, due.unix() / 60);
    let mut job = spec.job_template.instance(metadata, CRON_JOBS);
    job.put("metadata.name", &*name);
    job.put("metadata.annotations", json!(spec.job_template.metadata.annotations.with(SCHEDULED_AT, &due.to_string())));
    let create =
        Write::create(JOBS, &metadata.namespace, job).if_done("SuccessfulCreate", format!("Created job {name}"));
    plan.write(create.if_refused("FailedCreate", "Error creating job: "));

    // Noted at once, since a Job that is quick to finish and expire may never be seen.
    let unstarted = plan.status.take();
    let noted = unstarted.as_ref().map_or_else(|| Write::confirm(CRON_JOBS, metadata), Write::clone);
    plan.status = Some(noted.with("status.lastScheduleTime", json!(due)));
    plan.status_if_refused = Some(Box::new(|_| unstarted));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{NOW, Object, ago, object, views};

    fn cron(schedule: &str, last_ran: i64) -> Object {
        let spec = json!({"schedule": schedule, "timeZone": "UTC", "jobTemplate": {"spec": {}}});
        object("report").with("spec", spec).with("status.lastScheduleTime", json!(ago(last_ran)))
    }

    fn run(name: &str) -> Object {
        object(name).annotated(SCHEDULED_AT, &ago(3600).to_string())
    }

    fn planned(cron: Object, jobs: &[Object]) -> Plan {
        plan(&cron.view(), &views(jobs), *NOW)
    }

    #[test]
    fn starts_the_latest_run_and_wakes_for_the_next() {
        let plan = planned(cron("*/5 * * * *", 900), &[]);
        assert_eq!(plan.summary(), [format!("create jobs report-{}", NOW.unix() / 60)]);
        assert_eq!((plan.wake, plan.status_patch()), (Some(ago(-300)), json!({"lastScheduleTime": *NOW})));
        assert!(!planned(cron("*/5 * * * *", 0), &[]).has_writes());
        assert!(!planned(cron("*/5 * * * *", 900).with("spec.suspend", true), &[]).has_writes());
    }

    #[test]
    fn the_schedule_is_read_in_its_time_zone() {
        assert!(planned(cron("0 21 * * *", 60).with("spec.timeZone", "Asia/Tokyo"), &[]).has_writes());
        assert!(!planned(cron("0 21 * * *", 60), &[]).has_writes());
    }

    #[test]
    fn a_long_stop_gives_one_run_unless_it_is_too_late() {
        let stopped = || cron("30 * * * *", 20 * 365 * 86400);
        let plan = planned(stopped(), &[]);
        assert_eq!(plan.status_patch()["lastScheduleTime"], json!(ago(1800)));
        assert_eq!(plan.reasons(), ["SuccessfulCreate", "TooManyMissedTimes"]);
        assert_eq!(planned(stopped().with("spec.startingDeadlineSeconds", 60), &[]).reasons(), ["MissSchedule"]);
    }

    #[test]
    fn a_running_job_is_joined_waited_for_or_replaced() {
        let with = |policy| planned(cron("0 * * * *", 3600).with("spec.concurrencyPolicy", policy), &[run("last")]);
        assert_eq!(with("Allow").reasons(), ["SuccessfulCreate"]);
        assert_eq!(with("Forbid").reasons(), ["JobAlreadyActive"]);
        assert_eq!(with("Replace").reasons(), ["SuccessfulDelete", "SuccessfulCreate"]);
    }

    #[test]
    fn the_oldest_finished_jobs_go() {
        let failed = |name, started| {
            run(name).with(
                "status",
                json!({"startTime": ago(started), "conditions": [{"type": "Failed", "status": "True"}]}),
            )
        };
        let plan =
            planned(cron("0 * * * *", 0).with("spec.failedJobsHistoryLimit", 1), &[failed("a", 5), failed("b", 9)]);
        assert_eq!(plan.summary(), ["delete jobs b"]);
    }
}
