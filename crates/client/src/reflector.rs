//! Fills a cache from a watch that opens with the current objects, and opens it again when it ends.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use coracle_model::{ObjectKey, Resource, Status};
use foldhash::HashSet;
use futures::{FutureExt, StreamExt};
use tokio::sync::watch;

use crate::cache::{Progress, Shared};
use crate::{Change, Client, MetaOnly, Scope, Verb, View};

/// The reason that a transport gives once it will never answer again. Its caches then stop, and drop their subscribers.
pub const RETIRED: &str = "Retired";
const FIRST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

pub(crate) async fn reached(progress: &watch::Sender<Progress>, revision: u64) {
    let is_there = |progress: &Progress| progress.revision >= Some(revision);
    if !is_there(&progress.borrow()) {
        // The borrowed sender keeps the channel open.
        let _ = progress.subscribe().wait_for(is_there).await;
    }
}

/// Where to put what a watch brings. It hides the view's type, so that the protocol is compiled once.
pub(crate) trait Sink: Send + Sync {
    fn resource(&self) -> &Resource;
    fn progress(&self) -> &watch::Sender<Progress>;
    /// Stores or removes the object, adds its key to `listed`, and returns its revision.
    fn absorb(&self, json: &[u8], exists: bool, listed: Option<&mut HashSet<ObjectKey>>) -> u64;
    fn keep_only(&self, listed: &HashSet<ObjectKey>);
    /// Subscribers often hold the cache, which keeps both alive.
    fn drop_subscribers(&self);
}

impl<V: View> Sink for Shared<V> {
    fn resource(&self) -> &Resource {
        &self.resource
    }

    fn progress(&self) -> &watch::Sender<Progress> {
        &self.progress
    }

    fn absorb(&self, json: &[u8], exists: bool, listed: Option<&mut HashSet<ObjectKey>>) -> u64 {
        let view = match serde_json::from_slice::<V>(json) {
            Ok(view) => Arc::new(view),
            Err(error) => {
                let meta = serde_json::from_slice::<MetaOnly>(json).unwrap_or_default().metadata;
                tracing::warn!("leaving {} {} out of a cache: {error}", self.resource, meta.key());
                self.set(meta.key(), None);
                return meta.resource_version;
            }
        };
        let (key, revision) = (view.meta().key(), view.meta().resource_version);
        if let Some(listed) = listed {
            listed.insert(key.clone());
            if self.get(&key).is_some_and(|known| known.meta().resource_version == revision) {
                return revision;
            }
        }
        self.set(key, exists.then_some(view));
        revision
    }

    fn keep_only(&self, listed: &HashSet<ObjectKey>) {
        let keys = self.all().into_iter().map(|object| object.meta().key());
        keys.filter(|key| !listed.contains(key)).for_each(|gone| self.set(gone, None));
    }

    fn drop_subscribers(&self) {
        let subscribers = std::mem::take(&mut *self.subscribers.lock());
        drop(subscribers);
    }
}

pub(crate) async fn keep_filled(sink: Arc<dyn Sink>, client: Client, scope: Scope) {
    let (mut resume_from, mut retry) = (None, FIRST_RETRY);
    loop {
        let before = resume_from;
        let ended = AssertUnwindSafe(follow(&*sink, &client, &scope, &mut resume_from)).catch_unwind().await;
        if resume_from != before {
            retry = FIRST_RETRY;
        }
        if let Err(failure) = ended.unwrap_or_else(|_| Err(Status::internal("a subscriber panicked"))) {
            tracing::debug!("watching {}: {failure}", sink.resource());
            if failure.reason == RETIRED {
                return sink.drop_subscribers();
            } else if failure.code == 410 {
                resume_from = None;
            } else {
                if retry == LONGEST_RETRY {
                    tracing::warn!("watching {}: {failure}", sink.resource());
                }
                sink.progress().send_modify(|progress| progress.failure = Some(failure));
            }
        }
        tokio::time::sleep(retry).await;
        retry = (retry * 2).min(LONGEST_RETRY);
    }
}

async fn follow(sink: &dyn Sink, client: &Client, scope: &Scope, resume_from: &mut Option<u64>) -> Result<(), Status> {
    let request = scope.request(Verb::Watch, sink.resource()).param("allowWatchBookmarks", "true");
    let request = match resume_from {
        Some(revision) => request.param("resourceVersion", revision.to_string()),
        None => request.param("sendInitialEvents", "true").param("resourceVersionMatch", "NotOlderThan"),
    };
    let mut listed = resume_from.is_none().then(HashSet::default);
    let mut changes = client.watch(request).await?;
    while let Some(change) = changes.next().await {
        let revision = match change? {
            Change::Added(json) | Change::Modified(json) => sink.absorb(&json, true, listed.as_mut()),
            Change::Deleted(json) => sink.absorb(&json, false, None),
            Change::Bookmark { revision, ends_initial_events } => {
                if let Some(listed) = listed.take_if(|_| ends_initial_events) {
                    sink.keep_only(&listed);
                }
                revision
            }
        };
        if listed.is_none() {
            *resume_from = Some(revision);
            sink.progress().send_modify(|progress| {
                *progress = Progress { revision: progress.revision.max(Some(revision)), failure: None };
            });
        }
        tokio::task::coop::consume_budget().await;
    }
    Ok(())
}
