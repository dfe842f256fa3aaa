//! The cluster as the scheduler sees it, kept up to date one object at a time.

mod host;
mod marks;
mod nodes;
mod pods;
mod query;
mod storage;
mod tally;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_client::{MetaOnly, view};
use coracle_model::node::Node;
use coracle_model::pod::Pod;
use coracle_model::service::Service;
use coracle_model::storage::{StorageClass, Volume, VolumeClaim};
use coracle_model::{Labels, Meta, ObjectKey, Selector, Str};
use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use slab::Slab;

pub(crate) use host::{Host, scored_requests};
pub(crate) use marks::{Mark, mark};
pub(crate) use pods::{Placed, Standing, are_alike};
pub(crate) use query::{Among, Force, Members, Query, Term};
pub(crate) use tally::Counts;

use crate::wake::Changes;

pub(crate) type HostId = usize;
pub(crate) type PodId = usize;

/// Something that the scheduler reads.
#[derive(Clone)]
pub enum Object {
    Node(Arc<Node>),
    Pod(Arc<Pod>),
    Namespace(Arc<MetaOnly>),
    Service(Arc<Service>),
    Budget(Arc<Budget>),
    Claim(Arc<VolumeClaim>),
    Volume(Arc<Volume>),
    StorageClass(Arc<StorageClass>),
}

/// The view of a PodDisruptionBudget.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Budget {
    pub(crate) metadata: Meta,
    pub(crate) spec: BudgetSpec,
    pub(crate) status: BudgetStatus,
}

#[derive(Default, Deserialize)]
pub(crate) struct BudgetSpec {
    pub selector: Option<Selector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct BudgetStatus {
    pub disruptions_allowed: i32,
    pub disrupted_pods: Labels,
}

view!(Budget);

type ByNamespace<T> = HashMap<Str, BTreeMap<Str, Arc<T>>>;

/// Objects may be given in any order. Asking about a pod takes `&mut self` only to keep counts for the next one.
#[derive(Default)]
pub struct Snapshot {
    pub(crate) hosts: Slab<Host>,
    host_ids: HashMap<Str, HostId>,
    /// The nodes that exist, shuffled, so that any run of them is a fair sample.
    pub(crate) order: Vec<HostId>,
    /// Where in `order` the next search starts.
    pub(crate) cursor: usize,
    /// The size of each image, and the nodes that have it.
    pub(crate) images: HashMap<Str, (i64, HashSet<HostId>)>,

    pub(crate) placed: Slab<Placed>,
    pod_ids: HashMap<ObjectKey, PodId>,
    pods_by_mark: HashMap<Mark, HashSet<u32>>,
    /// How many pods have each priority, reservations aside.
    priorities: BTreeMap<i32, usize>,
    reservations: BTreeSet<(i32, PodId)>,
    pub(crate) tallies: tally::Tallies,

    pub(crate) namespaces: HashMap<Str, Labels>,
    pub(crate) services: ByNamespace<Service>,
    pub(crate) budgets: ByNamespace<Budget>,
    pub(crate) storage: storage::Storage,
    pub(crate) changes: Changes,
}

impl Snapshot {
    /// Adds an object or replaces its earlier state. Only a pod that is bound and has not finished takes up room.
    pub fn set(&mut self, object: Object) {
        self.change(object, true);
    }

    pub(crate) fn remove(&mut self, object: Object) {
        self.change(object, false);
    }

    fn change(&mut self, object: Object, exists: bool) {
        match object {
            Object::Node(node) => self.change_node(node, exists),
            Object::Pod(pod) if exists && pod.is_bound() && !pod.is_finished() => self.assume(&pod, &pod.node_name),
            Object::Pod(pod) => self.forget(&pod.metadata.key()),
            Object::Namespace(namespace) => {
                let Meta { name, labels, .. } = &namespace.metadata;
                if self.namespaces.get(name) != exists.then_some(labels) {
                    set_or_remove(&mut self.namespaces, name.clone(), exists.then(|| labels.clone()));
                    self.tallies.forget_those_by_namespace_labels();
                    self.changes.namespaces = true;
                }
            }
            Object::Service(service) => file(&mut self.services, service.metadata.key(), exists.then_some(service)),
            Object::Budget(budget) => file(&mut self.budgets, budget.metadata.key(), exists.then_some(budget)),
            Object::Claim(claim) => {
                set_or_remove(&mut self.storage.claims, claim.metadata.key(), exists.then_some(claim));
                self.changes.storage = true;
            }
            Object::Volume(volume) => {
                self.storage.change_volume(volume, exists);
                self.changes.storage = true;
            }
            Object::StorageClass(class) => {
                set_or_remove(&mut self.storage.classes, class.metadata.name.clone(), exists.then_some(class));
                self.changes.storage = true;
            }
        }
    }
}

impl Extend<Object> for Snapshot {
    fn extend<I: IntoIterator<Item = Object>>(&mut self, objects: I) {
        objects.into_iter().for_each(|object| self.set(object));
    }
}

fn set_or_remove<K: Eq + std::hash::Hash, V>(map: &mut HashMap<K, V>, key: K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}

fn file<T>(all: &mut ByNamespace<T>, key: ObjectKey, object: Option<Arc<T>>) {
    let in_namespace = all.entry(key.namespace.clone()).or_default();
    match object {
        Some(object) => in_namespace.insert(key.name, object),
        None => in_namespace.remove(&key.name),
    };
    if in_namespace.is_empty() {
        all.remove(&key.namespace);
    }
}
