//! A cache's objects, indexes and subscribers. The view's type is hidden here, so that this is compiled once.

use std::any::Any;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use coracle_model::{Meta, ObjectKey, Operator, Requirement, Selector, Str};
use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock};

use crate::View;

pub(crate) trait AnyView: Any + Send + Sync {
    fn metadata(&self) -> &Meta;
}

impl<V: View> AnyView for V {
    fn metadata(&self) -> &Meta {
        self.meta()
    }
}

pub(crate) type Object = Arc<dyn AnyView>;
pub(crate) type Subscriber = Box<dyn FnMut(Option<&Object>, Option<&Object>) + Send>;
type Terms = Box<dyn Fn(&Object) -> Vec<Str> + Send + Sync>;

/// Orders views by namespace and name without a copy of either.
struct ByKey(Object);

impl Ord for ByKey {
    fn cmp(&self, other: &Self) -> Ordering {
        let (a, b) = (self.0.metadata(), other.0.metadata());
        (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name))
    }
}

impl PartialOrd for ByKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByKey {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ByKey {}

struct Postings {
    terms_of: Terms,
    by_term: HashMap<Str, BTreeSet<ByKey>>,
}

impl Postings {
    fn update(&mut self, old: Option<&Object>, new: Option<&Object>) {
        if let Some(old) = old {
            for term in (self.terms_of)(old) {
                let Some(objects) = self.by_term.get_mut(&term) else { continue };
                objects.remove(&ByKey(old.clone()));
                if objects.is_empty() {
                    self.by_term.remove(&term);
                }
            }
        }
        if let Some(new) = new {
            for term in (self.terms_of)(new) {
                self.by_term.entry(term).or_default().insert(ByKey(new.clone()));
            }
        }
    }
}

#[derive(Default)]
struct Tables {
    objects: BTreeMap<ObjectKey, Object>,
    indexes: Vec<Postings>,
}

#[derive(Default)]
pub(crate) struct Contents {
    tables: RwLock<Tables>,
    subscribers: Mutex<Vec<Subscriber>>,
    controller_index: OnceLock<usize>,
    label_index: OnceLock<usize>,
}

impl Contents {
    pub fn set(&self, key: ObjectKey, new: Option<Object>) {
        let mut subscribers = self.subscribers.lock();
        let mut tables = self.tables.write();
        let old = match &new {
            Some(new) => tables.objects.insert(key, new.clone()),
            None => tables.objects.remove(&key),
        };
        tables.indexes.iter_mut().for_each(|index| index.update(old.as_ref(), new.as_ref()));
        drop(tables);
        // One that panics misses this change, but the others must not.
        let mut tell = |old, new| {
            subscribers.iter_mut().for_each(|subscriber| _ = catch_unwind(AssertUnwindSafe(|| subscriber(old, new))));
        };
        match (old.as_ref(), new.as_ref()) {
            (None, None) => {}
            (Some(old), Some(new)) if old.metadata().uid != new.metadata().uid => {
                tell(Some(old), None);
                tell(None, Some(new));
            }
            (old, new) => tell(old, new),
        }
    }

    pub fn keep_only(&self, listed: &HashSet<ObjectKey>) {
        let keys = self.all().into_iter().map(|object| object.metadata().key());
        keys.filter(|key| !listed.contains(key)).for_each(|gone| self.set(gone, None));
    }

    pub fn get(&self, key: &ObjectKey) -> Option<Object> {
        self.tables.read().objects.get(key).cloned()
    }

    pub fn all(&self) -> Vec<Object> {
        self.tables.read().objects.values().cloned().collect()
    }

    pub fn len(&self) -> usize {
        self.tables.read().objects.len()
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Object> {
        let tables = self.tables.read();
        let from_first = tables.objects.range(ObjectKey::new(namespace, "")..);
        from_first.take_while(|(key, _)| key.namespace == namespace).map(|(_, object)| object.clone()).collect()
    }

    pub fn owned_by(&self, uid: &str) -> Vec<Object> {
        let controller =
            |object: &Object| Vec::from_iter(object.metadata().controller().map(|owner| owner.uid.clone()));
        self.look_up(*self.controller_index.get_or_init(|| self.add_index(Box::new(controller))), uid)
    }

    pub fn selected(&self, namespace: &str, selector: &Selector) -> Vec<Object> {
        let labels = |object: &Object| terms_of_labels(object.metadata());
        let index = *self.label_index.get_or_init(|| self.add_index(Box::new(labels)));
        let size = |terms: &Vec<Str>| terms.iter().map(|term| self.count(index, term)).sum::<usize>();
        let mut found = match required_terms(namespace, selector).min_by_key(size) {
            Some(terms) => terms.iter().flat_map(|term| self.look_up(index, term)).collect(),
            None => self.in_namespace(namespace),
        };
        found.retain(|object| selector.matches(&object.metadata().labels));
        found
    }

    pub fn add_index(&self, terms_of: Terms) -> usize {
        let mut tables = self.tables.write();
        let mut index = Postings { terms_of, by_term: HashMap::default() };
        tables.objects.values().for_each(|object| index.update(None, Some(object)));
        tables.indexes.push(index);
        tables.indexes.len() - 1
    }

    pub fn count(&self, index: usize, term: &str) -> usize {
        self.tables.read().indexes[index].by_term.get(term).map_or(0, BTreeSet::len)
    }

    pub fn look_up(&self, index: usize, term: &str) -> Vec<Object> {
        let tables = self.tables.read();
        let found = tables.indexes[index].by_term.get(term);
        found.map(|objects| objects.iter().map(|object| object.0.clone()).collect()).unwrap_or_default()
    }

    pub fn subscribe(&self, mut subscriber: Subscriber) {
        let mut subscribers = self.subscribers.lock();
        self.all().iter().for_each(|object| subscriber(None, Some(object)));
        subscribers.push(subscriber);
    }

    pub fn subscribe_from_now(&self, subscriber: Subscriber) {
        self.subscribers.lock().push(subscriber);
    }

    /// Subscribers often hold the cache, which keeps both alive.
    pub fn drop_subscribers(&self) {
        let subscribers = std::mem::take(&mut *self.subscribers.lock());
        drop(subscribers);
    }
}

fn label_term(namespace: &str, key: &str, value: &str) -> Str {
    [namespace, " ", key, "=", value].into_iter().collect()
}

fn terms_of_labels(meta: &Meta) -> Vec<Str> {
    meta.labels.iter().map(|(key, value)| label_term(&meta.namespace, key, value)).collect()
}

/// An index term for each label of an object.
pub fn label_terms<V: View>(object: &V) -> Vec<Str> {
    terms_of_labels(object.meta())
}

/// Sets of [`label_terms`], such that an object that `selector` matches has one term of each set.
pub fn required_terms(namespace: &str, selector: &Selector) -> impl Iterator<Item = Vec<Str>> {
    let terms = move |wanted: &Requirement| {
        let values: BTreeSet<&Str> = wanted.values.iter().collect();
        values.into_iter().map(|value| label_term(namespace, &wanted.key, value)).collect()
    };
    selector.requirements().iter().filter(|wanted| wanted.operator == Operator::In).map(terms)
}
