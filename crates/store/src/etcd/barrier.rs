//! The freshness barrier: waits until the mirror shows all that any server had written when the wait began.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use coracle_grpc::Status;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout};

use super::Link;
use super::members::{MEMBER_PATIENCE, PATIENCE};
use crate::{CommitError, EtcdError};

pub(super) type Waiter = oneshot::Sender<Result<(), CommitError>>;

impl Link {
    pub(crate) async fn catch_up(&self) -> Result<(), CommitError> {
        let (waiter, outcome) = oneshot::channel();
        self.barrier.send(waiter).map_err(|_| CommitError::Closed)?;
        match timeout(PATIENCE + MEMBER_PATIENCE, outcome).await {
            Ok(outcome) => outcome.map_err(|_| CommitError::Closed)?,
            Err(_) => Err(self.catalog.last_failure.lock().clone().unwrap_or(EtcdError::Behind.into())),
        }
    }

    async fn reach_head(&self) -> Result<(), EtcdError> {
        let (members, layout) = (&self.session.members, &self.session.layout);
        let shown = layout.written_at(self.catalog.revision.load(Ordering::Acquire));
        let head = members.get(layout.head(), true).await?.kvs.first().map_or(0, |head| head.mod_revision);
        if head < shown {
            return Err(EtcdError::WentBack);
        }
        let (mut mirrored, deadline) = (self.mirrored.subscribe(), Instant::now() + PATIENCE);
        while *mirrored.borrow_and_update() < head {
            let member = members.current();
            if Instant::now() >= deadline {
                return Err(EtcdError::Behind);
            } else if timeout(MEMBER_PATIENCE, mirrored.changed()).await.is_err() {
                members.leave(&member, &Status::deadline_exceeded("its watch has stalled"));
            }
        }
        Ok(())
    }
}

/// All who wait share one read of etcd, but never one that began before they came.
pub(super) async fn serve(link: Arc<Link>, mut queue: mpsc::UnboundedReceiver<Waiter>) {
    let (mut waiters, mut outcome) = (Vec::new(), Ok(()));
    while queue.recv_many(&mut waiters, usize::MAX).await > 0 {
        // New writes can carry etcd past this mirror again, but not mend it.
        if outcome != Err(EtcdError::WentBack) {
            outcome = link.reach_head().await;
        }
        let outcome = outcome.clone().map_err(CommitError::from);
        link.catalog.report(&outcome);
        for waiter in waiters.drain(..) {
            waiter.send(outcome.clone()).ok();
        }
    }
}
