//! Shows durable changes to readers and watchers, whichever back end made them durable.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime};

use coracle_model::Str;

use crate::retention::{Expiries, History};
use crate::{Catalog, Change, Collection, Key, Limits, Object, Revision};

/// Every object of a store at one revision.
#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) collections: foldhash::HashMap<Str, BTreeMap<Key, Arc<Object>>>,
    pub(crate) revision: Revision,
}

/// A store has one, and only its owner changes the collections.
pub(crate) struct Memory {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) limits: Limits,
    pub(crate) expiries: Expiries,
    pub(crate) live_bytes: u64,
    history: History,
}

impl Memory {
    pub(crate) fn new(contents: Contents, limits: Limits) -> Self {
        let (catalog, expiries, history) = Default::default();
        let mut memory = Self { catalog, limits, expiries, live_bytes: 0, history };
        memory.reset(contents);
        memory
    }

    /// Replaces all that is shown. What led there is not known, so every watch expires.
    pub(crate) fn reset(&mut self, Contents { mut collections, revision }: Contents) {
        (self.expiries, self.history, self.live_bytes) = Default::default();
        self.catalog.opened_at.store(revision, Ordering::Release);
        collections.keys().for_each(|name| drop(self.catalog.collection(name)));
        for collection in self.catalog.all() {
            let objects = collections.remove(collection.name()).unwrap_or_default();
            for object in objects.values() {
                self.live_bytes += object.size() as u64;
                self.expiries.add(&collection, object);
            }
            collection.reset(objects, revision);
        }
        self.catalog.revision.store(revision, Ordering::Release);
    }

    /// The changes come in the order of their revisions.
    pub(crate) fn show(&mut self, changes: impl Iterator<Item = (Collection, Change)>) {
        let now = Instant::now();
        // Trimming first gives watchers a chance to read a batch that is larger than the history.
        self.history.trim(&self.limits, now);
        let mut wake = Vec::new();
        for (collection, change) in changes {
            if let Some(previous) = &change.previous {
                self.live_bytes -= previous.size() as u64;
                self.expiries.remove(previous);
            }
            if !change.deleted {
                self.live_bytes += change.object.size() as u64;
                self.expiries.add(&collection, &change.object);
            }
            self.history.remember(&collection, &change, now);
            collection.apply(change, &mut wake);
        }
        wake.iter().for_each(|cursor| cursor.woken.notify_one());
    }

    /// How long the owner may sleep if no write comes.
    pub(crate) fn wait(&self) -> Option<Duration> {
        self.expiries.wait(now_ms()).into_iter().chain(self.history.wait(&self.limits, Instant::now())).min()
    }
}

pub(crate) fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}
