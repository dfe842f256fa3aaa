//! Watch: the current objects if they are asked for, then changes, with bookmarks.

use std::sync::Arc;
use std::time::Duration;

use coracle_client::Verb;
use coracle_model::{FieldError, Status};
use coracle_store::{Change, Expired, Object, Revision, Watcher};
use futures::stream::{self, BoxStream, StreamExt};
use tokio::time::{Instant, timeout_at};

use super::selection::{RuledOut, Selection};
use super::{check_served, list};
use crate::call::Call;
use crate::encoded::Encoded;
use crate::params::judge_options;
use crate::served::Served;

/// About how much a watch holds for a client that does not read.
const BATCH_BYTES: usize = 64 << 10;
const BOOKMARK_PERIOD: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Happening {
    Added,
    Modified,
    Deleted,
}

pub(crate) enum Event {
    Object(Happening, Encoded),
    Bookmark { revision: Revision, ends_initial_events: bool },
}

/// Events that are ready together. An error is the last item.
pub(crate) type Batches = BoxStream<'static, Result<Vec<Event>, Status>>;

struct Watch {
    served: Arc<Served>,
    selection: Selection,
    /// The objects that existed at the start and have not been sent.
    initial: std::vec::IntoIter<Arc<Object>>,
    initial_needs_sifting: bool,
    /// The revision of the bookmark that follows those.
    initial_end: Option<Revision>,
    changes: Watcher,
    bookmarks: bool,
    /// When to send a bookmark and, if that is the deadline, to end. A watch with no deadline sets no timer.
    next_tick: Option<Instant>,
    deadline: Option<Instant>,
    ended: bool,
}

/// `lifetime` holds unless the call names a timeout.
pub(crate) fn watch(call: Call<'_>, lifetime: Option<Duration>) -> Result<Batches, Status> {
    check_served(call, Verb::Watch)?;
    check_options(call)?;
    let (params, collection) = (call.params, &call.served.collection);
    let selection = Selection::of(call)?;
    let version = params.number::<Revision>("resourceVersion")?.filter(|version| *version > 0);
    let asked_for_initial = params.flag("sendInitialEvents");
    let (initial, after) = if asked_for_initial.unwrap_or(version.is_none()) {
        list::check_reached(call.api, version.unwrap_or(0))?;
        let page = collection.list(&selection.scope);
        (page.objects, page.revision)
    } else {
        (Vec::new(), version.unwrap_or_else(|| call.api.store.revision()))
    };
    let timeout = params.number::<i64>("timeoutSeconds")?.and_then(|seconds| seconds.try_into().ok());
    let lifetime = timeout.filter(|seconds| *seconds > 0).map(Duration::from_secs).or(lifetime);
    let bookmarks = params.is_set("allowWatchBookmarks");
    let mut watch = Watch {
        served: call.served.clone(),
        changes: collection.watch(selection.scope.clone(), after),
        initial_needs_sifting: selection.needs_conversion(),
        selection,
        initial: initial.into_iter(),
        initial_end: Some(after).filter(|_| bookmarks && asked_for_initial == Some(true)),
        bookmarks,
        next_tick: None,
        deadline: lifetime.and_then(|lifetime| Instant::now().checked_add(lifetime)),
        ended: false,
    };
    watch.schedule_tick();
    let batches = stream::unfold(watch, |mut watch| async move {
        let batch = if watch.ended { return None } else { watch.next().await };
        watch.ended |= batch.is_err();
        Some((batch, watch))
    });
    Ok(batches.take_until(call.served.retired.clone().cancelled_owned()).boxed())
}

fn check_options(call: Call<'_>) -> Result<(), Status> {
    let rule = match (call.params.flag("sendInitialEvents"), call.params.text("resourceVersionMatch")) {
        (Some(_), "NotOlderThan") | (None, "") => return Ok(()),
        (Some(_), _) => "sendInitialEvents requires setting resourceVersionMatch to NotOlderThan",
        (None, _) => "resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided",
    };
    judge_options("ListOptions", &[FieldError::forbidden("resourceVersionMatch", rule)])
}

impl Watch {
    /// The batch is empty only if it is the last.
    async fn next(&mut self) -> Result<Vec<Event>, Status> {
        if std::mem::take(&mut self.initial_needs_sifting) {
            let mut initial = self.initial.by_ref().collect();
            self.selection.sift(&mut initial).await?;
            self.initial = initial.into_iter();
        }
        let initial = self.next_initial();
        if !initial.is_empty() {
            return self.present(initial).await;
        }
        self.initial = Default::default();
        if let Some(revision) = self.initial_end.take() {
            return Ok(vec![Event::Bookmark { revision, ends_initial_events: true }]);
        }
        loop {
            let changes = match self.next_tick {
                Some(tick) if tick <= Instant::now() => None,
                Some(tick) => timeout_at(tick, self.changes.next(BATCH_BYTES)).await.ok(),
                None => Some(self.changes.next(BATCH_BYTES).await),
            };
            let Some(changes) = changes else { return self.tick() };
            let (changes, mut ruled_out) = (changes.map_err(expired)?, RuledOut::default());
            if self.selection.needs_conversion() {
                let versions = changes.iter().flat_map(|change| change.previous.iter().chain([&change.object]));
                let versions = versions.cloned().collect();
                ruled_out = Box::pin(self.selection.rule_out(versions)).await?;
            }
            let seen: Vec<_> = changes.into_iter().filter_map(|change| self.judge(change, &ruled_out)).collect();
            if !seen.is_empty() {
                return self.present(seen).await;
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// One batch of the objects that existed at the start.
    fn next_initial(&mut self) -> Vec<(Happening, Arc<Object>)> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(object) = self.initial.find(|object| self.selection.matches(object))
        {
            bytes += object.json.len();
            batch.push((Happening::Added, object));
        }
        batch
    }

    /// An object that starts or stops matching is added or deleted, as far as this watch can tell.
    fn judge(
        &self,
        Change { object, previous, deleted }: Change,
        ruled_out: &RuledOut,
    ) -> Option<(Happening, Arc<Object>)> {
        let matches = |object: &Object| self.selection.matches(object) && !ruled_out.contains(&object.revision);
        match (previous.filter(|previous| matches(previous)), !deleted && matches(&object)) {
            (None, false) => None,
            (None, true) => Some((Happening::Added, object)),
            (Some(_), true) => Some((Happening::Modified, object)),
            (Some(_), false) if deleted => Some((Happening::Deleted, object)),
            (Some(previous), false) => Some((Happening::Deleted, Arc::new(previous.at(object.revision)))),
        }
    }

    async fn present(&mut self, seen: Vec<(Happening, Arc<Object>)>) -> Result<Vec<Event>, Status> {
        let (happenings, objects): (Vec<_>, Vec<_>) = seen.into_iter().unzip();
        let presented = self.served.present(&objects).await?;
        Ok(happenings.into_iter().zip(presented).map(|(happening, object)| Event::Object(happening, object)).collect())
    }

    fn tick(&mut self) -> Result<Vec<Event>, Status> {
        self.ended = self.next_tick == self.deadline;
        self.schedule_tick();
        self.changes.take(0).map_err(expired)?;
        let bookmark = Event::Bookmark { revision: self.changes.reached(), ends_initial_events: false };
        Ok(Vec::from_iter(self.bookmarks.then_some(bookmark)))
    }

    fn schedule_tick(&mut self) {
        let next_bookmark = Some(Instant::now() + BOOKMARK_PERIOD).filter(|_| self.bookmarks);
        self.next_tick = self.deadline.map(|deadline| next_bookmark.map_or(deadline, |next| next.min(deadline)));
    }
}

fn expired(cause: Expired) -> Status {
    Status::expired(cause.to_string())
}
