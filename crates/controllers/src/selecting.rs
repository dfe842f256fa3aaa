//! Finds the objects whose selector matches a given one, such as the Services of a pod, without a scan.

use std::sync::Arc;

use coracle_client::{Cache, Index, View, label_terms, required_terms};
use coracle_model::{ObjectKey, Selector};

type SelectorOf<V> = fn(&V) -> Option<Selector>;

pub struct Selecting<V> {
    cache: Cache<V>,
    index: Index<V>,
}

impl<V: View> Selecting<V> {
    pub fn new(cache: &Cache<V>, selector_of: SelectorOf<V>) -> Self {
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
