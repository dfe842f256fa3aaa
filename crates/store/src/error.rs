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
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum CommitError {
    /// This key's revision was not the expected one. Nothing was written.
    #[error("{collection} {key} was written by someone else")]
    Conflict { collection: Str, key: Key },
    #[error("cannot write to the store: {0}")]
    Disk(Arc<io::Error>),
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
