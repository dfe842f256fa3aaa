//! Opening sockets in another network namespace.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

pub struct Namespace {
    there: File,
    /// `None` without root: a thread that has left the host's network may not come back.
    home: Option<File>,
}

impl Namespace {
    pub fn open(path: &Path) -> io::Result<Self> {
        let home = File::open("/proc/thread-self/ns/net")?;
        Ok(Self { there: File::open(path)?, home: join(&home).is_ok().then_some(home) })
    }

    /// Runs `call` on a thread inside the namespace. A socket stays in the namespace where it was made.
    pub fn enter<T: Send>(&self, call: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        let Some(home) = &self.home else {
            return std::thread::scope(|scope| {
                let thread =
                    std::thread::Builder::new().spawn_scoped(scope, || join(&self.there).and_then(|()| call()))?;
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
        };
        join(&self.there)?;
        let _return = Return(home);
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
