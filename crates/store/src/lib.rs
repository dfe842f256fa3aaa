//! Revisions, compare-and-swap and watch history, durable in an embedded log. Knows no kind.
//!
//! Every object is in memory, and readers never touch the disk. Writers queue for one committer, which syncs each batch
//! once and only then shows it. The contract is one that etcd can keep: a transaction compares revisions and then puts
//! or deletes, an object learns its revision after the commit, and old revisions can be read only for a while.

mod collection;
mod committer;
mod error;
mod log;
mod object;
mod retention;
mod watch;

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use coracle_model::Str;
use parking_lot::Mutex;
use tokio::sync::oneshot;

pub use collection::{Change, Collection, Page, Scope};
pub use error::{CommitError, Expired, OpenError};
pub use object::{Draft, Header, Key, Object};
pub use watch::Watcher;

use committer::{Committer, Message, Transaction};

/// Counts the store's changes. Each write gets its own.
pub type Revision = u64;

/// How much is kept of what is no longer current.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Watchers and paged lists can go back by this many bytes of replaced objects, over all collections.
    pub history_bytes: usize,
    /// Older changes are dropped at the next write, even if there is room for them.
    pub history_age: Duration,
    /// The log is rewritten once it is this much larger than twice the live objects.
    pub log_slack_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { history_bytes: 32 << 20, history_age: Duration::from_secs(300), log_slack_bytes: 16 << 20 }
    }
}

/// One compare-and-swap.
pub struct Write {
    pub collection: Collection,
    pub key: Key,
    /// The revision that the object must have, or `None` if it must not exist.
    pub expected: Option<Revision>,
    pub action: Action,
}

pub enum Action {
    Put(Draft),
    /// Watchers are shown the draft as the object's last state, or else the stored object.
    Delete(Option<Draft>),
}

impl Write {
    pub fn create(collection: &Collection, key: Key, draft: Draft) -> Self {
        Self { collection: collection.clone(), key, expected: None, action: Action::Put(draft) }
    }

    pub fn replace(collection: &Collection, old: &Object, draft: Draft) -> Self {
        Self::over(collection, old, Action::Put(draft))
    }

    pub fn delete(collection: &Collection, old: &Object, last: Option<Draft>) -> Self {
        Self::over(collection, old, Action::Delete(last))
    }

    fn over(collection: &Collection, old: &Object, action: Action) -> Self {
        Self { collection: collection.clone(), key: old.key.clone(), expected: Some(old.revision), action }
    }
}

/// The collections by name, and the revision that they have reached together.
#[derive(Default)]
struct Catalog {
    collections: Mutex<foldhash::HashMap<Str, Collection>>,
    revision: Arc<AtomicU64>,
    /// The revision at start, before which no history is known.
    opened_at: Revision,
    last_failure: Mutex<Option<CommitError>>,
}

impl Catalog {
    fn collection(&self, name: &str) -> Collection {
        let new = || Collection::new(name, self.revision.clone(), self.opened_at);
        self.collections.lock().entry(name.into()).or_insert_with(new).clone()
    }

    fn all(&self) -> Vec<Collection> {
        self.collections.lock().values().cloned().collect()
    }
}

pub struct Store {
    catalog: Arc<Catalog>,
    queue: mpsc::Sender<Message>,
    committer: Mutex<Option<JoinHandle<()>>>,
}

impl Store {
    /// Opens the store in `dir`, or makes it. The caller makes sure that no other process has it open.
    pub fn open(dir: &Path, limits: Limits) -> Result<Self, OpenError> {
        let (log, contents) = log::Log::open(dir)?;
        let revision = Arc::new(AtomicU64::new(contents.revision));
        let catalog = Arc::new(Catalog { revision, opened_at: contents.revision, ..Catalog::default() });
        let (queue, messages) = mpsc::channel();
        let mut committer = Committer::new(log, catalog.clone(), limits, queue.clone());
        for (name, objects) in contents.collections {
            committer.load(&catalog.collection(&name), objects);
        }
        let thread = std::thread::Builder::new().name("store".into()).spawn(move || committer.run(&messages));
        let thread = thread.map_err(|cause| OpenError::Io { path: dir.into(), cause })?;
        Ok(Self { catalog, queue, committer: Mutex::new(Some(thread)) })
    }

    /// The objects of one kind. It exists from the first time that it is named.
    pub fn collection(&self, name: &str) -> Collection {
        self.catalog.collection(name)
    }

    /// Reads that follow see every write up to this one, which includes all that have been acknowledged.
    pub fn revision(&self) -> Revision {
        self.catalog.revision.load(Ordering::Acquire)
    }

    /// Makes `companions` and then `write` durable and visible, all or none, and returns what `write` left or deleted.
    /// A transaction names each key at most once.
    pub async fn commit(&self, write: Write, companions: Vec<Write>) -> Result<Arc<Object>, CommitError> {
        let (reply, outcome) = oneshot::channel();
        let transaction = Transaction { write, companions, reply: Some(reply) };
        self.queue.send(Message::Commit(Box::new(transaction))).map_err(|_| CommitError::Closed)?;
        outcome.await.map_err(|_| CommitError::Closed)?
    }

    /// Why the latest write to the disk failed, if it did.
    pub fn last_failure(&self) -> Option<CommitError> {
        self.catalog.last_failure.lock().clone()
    }

    /// Finishes the queued writes and refuses later ones. Reads still work.
    pub fn close(&self) {
        if let Some(committer) = self.committer.lock().take()
            && self.queue.send(Message::Close).is_ok()
            && committer.join().is_err()
        {
            tracing::error!("the store's committer panicked");
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}
