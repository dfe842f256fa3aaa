//! Revisions, compare-and-swap and watch history, durable in an embedded log or in etcd. Knows no kind.
//!
//! Every object is in memory, and readers touch neither the disk nor etcd. A write is shown only once it is durable. A
//! transaction compares revisions and then puts or deletes, an object learns its revision after the commit, and old
//! revisions can be read only for a while.

mod collection;
mod committer;
mod error;
mod etcd;
mod log;
mod memory;
mod object;
mod queue;
mod retention;
mod snapshot;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use coracle_model::Str;
use parking_lot::Mutex;
use tokio::sync::oneshot;

pub use collection::{Change, Collection, Page, Scope};
pub use coracle_grpc::Tls;
pub use error::{CommitError, EtcdError, Expired, OpenError};
pub use etcd::Etcd;
pub use object::{Draft, Header, Key, Object};
pub use snapshot::Snapshot;
pub use watch::Watcher;

use committer::{Committer, Transaction};
use memory::Memory;
use queue::Queue;

/// Counts the store's changes. Each write gets its own.
pub type Revision = u64;

/// How much is kept of what is no longer current.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Watchers and paged lists can go back by this many bytes of replaced objects, over all collections.
    pub history_bytes: usize,
    /// Older changes are dropped, even if there is room for them.
    pub history_age: Duration,
    /// The same for changes that were made while the history was large, so that memory falls soon after a burst.
    pub burst_age: Duration,
    /// The log is rewritten once it is this much larger than twice the live objects.
    pub log_slack_bytes: u64,
    /// Called on the store's own thread when it has dropped what was old, for the allocator to give memory back.
    pub after_ageing: fn(),
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            history_bytes: 32 << 20,
            history_age: Duration::from_secs(300),
            burst_age: Duration::from_secs(75),
            log_slack_bytes: 16 << 20,
            after_ageing: || {},
        }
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
    opened_at: AtomicU64,
    last_failure: Mutex<Option<CommitError>>,
}

impl Catalog {
    fn collection(&self, name: &str) -> Collection {
        let new = || Collection::new(name, self.revision.clone(), self.opened_at.load(Ordering::Acquire));
        self.collections.lock().entry(name.into()).or_insert_with(new).clone()
    }

    fn all(&self) -> Vec<Collection> {
        self.collections.lock().values().cloned().collect()
    }

    /// Notes whether the back end works, and logs when that changes.
    fn report(&self, outcome: &Result<(), CommitError>) {
        let earlier = std::mem::replace(&mut *self.last_failure.lock(), outcome.clone().err());
        match (earlier, outcome) {
            (None, Err(cause)) => tracing::error!("{cause}"),
            (Some(_), Ok(())) => tracing::info!("the store works again"),
            _ => {}
        }
    }
}

pub struct Store {
    catalog: Arc<Catalog>,
    back_end: BackEnd,
}

enum BackEnd {
    Embedded { queue: Queue, committer: Mutex<Option<JoinHandle<()>>> },
    Etcd(Arc<etcd::Link>),
}

impl Store {
    /// Opens the store in `dir`, or makes it. The caller makes sure that no other process has it open.
    pub fn open(dir: &Path, limits: Limits) -> Result<Self, OpenError> {
        let (log, contents) = log::Log::open(dir)?;
        let ((queue, messages), memory) = (mpsc::channel(), Memory::new(contents, limits));
        let catalog = memory.catalog.clone();
        let committer = Committer::new(log, memory, queue.clone());
        let thread = std::thread::Builder::new().name("store".into()).spawn(move || committer.run(&messages));
        let thread = thread.map_err(|cause| OpenError::Io { path: dir.into(), cause })?;
        Ok(Self {
            catalog,
            back_end: BackEnd::Embedded { queue: Queue::new(queue), committer: Mutex::new(Some(thread)) },
        })
    }

    /// The one file of the store in `dir`.
    pub fn file_in(dir: &Path) -> PathBuf {
        dir.join(log::LOG)
    }

    /// Opens a store that [`Etcd::found`] or a restore has made. Any number of processes may have it open.
    pub async fn connect(etcd: &Etcd, limits: Limits) -> Result<Self, OpenError> {
        let (link, catalog) = etcd::Link::connect(etcd, limits).await?;
        Ok(Self { catalog, back_end: BackEnd::Etcd(link) })
    }

    /// Whether other processes may write to it.
    pub fn is_shared(&self) -> bool {
        matches!(self.back_end, BackEnd::Etcd(_))
    }

    /// The most bytes that a draft may have in all, if the back end has a limit.
    pub fn largest_object(&self) -> Option<usize> {
        self.is_shared().then_some(etcd::LARGEST_OBJECT)
    }

    /// Reads that follow see every write that any process had acknowledged before this call.
    pub async fn catch_up(&self) -> Result<(), CommitError> {
        match &self.back_end {
            BackEnd::Embedded { .. } => Ok(()),
            BackEnd::Etcd(link) => Box::pin(link.catch_up()).await,
        }
    }

    /// The objects of one kind. It exists from the first time that it is named.
    pub fn collection(&self, name: &str) -> Collection {
        self.catalog.collection(name)
    }

    /// Reads that follow see every write up to this one, which includes all that this process has acknowledged.
    pub fn revision(&self) -> Revision {
        self.catalog.revision.load(Ordering::Acquire)
    }

    /// Makes `companions` and then `write` durable and visible, all or none, and returns what `write` left or deleted.
    /// A transaction names each key at most once.
    pub async fn commit(&self, write: Write, mut companions: Vec<Write>) -> Result<Arc<Object>, CommitError> {
        let queue = match &self.back_end {
            BackEnd::Embedded { queue, .. } => queue,
            BackEnd::Etcd(link) => {
                companions.push(write);
                return Box::pin(link.commit(companions)).await;
            }
        };
        let (reply, outcome) = oneshot::channel();
        queue.submit(Transaction { write, companions, reply: Some(reply) }).await;
        outcome.await.map_err(|_| CommitError::Closed)?
    }

    /// Why the disk or etcd does not work, if it does not.
    pub fn last_failure(&self) -> Option<CommitError> {
        self.catalog.last_failure.lock().clone()
    }

    /// Finishes the queued writes and refuses later ones. Reads still work.
    pub fn close(&self) {
        match &self.back_end {
            BackEnd::Embedded { queue, committer } => {
                if let Some(committer) = committer.lock().take()
                    && queue.close()
                    && committer.join().is_err()
                {
                    tracing::error!("the store's committer panicked");
                }
            }
            BackEnd::Etcd(link) => link.close(),
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}
