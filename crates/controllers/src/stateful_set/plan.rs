//! The next step of a StatefulSet: fill the ordinals, remove the surplus, then update from the top down.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_model::Time;
use coracle_model::pod::{NAME_STAYS_FREE, Phase, Pod};
use coracle_model::resource::STATEFUL_SETS;

use super::members::{ClaimNamed, Member};
use super::{SetStatus, StatefulSet};
use crate::plan::{Plan, Write};
use crate::workload::count;
use crate::workload::history::{History, REVISION_LABEL, Revision};
use crate::workload::pods::{Availability, BURST, replaceable_at};

pub struct Observed<'a> {
    pub set: &'a StatefulSet,
    pub pods: &'a [Arc<Pod>],
    pub revisions: &'a [Arc<Revision>],
    pub is_taken: &'a dyn Fn(&str) -> bool,
    pub claim: ClaimNamed<'a>,
}

fn revision_of(pod: &Pod) -> &str {
    pod.metadata.labels.get(REVISION_LABEL).unwrap_or_default()
}

pub fn plan(observed: &Observed, now: Time) -> Plan {
    let &Observed { set, pods, revisions, is_taken, .. } = observed;
    let StatefulSet { metadata, spec, .. } = set;
    let availability = Availability { min_ready_seconds: spec.min_ready_seconds, now };
    // Pods mostly change one at a time, and then a rest gathers nothing and delays the next one.
    let weight = pods.iter().filter(|pod| !pod.is_ready() || pod.metadata.is_deleting()).count() + pods.len() / 50;
    let mut plan = Plan { wake: availability.next(pods), weight, ..Plan::default() };
    let mut status = SetStatus { collision_count: set.status.collision_count.or(Some(0)), ..set.status.clone() };
    let hash_label = "controller.kubernetes.io/hash";
    let history = History { owner: metadata, owner_resource: STATEFUL_SETS, hash_label, revisions, is_taken };

    if metadata.is_deleting() {
        count_pods(&mut status, set, pods, availability);
    } else if let Some(update) = history.record(&mut plan, &spec.template, &mut status.collision_count) {
        let current = revisions.iter().find(|each| each.metadata.name == status.current_revision);
        status.current_revision = current.map_or(&update.name, |current| &current.metadata.name).clone();
        status.update_revision = update.name;
        count_pods(&mut status, set, pods, availability);
        plan.progress = status.ready_replicas.saturating_add(status.updated_replicas);

        let by_ordinal = pods.iter().filter_map(|pod| Some((set.ordinal_of(&pod.metadata)?, &**pod))).collect();
        let mut step =
            Step { observed, by_ordinal, status: &status, availability, plan: &mut plan, pod_writes: Vec::new() };
        step.mend();
        let is_parallel = spec.pod_management_policy == "Parallel";
        if step.fill(is_parallel) && step.shrink(is_parallel) && spec.update_strategy.kind != "OnDelete" {
            step.update();
        }
        // A pod needs its claims to be there, and to have the right owner before it goes.
        let pod_writes = step.pod_writes;
        plan.then();
        plan.write_all(pod_writes);
        plan.write_all(history.prune(spec.revision_history_limit, |revision| {
            [&status.current_revision, &status.update_revision].contains(&&revision.name)
                || pods.iter().any(|pod| revision_of(pod) == revision.name)
        }));
    }
    plan.status = Write::status(STATEFUL_SETS, metadata, &set.status, &status);
    plan
}

fn count_pods(status: &mut SetStatus, set: &StatefulSet, pods: &[Arc<Pod>], availability: Availability) {
    let at =
        |revision: &str| count(pods.iter().filter(|pod| !pod.metadata.is_deleting() && revision_of(pod) == revision));
    status.observed_generation = set.metadata.generation;
    status.replicas = count(pods);
    status.ready_replicas = count(pods.iter().filter(|pod| pod.is_ready()));
    status.available_replicas = count(pods.iter().filter(|pod| availability.holds(pod)));
    status.updated_replicas = at(&status.update_revision);
    if [status.replicas, status.ready_replicas, status.updated_replicas] == [set.spec.replicas; 3] {
        status.current_revision = status.update_revision.clone();
    }
    status.current_replicas = at(&status.current_revision);
}

struct Step<'a> {
    observed: &'a Observed<'a>,
    by_ordinal: BTreeMap<i64, &'a Pod>,
    status: &'a SetStatus,
    availability: Availability,
    plan: &'a mut Plan,
    pod_writes: Vec<Write>,
}

impl<'a> Step<'a> {
    fn member(&self, ordinal: i64) -> Member<'a> {
        Member::new(self.observed.set, ordinal, self.observed.claim)
    }

    fn is_healthy(&self, pod: &Pod) -> bool {
        pod.is_active() && self.availability.holds(pod)
    }

    fn mend(&mut self) {
        for (ordinal, pod) in &self.by_ordinal {
            let member = self.member(*ordinal);
            self.plan.write_all(member.mend_claim_owners(pod).chain(member.mend_labels(pod)));
            if pod.phase == Phase::Pending && pod.is_active() && self.observed.set.ordinals().contains(ordinal) {
                self.plan.write_all(member.create_claims());
            }
        }
    }

    /// Gives each ordinal a pod. Says whether the next step may go ahead.
    fn fill(&mut self, is_parallel: bool) -> bool {
        let mut missing = 0;
        for ordinal in self.observed.set.ordinals() {
            match self.by_ordinal.get(&ordinal).copied() {
                Some(pod) if self.is_healthy(pod) => continue,
                Some(pod) if pod.is_finished() && !pod.metadata.is_deleting() => self.remove_ended(ordinal, pod),
                Some(_) => {}
                None => {
                    self.create(ordinal);
                    missing += 1;
                }
            }
            if !is_parallel || missing == BURST {
                return false;
            }
        }
        true
    }

    fn remove_ended(&mut self, ordinal: i64, pod: &Pod) {
        if let Some(later) = replaceable_at(pod, self.availability.now) {
            return self.plan.wake_at(later);
        }
        self.pod_writes.push(self.member(ordinal).delete_pod(pod));
        if pod.phase == Phase::Failed {
            let (set, pod) = (self.observed.set.metadata.key(), &pod.metadata.name);
            self.plan.warning("RecreatingFailedPod", format!("StatefulSet {set} is recreating failed Pod {pod}"));
        }
    }

    fn create(&mut self, ordinal: i64) {
        let (Observed { set, revisions, .. }, member) = (self.observed, self.member(ordinal));
        if self.status.replicas < set.status.replicas {
            self.plan.pause = NAME_STAYS_FREE;
            return;
        }
        if let Some(claim) = member.doomed_claim() {
            let message = format!("Pod {}-{ordinal} waits for its old claim {claim} to be deleted", set.metadata.name);
            return self.plan.normal("WaitingForClaim", message);
        }
        let SetStatus { current_revision, update_revision, .. } = self.status;
        let held_back =
            revisions.iter().find(|each| ordinal < set.partition() && each.metadata.name == *current_revision);
        self.plan.write_all(member.create_claims());
        self.pod_writes.push(match held_back.and_then(|revision| revision.template()) {
            Some(template) => member.create_pod(&template, current_revision),
            None => member.create_pod(&set.spec.template, update_revision),
        });
    }

    /// Removes the pods that are past the ordinals, from the top down. Says whether the next step may go ahead.
    fn shrink(&mut self, is_parallel: bool) -> bool {
        let wanted = self.observed.set.ordinals();
        let surplus = self.by_ordinal.iter().rev().filter(|(ordinal, _)| !wanted.contains(ordinal));
        let due = surplus.clone().take(if is_parallel { usize::MAX } else { 1 });
        // An unhealthy pod goes only if all below it are healthy, as upstream has it.
        let all_healthy_below = |ordinal: i64| self.by_ordinal.range(..ordinal).all(|(_, pod)| self.is_healthy(pod));
        let due = due.filter(|(ordinal, pod)| is_parallel || self.is_healthy(pod) || all_healthy_below(**ordinal));
        let living = due.filter(|(_, pod)| !pod.metadata.is_deleting()).take(BURST);
        let writes: Vec<_> = living.map(|(ordinal, pod)| self.member(*ordinal).delete_pod(pod)).collect();
        self.pod_writes.extend(writes);
        is_parallel || surplus.count() == 0
    }

    /// Replaces the highest outdated pod, once all above it are healthy.
    fn update(&mut self) {
        let set = self.observed.set;
        for ordinal in (set.partition()..set.ordinals().end).rev() {
            let Some(pod) = self.by_ordinal.get(&ordinal).copied().filter(|pod| pod.is_active()) else { return };
            if revision_of(pod) != self.status.update_revision {
                return self.pod_writes.push(self.member(ordinal).delete_pod(pod));
            }
            if !self.is_healthy(pod) {
                return;
            }
        }
    }
}
