//! What is kept in etcd, and how its revisions become the store's.
//!
//! ```text
//! PREFIX/cluster                    Cluster
//! PREFIX/objects/COLLECTION/KEY     Stored
//! PREFIX/objects/~                  Head
//! ```

use bytes::Bytes;
use prost::Message;

use super::wire::{KeyValue, Operation};
use crate::{Draft, EtcdError, Key, Object, Revision};

pub(super) const FORMAT: u32 = 1;
/// etcd gives a transaction one revision, and the store gives each write its own, so one of etcd's counts as this many.
/// It is also etcd's default limit on the operations of a transaction, of which the head takes one.
pub(super) const STRIDE: usize = 128;

/// Written once, by the first server or by a restore.
#[derive(Message)]
pub(super) struct Cluster {
    #[prost(uint32, tag = "1")]
    pub format: u32,
    /// The store's revision at etcd's revision zero.
    #[prost(sint64, tag = "2")]
    pub origin: i64,
    #[prost(bytes = "vec", tag = "3")]
    pub note: Vec<u8>,
    #[prost(bool, tag = "4")]
    pub is_restoring: bool,
}

#[derive(Message)]
pub(super) struct Stored {
    #[prost(bytes = "vec", tag = "1")]
    json: Vec<u8>,
    #[prost(uint64, tag = "2")]
    version_at: u64,
    #[prost(bytes = "vec", tag = "3")]
    aside: Vec<u8>,
    #[prost(string, tag = "4")]
    node: String,
    #[prost(uint64, tag = "5")]
    expires_at: u64,
    /// How many writes come after this one in its transaction.
    #[prost(uint32, tag = "6")]
    pub followers: u32,
}

impl Stored {
    pub fn new(draft: Draft, now_ms: u64) -> Self {
        Self::of(&draft.finish(Key::from(""), 0, now_ms))
    }

    pub fn of(object: &Object) -> Self {
        let (before, after) = object.around_version();
        Self {
            json: [before, after].concat(),
            version_at: before.len() as u64,
            aside: object.aside.to_vec(),
            node: object.node.to_string(),
            expires_at: object.expires_at,
            followers: 0,
        }
    }

    pub fn into_object(self, key: Key, revision: Revision) -> Object {
        let draft = Draft {
            json: self.json,
            version_at: self.version_at as usize,
            aside: Bytes::from(self.aside),
            node: self.node.into(),
            ..Draft::default()
        };
        Object { expires_at: self.expires_at, ..draft.finish(key, revision, 0) }
    }
}

/// Every transaction ends by putting it. Its revision is therefore the latest that a watch of the objects will show,
/// which makes a barrier without progress notices: etcd before 3.4.31 and 3.5.13 sends those early or not at all.
#[derive(Message)]
pub(super) struct Head {
    /// Random, so that the writer knows its transaction when the watch shows it.
    #[prost(fixed64, tag = "1")]
    pub transaction: u64,
    /// What watchers are shown of the objects that it deleted, since a deletion has no value.
    #[prost(message, repeated, tag = "2")]
    pub last_states: Vec<Stored>,
}

#[derive(Clone)]
pub(super) struct Layout {
    prefix: String,
    pub origin: i64,
}

impl Layout {
    pub fn new(prefix: &str) -> Self {
        Self { prefix: prefix.trim_end_matches('/').into(), origin: 0 }
    }

    pub fn cluster(&self) -> Vec<u8> {
        format!("{}/cluster", self.prefix).into()
    }

    pub fn head(&self) -> Vec<u8> {
        format!("{}/objects/~", self.prefix).into()
    }

    pub fn object(&self, collection: &str, key: &Key) -> Vec<u8> {
        format!("{}/objects/{collection}/{key}", self.prefix).into()
    }

    /// The start and the end of the range that holds the objects and the head. `0` follows `/`.
    pub fn objects(&self) -> (Vec<u8>, Vec<u8>) {
        (format!("{}/objects/", self.prefix).into(), format!("{}/objects0", self.prefix).into())
    }

    /// The collection and the key. `None` for the head.
    pub fn parse<'a>(&self, key: &'a [u8]) -> Option<(&'a str, Key)> {
        let path = str::from_utf8(key).ok()?.strip_prefix(&self.prefix)?.strip_prefix("/objects/")?;
        path.split_once('/').map(|(collection, key)| (collection, key.into()))
    }

    /// The revision of a write that has `followers` in the transaction that etcd numbered `written_at`.
    pub fn revision(&self, written_at: i64, followers: usize) -> Revision {
        let last = self.origin.saturating_add(written_at.saturating_mul(STRIDE as i64));
        last.saturating_sub(followers.min(STRIDE - 1) as i64).max(1) as Revision
    }

    pub fn written_at(&self, revision: Revision) -> i64 {
        (revision.saturating_add_signed(self.origin.saturating_neg())).div_ceil(STRIDE as u64) as i64
    }

    pub fn decode(&self, key: Key, found: &KeyValue) -> Result<Object, EtcdError> {
        let stored: Stored = decode(found)?;
        let revision = self.revision(found.mod_revision, stored.followers as usize);
        Ok(stored.into_object(key, revision))
    }

    pub fn put_head(&self, head: &Head) -> Operation {
        Operation::put(self.head(), head)
    }
}

pub(super) fn decode<T: Message + Default>(found: &KeyValue) -> Result<T, EtcdError> {
    T::decode(&*found.value).map_err(|_| EtcdError::Damaged { key: String::from_utf8_lossy(&found.key).into() })
}
