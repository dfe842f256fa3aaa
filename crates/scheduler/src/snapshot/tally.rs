//! Running counts of pods per topology domain, so that spread and affinity cost the same in a cluster of any size.
//!
//! A count is made when a pod first needs it, from the pods that have a label of its selector. From then on, each
//! pod that comes or goes finds the counts that it is in by its own labels.

use std::collections::BTreeMap;
use std::hash::Hash;

use coracle_model::pod::Pod;
use foldhash::{HashMap, HashSet};
use slab::Slab;

use super::marks::{ANY, marks_of};
use super::query::{Force, Namespaces, Query, Rule, Term};
use super::{Host, Mark, Placed, Snapshot, mark};

/// Past this many, the counts that pods asked for are dropped, to be made again as needed.
const MOST_QUERIES: usize = 32_768;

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
        self.asked.retain(|query, _| !query.minds_namespace_labels());
    }
}

impl Snapshot {
    /// The id of a query's count, which is made if no pod has needed it yet.
    pub(crate) fn tally(&mut self, query: Query) -> usize {
        if let Some(id) = self.tallies.asked.ids.get(&query) {
            return *id;
        }
        let anchors = query.anchors();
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
