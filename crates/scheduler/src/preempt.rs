//! Finds the node where evicting pods of lower priority does the least harm.

use std::cmp::Reverse;
use std::sync::Arc;

use coracle_model::Time;
use coracle_model::pod::Pod;
use foldhash::HashMap;

use crate::Reason;
use crate::demands::Demands;
use crate::snapshot::{HostId, PodId, Snapshot, Standing};

pub(crate) struct Plan {
    pub host: HostId,
    /// The most important comes first.
    pub victims: Vec<Arc<Pod>>,
    /// How many of them a disruption budget protects.
    pub violations: usize,
}

impl Plan {
    /// Lower is better: budgets kept, then victims of low priority, few, and young.
    pub fn harm(&self) -> impl Ord + use<> {
        let priorities = self.victims.iter().map(|pod| i64::from(pod.spec.priority) - i64::from(i32::MIN));
        let oldest = self.victims.first().map(|pod| Reverse(started(pod)));
        (self.violations, priorities.clone().max(), priorities.sum::<i64>(), self.victims.len(), oldest)
    }
}

/// A pod that has not started is the youngest.
fn started(pod: &Pod) -> (bool, Option<Time>) {
    (pod.start_time.is_none(), pod.start_time)
}

fn importance(pod: &Pod) -> impl Ord + use<> {
    (Reverse(pod.spec.priority), started(pod))
}

impl Snapshot {
    fn pods_below(&self, host: HostId, priority: i32) -> impl Iterator<Item = PodId> {
        self.hosts[host].pods.iter().copied().filter(move |id| {
            let placed = &self.placed[*id];
            placed.is_present && placed.standing == Standing::Bound && placed.pod.spec.priority < priority
        })
    }

    /// Whether an earlier preemption for a pod of this priority may still be freeing room.
    pub(crate) fn is_draining(&self, host: HostId, priority: i32) -> bool {
        self.pods_below(host, priority).map(|id| &self.placed[id].pod).any(|pod| {
            pod.metadata.is_deleting() && pod.condition("DisruptionTarget").is_some_and(|why| why.reason() == PREEMPTED)
        })
    }

    /// The fewest victims that make room on a node. If evicting all that it may is not enough, `reasons` says why, and
    /// is empty if there is nobody to evict.
    pub(crate) fn plan_on(&mut self, demands: &Demands<'_>, host: HostId, reasons: &mut Vec<Reason>) -> Option<Plan> {
        reasons.clear();
        let priority = demands.pod.spec.priority;
        let mut lower: Vec<_> = self.has_pods_below(priority).then(|| self.pods_below(host, priority).collect())?;
        if lower.is_empty() {
            return None;
        }
        lower.iter().for_each(|id| self.set_present(*id, false));
        let mut plan =
            self.fits(demands, &self.hosts[host], reasons).then(|| Plan { host, victims: Vec::new(), violations: 0 });
        if let Some(plan) = &mut plan {
            // Put back as many as there is room for: first those that a budget protects, then the most important.
            lower.sort_by_key(|id| importance(&self.placed[*id].pod));
            let mut to_spare: Vec<_> = self.are_protected(&lower).into_iter().zip(&lower).collect();
            to_spare.sort_by_key(|(is_protected, _)| !is_protected);
            for (is_protected, id) in to_spare {
                self.set_present(*id, true);
                if !self.fits(demands, &self.hosts[host], reasons) {
                    self.set_present(*id, false);
                    plan.victims.push(self.placed[*id].pod.clone());
                    plan.violations += usize::from(is_protected);
                }
            }
            plan.victims.sort_by_key(|pod| importance(pod));
        }
        lower.iter().for_each(|id| self.set_present(*id, true));
        plan
    }

    /// For each pod, whether evicting it after those before it would overspend a budget.
    fn are_protected(&self, pods: &[PodId]) -> Vec<bool> {
        let mut spent = HashMap::<_, i32>::default();
        let is_protected = |id: &PodId| {
            let pod = &self.placed[*id].pod.metadata;
            let mut overspends = false;
            for budget in self.budgets.get(&pod.namespace).into_iter().flat_map(|all| all.values()) {
                let is_counted_already = pod.is_deleting() || budget.status.disrupted_pods.contains_key(&pod.name);
                if !is_counted_already
                    && budget.spec.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
                {
                    let spent = spent.entry(Arc::as_ptr(budget)).or_default();
                    *spent += 1;
                    overspends |= *spent > budget.status.disruptions_allowed;
                }
            }
            overspends
        };
        pods.iter().map(is_protected).collect()
    }
}

/// The reason of a victim's DisruptionTarget condition.
pub(crate) const PREEMPTED: &str = "PreemptionByScheduler";
