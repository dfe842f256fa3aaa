//! Which pods a running Job starts, and which it has too many of.

use std::collections::HashSet;
use std::sync::Arc;

use coracle_model::Time;
use coracle_model::json::{Edit, Read};
use coracle_model::pod::{Phase, Pod};
use coracle_model::resource::{JOBS, PODS};
use serde_json::{Value, json};

use super::policy::Action;
use super::tally::{FAILURES, IGNORED_FAILURES, INDEX, Tally, attempt, number};
use super::{Job, TRACKING};
use crate::plan::{Plan, Write};
use crate::workload::pods::{self, Availability, BURST};
use crate::workload::template::suffixed;
use crate::workload::{amount, count};

const FIRST_BACK_OFF_SECONDS: i64 = 10;
const LONGEST_BACK_OFF_SECONDS: i64 = 600;
/// What the server keeps of a `generateName`, less its last dash.
const LONGEST_PREFIX: usize = 57;

fn ended_at(pod: &Pod) -> Time {
    let exits = pod.container_statuses.iter().filter_map(|container| Some(container.terminated.as_ref()?.finished_at));
    let unready = || pod.condition("Ready").filter(|ready| !ready.is_true()).map(|ready| ready.since);
    exits.max().or_else(unready).unwrap_or_default().max(pod.metadata.creation_timestamp)
}

fn retry_at(last_failure: Time, failures: i32) -> Time {
    last_failure.plus_seconds((FIRST_BACK_OFF_SECONDS << (failures - 1).clamp(0, 10)).min(LONGEST_BACK_OFF_SECONDS))
}

/// The back-off doubles with each failure since the last success.
fn job_retry_at(pods: &[Arc<Pod>]) -> Option<Time> {
    let ends = |phase| {
        pods.iter().filter(move |pod| pod.phase == phase && !pod.metadata.is_deleting()).map(|pod| ended_at(pod))
    };
    let last_failure = ends(Phase::Failed).max()?;
    let last_success = ends(Phase::Succeeded).max();
    let failures = count(ends(Phase::Failed).filter(|end| Some(*end) > last_success));
    (failures > 0).then(|| retry_at(last_failure, failures))
}

pub fn start_and_stop(job: &Job, pods: &[Arc<Pod>], tally: &Tally, now: Time, plan: &mut Plan) {
    let spec = &job.spec;
    let mut active: Vec<_> = pods.iter().filter(|pod| pod.is_active()).collect();
    pods::sort_for_deletion(&mut active, Availability { min_ready_seconds: 0, now });
    let wanted = match spec.completions {
        _ if spec.suspend => 0,
        Some(completions) => amount(completions.saturating_sub(tally.succeeded).min(spec.parallelism)),
        // Once one pod has found the work queue empty, no more are started.
        None if tally.succeeded > 0 => active.len(),
        None => amount(spec.parallelism),
    };
    let mut taken = tally.completed.clone();
    taken.add_all(&tally.failed_indexes);
    let mut running = HashSet::new();
    let mut has_work =
        |pod: &Pod| job.index_of(pod).is_some_and(|index| !taken.contains(index) && running.insert(index));
    let (mut kept, mut surplus): (Vec<_>, Vec<_>) =
        active.into_iter().rev().partition(|pod| !job.is_indexed() || has_work(pod));
    surplus.extend(kept.drain(wanted.min(kept.len())..));
    surplus.truncate(BURST);

    // A pod that the Job itself stops is no failure, so it goes untracked.
    let is_tracked = |pod: &&&Arc<Pod>| pod.metadata.has_finalizer(TRACKING);
    plan.write_all(surplus.iter().filter(is_tracked).map(|pod| Write::remove_finalizer(PODS, &pod.metadata, TRACKING)));
    plan.write_all(
        kept.iter().filter(|pod| !is_tracked(pod)).map(|pod| Write::add_finalizer(PODS, &pod.metadata, TRACKING)),
    );
    if !surplus.is_empty() {
        plan.then();
        return plan.write_all(surplus.iter().map(|pod| pods::delete(pod)));
    }

    let is_awaited = |pod: &&Arc<Pod>| job.waits_for_terminating() && pod.metadata.is_deleting() && !pod.is_finished();
    kept.extend(pods.iter().filter(is_awaited));
    let missing = wanted.saturating_sub(kept.len()).min(BURST);
    if missing == 0 {
        return;
    }
    if let Some(later) = job_retry_at(pods).filter(|at| *at > now && spec.backoff_limit_per_index.is_none()) {
        return plan.wake_at(later);
    }
    let mut pod = spec.template.instance(&job.metadata, JOBS);
    if !pod.at("metadata.finalizers").texts().any(|finalizer| finalizer == TRACKING) {
        pod.append("metadata.finalizers", TRACKING);
    }
    if !job.is_indexed() {
        return plan.write(pods::create(&job.metadata, &job.metadata.name, pod).copies(missing));
    }
    kept.iter().filter_map(|pod| job.index_of(pod)).for_each(|index| taken.add(index));
    for index in taken.missing(spec.completions.unwrap_or(0)).take(missing) {
        let before = tally.latest.get(&index).copied();
        let failed = before.filter(|before| before.phase == Phase::Failed && !before.metadata.is_deleting());
        match failed.map(|failed| retry_at(ended_at(failed), attempt(failed).saturating_add(1))) {
            Some(later) if later > now => plan.wake_at(later),
            _ => plan.write(create_indexed(job, pod.clone(), index, before)),
        }
    }
}

/// `before` is the last pod of this index.
fn create_indexed(job: &Job, mut pod: Value, index: i32, before: Option<&Pod>) -> Write {
    let index = index.to_string();
    pod.place("metadata.labels").map_mut().insert(INDEX.into(), json!(index));
    let annotations = pod.place("metadata.annotations").map_mut();
    annotations.insert(INDEX.into(), json!(index));
    if job.spec.backoff_limit_per_index.is_some() {
        let just_failed = before.filter(|before| job.has_failed(before) && before.metadata.has_finalizer(TRACKING));
        let was_ignored = just_failed.map(|failed| job.spec.pod_failure_policy.judge(failed).0 == Action::Ignore);
        for (annotation, ignored) in [(FAILURES, false), (IGNORED_FAILURES, true)] {
            let earlier = before.and_then(|before| number(before, annotation)).unwrap_or(0);
            let failures = earlier.saturating_add((was_ignored == Some(ignored)).into());
            if failures > 0 || !ignored {
                annotations.insert(annotation.into(), failures.to_string().into());
            }
        }
    }
    let from_label = json!({"fieldRef": {"fieldPath": format!("metadata.labels['{INDEX}']")}});
    let variable = json!({"name": "JOB_COMPLETION_INDEX", "valueFrom": from_label});
    for list in ["spec.initContainers", "spec.containers"] {
        let lacking =
            pod.items_mut(list).iter_mut().filter(|each| each["env"].find("name", variable["name"].text()).is_null());
        lacking.for_each(|container| container.append("env", variable.clone()));
    }
    pod.put("spec.hostname", format!("{}-{index}", job.metadata.name));
    pods::create(&job.metadata, &suffixed(&job.metadata.name, &index, LONGEST_PREFIX), pod)
}
