//! The connection to etcd: one member at a time, and the next when that one fails.

use std::sync::OnceLock;
use std::time::Duration;

use coracle_grpc::{Channel, Code, Message, Status};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::Etcd;
use super::wire::{self, Found, Header, Range};
use crate::EtcdError;

/// A member that is cut off from the others does not refuse a read, but leaves it waiting.
pub(super) const MEMBER_PATIENCE: Duration = Duration::from_secs(2);
/// Long enough to try each member, and for etcd to elect a leader.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
pub(super) const PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(super) struct Member {
    /// Counts the moves, so that many calls that fail together cause one.
    turn: usize,
    pub channel: Channel,
}

impl Member {
    pub async fn call<R: Message>(
        &self,
        method: &'static str,
        request: impl Message,
        patience: Duration,
    ) -> Result<R, Status> {
        let answer = timeout(patience, self.channel.call(method, request)).await;
        answer.unwrap_or_else(|_| Err(Status::deadline_exceeded(format!("no answer in {patience:?}"))))
    }
}

pub(super) struct Members {
    etcd: Etcd,
    pub current: watch::Sender<Member>,
    cluster_id: OnceLock<u64>,
}

impl Members {
    pub fn new(etcd: &Etcd) -> Result<Self, EtcdError> {
        let channels: Vec<_> = etcd.urls.iter().map(|url| connect(etcd, url)).collect::<Result<_, _>>()?;
        let channel = channels.into_iter().next().ok_or(EtcdError::NoMembers)?;
        Ok(Self {
            etcd: etcd.clone(),
            current: watch::Sender::new(Member { turn: 0, channel }),
            cluster_id: OnceLock::new(),
        })
    }

    pub fn current(&self) -> Member {
        self.current.borrow().clone()
    }

    fn url(&self, turn: usize) -> &str {
        &self.etcd.urls[turn % self.etcd.urls.len()]
    }

    /// Moves to the next member. The connection is a new one, since an old one may hang long after a partition.
    pub fn leave(&self, failed: &Member, status: &Status) -> EtcdError {
        let failure = self.failure(failed, status);
        self.current.send_if_modified(|current| {
            let next = (current.turn == failed.turn).then(|| connect(&self.etcd, self.url(failed.turn + 1)));
            let Some(Ok(channel)) = next else { return false };
            tracing::debug!("{failure}");
            *current = Member { turn: failed.turn + 1, channel };
            true
        });
        failure
    }

    pub fn failure(&self, member: &Member, status: &Status) -> EtcdError {
        EtcdError::Call { url: self.url(member.turn).into(), cause: coracle_grpc::cause(status) }
    }

    /// A URL that leads to another etcd must not mix its data into this one's.
    pub fn check(&self, header: Header) -> Result<(), Status> {
        let is_ours = *self.cluster_id.get_or_init(|| header.cluster_id) == header.cluster_id;
        if is_ours { Ok(()) } else { Err(Status::failed_precondition("it is a member of another etcd cluster")) }
    }

    /// Asks one member after another. The inner error is one that any member would give.
    pub async fn read(&self, range: &Range, patience: Duration) -> Result<Result<Found, Status>, EtcdError> {
        let deadline = Instant::now() + PATIENCE.max(2 * patience);
        loop {
            let member = self.current();
            let found = member.call::<Found>(wire::RANGE, range.clone(), patience).await;
            let failure = match found.and_then(|found| self.check(found.header).map(|()| found)) {
                Ok(found) => return Ok(Ok(found)),
                Err(status) if status.code() == Code::OutOfRange => return Ok(Err(status)),
                Err(status) => self.leave(&member, &status),
            };
            if Instant::now() >= deadline {
                return Err(failure);
            }
            sleep(PAUSE).await;
        }
    }

    pub async fn get(&self, key: Vec<u8>, keys_only: bool) -> Result<Found, EtcdError> {
        let found = self.read(&Range { key, keys_only, ..Range::default() }, MEMBER_PATIENCE).await?;
        found.map_err(|status| self.failure(&self.current(), &status))
    }
}

fn connect(etcd: &Etcd, url: &str) -> Result<Channel, EtcdError> {
    let failed = |status| EtcdError::Call { url: url.into(), cause: coracle_grpc::cause(&status) };
    Channel::tcp(url, etcd.tls.as_ref()).map_err(failed)
}
