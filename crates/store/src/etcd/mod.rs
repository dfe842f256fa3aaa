//! The store in etcd. Each server holds every object in memory, as it does on the embedded log: one watch keeps that
//! mirror current, and a write is a transaction that is acknowledged once the mirror shows it.

mod barrier;
mod bulk;
mod commit;
mod layout;
mod members;
mod mirror;
mod wire;

use std::sync::Arc;

use coracle_grpc::Tls;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

use crate::memory::Memory;
use crate::{Catalog, EtcdError, Limits, Object};
use layout::{Cluster, FORMAT, Layout};
use members::{Members, PATIENCE};
use wire::{Compare, Decided, Operation, Txn};

/// etcd's default limit on a request is 1.5 MiB, and the rest of the transaction must fit too.
pub(crate) const LARGEST_OBJECT: usize = (3 << 19) - (64 << 10);

/// Where a cluster is kept.
#[derive(Clone)]
pub struct Etcd {
    pub urls: Vec<String>,
    pub tls: Option<Tls>,
    /// The start of every key, so that one etcd can hold several clusters.
    pub prefix: String,
}

impl Etcd {
    /// The note that the cluster was made with, or `None` if there is no cluster.
    pub async fn note(&self) -> Result<Option<Vec<u8>>, EtcdError> {
        Ok(Session::new(self)?.cluster().await?.map(|cluster| cluster.note))
    }

    /// Makes an empty cluster, unless there is one. Gives the note of the cluster that is there now.
    pub async fn found(&self, note: &[u8]) -> Result<Vec<u8>, EtcdError> {
        let session = Session::new(self)?;
        loop {
            if let Some(cluster) = session.cluster().await? {
                return Ok(cluster.note);
            }
            let cluster = Cluster { format: FORMAT, note: note.into(), ..Cluster::default() };
            session.write_if_cluster_at(0, vec![Operation::put(session.layout.cluster(), &cluster)]).await?;
        }
    }
}

struct Session {
    members: Members,
    layout: Layout,
}

impl Session {
    fn new(etcd: &Etcd) -> Result<Self, EtcdError> {
        Ok(Self { members: Members::new(etcd)?, layout: Layout::new(&etcd.prefix) })
    }

    /// A session on a cluster that exists.
    async fn open(etcd: &Etcd) -> Result<Self, EtcdError> {
        let mut session = Self::new(etcd)?;
        session.layout.origin = session.cluster().await?.ok_or(EtcdError::NoCluster)?.origin;
        Ok(session)
    }

    async fn cluster(&self) -> Result<Option<Cluster>, EtcdError> {
        let found = self.members.get(self.layout.cluster(), false).await?;
        match found.kvs.first().map(layout::decode::<Cluster>).transpose()? {
            Some(Cluster { format, .. }) if format != FORMAT => Err(EtcdError::Format { found: format, known: FORMAT }),
            Some(Cluster { is_restoring: true, .. }) => Err(EtcdError::Restoring),
            cluster => Ok(cluster),
        }
    }

    /// Writes unless the cluster's own key has changed since `written_at`, and gives etcd's revision if it did write.
    async fn write_if_cluster_at(&self, written_at: i64, success: Vec<Operation>) -> Result<Option<i64>, EtcdError> {
        self.write(Txn { compare: vec![Compare::written_at(self.layout.cluster(), written_at)], success }).await
    }

    /// Takes a new revision, since a key that was deleted by hand has taken none.
    async fn move_head(&self) -> Result<Option<i64>, EtcdError> {
        let head = self.members.get(self.layout.head(), true).await?.kvs.pop().ok_or(EtcdError::NoCluster)?;
        self.write(Txn { compare: vec![Compare::written_at(head.key, head.mod_revision)], success: Vec::new() }).await
    }

    async fn write(&self, mut txn: Txn) -> Result<Option<i64>, EtcdError> {
        txn.success.push(self.layout.put_head(&layout::Head::default()));
        let member = self.members.current();
        let decided = member.call::<Decided>(wire::TXN, txn, PATIENCE).await;
        let decided = decided.map_err(|status| self.members.failure(&member, &status))?;
        Ok(decided.succeeded.then_some(decided.header.revision))
    }
}

/// What the writers, the barrier and the mirror of one store share.
pub(crate) struct Link {
    session: Session,
    catalog: Arc<Catalog>,
    /// The revision of etcd up to which the mirror shows everything.
    mirrored: watch::Sender<i64>,
    /// Who waits for each of this server's transactions.
    writers: Mutex<foldhash::HashMap<u64, oneshot::Sender<Arc<Object>>>>,
    barrier: mpsc::UnboundedSender<barrier::Waiter>,
    /// `None` once the store is closed.
    tasks: Mutex<Option<JoinSet<()>>>,
}

impl Link {
    pub(crate) async fn connect(etcd: &Etcd, limits: Limits) -> Result<(Arc<Self>, Arc<Catalog>), EtcdError> {
        let session = Session::open(etcd).await?;
        let bulk::Loaded { contents, read_at, transactions } = session.load().await?;
        let memory = Memory::new(contents, limits);
        let ((barrier, waiters), catalog) = (mpsc::unbounded_channel(), memory.catalog.clone());
        let (mirrored, writers, tasks) = (watch::Sender::new(read_at), Mutex::default(), Mutex::default());
        let link = Arc::new(Self { session, catalog: catalog.clone(), mirrored, writers, barrier, tasks });
        let mut tasks = JoinSet::new();
        tasks.spawn(mirror::follow(link.clone(), memory, transactions));
        tasks.spawn(barrier::serve(link.clone(), waiters));
        tasks.spawn(link.clone().keep_compacting(limits.history_age));
        *link.tasks.lock() = Some(tasks);
        Ok((link, catalog))
    }

    pub(crate) fn close(&self) {
        self.tasks.lock().take();
    }

    /// etcd keeps every old value until it is told not to. Only a mirror that reconnects reads them.
    async fn keep_compacting(self: Arc<Self>, age: std::time::Duration) {
        loop {
            let revision = *self.mirrored.borrow();
            tokio::time::sleep(age).await;
            let member = self.session.members.current();
            // Out of range means that another server has done it.
            if let Err(status) = member.call::<()>(wire::COMPACT, wire::Compact { revision }, PATIENCE).await
                && status.code() != coracle_grpc::Code::OutOfRange
            {
                tracing::warn!("cannot compact: {}", self.session.members.failure(&member, &status));
            }
        }
    }
}
