//! What a pod asks of a node, worked out once so that each node is quick to check.

use coracle_model::node::{HOSTNAME_LABEL, ZONE_LABEL};
use coracle_model::pod::{Affinity, NodeAffinity, Pod, PodTerm, Spec, Spread};
use coracle_model::{Requirement, Selector, Str};

use crate::Blocker;
use crate::snapshot::{Among, Force, Members, Query, Snapshot, Term, mark};
use crate::volumes::Need;

/// A count in the snapshot, with the key of its topology.
pub(crate) struct Tally<'a> {
    pub id: usize,
    pub topology_key: &'a str,
}

pub(crate) struct Spreading<'a> {
    pub tally: Tally<'a>,
    pub max_skew: i32,
    pub min_domains: usize,
    /// Whether the pod would add to the count.
    pub counts_itself: bool,
}

pub(crate) struct Demands<'a> {
    pub pod: &'a Pod,
    /// The only nodes that it can go to, if its affinity names them.
    pub named: Option<Vec<&'a str>>,
    pub selects_nodes: bool,
    pub volumes: Vec<Need>,
    pub blockers: Vec<Blocker>,
    pub spread: Vec<Spreading<'a>>,
    pub near: Vec<Tally<'a>>,
    /// Whether its own labels meet its affinity, so that it may be the first of its kind.
    pub attracts_itself: bool,
    pub far: Vec<Tally<'a>>,
    /// The rules of placed pods that keep it out of their domains.
    pub avoided_by: Vec<usize>,
    /// The rules of placed pods that draw or repel it, with their weights.
    pub weighed_by: Vec<(usize, i32)>,
}

/// The preferred terms, with negative weights for anti-affinity.
pub(crate) fn preferences(affinity: &Affinity) -> impl Iterator<Item = (&PodTerm, i32)> {
    let sides = [(&affinity.pod_affinity, 1), (&affinity.pod_anti_affinity, -1)].into_iter();
    sides.flat_map(|(side, sign)| {
        side.preferred.iter().map(move |each| (&each.pod_affinity_term, each.weight.saturating_mul(sign)))
    })
}

impl Snapshot {
    pub(crate) fn demands_of<'a>(&mut self, pod: &'a Pod) -> Demands<'a> {
        let (volumes, mut blockers) = self.needs_of(pod);
        blockers.extend((!pod.spec.resource_claims.is_empty()).then_some(Blocker::ResourceClaims));
        let required = pod.spec.required_node_affinity();
        let mut demands = Demands {
            pod,
            named: required.and_then(|required| required.named_nodes()),
            selects_nodes: required.is_some() || !pod.spec.node_selector.is_empty(),
            volumes,
            blockers,
            spread: self.spreading(pod, "DoNotSchedule"),
            near: Vec::new(),
            attracts_itself: false,
            far: Vec::new(),
            avoided_by: Vec::new(),
            weighed_by: Vec::new(),
        };
        demands.spread.iter().for_each(|spreading| self.count_domains(spreading.tally.id));
        for id in self.tallies.rules_picking(pod, &self.namespaces) {
            match self.tallies.carried.entries[id].0.force {
                Force::Forbids => demands.avoided_by.push(id),
                Force::Weighs(weight) => demands.weighed_by.push((id, weight)),
            }
        }
        if let Some(Affinity { pod_affinity, pod_anti_affinity, .. }) = pod.spec.affinity.as_deref() {
            let all: Vec<_> =
                pod_affinity.required.iter().map(|term| Term::of(term, &pod.metadata.namespace)).collect();
            demands.attracts_itself = all.iter().all(|term| term.picks(pod, &self.namespaces));
            let near = pod_affinity
                .required
                .iter()
                .map(|term| self.tally_by(&term.topology_key, Members::Bound(all.clone()), None));
            demands.near = near.collect();
            demands.far = pod_anti_affinity.required.iter().map(|term| self.tally_of(term, pod)).collect();
        }
        demands
    }

    fn tally_by<'a>(&mut self, topology_key: &'a str, members: Members, among: Option<Among>) -> Tally<'a> {
        Tally { id: self.tally(Query { members, topology: mark(topology_key, ""), among }), topology_key }
    }

    pub(crate) fn tally_of<'a>(&mut self, term: &'a PodTerm, pod: &Pod) -> Tally<'a> {
        self.tally_by(&term.topology_key, Members::Any(Term::of(term, &pod.metadata.namespace)), None)
    }

    /// The pod's spread constraints with this `whenUnsatisfiable`.
    pub(crate) fn spreading<'a>(&mut self, pod: &'a Pod, kind: &str) -> Vec<Spreading<'a>> {
        let constraints = pod.spec.spread.iter().filter(|spread| spread.when_unsatisfiable == kind);
        let topologies: Vec<_> = constraints.clone().map(|spread| mark(&spread.topology_key, "")).collect();
        let prepare = |spread: &'a Spread| {
            let selector = selector_of(spread, pod);
            let counts_itself = selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels));
            // As upstream has it, an empty selector counts no pod.
            let term = Term::within(&pod.metadata.namespace, selector.filter(|selector| !selector.is_empty()));
            let among = among(&pod.spec, spread, topologies.clone());
            Spreading {
                tally: self.tally_by(&spread.topology_key, Members::Staying(term), among),
                max_skew: spread.max_skew,
                min_domains: spread.min_domains.and_then(|least| least.try_into().ok()).unwrap_or(1),
                counts_itself,
            }
        };
        constraints.map(prepare).collect()
    }

    /// A pod with no constraints is spread from its fellow replicas, or else from the other pods of its Services.
    pub(crate) fn default_spreading(&mut self, pod: &Pod) -> Vec<Spreading<'static>> {
        let replicates = |kind: &Str| matches!(kind.as_str(), "ReplicaSet" | "ReplicationController" | "StatefulSet");
        let members = match pod.metadata.controller().filter(|owner| replicates(&owner.kind)) {
            Some(owner) => Members::Owned(owner.uid.clone()),
            None => {
                let services = self.services.get(&pod.metadata.namespace).into_iter().flat_map(|all| all.values());
                let selectors = services.map(|service| &service.spec.selector);
                let labels = selectors
                    .filter(|wanted| pod.metadata.labels.contains_all(wanted))
                    .flat_map(|wanted| wanted.iter());
                let selector = Selector::from(&labels.collect::<coracle_model::Labels>());
                if selector.is_empty() {
                    return Vec::new();
                }
                Members::Staying(Term::within(&pod.metadata.namespace, Some(selector)))
            }
        };
        let among = among(&pod.spec, &Spread::default(), Vec::new());
        let prepare = |(key, max_skew)| Spreading {
            tally: self.tally_by(key, members.clone(), among.clone()),
            max_skew,
            min_domains: 1,
            counts_itself: true,
        };
        [(HOSTNAME_LABEL, 3), (ZONE_LABEL, 5)].map(prepare).into()
    }
}

fn selector_of(spread: &Spread, pod: &Pod) -> Option<Selector> {
    let own =
        spread.match_label_keys.iter().filter_map(|key| Some(Requirement::equals(key, pod.metadata.labels.get(key)?)));
    Some(spread.label_selector.as_ref()?.requirements().iter().cloned().chain(own).collect())
}

/// `None` for every node. The spec is cut down to what matters, so that pods which differ otherwise share a count.
fn among(spec: &Spec, spread: &Spread, topologies: Vec<u64>) -> Option<Among> {
    let minds_taints = spread.node_taints_policy == "Honor";
    let required = spec.required_node_affinity();
    let minds_affinity =
        spread.node_affinity_policy != "Ignore" && (required.is_some() || !spec.node_selector.is_empty());
    if !minds_taints && !minds_affinity && topologies.len() < 2 {
        return None;
    }
    let mut among = Among { topologies, minds_taints, ..Among::default() };
    if minds_affinity {
        let node_affinity = NodeAffinity { required: required.cloned(), ..NodeAffinity::default() };
        among.spec.affinity = Some(Box::new(Affinity { node_affinity, ..Affinity::default() }));
        among.spec.node_selector = spec.node_selector.clone();
    }
    if minds_taints {
        among.spec.tolerations = spec.tolerations.clone();
    }
    Some(among)
}
