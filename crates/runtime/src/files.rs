//! Small things done to files in several places.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::error::Context;

/// Makes a folder that only its owner can enter, since images hold setuid programs.
pub(crate) fn create_private(folder: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).context(format_args!("create {}", folder.display()))
}

/// Turns "no such file" into `None`.
pub(crate) fn if_present<T>(result: Result<T, impl Into<io::Error>>) -> io::Result<Option<T>> {
    match result.map_err(Into::into) {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

pub(crate) fn remove_tree(folder: &Path) -> Result<()> {
    if_present(fs::remove_dir_all(folder)).map(drop).context(format_args!("remove {}", folder.display()))
}

pub(crate) fn remove_file(path: &Path) -> Result<()> {
    if_present(fs::remove_file(path)).map(drop).context(format_args!("remove {}", path.display()))
}

/// What a folder holds; nothing if it does not exist.
pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = || if_present(fs::read_dir(folder))?.into_iter().flatten().map(|entry| Ok(entry?.path())).collect();
    io::Result::context(list(), format_args!("list {}", folder.display()))
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let write = || fs::write(path, serde_json::to_vec(value)?);
    write().context(format_args!("write {}", path.display()))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || io::Result::Ok(serde_json::from_slice(&fs::read(path)?)?);
    read().context(format_args!("read {}", path.display()))
}

/// A short path to an open file, free of characters that mount options or socket addresses mind.
pub(crate) fn path_of(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// The bytes and inodes under a folder, which may change meanwhile.
pub(crate) fn measure(folder: &Path) -> (u64, u64) {
    let (mut bytes, mut inodes) = (0, 0);
    let mut folders = vec![folder.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            let links = if metadata.is_dir() { 1 } else { metadata.nlink().max(1) };
            bytes += metadata.blocks() * 512 / links;
            inodes += 1;
            if metadata.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    (bytes, inodes)
}

/// Runs work that waits on the disk or the kernel away from the async threads.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Only a runtime that is shutting down cancels such work, and it is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}
