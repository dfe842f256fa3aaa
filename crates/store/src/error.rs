//! The ways in which the store refuses.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use coracle_model::Str;

use crate::{Key, Revision};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot open the store at {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("the store {} is damaged at byte {offset} and was left as it is; restore it from a backup", path.display())]
    Damaged { path: PathBuf, offset: u64 },
    #[error("the store {} has format {found}, but this release reads format {known}; use a newer one", path.display())]
    Format { path: PathBuf, found: u32, known: u32 },
    #[error("{} is not a snapshot, or it is damaged or cut short", path.display())]
    NotASnapshot { path: PathBuf },
    #[error(transparent)]
    Etcd(#[from] EtcdError),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EtcdError {
    #[error("calling etcd at {url}: {cause}")]
    Call { url: String, cause: String },
    #[error("no member of etcd was named")]
    NoMembers,
    #[error("etcd holds no cluster under this prefix")]
    NoCluster,
    #[error("etcd already holds a cluster under this prefix, which was left as it is; choose another prefix")]
    Taken,
    #[error("a restore into etcd has not finished; wait for it, or run it again")]
    Restoring,
    #[error("etcd's key {key} is damaged and was left as it is")]
    Damaged { key: String },
    #[error("the cluster in etcd has format {found}, but this release reads format {known}; use a newer one")]
    Format { found: u32, known: u32 },
    #[error("{object} is larger than the {limit} bytes that an object may have in etcd")]
    TooLarge { object: String, limit: usize },
    #[error("this server has not caught up with etcd")]
    Behind,
    #[error("etcd has lost writes that this server has seen, as when it is emptied or restored; restart the server")]
    WentBack,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum CommitError {
    /// This key's revision was not the expected one. Nothing was written.
    #[error("{collection} {key} was written by someone else")]
    Conflict { collection: Str, key: Key },
    #[error("cannot write to the store: {0}")]
    Disk(Arc<io::Error>),
    /// Nothing was written.
    #[error(transparent)]
    Etcd(#[from] EtcdError),
    #[error("the write may or may not have been stored: {0}")]
    Unknown(EtcdError),
    #[error("the write is too large for etcd: {0}")]
    TooLarge(String),
    #[error("the store is closed")]
    Closed,
}

/// The history no longer reaches back to the revision that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("too old resource version: {asked} ({oldest})")]
pub struct Expired {
    pub asked: Revision,
    pub oldest: Revision,
}
