//! What to do with one pod.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::sync::Arc;

use coracle_model::Str;
use coracle_model::node::Node;
use coracle_model::pod::Pod;

use crate::demands::Demands;
use crate::preempt::Plan;
use crate::snapshot::{HostId, Snapshot};
use crate::wake::Hopes;
use crate::{Blocker, Reason, VolumeStep, score, volumes};

/// The search ends when this many nodes fit, which is what keeps a decision's cost flat.
const SAMPLE: usize = 100;
const CHOOSY_SAMPLE: usize = 500;

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Bind {
        node: Str,
    },
    /// The pod goes to `node` once its claims are bound. With no steps, all that is left is to wait for that.
    Provide {
        node: Str,
        steps: Vec<VolumeStep>,
    },
    /// The pod goes to `node` once the victims are gone. With none, the earlier ones are still leaving.
    Preempt {
        node: Str,
        victims: Vec<Arc<Pod>>,
        refusal: Refusal,
    },
    Wait(Refusal),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// The text of the FailedScheduling Event.
    pub message: String,
    pub(crate) hopes: Hopes,
}

/// Everything that stands in a pod's way. It fits a node if there are no blockers and that node has no reasons.
#[derive(Clone, Debug)]
pub struct Explanation {
    pub blockers: Vec<Blocker>,
    /// By name.
    pub nodes: Vec<(Arc<Node>, Vec<Reason>)>,
}

/// How many nodes gave each reason.
#[derive(Default)]
struct Histogram {
    counts: BTreeMap<String, usize>,
    text: String,
}

impl Histogram {
    fn add(&mut self, reason: &dyn Display, nodes: usize) {
        self.text.clear();
        write!(self.text, "{reason}").ok();
        match self.counts.get_mut(&self.text) {
            Some(count) => *count += nodes,
            None if nodes > 0 => drop(self.counts.insert(self.text.clone(), nodes)),
            None => {}
        }
    }

    /// Upstream names each resource that a node lacks, but of other reasons only the first.
    fn add_node(&mut self, reasons: &[Reason], hopes: &mut Hopes) {
        let lacks = |reason: &Reason| matches!(reason, Reason::Insufficient { .. });
        for (_, reason) in reasons.iter().enumerate().filter(|(i, reason)| *i == 0 || lacks(reason)) {
            self.add(reason, 1);
            hopes.add(reason.hopes());
        }
    }

    fn describe(&self, nodes: usize) -> String {
        let mut entries: Vec<_> = self.counts.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        entries.sort();
        format!("0/{nodes} nodes are available: {}.", entries.join(", "))
    }
}

impl Snapshot {
    /// Runs every check on every node. The pod need not be in the snapshot, and its own share is left out if it is.
    pub fn explain(&mut self, pod: &Pod) -> Explanation {
        self.as_seen_by(pod, |snapshot| {
            let demands = snapshot.demands_of(pod);
            let hosts = snapshot.order.iter().map(|id| &snapshot.hosts[*id]);
            let mut nodes: Vec<_> =
                hosts.map(|host| (host.node.clone(), snapshot.every_reason(&demands, host))).collect();
            nodes.sort_by(|a, b| a.0.metadata.name.cmp(&b.0.metadata.name));
            Explanation { blockers: demands.blockers, nodes }
        })
    }

    /// Decides, and changes nothing: follow it with [`Self::assume`].
    pub fn decide(&mut self, pod: &Pod) -> Decision {
        self.as_seen_by(pod, |snapshot| {
            let demands = snapshot.demands_of(pod);
            let hopes = Hopes { storage: !pod.spec.claims.is_empty(), ..Hopes::default() };
            let nodes = snapshot.order.len();
            if nodes == 0 {
                return Decision::Wait(Refusal { message: "no nodes available to schedule pods".into(), hopes });
            }
            if let Some(blocker) = demands.blockers.first() {
                return Decision::Wait(Refusal {
                    message: format!("0/{nodes} nodes are available: {blocker}."),
                    hopes,
                });
            }
            let reserved = snapshot.placement_of(&pod.metadata.key()).map(|placed| placed.host);
            let reserved = reserved.filter(|host| snapshot.hosts[*host].exists);
            let fitting = snapshot.search(&demands, reserved);
            let Some(host) = snapshot.best(&demands, &fitting) else {
                return snapshot.make_room(&demands, reserved, hopes);
            };
            let host = &snapshot.hosts[host];
            if volumes::are_all_bound(&demands) {
                return Decision::Bind { node: host.name().clone() };
            }
            Decision::Provide { node: host.name().clone(), steps: volumes::steps_on(&demands, host, &mut Vec::new()) }
        })
    }

    /// The nodes worth a look, starting where the last search ended.
    fn candidates(&self, demands: &Demands<'_>) -> impl Iterator<Item = HostId> {
        let mut named: Vec<_> = demands.named.iter().flatten().filter_map(|name| self.node_named(name)).collect();
        named.sort_unstable();
        named.dedup();
        let all = if demands.named.is_some() { &[][..] } else { &self.order };
        let (seen, unseen) = all.split_at(self.cursor.checked_rem(all.len()).unwrap_or(0));
        named.into_iter().chain(unseen.iter().chain(seen).copied())
    }

    fn search(&mut self, demands: &Demands<'_>, reserved: Option<HostId>) -> Vec<HostId> {
        let mut reasons = Vec::new();
        let mut fits = |host: &HostId| self.fits(demands, &self.hosts[*host], &mut reasons);
        if let Some(reserved) = reserved.filter(&mut fits) {
            return vec![reserved];
        }
        let (sample, mut seen) = (if score::is_choosy(&demands.pod.spec) { CHOOSY_SAMPLE } else { SAMPLE }, 0);
        let fitting = self.candidates(demands).inspect(|_| seen += 1).filter(fits).take(sample).collect();
        // One more, so that ties go round a small cluster too.
        self.cursor = self.cursor.wrapping_add(seen + 1);
        fitting
    }

    fn make_room(&mut self, demands: &Demands<'_>, reserved: Option<HostId>, mut hopes: Hopes) -> Decision {
        let (nodes, spec) = (self.order.len(), &demands.pod.spec);
        let (mut failures, mut reasons, mut hopeful) = (Histogram::default(), Vec::new(), Vec::new());
        let mut unseen = nodes;
        for host in self.candidates(demands) {
            self.fits(demands, &self.hosts[host], &mut reasons);
            failures.add_node(&reasons, &mut hopes);
            hopeful.extend(reasons.iter().all(Reason::preemption_may_help).then_some(host));
            unseen -= 1;
        }
        failures.add(&Reason::NotNamed, unseen);
        let summary = failures.describe(nodes);
        let refusal = |preemption: &str, hopes| Refusal {
            message: format!("{summary} no new claims to deallocate, preemption: {preemption}"),
            hopes,
        };

        if spec.never_preempts {
            return Decision::Wait(refusal("not eligible due to preemptionPolicy=Never.", hopes));
        }
        if let Some(host) = reserved.filter(|host| hopeful.contains(host) && self.is_draining(*host, spec.priority)) {
            let refusal = refusal("not eligible due to a terminating pod on the nominated node.", hopes);
            return Decision::Preempt { node: self.hosts[host].name().clone(), victims: Vec::new(), refusal };
        }
        let (mut in_vain, mut plans, mut harmless) = (Histogram::default(), Vec::new(), false);
        in_vain.add(&"Preemption is not helpful for scheduling", nodes - hopeful.len());
        for host in hopeful {
            match self.plan_on(demands, host, &mut reasons) {
                Some(plan) => {
                    harmless |= plan.violations == 0;
                    plans.push(plan);
                }
                None if reasons.is_empty() => in_vain.add(&"No preemption victims found for incoming pod", 1),
                None => in_vain.add_node(&reasons, &mut hopes),
            }
            if harmless && plans.len() >= SAMPLE {
                break;
            }
        }
        match plans.into_iter().min_by_key(Plan::harm) {
            Some(Plan { host, victims, .. }) => Decision::Preempt {
                node: self.hosts[host].name().clone(),
                victims,
                refusal: Refusal { message: summary, hopes },
            },
            None => Decision::Wait(refusal(&in_vain.describe(nodes), hopes)),
        }
    }
}
