//! The objects of one kind with their recent changes, and reads of them at a revision.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use coracle_model::Str;
use itertools::Itertools;
use parking_lot::RwLock;

use crate::watch::{Cursor, Watchers};
use crate::{Expired, Key, Object, Revision};

/// The part of a collection that a list or a watch is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    All,
    Namespace(Str),
    Node(Str),
    Key(Key),
}

impl Scope {
    pub fn contains(&self, object: &Object) -> bool {
        match self {
            Scope::All => true,
            Scope::Namespace(namespace) => object.key.namespace() == namespace,
            Scope::Node(node) => object.node == *node,
            Scope::Key(key) => object.key == *key,
        }
    }

    /// The keys that can be in scope and come after `after`, if there are any.
    fn keys(&self, after: Option<&Key>) -> Option<(Bound<Key>, Bound<Key>)> {
        let (first, last) = match self {
            Scope::All | Scope::Node(_) => (Key::from(""), None),
            Scope::Namespace(namespace) => (Key::new(namespace, ""), Some(Key::new(namespace, "\u{10ffff}\u{10ffff}"))),
            Scope::Key(key) => (key.clone(), Some(key.clone())),
        };
        let start = match after {
            Some(after) if last.as_ref().is_some_and(|last| after >= last) => return None,
            Some(after) if *after >= first => Bound::Excluded(after.clone()),
            _ => Bound::Included(first),
        };
        Some((start, last.map_or(Bound::Unbounded, Bound::Included)))
    }
}

/// One durable write.
#[derive(Clone, Debug)]
pub struct Change {
    /// The new state, or the last one if it was deleted. Either way it carries the revision of this change.
    pub object: Arc<Object>,
    pub previous: Option<Arc<Object>>,
    pub deleted: bool,
}

impl Change {
    /// The memory that is held only because this change is remembered.
    pub(crate) fn size(&self) -> usize {
        let last_state = if self.deleted { self.object.size() } else { 0 };
        2 * size_of::<Self>() + last_state + self.previous.as_deref().map_or(0, Object::size)
    }
}

/// Objects in key order, as they were at `revision`.
#[derive(Debug)]
pub struct Page {
    pub objects: Vec<Arc<Object>>,
    pub revision: Revision,
}

#[derive(Clone)]
pub struct Collection(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    name: Str,
    /// The store's revision. It moves only under the write lock of the collection that changes.
    revision: Arc<AtomicU64>,
    pub(crate) state: RwLock<State>,
}

type Objects = BTreeMap<Key, Arc<Object>>;

#[derive(Default)]
pub(crate) struct State {
    objects: Objects,
    /// The objects that are bound to a node, again.
    by_node: foldhash::HashMap<Str, Objects>,
    history: VecDeque<Change>,
    /// Every change after this revision is in `history`.
    forgotten: Revision,
    pub(crate) watchers: Watchers,
}

impl State {
    pub(crate) fn changes_after(&self, asked: Revision) -> Result<impl DoubleEndedIterator<Item = &Change>, Expired> {
        if asked < self.forgotten {
            return Err(Expired { asked, oldest: self.forgotten });
        }
        Ok(self.history.range(self.history.partition_point(|change| change.object.revision <= asked)..))
    }

    /// The objects in scope after the key `after`, in order.
    fn current<'a>(&'a self, scope: &'a Scope, after: Option<&Key>) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        let (objects, are_all_in_scope) = match scope {
            Scope::Node(node) if node.is_empty() => (Some(&self.objects), false),
            Scope::Node(node) => (self.by_node.get(node), true),
            _ => (Some(&self.objects), true),
        };
        let in_range = objects.zip(scope.keys(after)).map(|(objects, keys)| objects.range::<Key, _>(keys));
        in_range
            .into_iter()
            .flatten()
            .map(|(_, object)| object)
            .filter(move |it| are_all_in_scope || scope.contains(it))
    }

    /// Like [`current`](Self::current), as they were at `revision`.
    fn at<'a>(
        &'a self,
        revision: Revision,
        scope: &'a Scope,
        after: Option<&Key>,
    ) -> Result<impl Iterator<Item = &'a Arc<Object>> + use<'a>, Expired> {
        // Going backwards leaves each changed key with the state that it had before its first change.
        let undo =
            self.changes_after(revision)?.rev().filter(|change| after.is_none_or(|key| change.object.key > *key));
        let undone: foldhash::HashMap<_, _> = undo.map(|change| (&change.object.key, &change.previous)).collect();
        let mut restored: Vec<_> = undone.values().copied().flatten().filter(|object| scope.contains(object)).collect();
        restored.sort_by_key(|object| &object.key);
        let is_unchanged = move |object: &&Arc<Object>| undone.is_empty() || !undone.contains_key(&object.key);
        Ok(self.current(scope, after).filter(is_unchanged).merge_by(restored, |a, b| a.key < b.key))
    }

    /// Puts `new` in the place of `old` in the index by node.
    fn file_by_node(&mut self, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        if let Some(old) = old.filter(|old| new.is_none_or(|new| new.node != old.node))
            && let Some(objects) = self.by_node.get_mut(&old.node)
            && objects.remove(&old.key).is_some()
            && objects.is_empty()
        {
            self.by_node.remove(&old.node);
        }
        if let Some(new) = new.filter(|new| !new.node.is_empty()) {
            self.by_node.entry(new.node.clone()).or_default().insert(new.key.clone(), new.clone());
        }
    }
}

impl Collection {
    pub(crate) fn new(name: &str, revision: Arc<AtomicU64>, forgotten: Revision) -> Self {
        let state = RwLock::new(State { forgotten, ..State::default() });
        Self(Arc::new(Shared { name: name.into(), revision, state }))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn count(&self) -> usize {
        self.0.state.read().objects.len()
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.0.state.read().objects.get(key).cloned()
    }

    /// All that is in scope now.
    pub fn list(&self, scope: &Scope) -> Page {
        let state = self.0.state.read();
        Page { objects: state.current(scope, None).cloned().collect(), revision: self.revision() }
    }

    /// Up to `limit` objects after the key `after`, as they were at revision `at`, or are now.
    pub fn page(
        &self,
        scope: &Scope,
        at: Option<Revision>,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Page, Expired> {
        let state = self.0.state.read();
        let revision = at.unwrap_or_else(|| self.revision());
        Ok(Page { objects: state.at(revision, scope, after)?.take(limit).cloned().collect(), revision })
    }

    /// How many objects in scope followed the key `after` at revision `at`.
    pub fn count_after(&self, scope: &Scope, at: Revision, after: &Key) -> Result<usize, Expired> {
        Ok(self.0.state.read().at(at, scope, Some(after))?.count())
    }

    pub(crate) fn revision(&self) -> Revision {
        self.0.revision.load(Ordering::Acquire)
    }

    /// Tells collections apart without comparing their names.
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    /// Replaces the objects with those at `revision`, and forgets all that came before.
    pub(crate) fn reset(&self, objects: Objects, revision: Revision) {
        let mut state = self.0.state.write();
        state.by_node.clear();
        objects.values().for_each(|object| state.file_by_node(None, Some(object)));
        (state.objects, state.history, state.forgotten) = (objects, VecDeque::new(), revision);
        state.watchers.mark_all(revision);
    }

    /// Shows a durable change. Changes come in the order of their revisions, over all collections.
    pub(crate) fn apply(&self, change: Change, wake: &mut Vec<Arc<Cursor>>) {
        let mut state = self.0.state.write();
        let object = &change.object;
        if change.deleted {
            state.objects.remove(&object.key);
        } else {
            state.objects.insert(object.key.clone(), object.clone());
        }
        state.file_by_node(change.previous.as_ref(), (!change.deleted).then_some(object));
        state.watchers.mark(&change, wake);
        self.0.revision.store(object.revision, Ordering::Release);
        state.history.push_back(change);
    }

    /// Drops the oldest change and returns its size.
    pub(crate) fn forget_oldest(&self) -> usize {
        let mut state = self.0.state.write();
        let Some(change) = state.history.pop_front() else { return 0 };
        state.forgotten = change.object.revision;
        let length = state.history.len();
        if length <= state.history.capacity() / 4 {
            state.history.shrink_to(length * 2);
        }
        change.size()
    }
}
