//! A live copy of a resource's objects, as narrow views.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use coracle_model::{Meta, ObjectKey, Operator, Requirement, Resource, Selector, Status, Str};
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::{Client, Scope, reflector};

/// The few fields of an object that a loop reads. Declare one with [`view!`](crate::view).
pub trait View: DeserializeOwned + Send + Sync + 'static {
    fn meta(&self) -> &Meta;
}

/// Implements [`View`] for structs with a `metadata: Meta` field.
#[macro_export]
macro_rules! view {
    ($($view:ty),+) => {
        $(impl $crate::View for $view {
            fn meta(&self) -> &::coracle_model::Meta {
                &self.metadata
            }
        })+
    };
}

/// A view of any kind.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct MetaOnly {
    pub metadata: Meta,
}

view!(MetaOnly);
view!(coracle_model::node::Node, coracle_model::pod::Pod);
view!(coracle_model::storage::StorageClass, coracle_model::storage::Volume, coracle_model::storage::VolumeClaim);
view!(coracle_model::service::Service, coracle_model::service::EndpointSlice);
view!(coracle_model::network_policy::NetworkPolicy);

/// All of an object, for the kinds of which a cluster has few, and for a view to be made from.
#[derive(Clone, Debug)]
pub struct Whole {
    pub metadata: Meta,
    pub value: serde_json::Value,
}

impl<'de> Deserialize<'de> for Whole {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(input)?;
        Ok(Self { metadata: Meta::deserialize(&value["metadata"]).map_err(serde::de::Error::custom)?, value })
    }
}

view!(Whole);

/// Orders views by namespace and name without a copy of either.
struct ByKey<V>(Arc<V>);

impl<V: View> Ord for ByKey<V> {
    fn cmp(&self, other: &Self) -> Ordering {
        let (a, b) = (self.0.meta(), other.0.meta());
        (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name))
    }
}

impl<V: View> PartialOrd for ByKey<V> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<V: View> PartialEq for ByKey<V> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<V: View> Eq for ByKey<V> {}

type Terms<V> = Box<dyn Fn(&V) -> Vec<Str> + Send + Sync>;
type Subscriber<V> = Box<dyn FnMut(Option<&Arc<V>>, Option<&Arc<V>>) + Send>;

struct Postings<V> {
    terms_of: Terms<V>,
    by_term: HashMap<Str, BTreeSet<ByKey<V>>>,
}

impl<V: View> Postings<V> {
    fn update(&mut self, old: Option<&Arc<V>>, new: Option<&Arc<V>>) {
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

struct Contents<V> {
    objects: BTreeMap<ObjectKey, Arc<V>>,
    indexes: Vec<Postings<V>>,
}

#[derive(Clone, Default)]
pub(crate) struct Progress {
    /// `None` until the first full listing is in.
    pub revision: Option<u64>,
    /// Why the watch is down, while it is.
    pub failure: Option<Status>,
}

/// What a cache shares with the task that fills it.
pub(crate) struct Shared<V> {
    pub resource: Resource,
    pub progress: watch::Sender<Progress>,
    contents: RwLock<Contents<V>>,
    pub subscribers: Mutex<Vec<Subscriber<V>>>,
    controller_index: OnceLock<usize>,
    label_index: OnceLock<usize>,
}

impl<V: View> Shared<V> {
    pub fn set(&self, key: ObjectKey, new: Option<Arc<V>>) {
        let mut subscribers = self.subscribers.lock();
        let mut contents = self.contents.write();
        let old = match &new {
            Some(new) => contents.objects.insert(key, new.clone()),
            None => contents.objects.remove(&key),
        };
        contents.indexes.iter_mut().for_each(|index| index.update(old.as_ref(), new.as_ref()));
        drop(contents);
        // One that panics misses this change, but the others must not.
        let mut tell = |old, new| {
            subscribers.iter_mut().for_each(|subscriber| _ = catch_unwind(AssertUnwindSafe(|| subscriber(old, new))));
        };
        match (old.as_ref(), new.as_ref()) {
            (None, None) => {}
            (Some(old), Some(new)) if old.meta().uid != new.meta().uid => {
                tell(Some(old), None);
                tell(None, Some(new));
            }
            (old, new) => tell(old, new),
        }
    }

    pub fn get(&self, key: &ObjectKey) -> Option<Arc<V>> {
        self.contents.read().objects.get(key).cloned()
    }

    pub fn all(&self) -> Vec<Arc<V>> {
        self.contents.read().objects.values().cloned().collect()
    }

    fn add_index(&self, terms_of: Terms<V>) -> usize {
        let mut contents = self.contents.write();
        let mut index = Postings { terms_of, by_term: HashMap::default() };
        contents.objects.values().for_each(|object| index.update(None, Some(object)));
        contents.indexes.push(index);
        contents.indexes.len() - 1
    }

    fn count(&self, index: usize, term: &str) -> usize {
        self.contents.read().indexes[index].by_term.get(term).map_or(0, BTreeSet::len)
    }

    fn look_up(&self, index: usize, term: &str) -> Vec<Arc<V>> {
        let contents = self.contents.read();
        let found = contents.indexes[index].by_term.get(term);
        found.map(|objects| objects.iter().map(|object| object.0.clone()).collect()).unwrap_or_default()
    }
}

/// Lists come sorted by namespace and name. The watch ends when the last clone is dropped.
pub struct Cache<V> {
    pub(crate) shared: Arc<Shared<V>>,
    reflector: Arc<AbortOnDropHandle<()>>,
}

impl<V> Clone for Cache<V> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), reflector: self.reflector.clone() }
    }
}

impl<V: View> Cache<V> {
    /// A cache of one's own. [`Context::cache`](crate::Context::cache) gives the shared one of a whole resource.
    pub fn start(client: &Client, resource: &Resource, scope: Scope) -> Self {
        let shared = Arc::new(Shared {
            resource: resource.clone(),
            progress: watch::Sender::default(),
            contents: RwLock::new(Contents { objects: BTreeMap::new(), indexes: Vec::new() }),
            subscribers: Mutex::default(),
            controller_index: OnceLock::new(),
            label_index: OnceLock::new(),
        });
        let task = tokio::spawn(reflector::keep_filled(shared.clone(), client.clone(), scope));
        Self { shared, reflector: Arc::new(AbortOnDropHandle::new(task)) }
    }

    pub fn resource(&self) -> &Resource {
        &self.shared.resource
    }

    /// Waits for the first full listing, through any failures.
    pub async fn synced(&self) {
        self.reached(0).await;
    }

    /// Waits for the first full listing, or for the reason that it cannot be had now.
    pub async fn try_synced(&self) -> Result<(), Status> {
        let mut progress = self.shared.progress.subscribe();
        let settled = progress.wait_for(|progress| progress.revision.is_some() || progress.failure.is_some()).await;
        settled
            .ok()
            .filter(|progress| progress.revision.is_none())
            .and_then(|progress| progress.failure.clone())
            .map_or(Ok(()), Err)
    }

    /// Waits until the cache and its subscribers have seen `revision`, which must be that of a change in its scope.
    pub async fn reached(&self, revision: u64) {
        reflector::reached(&self.shared.progress, revision).await;
    }

    pub fn get(&self, key: &ObjectKey) -> Option<Arc<V>> {
        self.shared.get(key)
    }

    pub fn named(&self, namespace: &str, name: &str) -> Option<Arc<V>> {
        self.get(&ObjectKey::new(namespace, name))
    }

    pub fn all(&self) -> Vec<Arc<V>> {
        self.shared.all()
    }

    pub fn len(&self) -> usize {
        self.shared.contents.read().objects.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<V>> {
        let contents = self.shared.contents.read();
        let from_first = contents.objects.range(ObjectKey::new(namespace, "")..);
        from_first.take_while(|(key, _)| key.namespace == namespace).map(|(_, object)| object.clone()).collect()
    }

    /// The objects whose controller has this uid.
    pub fn owned_by(&self, uid: &str) -> Vec<Arc<V>> {
        let controller = |object: &V| object.meta().controller().map(|owner| owner.uid.clone()).into_iter().collect();
        let index = self.shared.controller_index.get_or_init(|| self.shared.add_index(Box::new(controller)));
        self.shared.look_up(*index, uid)
    }

    /// The objects of a namespace that `selector` matches, found through its rarest label and in no set order.
    pub fn selected(&self, namespace: &str, selector: &Selector) -> Vec<Arc<V>> {
        let index = *self.shared.label_index.get_or_init(|| self.shared.add_index(Box::new(label_terms)));
        let size = |terms: &Vec<Str>| terms.iter().map(|term| self.shared.count(index, term)).sum::<usize>();
        let mut found = match required_terms(namespace, selector).min_by_key(size) {
            Some(terms) => terms.iter().flat_map(|term| self.shared.look_up(index, term)).collect(),
            None => self.in_namespace(namespace),
        };
        found.retain(|object| selector.matches(&object.meta().labels));
        found
    }

    /// Files each object under the terms that `terms_of` gives, before any subscriber hears of it.
    pub fn index(&self, terms_of: impl Fn(&V) -> Vec<Str> + Send + Sync + 'static) -> Index<V> {
        Index { cache: self.clone(), position: self.shared.add_index(Box::new(terms_of)) }
    }

    /// Calls `on_change(old, new)` for each object now present and then after each change, in order. It may read any
    /// cache, but must be quick and must not subscribe. When both are given they have the same uid.
    pub fn subscribe(&self, mut on_change: impl FnMut(Option<&Arc<V>>, Option<&Arc<V>>) + Send + 'static) {
        let mut subscribers = self.shared.subscribers.lock();
        self.all().iter().for_each(|object| on_change(None, Some(object)));
        subscribers.push(Box::new(on_change));
    }

    /// Waits until `check`, which is asked now and after each change, gives a value.
    pub async fn wait_for<T>(&self, mut check: impl FnMut(&Self) -> Option<T>) -> T {
        let mut progress = self.shared.progress.subscribe();
        loop {
            let synced = progress.borrow_and_update().revision.is_some();
            if let Some(found) = synced.then(|| check(self)).flatten() {
                return found;
            }
            // The sender lives as long as `self`.
            let _ = progress.changed().await;
        }
    }
}

fn label_term(namespace: &str, key: &str, value: &str) -> Str {
    [namespace, " ", key, "=", value].into_iter().collect()
}

/// An index term for each label of an object.
pub fn label_terms<V: View>(object: &V) -> Vec<Str> {
    let Meta { namespace, labels, .. } = object.meta();
    labels.iter().map(|(key, value)| label_term(namespace, key, value)).collect()
}

/// Sets of [`label_terms`], such that an object that `selector` matches has one term of each set.
pub fn required_terms(namespace: &str, selector: &Selector) -> impl Iterator<Item = Vec<Str>> {
    let terms = move |wanted: &Requirement| {
        let values: BTreeSet<&Str> = wanted.values.iter().collect();
        values.into_iter().map(|value| label_term(namespace, &wanted.key, value)).collect()
    };
    selector.requirements().iter().filter(|wanted| wanted.operator == Operator::In).map(terms)
}

pub struct Index<V> {
    cache: Cache<V>,
    position: usize,
}

impl<V> Clone for Index<V> {
    fn clone(&self) -> Self {
        Self { cache: self.cache.clone(), position: self.position }
    }
}

impl<V: View> Index<V> {
    pub fn get(&self, term: &str) -> Vec<Arc<V>> {
        self.cache.shared.look_up(self.position, term)
    }

    pub fn count(&self, term: &str) -> usize {
        self.cache.shared.count(self.position, term)
    }
}
