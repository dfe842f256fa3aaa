//! Holds every state that the pods pass through against the limits that the loops must keep.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};

use coracle_client::Cache;
use coracle_model::Str;
use coracle_model::pod::Pod;

use super::world::NODE_MILLICORES;

/// The `minAvailable` of the Deployment `guarded`, which loses pods only by eviction.
pub const BUDGET: i32 = 2;

/// Of the Deployment `web`. While edits are in flight, the loosest of them holds.
#[derive(Clone, Copy)]
pub struct Limits {
    pub most: i32,
    pub fewest_ready: i32,
}

#[derive(Default)]
struct State {
    pods: BTreeMap<Str, Arc<Pod>>,
    limits: Option<Limits>,
    /// The uids of the pods that the test deleted.
    excused: HashSet<Str>,
    broken: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Referee(Arc<Mutex<State>>);

fn app(pod: &Pod) -> &str {
    pod.metadata.labels.get("app").unwrap_or_default()
}

fn serves(pod: &Pod) -> bool {
    pod.is_active() && pod.is_ready()
}

impl Referee {
    pub fn new(pods: &Cache<Pod>) -> Self {
        let referee = Self::default();
        let watching = referee.clone();
        pods.subscribe(move |old, new| watching.state().observe(old, new));
        referee
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("an unpoisoned lock")
    }

    pub fn begin(&self, limits: Limits) {
        self.state().limits = Some(limits);
    }

    pub fn widen(&self, to: Limits) {
        if let Some(Limits { most, fewest_ready }) = &mut self.state().limits {
            (*most, *fewest_ready) = (to.most.max(*most), to.fewest_ready.min(*fewest_ready));
        }
    }

    /// A loop may act before it sees that this pod has gone.
    pub fn excuse(&self, pod: &Pod) {
        let mut state = self.state();
        state.excused.insert(pod.metadata.uid.clone());
        if let Some(limits) = state.limits.as_mut().filter(|_| app(pod) == "web") {
            limits.fewest_ready -= 1;
        }
    }

    pub fn pods_of(&self, name: &str) -> Vec<Arc<Pod>> {
        self.state().of(name).cloned().collect()
    }

    pub fn check(&self) {
        let broken = self.state().broken.join("\n");
        assert!(broken.is_empty(), "{broken}");
    }
}

impl State {
    fn of(&self, name: &str) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values().filter(move |pod| app(pod) == name)
    }

    fn count(&self, name: &str, counts: fn(&Pod) -> bool) -> i32 {
        self.of(name).filter(|pod| counts(pod)).count() as i32
    }

    fn distinct(&self, name: &str, label: &str) -> usize {
        self.of(name)
            .filter(|pod| !pod.is_finished())
            .map(|pod| pod.metadata.labels.get(label))
            .collect::<HashSet<_>>()
            .len()
    }

    fn observe(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) {
        let Some(pod) = new.or(old) else { return };
        match new {
            Some(new) => self.pods.insert(pod.metadata.uid.clone(), new.clone()),
            None => self.pods.remove(&pod.metadata.uid),
        };
        let Some(limits) = self.limits else { return };
        let lost = old.is_some_and(|old| serves(old)) && new.is_none_or(|new| !serves(new));
        let on_node = self
            .pods
            .values()
            .filter(|other| pod.is_bound() && other.node_name == pod.node_name && !other.is_finished());
        let rules = [
            ("a node's capacity", on_node.map(|other| other.requests.cpu).sum::<i64>() <= NODE_MILLICORES),
            ("maxSurge", self.count("web", Pod::is_active) <= limits.most),
            (
                "maxUnavailable",
                !lost
                    || app(pod) != "web"
                    || self.excused.contains(&pod.metadata.uid)
                    || self.count("web", serves) >= limits.fewest_ready,
            ),
            ("Recreate", self.distinct("solo", "pod-template-hash") <= 1),
            ("the budget", self.count("guarded", serves) >= BUDGET),
            (
                "one pod per ordinal",
                self.distinct("db", "apps.kubernetes.io/pod-index") as i32
                    == self.count("db", |pod| !pod.is_finished()),
            ),
            ("one daemon per node", self.count("agent", Pod::is_active) <= super::world::NODES as i32),
        ];
        for (rule, _) in rules.into_iter().filter(|(_, holds)| !holds) {
            println!("broke {rule}");
            self.broken.push(format!("a change to {} broke {rule}", pod.metadata.name));
        }
    }
}
