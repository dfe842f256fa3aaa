//! Ranks the nodes that fit, by upstream's default scores and weights. Each score runs from 0 to 100.

use coracle_model::Str;
use coracle_model::node::{Effect, HOSTNAME_LABEL};
use coracle_model::pod::{Pod, Spec};
use foldhash::HashSet;

use crate::demands::{Demands, Spreading, preferences};
use crate::snapshot::{Counts, Host, HostId, Snapshot, scored_requests};

const TAINTS: i64 = 3;
const NODE_AFFINITY: i64 = 2;
const SPREAD: i64 = 2;
const POD_AFFINITY: i64 = 2;

/// Whether the pod names something that only a few nodes may have, so that it pays to look at more of them.
pub(crate) fn is_choosy(spec: &Spec) -> bool {
    spec.affinity
        .as_ref()
        .is_some_and(|wants| !wants.node_affinity.preferred.is_empty() || !wants.pod_affinity.preferred.is_empty())
}

impl Snapshot {
    /// The first of the nodes with the highest score.
    pub(crate) fn best(&mut self, demands: &Demands<'_>, fitting: &[HostId]) -> Option<HostId> {
        if fitting.len() < 2 {
            return fitting.first().copied();
        }
        let pod = demands.pod;
        let has_own_spread = !pod.spec.spread.is_empty();
        let spreading =
            if has_own_spread { self.spreading(pod, "ScheduleAnyway") } else { self.default_spreading(pod) };
        let preferred = pod.spec.affinity.iter().flat_map(|affinity| preferences(affinity));
        let preferred: Vec<_> = preferred.map(|(term, weight)| (self.tally_of(term, pod).id, weight)).collect();
        let own = preferred.iter().map(|(id, weight)| (self.counts(*id), *weight));
        let of_others = demands.weighed_by.iter().map(|(id, weight)| (&self.tallies.carried.entries[*id].1, *weight));
        let pulls: Vec<_> = own.chain(of_others).collect();

        let hosts: Vec<_> = fitting.iter().map(|id| &self.hosts[*id]).collect();
        let scored = scored_requests(pod);
        let mut totals: Vec<_> = hosts.iter().map(|host| least_allocated(scored, host) + balance(pod, host)).collect();
        let weighted = [
            (TAINTS, taints(pod, &hosts)),
            (NODE_AFFINITY, node_affinity(pod, &hosts)),
            (SPREAD, self.spread(&spreading, has_own_spread, &hosts)),
            (POD_AFFINITY, pod_affinity(&pulls, &hosts)),
            (1, self.image_locality(pod, fitting)),
        ];
        for (weight, scores) in weighted {
            totals.iter_mut().zip(scores).for_each(|(total, score)| *total += weight * score);
        }
        fitting.iter().zip(totals).rev().max_by_key(|(_, total)| *total).map(|(id, _)| *id)
    }

    /// Fewer matching pods around a node is better, and counts for more in a topology with many domains. Under a pod's
    /// own constraints, a node that lacks one of their labels gets nothing.
    fn spread(&self, spreading: &[Spreading<'_>], needs_all_labels: bool, hosts: &[&Host]) -> Vec<i64> {
        if spreading.is_empty() {
            return Vec::new();
        }
        let has_all = |host: &Host| spreading.iter().all(|each| self.counts(each.tally.id).domain_of(host).is_some());
        let mut costs: Vec<_> = hosts.iter().map(|host| (!needs_all_labels || has_all(host)).then_some(0.0)).collect();
        for Spreading { tally, max_skew, .. } in spreading {
            let counts = self.counts(tally.id);
            let ranked = hosts.iter().zip(&costs).filter(|(_, cost)| cost.is_some());
            let domains = match tally.topology_key {
                HOSTNAME_LABEL => ranked.count(),
                _ => ranked.map(|(host, _)| counts.domain_of(host)).collect::<HashSet<_>>().len(),
            };
            let weight = (domains as f64 + 2.0).ln();
            for (host, cost) in hosts.iter().zip(&mut costs) {
                if let (Some(cost), Some(pods)) = (cost, counts.around(host)) {
                    *cost += f64::from(pods) * weight + f64::from(*max_skew) - 1.0;
                }
            }
        }
        let costs: Vec<_> = costs.into_iter().map(|cost| cost.map(|cost| (cost + 0.5) as i64)).collect();
        let (least, most) = range(costs.iter().flatten().copied());
        costs
            .iter()
            .map(|cost| cost.map_or(0, |cost| if most == 0 { 100 } else { 100 * (most + least - cost) / most }))
            .collect()
    }

    /// Large images that a node has already count for it, the less so the fewer nodes have them, lest pods pile up.
    fn image_locality(&self, pod: &Pod, fitting: &[HostId]) -> Vec<i64> {
        const NEGLIGIBLE: f64 = (23 << 20) as f64;
        const PLENTY: f64 = (1000 << 20) as f64;
        let tagged =
            |image: &Str| if image.rfind(':') > image.rfind('/') { image.clone() } else { image.clone() + ":latest" };
        let known = pod.spec.containers.iter().filter_map(|container| self.images.get(&tagged(&container.image)));
        let uneven: Vec<_> = known.filter(|(_, holders)| holders.len() < self.order.len()).collect();
        if uneven.is_empty() {
            return Vec::new();
        }
        let most = PLENTY * pod.spec.containers.len() as f64;
        let score = |id: &HostId| {
            let held = uneven.iter().filter(|(_, holders)| holders.contains(id));
            let bytes: f64 =
                held.map(|(size, holders)| *size as f64 * holders.len() as f64 / self.order.len() as f64).sum();
            (100.0 * (bytes.clamp(NEGLIGIBLE, most) - NEGLIGIBLE) / (most - NEGLIGIBLE)) as i64
        };
        fitting.iter().map(score).collect()
    }
}

/// The share of the node's CPU and memory that would be asked for, where it has any.
fn shares(used: [i128; 2], asked: [i64; 2], host: &Host) -> [Option<f64>; 2] {
    let total = |i: usize| i64::try_from(used[i]).unwrap_or(i64::MAX).saturating_add(asked[i]);
    [0, 1].map(|i| (host.size[i] > 0).then(|| (total(i) as f64 / host.size[i] as f64).min(1.0)))
}

fn least_allocated(asked: [i64; 2], host: &Host) -> i64 {
    match shares(host.scored, asked, host).map(|share| share.map(|share| (100.0 - 100.0 * share) as i64)) {
        [Some(cpu), Some(memory)] => (cpu + memory) / 2,
        [cpu, memory] => cpu.or(memory).unwrap_or(0),
    }
}

fn balance(pod: &Pod, host: &Host) -> i64 {
    let asked = [pod.requests.cpu, pod.requests.memory];
    match shares(host.requested, asked, host) {
        [Some(cpu), Some(memory)] if asked != [0, 0] => (100.0 - 50.0 * (cpu - memory).abs()) as i64,
        _ => 100,
    }
}

fn taints(pod: &Pod, hosts: &[&Host]) -> Vec<i64> {
    let unwelcome = |host: &&Host| {
        let taints = if host.is_open { &[][..] } else { &host.node.spec.taints };
        taints.iter().filter(|taint| taint.effect == Effect::PreferNoSchedule && !pod.spec.tolerates(taint)).count()
            as i64
    };
    out_of_the_most(hosts.iter().map(unwelcome).collect()).into_iter().map(|score| 100 - score).collect()
}

fn node_affinity(pod: &Pod, hosts: &[&Host]) -> Vec<i64> {
    let Some(affinity) = &pod.spec.affinity else { return Vec::new() };
    let liking = |host: &&Host| {
        let met = affinity.node_affinity.preferred.iter().filter(|term| term.preference.matches(&host.node.metadata));
        met.map(|term| i64::from(term.weight)).sum()
    };
    out_of_the_most(hosts.iter().map(liking).collect())
}

fn pod_affinity(pulls: &[(&Counts, i32)], hosts: &[&Host]) -> Vec<i64> {
    if pulls.is_empty() {
        return Vec::new();
    }
    let pull = |host: &&Host| {
        pulls.iter().map(|(counts, weight)| i64::from(counts.around(host).unwrap_or(0)) * i64::from(*weight)).sum()
    };
    let sums: Vec<i64> = hosts.iter().map(pull).collect();
    let (least, _) = range(sums.iter().copied());
    out_of_the_most(sums.into_iter().map(|sum| sum - least).collect())
}

fn range(values: impl Iterator<Item = i64>) -> (i64, i64) {
    values.fold((i64::MAX, i64::MIN), |(least, most), value| (least.min(value), most.max(value)))
}

fn out_of_the_most(mut values: Vec<i64>) -> Vec<i64> {
    let (_, most) = range(values.iter().copied());
    if most > 0 {
        values.iter_mut().for_each(|value| *value = 100 * *value / most);
    }
    values
}
