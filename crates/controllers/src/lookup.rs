//! Ways to find objects in a cache without a scan.

use std::sync::Arc;

use coracle_client::{Cache, Index, Queue, View, label_terms, required_terms};
use coracle_model::{ObjectKey, Selector, Str};

/// For a queue that follows the objects that it plans for.
pub fn own_key<V: View>(object: &V) -> Option<ObjectKey> {
    Some(object.meta().key())
}

/// The objects that pass a test.
pub struct Filtered<V>(Index<V>);

impl<V> Clone for Filtered<V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V: View> Filtered<V> {
    pub fn new(cache: &Cache<V>, passes: fn(&V) -> bool) -> Self {
        Self(cache.index(move |object| passes(object).then(Str::default).into_iter().collect()))
    }

    pub fn all(&self) -> Vec<Arc<V>> {
        self.0.get("")
    }

    pub fn keys(&self) -> Vec<ObjectKey> {
        self.all().iter().map(|object| object.meta().key()).collect()
    }

    pub fn count(&self) -> usize {
        self.0.count("")
    }
}

/// The objects that name a given one, such as the pods that mount a claim.
pub struct Referrers<V>(Index<V>);

impl<V: View> Referrers<V> {
    pub fn new<I: IntoIterator<Item = ObjectKey>>(
        cache: &Cache<V>,
        named_by: impl Fn(&V) -> I + Send + Sync + 'static,
    ) -> Self {
        Self(cache.index(move |object| named_by(object).into_iter().map(|key| Str::from(key.to_string())).collect()))
    }

    pub fn of(&self, named: &ObjectKey) -> Vec<Arc<V>> {
        self.0.get(&named.to_string())
    }

    /// Adds to `queue` the referrers of each object of `named` that changes.
    pub fn follow<N: View>(self, named: &Cache<N>, queue: &Queue<ObjectKey>) {
        queue.follow(named, move |object| self.of(&object.meta().key()).into_iter().map(|it| it.meta().key()));
    }
}

/// The objects whose selector matches a given one, such as the Services of a pod.
pub struct Selecting<V> {
    cache: Cache<V>,
    index: Index<V>,
}

impl<V: View> Selecting<V> {
    pub fn new(cache: &Cache<V>, selector_of: fn(&V) -> Option<Selector>) -> Self {
        let index = cache.index(move |object| {
            let namespace = &object.meta().namespace;
            let Some(selector) = selector_of(object) else { return Vec::new() };
            // Labels such as `app.kubernetes.io/component` sort first and are shared the most.
            let terms = required_terms(namespace, &selector).last();
            terms.unwrap_or_else(|| vec![namespace.clone()])
        });
        Self { cache: cache.clone(), index }
    }

    /// Those that select `member`, by `selects`.
    pub fn keys(&self, member: &impl View, selects: impl Fn(&V) -> bool) -> Vec<ObjectKey> {
        if self.cache.is_empty() {
            return Vec::new();
        }
        let terms = label_terms(member).into_iter().chain([member.meta().namespace.clone()]);
        let candidates = terms.flat_map(|term| self.index.get(&term));
        candidates.filter(|each: &Arc<V>| selects(each)).map(|each| each.meta().key()).collect()
    }
}
