//! The checks that a node must pass, in upstream's order.

use coracle_model::node::{Effect, Taint, UNSCHEDULABLE_TAINT};

use crate::Reason;
use crate::demands::Demands;
use crate::snapshot::{Host, Snapshot};

type Filter = fn(&Snapshot, &Demands<'_>, &Host, &mut Vec<Reason>);

const FILTERS: [Filter; 9] = [
    name,
    taints,
    node_affinity,
    host_ports,
    resources,
    crate::volumes::in_use,
    crate::volumes::reach,
    spread,
    pod_affinity,
];

impl Snapshot {
    /// Leaves in `reasons` those of the first check that fails, which are what upstream reports.
    pub(crate) fn fits(&self, demands: &Demands<'_>, host: &Host, reasons: &mut Vec<Reason>) -> bool {
        reasons.clear();
        FILTERS.iter().all(|filter| {
            filter(self, demands, host, reasons);
            reasons.is_empty()
        })
    }

    pub(crate) fn every_reason(&self, demands: &Demands<'_>, host: &Host) -> Vec<Reason> {
        let mut reasons = Vec::new();
        FILTERS.iter().for_each(|filter| filter(self, demands, host, &mut reasons));
        reasons
    }
}

fn name(_: &Snapshot, demands: &Demands<'_>, host: &Host, reasons: &mut Vec<Reason>) {
    if demands.named.as_ref().is_some_and(|named| !named.contains(&host.name().as_str())) {
        reasons.push(Reason::NotNamed);
    }
    if demands.pod.is_bound() && demands.pod.node_name != host.name() {
        reasons.push(Reason::NodeName);
    }
}

fn taints(_: &Snapshot, demands: &Demands<'_>, host: &Host, reasons: &mut Vec<Reason>) {
    if host.is_open {
        return;
    }
    let spec = &demands.pod.spec;
    let is_cordoned =
        host.node.spec.unschedulable && !spec.tolerates(&Taint::new(UNSCHEDULABLE_TAINT, Effect::NoSchedule));
    reasons.extend(is_cordoned.then_some(Reason::Cordoned));
    let others = spec.untolerated(&host.node).filter(|taint| !is_cordoned || taint.key != UNSCHEDULABLE_TAINT);
    reasons.extend(others.cloned().map(Reason::Taint));
}

fn node_affinity(_: &Snapshot, demands: &Demands<'_>, host: &Host, reasons: &mut Vec<Reason>) {
    if !demands.selects_nodes {
        return;
    }
    let (spec, node) = (&demands.pod.spec, &host.node.metadata);
    for (key, wanted) in spec.node_selector.iter() {
        let found = node.labels.get(key);
        if found != Some(wanted) {
            reasons.push(Reason::NodeSelector { key: key.into(), wanted: wanted.into(), found: found.map(Into::into) });
        }
    }
    if spec.required_node_affinity().is_some_and(|required| !required.matches(node)) {
        reasons.push(Reason::NodeAffinity);
    }
}

fn host_ports(snapshot: &Snapshot, demands: &Demands<'_>, host: &Host, reasons: &mut Vec<Reason>) {
    for (holder, taken) in &host.ports {
        for port in demands.pod.spec.host_ports().filter(|port| port.collides_with(taken)) {
            reasons.push(Reason::HostPort { port: port.clone(), holder: snapshot.placed[*holder].pod.metadata.key() });
        }
    }
}

fn resources(_: &Snapshot, demands: &Demands<'_>, host: &Host, reasons: &mut Vec<Reason>) {
    if host.pod_count >= host.pod_limit {
        reasons.push(Reason::TooManyPods { allocatable: host.pod_limit });
    }
    demands.pod.requests.iter().for_each(|(resource, asked)| {
        let (allocatable, free) = host.room(resource);
        if asked > free {
            reasons.push(Reason::Insufficient { resource: resource.into(), asked, free, allocatable });
        }
    });
}

fn spread(snapshot: &Snapshot, demands: &Demands<'_>, host: &Host, reasons: &mut Vec<Reason>) {
    for spreading in &demands.spread {
        let (counts, key, max_skew) =
            (snapshot.counts(spreading.tally.id), spreading.tally.topology_key, spreading.max_skew);
        let Some(here) = counts.around(host) else {
            reasons.push(Reason::SpreadLabel { topology_key: key.into() });
            continue;
        };
        let fewest = counts.fewest(spreading.min_domains);
        if i64::from(here) + i64::from(spreading.counts_itself) - i64::from(fewest) > max_skew.into() {
            reasons.push(Reason::Skew { topology_key: key.into(), here, fewest, max_skew });
        }
    }
}

fn pod_affinity(snapshot: &Snapshot, demands: &Demands<'_>, host: &Host, reasons: &mut Vec<Reason>) {
    let is_first = || demands.attracts_itself && demands.near.iter().all(|tally| snapshot.counts(tally.id).is_empty());
    for tally in &demands.near {
        if snapshot.counts(tally.id).around(host).is_none_or(|pods| pods == 0 && !is_first()) {
            reasons.push(Reason::PodAffinity { topology_key: tally.topology_key.into() });
        }
    }
    for tally in &demands.far {
        if let Some(pods @ 1..) = snapshot.counts(tally.id).around(host) {
            reasons.push(Reason::PodAntiAffinity { topology_key: tally.topology_key.into(), pods });
        }
    }
    for (rule, counts) in demands.avoided_by.iter().map(|id| &snapshot.tallies.carried.entries[*id]) {
        if let Some(pods @ 1..) = counts.around(host) {
            reasons.push(Reason::AvoidedByOthers { topology_key: rule.topology_key.clone(), pods });
        }
    }
}
