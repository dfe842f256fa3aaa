//! A live copy of a resource's objects, as narrow views.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use coracle_model::{ObjectKey, Resource, Selector, Status, Str};

use crate::contents::{Contents, Object, Subscriber};
use crate::reflector::Reflector;
use crate::{Client, Scope, View};

/// Lists come sorted by namespace and name. The watch ends when the last clone is dropped.
pub struct Cache<V> {
    reflector: Arc<Reflector>,
    view: PhantomData<fn() -> V>,
}

impl<V> Clone for Cache<V> {
    fn clone(&self) -> Self {
        Self { reflector: self.reflector.clone(), view: PhantomData }
    }
}

impl<V: View> Cache<V> {
    /// A cache of one's own. [`Context::cache`](crate::Context::cache) gives the shared one of a whole resource.
    pub fn start(client: &Client, resource: &Resource, scope: Scope) -> Self {
        Self::of(Reflector::start(client, resource, scope, decode::<V>))
    }

    /// `reflector` must have been started with [`decode`] for this view.
    pub(crate) fn of(reflector: Arc<Reflector>) -> Self {
        Self { reflector, view: PhantomData }
    }

    pub(crate) fn reflector(&self) -> &Arc<Reflector> {
        &self.reflector
    }

    fn contents(&self) -> &Contents {
        &self.reflector.mirror.contents
    }

    pub fn resource(&self) -> &Resource {
        &self.reflector.mirror.resource
    }

    /// Waits for the first full listing, through any failures.
    pub async fn synced(&self) {
        self.reflector.mirror.reached(0).await;
    }

    /// Waits for the first full listing, or for the reason that it cannot be had now.
    pub async fn try_synced(&self) -> Result<(), Status> {
        self.reflector.mirror.settled().await
    }

    /// Waits until the cache and its subscribers have seen `revision`, which must be that of a change in its scope.
    pub async fn reached(&self, revision: u64) {
        self.reflector.mirror.reached(revision).await;
    }

    pub fn get(&self, key: &ObjectKey) -> Option<Arc<V>> {
        self.contents().get(key).map(typed)
    }

    pub fn named(&self, namespace: &str, name: &str) -> Option<Arc<V>> {
        self.get(&ObjectKey::new(namespace, name))
    }

    pub fn all(&self) -> Vec<Arc<V>> {
        all_typed(self.contents().all())
    }

    pub fn len(&self) -> usize {
        self.contents().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<V>> {
        all_typed(self.contents().in_namespace(namespace))
    }

    /// The objects whose controller has this uid.
    pub fn owned_by(&self, uid: &str) -> Vec<Arc<V>> {
        all_typed(self.contents().owned_by(uid))
    }

    /// The objects of a namespace that `selector` matches, found through its rarest label and in no set order.
    pub fn selected(&self, namespace: &str, selector: &Selector) -> Vec<Arc<V>> {
        all_typed(self.contents().selected(namespace, selector))
    }

    /// Files each object under the terms that `terms_of` gives, before any subscriber hears of it.
    pub fn index(&self, terms_of: impl Fn(&V) -> Vec<Str> + Send + Sync + 'static) -> Index<V> {
        let terms_of_any = move |object: &Object| terms_of(&typed::<V>(object.clone()));
        Index { cache: self.clone(), position: self.contents().add_index(Box::new(terms_of_any)) }
    }

    /// Calls `on_change(old, new)` for each object now present and then after each change, in order. It may read any
    /// cache, but must be quick and must not subscribe. When both are given they have the same uid.
    pub fn subscribe(&self, on_change: impl FnMut(Option<&Arc<V>>, Option<&Arc<V>>) + Send + 'static) {
        self.contents().subscribe(subscriber::<V>(on_change));
    }

    /// Like [`Self::subscribe`], but says nothing of the objects now present.
    pub fn subscribe_from_now(&self, on_change: impl FnMut(Option<&Arc<V>>, Option<&Arc<V>>) + Send + 'static) {
        self.contents().subscribe_from_now(subscriber::<V>(on_change));
    }

    /// Waits until `check`, which is asked now and after each change, gives a value.
    pub async fn wait_for<T>(&self, mut check: impl FnMut(&Self) -> Option<T>) -> T {
        let mut progress = self.reflector.mirror.progress.subscribe();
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

pub(crate) fn decode<V: View>(json: &[u8]) -> serde_json::Result<Object> {
    let view: Object = Arc::new(V::from_json(json)?);
    Ok(view)
}

fn typed<V: View>(object: Object) -> Arc<V> {
    let object: Arc<dyn Any + Send + Sync> = object;
    object.downcast().expect("a cache holds only its own view")
}

fn all_typed<V: View>(objects: Vec<Object>) -> Vec<Arc<V>> {
    objects.into_iter().map(typed).collect()
}

fn subscriber<V: View>(mut on_change: impl FnMut(Option<&Arc<V>>, Option<&Arc<V>>) + Send + 'static) -> Subscriber {
    Box::new(move |old: Option<&Object>, new: Option<&Object>| {
        let (old, new) = (old.cloned().map(typed::<V>), new.cloned().map(typed::<V>));
        on_change(old.as_ref(), new.as_ref());
    })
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
        all_typed(self.cache.contents().look_up(self.position, term))
    }

    pub fn count(&self, term: &str) -> usize {
        self.cache.contents().count(self.position, term)
    }
}
