//! Opening sockets in another network namespace.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

pub struct Namespace {
    there: File,
    home: File,
}

impl Namespace {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { there: File::open(path)?, home: File::open("/proc/thread-self/ns/net")? })
    }

    /// Runs `call` with this thread inside the namespace. A socket stays in the namespace where it was made.
    pub fn enter<T>(&self, call: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        join(&self.there)?;
        let _return = Return(&self.home);
        call()
    }

    /// The descriptor, as netlink takes it.
    pub fn descriptor(&self) -> u32 {
        self.there.as_raw_fd().unsigned_abs()
    }
}

struct Return<'a>(&'a File);

impl Drop for Return<'_> {
    fn drop(&mut self) {
        if let Err(error) = join(self.0) {
            // The thread is shared, and would go on to open others' sockets on the wrong network.
            tracing::error!("cannot return to the host's network namespace: {error}");
            std::process::abort();
        }
    }
}

fn join(namespace: &File) -> io::Result<()> {
    Ok(move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?)
}
