//! A commit as one transaction of etcd, and what its answer means.

use std::sync::Arc;

use coracle_grpc::{Code, Status};
use tokio::sync::oneshot;

use super::Link;
use super::layout::{Head, STRIDE, Stored};
use super::members::{PATIENCE, PAUSE};
use super::wire::{self, Compare, Decided, Operation, Txn};
use crate::memory::now_ms;
use crate::{Action, CommitError, EtcdError, Object, Write};

pub(super) const MOST_WRITES: usize = STRIDE - 1;

/// Takes the writer off the list however its wait ends.
struct Listed<'a> {
    link: &'a Link,
    id: u64,
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.link.writers.lock().remove(&self.id);
    }
}

impl Link {
    /// Gives what the last of `writes` left. A transaction is never sent twice: one that seems lost may still be
    /// applied, and a create would then bring back an object that has been deleted since.
    pub(crate) async fn commit(&self, writes: Vec<Write>) -> Result<Arc<Object>, CommitError> {
        if self.tasks.lock().is_none() {
            return Err(CommitError::Closed);
        } else if writes.len() > MOST_WRITES {
            return Err(CommitError::TooLarge(format!("it changes {} keys, of at most {MOST_WRITES}", writes.len())));
        }
        let compared: Vec<_> = writes.iter().map(|it| (it.collection.clone(), it.key.clone(), it.expected)).collect();
        let listed = Listed { link: self, id: fastrand::u64(1..) };
        let (writer, mut shown) = oneshot::channel();
        self.writers.lock().insert(listed.id, writer);
        let (members, txn) = (&self.session.members, self.transaction(listed.id, writes));
        let member = members.current();
        let answer = async {
            let decided = member.call::<Decided>(wire::TXN, txn, PATIENCE).await;
            let decided = decided.and_then(|decided| members.check(decided.header).map(|()| decided.succeeded));
            match &decided {
                Err(status) if is_too_large(status) => return Err(CommitError::TooLarge(status.message().into())),
                Err(status) if status.code() != Code::ResourceExhausted => drop(members.leave(&member, status)),
                // The watch usually shows the write by now, or is about to.
                Ok(true) => tokio::time::sleep(PAUSE).await,
                _ => {}
            }
            // A conflict is reported only after this, so that whoever tries again reads the write that won.
            Ok((decided, self.catch_up().await))
        };
        let answer = tokio::select! {
            Ok(object) = &mut shown => return Ok(object),
            answer = answer => answer?,
        };
        if let Ok(object) = shown.try_recv() {
            return Ok(object);
        }
        Err(match answer {
            (Ok(false), Ok(())) => {
                let lost = compared.iter().find(|(all, key, expected)| all.get(key).map(|it| it.revision) != *expected);
                let Some((collection, key, _)) = lost.or(compared.last()) else { return Err(CommitError::Closed) };
                CommitError::Conflict { collection: collection.name().into(), key: key.clone() }
            }
            (Ok(false), Err(failure)) => failure,
            // etcd can report a full database after applying the write, which the mirror would have shown.
            (Err(status), Ok(())) if status.code() == Code::ResourceExhausted => {
                members.failure(&member, &status).into()
            }
            (Err(status), _) => CommitError::Unknown(members.failure(&member, &status)),
            (Ok(true), _) => CommitError::Unknown(EtcdError::Behind),
        })
    }

    fn transaction(&self, id: u64, writes: Vec<Write>) -> Txn {
        let (layout, now_ms) = (&self.session.layout, now_ms());
        let (mut txn, mut head) = (Txn::default(), Head { transaction: id, last_states: Vec::new() });
        for (followers, write) in (0..writes.len() as u32).rev().zip(writes) {
            let key = layout.object(write.collection.name(), &write.key);
            let written_at = match (write.expected, &write.action) {
                (Some(revision), _) => layout.written_at(revision),
                (None, Action::Put(_)) => 0,
                // Deleting what must not exist is a conflict.
                (None, Action::Delete(_)) => -1,
            };
            txn.compare.push(Compare::written_at(key.clone(), written_at));
            let stored = |draft| {
                let mut stored = Stored::new(draft, now_ms);
                stored.followers = followers;
                stored
            };
            txn.success.push(match write.action {
                Action::Put(draft) => Operation::put(key, &stored(draft)),
                Action::Delete(last_state) => {
                    head.last_states.extend(last_state.map(stored));
                    Operation::delete(key, Vec::new())
                }
            });
        }
        txn.success.push(layout.put_head(&head));
        txn
    }
}

/// etcd refuses a request past `--max-request-bytes` or `--max-txn-ops`, and its gRPC server one that is far past.
fn is_too_large(status: &Status) -> bool {
    ["request is too large", "too many operations", "larger than max"].iter().any(|it| status.message().contains(it))
}
