//! The kernel's interfaces, with no knowledge of Kubernetes: netlink, namespaces and settings.

pub mod conntrack;
mod namespace;
pub mod netlink;
pub mod nft;
pub mod route;

use std::{fs, io};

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

/// Runs a call that may wait on the kernel's locks away from the async threads.
pub async fn blocking<T: Send + 'static>(call: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(call).await?
}
