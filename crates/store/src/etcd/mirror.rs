//! Follows etcd's changes into memory, and deletes the objects whose time is up.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use coracle_grpc::Status;
use futures::future::OptionFuture;
use futures::{FutureExt, StreamExt, stream};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::Link;
use super::commit::MOST_WRITES;
use super::layout::{self, Head};
use super::members::{MEMBER_PATIENCE, Member, PAUSE};
use super::wire::{self, CreateWatch, Event, Watch, Watched};
use crate::memory::{Memory, now_ms};
use crate::{Change, EtcdError};

/// Why a watch ended.
enum End {
    Failed(Status),
    /// The changes since the mirror's revision cannot be had.
    Gap,
}

pub(super) async fn follow(link: Arc<Link>, mut memory: Memory, mut transactions: i64) {
    let members = &link.session.members;
    let mut moves = members.current.subscribe();
    loop {
        let member = moves.borrow_and_update().clone();
        let end = tokio::select! {
            _ = moves.changed() => continue,
            end = watch(&link, &member, &mut memory, &mut transactions) => end,
        };
        match end {
            End::Failed(status) => {
                members.leave(&member, &status);
                sleep(PAUSE).await;
            }
            End::Gap => match link.session.move_head().then(|_| link.session.load()).await {
                Ok(loaded) => {
                    tracing::info!("read every object again, since etcd cannot tell what has changed");
                    memory.reset(loaded.contents);
                    transactions = loaded.transactions;
                    link.mirrored.send_replace(loaded.read_at);
                }
                Err(failure) => {
                    link.catalog.report(&Err(failure.into()));
                    sleep(MEMBER_PATIENCE).await;
                }
            },
        }
    }
}

async fn watch(link: &Arc<Link>, member: &Member, memory: &mut Memory, transactions: &mut i64) -> End {
    let (key, range_end) = link.session.layout.objects();
    // A watch that starts just where etcd has compacted can miss that revision's deletions without an error. Starting
    // at a revision that is already shown turns that case into the error.
    let shown = *link.mirrored.borrow();
    let create = CreateWatch { key, range_end, start_revision: shown, fragment: true };
    let requests = stream::iter([Watch { create }]).chain(stream::pending());
    let mut responses = match member.channel.stream::<Watched>(wire::WATCH, requests).await {
        Ok(responses) => responses,
        Err(status) => return End::Failed(status),
    };
    let (mut events, mut expiring) = (Vec::new(), JoinSet::new());
    loop {
        let wait = memory.wait().filter(|_| expiring.is_empty());
        let response = tokio::select! {
            response = responses.next() => response.unwrap_or_else(|| Err(Status::unavailable("it ended the watch"))),
            Some(_) = expiring.join_next() => continue,
            Some(()) = OptionFuture::from(wait.map(sleep)) => {
                // Every server tries, and one wins.
                let (link, due) = (link.clone(), memory.expiries.due(now_ms(), MOST_WRITES));
                if !due.is_empty() {
                    expiring.spawn(async move { link.commit(due).await.ok() });
                }
                memory.show(std::iter::empty());
                continue;
            }
        };
        let response = match response.and_then(|it| link.session.members.check(it.header).map(|()| it)) {
            Ok(response) if response.compact_revision != 0 => return End::Gap,
            Ok(response) if response.canceled => return End::Failed(Status::cancelled(response.cancel_reason)),
            Ok(response) => response,
            Err(status) => return End::Failed(status),
        };
        events.extend(response.events.into_iter().filter(|event| event.kv.mod_revision > shown));
        if !response.fragment {
            let events = std::mem::take(&mut events);
            for events in events.chunk_by(|a, b| a.kv.mod_revision == b.kv.mod_revision) {
                // Older releases of etcd can skip a slow watcher past a compaction in silence. The head counts for us.
                *transactions += 1;
                let is_next = events.last().is_some_and(|head| head.kv.version == *transactions);
                if !is_next || show(link, memory, events) != Ok(true) {
                    return End::Gap;
                }
            }
        }
    }
}

/// Shows the events of one transaction, which come in the order of its operations. False if no server made it, as
/// when a key is deleted by hand.
fn show(link: &Link, memory: &mut Memory, events: &[Event]) -> Result<bool, EtcdError> {
    let layout = &link.session.layout;
    let Some((head, writes)) = events.split_last().filter(|(last, _)| !last.deleted && last.kv.key == layout.head())
    else {
        return Ok(false);
    };
    let Head { transaction, mut last_states } = layout::decode(&head.kv)?;
    let mut changes = Vec::with_capacity(writes.len());
    for (followers, Event { deleted, kv }) in (0..writes.len()).rev().zip(writes) {
        let Some((collection, key)) = layout.parse(&kv.key) else { return Ok(false) };
        let (collection, revision) = (link.catalog.collection(collection), layout.revision(kv.mod_revision, followers));
        let previous = collection.get(&key);
        let last_state = last_states.extract_if(.., |state| state.followers as usize == followers).next();
        let object = match (deleted, last_state, &previous) {
            (false, ..) => layout.decode(key, kv)?,
            (true, Some(last_state), _) => last_state.into_object(key, revision),
            (true, None, Some(previous)) => previous.at(revision),
            (true, None, None) => return Ok(false),
        };
        changes.push((collection, Change { object: Arc::new(object), previous, deleted: *deleted }));
    }
    let last = changes.last().map(|(_, change)| change.object.clone());
    memory.show(changes.into_iter());
    link.catalog.revision.fetch_max(layout.revision(head.kv.mod_revision, 0), Ordering::Release);
    if let Some((writer, object)) = link.writers.lock().remove(&transaction).zip(last) {
        writer.send(object).ok();
    }
    link.mirrored.send_replace(head.kv.mod_revision);
    Ok(true)
}
