//! The kernel's interfaces, with no knowledge of Kubernetes: netlink, namespaces and settings.

pub mod conntrack;
mod namespace;
pub mod netlink;
pub mod nft;
pub mod route;

use std::sync::Arc;
use std::{fs, io};

use tokio::sync::Mutex;

pub use namespace::Namespace;

/// Writes a setting under `/proc/sys/net`, in the calling thread's network namespace.
pub fn set_sysctl(name: &str, value: &str) -> io::Result<()> {
    fs::write(format!("/proc/sys/net/{name}"), value)
}

pub fn sysctl_is_on(name: &str) -> io::Result<bool> {
    Ok(fs::read_to_string(format!("/proc/sys/net/{name}"))?.trim() != "0")
}

/// Turns the error for something that is not there, or no longer, into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENODEV | libc::ESRCH)) => Ok(None),
        other => other.map(Some),
    }
}

/// For a request that names nothing which could be absent, these errors mean that the kernel lacks a feature.
pub fn as_unsupported(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(libc::ENOENT | libc::EOPNOTSUPP | libc::EPROTONOSUPPORT | libc::EAFNOSUPPORT | libc::EINVAL) => {
            io::Error::new(io::ErrorKind::Unsupported, error)
        }
        _ => error,
    }
}

/// Sockets whose calls may wait on the kernel's locks. Calls run in order, away from the async threads.
pub struct Blocking<T>(Arc<Mutex<T>>);

impl<T: Send + 'static> Blocking<T> {
    pub fn new(sockets: T) -> Self {
        Self(Arc::new(Mutex::new(sockets)))
    }

    pub async fn call<R: Send + 'static>(
        &self,
        call: impl FnOnce(&mut T) -> io::Result<R> + Send + 'static,
    ) -> io::Result<R> {
        let mut sockets = self.0.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || call(&mut sockets)).await?
    }
}
