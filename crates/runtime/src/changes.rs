//! Waits for files to change.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Says that something changed in the folders that it watches, but not what.
pub struct Changes(AsyncFd<OwnedFd>);

impl Changes {
    pub fn new() -> io::Result<Self> {
        crate::pipe::watch(inotify::init(CreateFlags::CLOEXEC)?).map(Self)
    }

    pub fn in_folder(folder: &Path, also: WatchFlags) -> io::Result<Self> {
        let changes = Self::new()?;
        changes.watch(folder, also).map(|()| changes)
    }

    /// Files that come, go or are renamed always count. The watch ends with the folder.
    pub fn watch(&self, folder: &Path, also: WatchFlags) -> io::Result<()> {
        let always = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::ONLYDIR;
        Ok(inotify::add_watch(&self.0, folder, always | also).map(drop)?)
    }

    /// Resolves once something has changed since the last call.
    pub async fn next(&self) -> io::Result<()> {
        let drain = |events: &OwnedFd| {
            let mut unread = [0; 4096];
            rustix::io::read(events, &mut unread)?;
            while rustix::io::read(events, &mut unread).is_ok() {}
            Ok(())
        };
        self.0.async_io(Interest::READABLE, drain).await
    }
}
