//! Reads and writes a whole store.

use std::sync::Arc;
use std::time::Duration;

use prost::Message;

use super::commit::MOST_WRITES;
use super::layout::{self, Cluster, FORMAT, STRIDE, Stored};
use super::wire::{Operation, Range};
use super::{Etcd, LARGEST_OBJECT, Session};
use crate::EtcdError;
use crate::memory::Contents;

/// etcd counts the rest of the range for every page, so small pages are slow.
const PAGE: i64 = 2048;
const PAGE_PATIENCE: Duration = Duration::from_secs(20);

/// Every object at one revision of etcd.
pub(super) struct Loaded {
    pub contents: Contents,
    pub read_at: i64,
    /// How many transactions led there.
    pub transactions: i64,
}

impl Session {
    pub(super) async fn load(&self) -> Result<Loaded, EtcdError> {
        let ((key, range_end), head) = (self.layout.objects(), self.layout.head());
        let first = Range { key, range_end, limit: PAGE, ..Range::default() };
        let (mut page, mut contents, mut transactions) = (first.clone(), Contents::default(), 0);
        loop {
            let found = match self.members.read(&page, PAGE_PATIENCE).await? {
                Ok(found) => found,
                // The page is too large for one message, or its revision has been compacted.
                Err(_) if page.limit > 1 => {
                    (page, contents) = (Range { limit: page.limit / 2, ..first.clone() }, Contents::default());
                    continue;
                }
                Err(status) => return Err(self.members.failure(&self.members.current(), &status)),
            };
            if page.revision == 0 {
                page.revision = found.header.revision;
            }
            for stored in &found.kvs {
                if let Some((collection, key)) = self.layout.parse(&stored.key) {
                    let object = Arc::new(self.layout.decode(key.clone(), stored)?);
                    contents.collections.entry(collection.into()).or_default().insert(key, object);
                } else if stored.key == head {
                    contents.revision = self.layout.revision(stored.mod_revision, 0);
                    transactions = stored.version;
                }
            }
            match found.kvs.last().filter(|_| found.more) {
                Some(last) => page.key = [&last.key[..], &[0]].concat(),
                None if contents.revision == 0 => return Err(EtcdError::NoCluster),
                None => return Ok(Loaded { contents, read_at: page.revision, transactions }),
            }
        }
    }
}

impl Etcd {
    pub(crate) async fn contents(&self) -> Result<Contents, EtcdError> {
        Ok(Session::open(self).await?.load().await?.contents)
    }

    /// No server starts on the prefix until this has finished. Another restore clears what an unfinished one left.
    pub(crate) async fn restore(&self, contents: &Contents, note: &[u8]) -> Result<(), EtcdError> {
        let session = Session::new(self)?;
        let layout = &session.layout;
        let objects = || contents.collections.iter().flat_map(|(name, all)| all.values().map(move |it| (name, it)));
        if let Some((name, object)) = objects().find(|(_, it)| Stored::of(it).encoded_len() > LARGEST_OBJECT) {
            return Err(EtcdError::TooLarge { object: format!("{name} {}", object.key), limit: LARGEST_OBJECT });
        }
        let unfinished = match session.members.get(layout.cluster(), false).await?.kvs.first() {
            Some(found) if layout::decode::<Cluster>(found)?.is_restoring => found.mod_revision,
            Some(_) => return Err(EtcdError::Taken),
            None => 0,
        };
        let write = async |guard, batch| session.write_if_cluster_at(guard, batch).await?.ok_or(EtcdError::Taken);
        let mut cluster = Cluster { format: FORMAT, is_restoring: true, ..Cluster::default() };
        // A transaction may not delete the head and put it.
        let clear = Operation::delete(layout.objects().0, layout.head());
        let began = write(unfinished, vec![Operation::put(layout.cluster(), &cluster), clear]).await?;

        // Each object of a batch gets a revision of its own.
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for (name, object) in objects() {
            let (key, mut stored) = (layout.object(name, &object.key), Stored::of(object));
            let size = key.len() + stored.encoded_len();
            if batch.len() == MOST_WRITES || bytes + size > LARGEST_OBJECT {
                write(began, std::mem::take(&mut batch)).await?;
                bytes = 0;
            }
            (bytes, stored.followers) = (bytes + size, batch.len() as u32);
            batch.push(Operation::put(key, &stored));
        }
        write(began, batch).await?;
        cluster.origin = (contents.revision as i64).saturating_sub(began.saturating_mul(STRIDE as i64));
        (cluster.note, cluster.is_restoring) = (note.into(), false);
        write(began, vec![Operation::put(layout.cluster(), &cluster)]).await.map(drop)
    }
}
