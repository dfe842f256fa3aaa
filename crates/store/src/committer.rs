//! The one thread that writes: it compares, logs and syncs a batch of transactions, and then shows them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::oneshot;

use crate::log::{Frame, Log, Rewritten};
use crate::memory::{Memory, now_ms};
use crate::{Action, Change, Collection, CommitError, Key, Object, Revision, Scope, Write};

/// A batch takes no more transactions once it is this large.
const BATCH_BYTES: usize = 4 << 20;
const EXPIRIES_PER_BATCH: usize = 2000;
/// Nothing tells when a full disk has room again.
const DISK_RETRY: Duration = Duration::from_secs(1);

type Outcome = Result<Arc<Object>, CommitError>;

pub(crate) struct Transaction {
    pub(crate) write: Write,
    pub(crate) companions: Vec<Write>,
    pub(crate) reply: Option<oneshot::Sender<Outcome>>,
}

pub(crate) enum Message {
    Commit(Vec<Transaction>),
    Rewritten(io::Result<Rewritten>),
    Close,
}

/// Transactions that have been compared but are not durable yet.
#[derive(Default)]
struct Batch {
    frame: Frame,
    revision: Revision,
    changes: Vec<(Collection, Change)>,
    /// The last entry of `changes` for each key.
    latest: foldhash::HashMap<(usize, Key), usize>,
    replies: Vec<(oneshot::Sender<Outcome>, Outcome)>,
}

impl Batch {
    fn stage(&mut self, transaction: Transaction, now_ms: u64) {
        let Transaction { write, companions, reply } = transaction;
        let outcome = self.stage_all(write, companions, now_ms);
        self.replies.extend(reply.map(|reply| (reply, outcome)));
    }

    fn stage_all(&mut self, write: Write, companions: Vec<Write>, now_ms: u64) -> Outcome {
        let previous = self.compare(&write)?;
        let others = companions.iter().map(|companion| self.compare(companion)).collect::<Result<Vec<_>, _>>()?;
        for (companion, previous) in companions.into_iter().zip(others) {
            self.add(companion, previous, now_ms);
        }
        Ok(self.add(write, previous, now_ms))
    }

    /// The object that `write` would replace, if it is the expected one.
    fn compare(&self, write: &Write) -> Result<Option<Arc<Object>>, CommitError> {
        let current = match self.latest.get(&(write.collection.id(), write.key.clone())) {
            Some(&index) => Some(&self.changes[index].1).filter(|change| !change.deleted).map(|c| c.object.clone()),
            None => write.collection.get(&write.key),
        };
        let deletes_nothing = current.is_none() && matches!(write.action, Action::Delete(_));
        if current.as_ref().map(|object| object.revision) != write.expected || deletes_nothing {
            return Err(CommitError::Conflict { collection: write.collection.name().into(), key: write.key.clone() });
        }
        Ok(current)
    }

    fn add(&mut self, write: Write, previous: Option<Arc<Object>>, now_ms: u64) -> Arc<Object> {
        self.revision += 1;
        let deleted = matches!(write.action, Action::Delete(_));
        let object = Arc::new(match (write.action, &previous) {
            (Action::Delete(None), Some(previous)) => previous.at(self.revision),
            (Action::Delete(draft), _) => draft.unwrap_or_default().finish(write.key.clone(), self.revision, now_ms),
            (Action::Put(draft), _) => draft.finish(write.key.clone(), self.revision, now_ms),
        });
        if deleted {
            self.frame.delete(write.collection.name(), &write.key);
        } else {
            self.frame.put(write.collection.name(), &object);
        }
        self.latest.insert((write.collection.id(), write.key), self.changes.len());
        self.changes.push((write.collection, Change { object: object.clone(), previous, deleted }));
        object
    }
}

pub(crate) struct Committer {
    log: Log,
    memory: Memory,
    queue: Sender<Message>,
    batch: Batch,
    /// The disk refused the last frame.
    is_failing: bool,
    rewriter: Option<JoinHandle<()>>,
    /// After a rewrite fails, the log grows to this length before the next one.
    rewrite_after: u64,
}

impl Committer {
    pub(crate) fn new(log: Log, memory: Memory, queue: Sender<Message>) -> Self {
        Self { log, memory, queue, batch: Batch::default(), is_failing: false, rewriter: None, rewrite_after: 0 }
    }

    fn revision(&self) -> Revision {
        self.memory.catalog.revision.load(Ordering::Acquire)
    }

    pub(crate) fn run(mut self, messages: &Receiver<Message>) {
        let mut open = true;
        while open {
            let first = match self.memory.wait().into_iter().chain(self.is_failing.then_some(DISK_RETRY)).min() {
                Some(wait) => messages.recv_timeout(wait).ok(),
                None => messages.recv().ok(),
            };
            let (is_idle, now_ms) = (first.is_none(), now_ms());
            self.batch.revision = self.revision();
            for write in self.memory.expiries.due(now_ms, EXPIRIES_PER_BATCH) {
                self.batch.stage(Transaction { write, companions: Vec::new(), reply: None }, now_ms);
            }
            for message in first.into_iter().chain(messages.try_iter()) {
                match message {
                    Message::Commit(group) => group.into_iter().for_each(|each| self.batch.stage(each, now_ms)),
                    Message::Rewritten(rewritten) => self.finish_rewrite(rewritten),
                    Message::Close => open = false,
                }
                if self.batch.frame.len() >= BATCH_BYTES || !open {
                    break;
                }
            }
            self.commit();
            if is_idle {
                (self.memory.limits.after_ageing)();
            }
            if open {
                self.start_rewrite_if_due();
            }
        }
        self.close();
    }

    fn commit(&mut self) {
        let mut written = Ok(());
        // While the disk fails, an empty frame finds out whether it has recovered.
        if !self.batch.changes.is_empty() || (self.is_failing && self.batch.replies.is_empty()) {
            let appended = self.log.append(&mut self.batch.frame, self.batch.revision);
            written = appended.map_err(|cause| CommitError::Disk(Arc::new(cause)));
            self.is_failing = written.is_err();
            self.memory.catalog.report(&written);
        }
        self.batch.latest.clear();
        if written.is_ok() {
            self.memory.show(self.batch.changes.drain(..));
        }
        self.batch.changes.clear();
        // A conflict is reported only now, so that whoever tries again reads the write that won.
        for (reply, outcome) in self.batch.replies.drain(..) {
            reply.send(written.clone().and(outcome)).ok();
        }
    }

    /// Another thread writes the live objects to a new file, so that commits go on meanwhile.
    fn start_rewrite_if_due(&mut self) {
        let due_at = self.rewrite_after.max(2 * self.memory.live_bytes + self.memory.limits.log_slack_bytes);
        if self.rewriter.is_some() || self.log.len() < due_at {
            return;
        }
        let live = self.memory.catalog.all().into_iter().map(|all| (all.name().into(), all.list(&Scope::All).objects));
        let rewrite = self.log.rewrite(live.collect(), self.revision());
        let queue = self.queue.clone();
        let thread = std::thread::Builder::new().name("store-rewrite".into());
        match thread.spawn(move || drop(queue.send(Message::Rewritten(rewrite.run())))) {
            Ok(rewriter) => self.rewriter = Some(rewriter),
            Err(cause) => self.finish_rewrite(Err(cause)),
        }
    }

    fn finish_rewrite(&mut self, rewritten: io::Result<Rewritten>) {
        self.rewriter = None;
        self.rewrite_after = 0;
        if let Err(cause) = self.log.adopt(rewritten) {
            tracing::warn!("cannot compact the store: {cause}");
            self.rewrite_after = self.log.len() + self.memory.limits.log_slack_bytes;
        }
    }

    fn close(mut self) {
        if self.rewriter.take().is_some_and(|rewriter| rewriter.join().is_err()) {
            tracing::error!("the store's compaction panicked");
        }
        // An empty frame after the last write shows that any damage to that write is not a torn tail.
        if let Err(cause) = self.log.append(&mut Frame::default(), self.revision()) {
            tracing::warn!("cannot close the store cleanly: {cause}");
        }
    }
}
