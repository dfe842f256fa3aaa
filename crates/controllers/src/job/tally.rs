//! Counts each pod of a Job exactly once, whatever is deleted or restarted meanwhile.
//!
//! A pod that ends is first listed in the status, then loses its finalizer, and only then is added to a counter.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use coracle_model::Str;
use coracle_model::pod::{Phase, Pod};

use super::indexes::Indexes;
use super::policy::Action;
use super::{Job, JobStatus, SUCCESS, TRACKING};
use crate::workload::count;

pub const INDEX: &str = "batch.kubernetes.io/job-completion-index";
pub const FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
pub const IGNORED_FAILURES: &str = "batch.kubernetes.io/job-index-ignored-failure-count";
const MOST_UNCOUNTED: usize = 500;

pub fn number(pod: &Pod, annotation: &str) -> Option<i32> {
    pod.metadata.annotations.get(annotation)?.parse().ok().filter(|number| *number >= 0)
}

/// How many pods of its index failed before this one.
pub fn attempt(pod: &Pod) -> i32 {
    number(pod, FAILURES).unwrap_or(0).saturating_add(number(pod, IGNORED_FAILURES).unwrap_or(0))
}

impl Job {
    pub(super) fn index_of(&self, pod: &Pod) -> Option<i32> {
        number(pod, INDEX).filter(|index| self.is_indexed() && Some(*index) < self.spec.completions)
    }

    pub(super) fn has_failed(&self, pod: &Pod) -> bool {
        pod.phase == Phase::Failed
            || (!pod.is_finished() && pod.metadata.is_deleting() && !self.waits_for_terminating())
    }
}

#[derive(Default)]
pub struct Tally<'a> {
    pub status: JobStatus,
    /// Both include the pods that the status does not count yet.
    pub succeeded: i32,
    pub failed: i32,
    pub completed: Indexes,
    pub failed_indexes: Indexes,
    /// Why the failure policy ends the Job.
    pub fatal: Option<String>,
    /// The pods whose finalizer can go.
    pub counted: Vec<&'a Pod>,
    /// The last attempt at each index, for a Job that limits failures by index.
    pub latest: HashMap<i32, &'a Pod>,
}

pub fn tally<'a>(job: &Job, pods: &'a [Arc<Pod>]) -> Tally<'a> {
    let completions = job.spec.completions.unwrap_or(0);
    let completed_before = Indexes::parse(&job.status.completed_indexes, completions);
    let mut tally = Tally {
        status: job.status.clone(),
        completed: completed_before.clone(),
        failed_indexes: Indexes::parse(job.status.failed_indexes.as_deref().unwrap_or_default(), completions),
        ..Tally::default()
    };
    let tracked: Vec<&Pod> = pods.iter().map(|pod| &**pod).filter(|pod| pod.metadata.has_finalizer(TRACKING)).collect();
    if job.spec.backoff_limit_per_index.is_some() {
        for (index, pod) in pods.iter().filter_map(|pod| Some((job.index_of(pod)?, &**pod))) {
            let latest = tally.latest.entry(index).or_insert(pod);
            *latest = std::cmp::max_by_key(*latest, pod, |pod| (attempt(pod), pod.metadata.has_finalizer(TRACKING)));
        }
    }

    let mut uncounted = job.status.uncounted_terminated_pods.clone().unwrap_or_default();
    let tracked_uids: HashSet<&Str> = tracked.iter().map(|pod| &pod.metadata.uid).collect();
    let JobStatus { succeeded, failed, .. } = &mut tally.status;
    for (uids, counter) in [(&mut uncounted.succeeded, succeeded), (&mut uncounted.failed, failed)] {
        *counter = counter.saturating_add(count(uids.extract_if(.., |uid| !tracked_uids.contains(uid))));
    }
    let listed: HashSet<Str> = uncounted.succeeded.iter().chain(&uncounted.failed).cloned().collect();
    let (listed, new): (Vec<&Pod>, Vec<&Pod>) = tracked.into_iter().partition(|pod| listed.contains(&pod.metadata.uid));
    tally.counted = listed;

    for pod in new.iter().copied().filter(|pod| pod.phase == Phase::Succeeded) {
        match job.index_of(pod) {
            _ if !job.is_indexed() => uncounted.succeeded.push(pod.metadata.uid.clone()),
            Some(index) if !completed_before.contains(index) && !tally.failed_indexes.contains(index) => {
                tally.completed.add(index)
            }
            _ => tally.counted.push(pod),
        }
    }
    let mut held = 0;
    for pod in new.into_iter().filter(|pod| job.has_failed(pod)) {
        match tally.judge_failure(job, pod) {
            Failure::Held { counts } => held += i32::from(counts),
            Failure::Counts => uncounted.failed.push(pod.metadata.uid.clone()),
            Failure::Ignored => tally.counted.push(pod),
        }
    }

    if job.is_indexed() {
        tally.status.succeeded = tally.completed.count();
        tally.status.completed_indexes = tally.completed.to_string();
        tally.status.failed_indexes = job.spec.backoff_limit_per_index.map(|_| tally.failed_indexes.to_string());
    }
    tally.succeeded = tally.status.succeeded.saturating_add(count(&uncounted.succeeded));
    tally.failed = tally.status.failed.saturating_add(count(&uncounted.failed) + held);
    uncounted.succeeded.truncate(MOST_UNCOUNTED);
    uncounted.failed.truncate(MOST_UNCOUNTED);
    tally.status.uncounted_terminated_pods = Some(uncounted);
    tally
}

enum Failure {
    Counts,
    Ignored,
    /// The pod must stay, as the only record of its index's failures.
    Held {
        counts: bool,
    },
}

impl Tally<'_> {
    fn judge_failure(&mut self, job: &Job, pod: &Pod) -> Failure {
        let verdict = job.verdict();
        let index = job.index_of(pod);
        if verdict.is_some_and(|verdict| verdict.kind == SUCCESS) || (job.is_indexed() && index.is_none()) {
            return Failure::Ignored;
        }
        let (action, why) = job.spec.pod_failure_policy.judge(pod);
        if action == Action::FailJob {
            self.fatal.get_or_insert(why);
        }
        let counts = action != Action::Ignore;
        let plain = if counts { Failure::Counts } else { Failure::Ignored };
        let Some((index, limit)) = index.zip(job.spec.backoff_limit_per_index) else { return plain };
        if self.completed.contains(index) || self.failed_indexes.contains(index) || verdict.is_some() {
            return plain;
        }
        if action == Action::FailIndex || (counts && number(pod, FAILURES).unwrap_or(0) >= limit) {
            self.failed_indexes.add(index);
            return Failure::Counts;
        }
        let is_latest = self.latest.get(&index).is_some_and(|latest| std::ptr::eq(*latest, pod));
        if is_latest && !job.metadata.is_deleting() { Failure::Held { counts } } else { plain }
    }
}
