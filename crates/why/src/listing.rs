//! The objects of one resource, found by name or label without a walk over all of them.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use coracle_model::json::Read;
use coracle_model::{Operator, Selector};
use foldhash::HashMap;
use foldhash::fast::FixedState;
use serde_json::Value;

use crate::object::{key, name, namespace, selects};

#[derive(Default)]
pub(crate) struct Listing {
    /// By namespace and name.
    objects: Vec<Arc<Value>>,
    /// Positions, under a hash of the namespace and one label. A collision only adds candidates.
    by_label: OnceLock<HashMap<u64, Vec<usize>>>,
}

fn term(namespace: &str, key: &str, value: &str) -> u64 {
    FixedState::default().hash_one((namespace, key, value))
}

impl<T: Into<Arc<Value>>> FromIterator<T> for Listing {
    fn from_iter<I: IntoIterator<Item = T>>(objects: I) -> Self {
        let mut objects: Vec<Arc<Value>> = objects.into_iter().map(Into::into).collect();
        objects.sort_by_cached_key(|object| key(object));
        Self { objects, by_label: OnceLock::new() }
    }
}

impl Listing {
    pub fn first(&self) -> Option<&Value> {
        self.objects.first().map(Arc::as_ref)
    }

    fn range(&self, wanted: &str) -> Range<usize> {
        let start = self.objects.partition_point(|object| namespace(object) < wanted);
        start..self.objects.partition_point(|object| wanted.is_empty() || namespace(object) <= wanted)
    }

    /// With an empty namespace, in all of them.
    pub fn within(&self, namespace: &str) -> Vec<&Value> {
        self.objects[self.range(namespace)].iter().map(Arc::as_ref).collect()
    }

    pub fn named(&self, within: &str, wanted: &str) -> Option<&Value> {
        let found = self.objects.binary_search_by(|object| (namespace(object), name(object)).cmp(&(within, wanted)));
        found.ok().map(|position| &*self.objects[position])
    }

    pub fn selected(&self, within: &str, selector: &Selector) -> Vec<&Value> {
        let equalities = selector.requirements().iter().filter_map(|wanted| match wanted.values.as_slice() {
            [value] if wanted.operator == Operator::In => Some(self.labelled(term(within, &wanted.key, value))),
            _ => None,
        });
        let (range, rarest) = (self.range(within), equalities.min_by_key(|positions| positions.len()));
        let mut found = match rarest {
            Some(positions) => positions.iter().filter(|at| range.contains(at)).map(|at| &*self.objects[*at]).collect(),
            None => self.within(within),
        };
        if !selector.is_empty() {
            found.retain(|object| selects(selector, object.at("metadata.labels")));
        }
        found
    }

    fn labelled(&self, wanted: u64) -> &[usize] {
        let index = self.by_label.get_or_init(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::default();
            for (position, object) in self.objects.iter().enumerate() {
                for (key, value) in object.at("metadata.labels").entries() {
                    index.entry(term(namespace(object), key, value.text())).or_default().push(position);
                }
            }
            index
        });
        index.get(&wanted).map_or(&[], Vec::as_slice)
    }
}

#[test]
fn namespaces_that_share_a_prefix_are_kept_apart() {
    let object = |(namespace, name, app)| serde_json::json!({"metadata": {"namespace": namespace, "name": name, "labels": {"app": app}}});
    let listing = Listing::from_iter([("a-b", "w", "web"), ("a", "y", "db"), ("a", "x", "web")].map(object));
    let selected =
        |selector: &str| Vec::from_iter(listing.selected("a", &selector.parse().unwrap()).into_iter().map(name));
    assert_eq!((selected("app=web"), selected("app!=web"), selected("app")), (vec!["x"], vec!["y"], vec!["x", "y"]));
    assert_eq!(listing.within("").len(), 3);
    assert!(listing.named("a-b", "w").is_some() && listing.named("a", "w").is_none());
}
