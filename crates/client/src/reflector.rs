//! Fills a cache from a watch that opens with the current objects, and opens it again when it ends.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use coracle_model::{ObjectKey, Resource, Status};
use foldhash::HashSet;
use futures::{FutureExt, StreamExt};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::contents::{Contents, Object};
use crate::{Change, Client, MetaOnly, Scope, Verb, View};

/// The reason that a transport gives once it will never answer again. Its caches then stop, and drop their subscribers.
pub const RETIRED: &str = "Retired";
const FIRST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

pub(crate) type Decode = fn(&[u8]) -> serde_json::Result<Object>;

#[derive(Clone, Default)]
pub(crate) struct Progress {
    /// `None` until the first full listing is in.
    pub revision: Option<u64>,
    /// Why the watch is down, while it is.
    pub failure: Option<Status>,
}

/// Keeps a mirror filled until it is dropped.
pub(crate) struct Reflector {
    pub mirror: Arc<Mirror>,
    _task: AbortOnDropHandle<()>,
}

impl Reflector {
    pub fn start(client: &Client, resource: &Resource, scope: Scope, decode: Decode) -> Arc<Self> {
        let mirror = Arc::new(Mirror {
            resource: resource.clone(),
            progress: watch::Sender::default(),
            contents: Contents::default(),
            decode,
        });
        let task = tokio::spawn(keep_filled(mirror.clone(), client.clone(), scope));
        Arc::new(Self { mirror, _task: AbortOnDropHandle::new(task) })
    }
}

/// What a cache shares with the task that fills it.
pub(crate) struct Mirror {
    pub resource: Resource,
    pub progress: watch::Sender<Progress>,
    pub contents: Contents,
    decode: Decode,
}

impl Mirror {
    pub async fn reached(&self, revision: u64) {
        let is_there = |progress: &Progress| progress.revision >= Some(revision);
        if !is_there(&self.progress.borrow()) {
            // The borrowed sender keeps the channel open.
            let _ = self.progress.subscribe().wait_for(is_there).await;
        }
    }

    /// Waits for the first full listing or the first failure.
    pub async fn settled(&self) -> Result<(), Status> {
        let mut progress = self.progress.subscribe();
        let settled = progress.wait_for(|progress| progress.revision.is_some() || progress.failure.is_some()).await;
        settled
            .ok()
            .filter(|progress| progress.revision.is_none())
            .and_then(|progress| progress.failure.clone())
            .map_or(Ok(()), Err)
    }

    /// Stores or removes the object, adds its key to `listed`, and returns its revision.
    fn absorb(&self, json: &[u8], exists: bool, listed: Option<&mut HashSet<ObjectKey>>) -> u64 {
        let view = match (self.decode)(json) {
            Ok(view) => view,
            Err(error) => {
                let meta = MetaOnly::from_json(json).unwrap_or_default().metadata;
                tracing::warn!("leaving {} {} out of a cache: {error}", self.resource, meta.key());
                self.contents.set(meta.key(), None);
                return meta.resource_version;
            }
        };
        let (key, revision) = (view.metadata().key(), view.metadata().resource_version);
        if let Some(listed) = listed {
            listed.insert(key.clone());
            if self.contents.get(&key).is_some_and(|known| known.metadata().resource_version == revision) {
                return revision;
            }
        }
        self.contents.set(key, exists.then_some(view));
        revision
    }
}

async fn keep_filled(mirror: Arc<Mirror>, client: Client, scope: Scope) {
    let (mut resume_from, mut retry) = (None, FIRST_RETRY);
    loop {
        let before = resume_from;
        let ended = AssertUnwindSafe(follow(&mirror, &client, &scope, &mut resume_from)).catch_unwind().await;
        if resume_from != before {
            retry = FIRST_RETRY;
        }
        if let Err(failure) = ended.unwrap_or_else(|_| Err(Status::internal("filling a cache panicked"))) {
            tracing::debug!("watching {}: {failure}", mirror.resource);
            if failure.reason == RETIRED {
                return mirror.contents.drop_subscribers();
            } else if failure.code == 410 {
                resume_from = None;
            } else {
                if retry == LONGEST_RETRY {
                    tracing::warn!("watching {}: {failure}", mirror.resource);
                }
                mirror.progress.send_modify(|progress| progress.failure = Some(failure));
            }
        }
        tokio::time::sleep(retry).await;
        retry = (retry * 2).min(LONGEST_RETRY);
    }
}

async fn follow(mirror: &Mirror, client: &Client, scope: &Scope, resume_from: &mut Option<u64>) -> Result<(), Status> {
    let request = scope.request(Verb::Watch, &mirror.resource).param("allowWatchBookmarks", "true");
    let request = match resume_from {
        Some(revision) => request.param("resourceVersion", revision.to_string()),
        None => request.param("sendInitialEvents", "true").param("resourceVersionMatch", "NotOlderThan"),
    };
    let mut listed = resume_from.is_none().then(HashSet::default);
    let mut changes = client.watch(request).await?;
    while let Some(change) = changes.next().await {
        let revision = match change? {
            Change::Added(json) | Change::Modified(json) => mirror.absorb(&json, true, listed.as_mut()),
            Change::Deleted(json) => mirror.absorb(&json, false, None),
            Change::Bookmark { revision, ends_initial_events } => {
                if let Some(listed) = listed.take_if(|_| ends_initial_events) {
                    mirror.contents.keep_only(&listed);
                }
                revision
            }
        };
        if listed.is_none() {
            *resume_from = Some(revision);
            mirror.progress.send_modify(|progress| {
                *progress = Progress { revision: progress.revision.max(Some(revision)), failure: None };
            });
        }
        tokio::task::coop::consume_budget().await;
    }
    Ok(())
}
