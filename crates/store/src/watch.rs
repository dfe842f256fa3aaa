//! Watchers. Each is only a position in the shared history, so one that never reads holds no memory and delays nobody.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Notify;

use crate::{Change, Collection, Expired, Object, Revision, Scope};

const CAUGHT_UP: Revision = Revision::MAX;

pub(crate) struct Cursor {
    /// The revision of the first change that may concern the watcher and that it has not read.
    unread: AtomicU64,
    pub(crate) woken: Notify,
}

/// A collection's watchers by scope, so that a change costs nothing for those that it does not concern.
#[derive(Default)]
pub(crate) struct Watchers(foldhash::HashMap<Scope, Vec<Arc<Cursor>>>);

impl Watchers {
    /// Tells every watcher that anything may have changed by `revision`.
    pub(crate) fn mark_all(&self, revision: Revision) {
        for cursor in self.0.values().flatten() {
            cursor.unread.fetch_min(revision, Ordering::Relaxed);
            cursor.woken.notify_one();
        }
    }

    /// Notes the change on the cursors that it concerns, and adds those that were caught up to `wake`.
    pub(crate) fn mark(&self, change: &Change, wake: &mut Vec<Arc<Cursor>>) {
        if self.0.is_empty() {
            return;
        }
        let object = &change.object;
        let node = |object: &Object| Scope::Node(object.node.clone());
        let scopes =
            [Scope::All, Scope::Namespace(object.key.namespace().into()), Scope::Key(object.key.clone()), node(object)];
        let left_node = change.previous.as_deref().filter(|previous| previous.node != object.node).map(node);
        for cursor in scopes.iter().chain(&left_node).filter_map(|scope| self.0.get(scope)).flatten() {
            if cursor.unread.fetch_min(object.revision, Ordering::Relaxed) == CAUGHT_UP {
                wake.push(cursor.clone());
            }
        }
    }
}

pub struct Watcher {
    collection: Collection,
    scope: Scope,
    cursor: Arc<Cursor>,
    reached: Revision,
}

impl Collection {
    /// Follows the changes in `scope` that come after the revision `after`.
    pub fn watch(&self, scope: Scope, after: Revision) -> Watcher {
        let cursor = Arc::new(Cursor { unread: AtomicU64::new(after.saturating_add(1)), woken: Notify::new() });
        self.0.state.write().watchers.0.entry(scope.clone()).or_default().push(cursor.clone());
        Watcher { collection: self.clone(), scope, cursor, reached: after }
    }

    pub fn watcher_count(&self) -> usize {
        self.0.state.read().watchers.0.values().map(Vec::len).sum()
    }
}

impl Watcher {
    /// Waits for changes and returns them in order, until they come to `bytes`. Dropping the future loses none.
    pub async fn next(&mut self, bytes: usize) -> Result<Vec<Change>, Expired> {
        loop {
            let changes = self.take(bytes)?;
            if !changes.is_empty() {
                return Ok(changes);
            }
            self.cursor.woken.notified().await;
        }
    }

    /// Like [`next`](Self::next), without waiting.
    pub fn take(&mut self, mut bytes: usize) -> Result<Vec<Change>, Expired> {
        // The lock keeps the committer from marking the cursor meanwhile.
        let state = self.collection.0.state.read();
        let unread = self.cursor.unread.load(Ordering::Relaxed);
        let mut changes = Vec::new();
        let mut next_unread = CAUGHT_UP;
        if unread != CAUGHT_UP {
            let mut waiting = state.changes_after(self.reached.max(unread - 1))?.filter(|change| {
                self.scope.contains(&change.object)
                    || change.previous.as_ref().is_some_and(|old| self.scope.contains(old))
            });
            while bytes > 0
                && let Some(change) = waiting.next()
            {
                bytes = bytes.saturating_sub(change.object.size());
                changes.push(change.clone());
            }
            next_unread = waiting.next().map_or(CAUGHT_UP, |change| change.object.revision);
        }
        self.cursor.unread.store(next_unread, Ordering::Relaxed);
        self.reached = self.reached.max(self.collection.revision().min(next_unread - 1));
        Ok(changes)
    }

    /// Every change in scope up to this revision has been returned, so a new watch can resume from it.
    pub fn reached(&self) -> Revision {
        self.reached
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let watchers = &mut self.collection.0.state.write().watchers.0;
        if let Some(cursors) = watchers.get_mut(&self.scope) {
            cursors.retain(|cursor| !Arc::ptr_eq(cursor, &self.cursor));
            if cursors.is_empty() {
                watchers.remove(&self.scope);
            }
        }
    }
}
