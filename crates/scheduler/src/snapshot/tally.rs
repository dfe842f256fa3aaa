//! Running counts of pods per topology domain, so that spread and affinity cost the same in a cluster of any size.
//!
//! A count is made when a pod first needs it, from the pods that have a label of its selector. From then on, each
//! pod that comes or goes finds the counts that it is in by its own labels.

use std::collections::BTreeMap;
use std::hash::Hash;

use coracle_model::pod::{Pod, PodTerm, Spec};
use coracle_model::{Labels, Selector, Str};
use foldhash::{HashMap, HashSet};
use slab::Slab;

use super::marks::{ANY, anchors_of, marks_of, owner_mark};
use super::{Host, Mark, Placed, Snapshot, Standing, mark};

/// Past this many, the counts that pods asked for are dropped, to be made again as needed.
const MOST_QUERIES: usize = 32_768;

type Namespaces = HashMap<Str, Labels>;

/// The pods that a selector picks in some namespaces.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Term {
    /// `None` picks nothing.
    selector: Option<Selector>,
    namespaces: Box<[Str]>,
    namespace_selector: Option<Selector>,
}

impl Term {
    pub fn within(namespace: &Str, selector: Option<Selector>) -> Self {
        Self { selector, namespaces: [namespace.clone()].into(), namespace_selector: None }
    }

    /// The term of a pod that is in `namespace`.
    pub fn of(term: &PodTerm, namespace: &Str) -> Self {
        let PodTerm { label_selector, namespaces, namespace_selector, .. } = term.clone();
        if namespaces.is_empty() && namespace_selector.is_none() {
            return Self::within(namespace, label_selector);
        }
        Self { selector: label_selector, namespaces, namespace_selector }
    }

    pub fn picks(&self, pod: &Pod, namespaces: &Namespaces) -> bool {
        let labels = namespaces.get(&pod.metadata.namespace);
        let is_selected = |selector: &Selector| selector.matches_with(|key| labels?.get(key));
        (self.namespaces.contains(&pod.metadata.namespace) || self.namespace_selector.as_ref().is_some_and(is_selected))
            && self.selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels))
    }

    fn anchors(&self) -> impl Iterator<Item = Vec<Mark>> {
        self.selector.iter().flat_map(anchors_of).chain(self.selector.is_none().then(Vec::new))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Members {
    /// For spread: the pods of a controller with this uid, but for those being deleted.
    Owned(Str),
    /// For spread: those that a term picks, but for those being deleted.
    Staying(Term),
    /// For affinity: those that all terms pick. A reservation does not count, as it may come to nothing.
    Bound(Vec<Term>),
    /// For anti-affinity: all that a term picks.
    Any(Term),
}

/// The nodes that take part in a spread.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Among {
    /// Those that are in all of these topologies,
    pub topologies: Vec<Mark>,
    /// that this spec selects,
    pub spec: Box<Spec>,
    /// and, if this is set, whose taints it tolerates.
    pub minds_taints: bool,
}

impl Among {
    fn includes(&self, host: &Host) -> bool {
        self.topologies.iter().all(|topology| host.domain(*topology).is_some())
            && self.spec.selects(&host.node.metadata)
            && (!self.minds_taints || self.spec.untolerated(&host.node).next().is_none())
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Query {
    pub members: Members,
    pub topology: Mark,
    pub among: Option<Among>,
}

impl Query {
    fn terms(&self) -> &[Term] {
        match &self.members {
            Members::Owned(_) => &[],
            Members::Staying(term) | Members::Any(term) => std::slice::from_ref(term),
            Members::Bound(terms) => terms,
        }
    }

    fn domain_of(&self, host: &Host) -> Option<Mark> {
        host.domain(self.topology).filter(|_| self.among.as_ref().is_none_or(|among| among.includes(host)))
    }

    fn counts(&self, placed: &Placed, namespaces: &Namespaces) -> bool {
        let metadata = &placed.pod.metadata;
        let is_member = match &self.members {
            Members::Owned(uid) => {
                !metadata.is_deleting() && metadata.controller().is_some_and(|owner| owner.uid == *uid)
            }
            Members::Staying(_) => !metadata.is_deleting(),
            Members::Bound(_) => placed.standing == Standing::Bound,
            Members::Any(_) => true,
        };
        is_member && self.terms().iter().all(|term| term.picks(&placed.pod, namespaces))
    }
}

/// What a rule of a placed pod does to a newcomer that it picks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Force {
    Forbids,
    Weighs(i32),
}

/// A rule of affinity that placed pods carry. Its count is of those pods.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Rule {
    term: Term,
    pub topology_key: Str,
    pub force: Force,
}

#[derive(Default)]
pub(crate) struct Counts {
    topology: Mark,
    /// Only the domains that have a pod.
    by_domain: HashMap<Mark, u32>,
    /// How many domains have each count.
    histogram: BTreeMap<u32, usize>,
    /// How many domains there are, empty ones included. Known only after `Snapshot::count_domains`.
    domains: Option<usize>,
}

impl Counts {
    fn add(&mut self, domain: Mark, sign: i8) {
        let old = self.by_domain.remove(&domain).unwrap_or_default();
        if let Some(alike) = self.histogram.remove(&old).filter(|alike| *alike > 1) {
            self.histogram.insert(old, alike - 1);
        }
        let new = old.saturating_add_signed(sign.into());
        if new > 0 {
            self.by_domain.insert(domain, new);
            *self.histogram.entry(new).or_default() += 1;
        }
    }

    pub fn domain_of(&self, host: &Host) -> Option<Mark> {
        host.domain(self.topology)
    }

    /// The count in a node's domain. `None` if the node lacks the topology's label.
    pub fn around(&self, host: &Host) -> Option<u32> {
        self.domain_of(host).map(|domain| self.by_domain.get(&domain).copied().unwrap_or_default())
    }

    pub fn is_empty(&self) -> bool {
        self.by_domain.is_empty()
    }

    /// The count in the emptiest domain, which is zero if there are fewer than `min_domains`.
    pub fn fewest(&self, min_domains: usize) -> u32 {
        let all_have_one =
            self.domains.is_some_and(|domains| domains >= min_domains && domains == self.by_domain.len());
        self.histogram.keys().next().copied().filter(|_| all_have_one).unwrap_or_default()
    }
}

/// Counts by key, each filed under marks of which any pod that concerns it has one.
pub(crate) struct Ledger<K> {
    ids: HashMap<K, usize>,
    pub entries: Slab<(K, Counts)>,
    by_mark: HashMap<Mark, Vec<usize>>,
    last_kept: usize,
}

impl<K> Default for Ledger<K> {
    fn default() -> Self {
        Self { ids: HashMap::default(), entries: Slab::new(), by_mark: HashMap::default(), last_kept: 0 }
    }
}

impl<K: Clone + Eq + Hash> Ledger<K> {
    fn insert(&mut self, key: K, counts: Counts, anchors: impl Iterator<Item = Vec<Mark>>) -> usize {
        let crowd =
            |marks: &Vec<Mark>| marks.iter().filter_map(|mark| self.by_mark.get(mark)).map(Vec::len).sum::<usize>();
        let quietest = anchors.min_by_key(crowd).unwrap_or_else(|| vec![ANY]);
        let id = self.entries.insert((key.clone(), counts));
        self.ids.insert(key, id);
        quietest.into_iter().for_each(|mark| self.by_mark.entry(mark).or_default().push(id));
        id
    }

    fn concerning(&self, pod: &Pod) -> Vec<usize> {
        if self.entries.is_empty() {
            return Vec::new();
        }
        marks_of(pod).chain([ANY]).filter_map(|mark| self.by_mark.get(&mark)).flatten().copied().collect()
    }

    /// Looks only when the ledger has doubled, so that the cost is spread.
    fn drop_empty(&mut self) {
        if self.entries.len() > 2 * self.last_kept + 16 {
            self.retain(|_, counts| !counts.is_empty());
            self.last_kept = self.entries.len();
        }
    }

    fn retain(&mut self, keep: impl Fn(&K, &Counts) -> bool) {
        self.entries.retain(|_, (key, counts)| keep(key, counts));
        self.ids.retain(|_, id| self.entries.contains(*id));
        self.by_mark.retain(|_, ids| {
            ids.retain(|id| self.entries.contains(*id));
            !ids.is_empty()
        });
    }
}

#[derive(Default)]
pub(crate) struct Tallies {
    pub asked: Ledger<Query>,
    pub carried: Ledger<Rule>,
}

impl Tallies {
    pub(super) fn weigh(&mut self, placed: &Placed, host: &Host, namespaces: &Namespaces, sign: i8) {
        for id in self.asked.concerning(&placed.pod) {
            let (query, counts) = &mut self.asked.entries[id];
            if let Some(domain) = query.domain_of(host).filter(|_| query.counts(placed, namespaces)) {
                counts.add(domain, sign);
            }
        }
        let Some(affinity) = &placed.pod.spec.affinity else { return };
        let forbidding = affinity.pod_anti_affinity.required.iter().map(|term| (term, Force::Forbids));
        let required = affinity.pod_affinity.required.iter().map(|term| (term, 1));
        let weighing =
            required.chain(crate::demands::preferences(affinity)).map(|(term, weight)| (term, Force::Weighs(weight)));
        for (term, force) in forbidding.chain(weighing) {
            let topology = mark(&term.topology_key, "");
            let Some(domain) = host.domain(topology) else { continue };
            let rule = Rule {
                term: Term::of(term, &placed.pod.metadata.namespace),
                topology_key: term.topology_key.clone(),
                force,
            };
            let id = match self.carried.ids.get(&rule) {
                Some(id) => *id,
                None => {
                    self.carried.insert(rule.clone(), Counts { topology, ..Counts::default() }, rule.term.anchors())
                }
            };
            self.carried.entries[id].1.add(domain, sign);
        }
    }

    /// The rules of placed pods that pick this one.
    pub fn rules_picking(&self, pod: &Pod, namespaces: &Namespaces) -> Vec<usize> {
        let mut rules = self.carried.concerning(pod);
        rules.retain(|id| self.carried.entries[*id].0.term.picks(pod, namespaces));
        rules
    }

    /// Ids last only until the next call.
    pub(super) fn tidy(&mut self) {
        if self.asked.entries.len() > MOST_QUERIES {
            self.asked = Ledger::default();
        }
        self.asked.drop_empty();
        self.carried.drop_empty();
    }

    pub(super) fn recount_domains(&mut self) {
        self.asked.entries.iter_mut().for_each(|(_, (_, counts))| counts.domains = None);
    }

    pub(super) fn forget_those_by_namespace_labels(&mut self) {
        self.asked.retain(|query, _| query.terms().iter().all(|term| term.namespace_selector.is_none()));
    }
}

impl Snapshot {
    /// The id of a query's count, which is made if no pod has needed it yet.
    pub(crate) fn tally(&mut self, query: Query) -> usize {
        if let Some(id) = self.tallies.asked.ids.get(&query) {
            return *id;
        }
        let mut anchors: Vec<_> = query.terms().iter().flat_map(Term::anchors).collect();
        if let Members::Owned(uid) = &query.members {
            anchors.push(vec![owner_mark(uid)]);
        }
        let rarest =
            anchors.iter().min_by_key(|marks| marks.iter().map(|mark| self.count_marked(*mark)).sum::<usize>());
        let candidates = rarest.map_or(&[ANY][..], Vec::as_slice).iter().flat_map(|mark| self.marked(*mark));
        let mut counts = Counts { topology: query.topology, ..Counts::default() };
        let members = candidates.filter(|placed| query.counts(placed, &self.namespaces));
        members.filter_map(|placed| query.domain_of(&self.hosts[placed.host])).for_each(|domain| counts.add(domain, 1));
        self.tallies.asked.insert(query, counts, anchors.into_iter())
    }

    pub(crate) fn count_domains(&mut self, id: usize) {
        let (query, counts) = &mut self.tallies.asked.entries[id];
        let domains =
            || self.order.iter().filter_map(|host| query.domain_of(&self.hosts[*host])).collect::<HashSet<_>>();
        counts.domains.get_or_insert_with(|| domains().len());
    }

    pub(crate) fn counts(&self, id: usize) -> &Counts {
        &self.tallies.asked.entries[id].1
    }
}
