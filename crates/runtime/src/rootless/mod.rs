//! Running without root: the user namespace in which an ordinary user is root, and what is missing there.

pub(crate) mod ids;
pub(crate) mod pasta;
mod refusal;
mod subordinate;

use std::fmt;
use std::fs;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::process::{getegid, geteuid};
use rustix::thread::UnshareFlags;

pub use ids::{check_ids, is_rootless};
pub use pasta::check_outbound;
pub use subordinate::Subordinate;

use self::refusal::explain;
use crate::error::Context;
use crate::{Error, Result, kernel};

/// Something that a machine lacks.
#[derive(Clone, Debug)]
pub struct Lack {
    /// What is missing, and what is lost with it.
    pub problem: String,
    pub fix: String,
}

impl Lack {
    pub fn new(problem: impl fmt::Display, fix: impl fmt::Display) -> Self {
        Self { problem: problem.to_string(), fix: fix.to_string() }
    }
}

impl fmt::Display for Lack {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}. Fix: {}", self.problem, self.fix)
    }
}

/// Makes an ordinary user root of the user namespace of the data folder's supervisor, or else of a new one, with a
/// mount namespace to match. It does nothing for root. Call it before any thread starts.
pub fn become_root(data_dir: Option<&Path>) -> Result<()> {
    if geteuid().is_root() {
        // Root of another's user namespace, as `unshare -r` makes one, may not own the mounts that it starts with.
        return if is_rootless() { kernel::unshare(UnshareFlags::NEWNS).context("copy the mounts") } else { Ok(()) };
    }
    if let Some(mounts) = data_dir.map(crate::embedded::mount_namespace).transpose()?.flatten() {
        let joined = owner_of(&mounts).and_then(kernel::enter).and_then(|()| kernel::unshare(UnshareFlags::NEWNS));
        return joined.context("join the cluster's user namespace");
    }
    let more = Subordinate::find();
    let lack = more.as_ref().err().cloned();
    enter_user_namespace(more.ok()).map_err(|lack| Error::Refused(lack.to_string()))?;
    lack.inspect(|lack| tracing::warn!("{lack}"));
    Ok(())
}

/// A new one, in which the user is root. Without `more` ids, there is no other user.
pub fn enter_user_namespace(more: Option<Subordinate>) -> Result<(), Lack> {
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    let mapper = more.map(|more| more.mapper(uid, gid)).transpose().map_err(|error| explain("run /bin/sh", &error))?;
    kernel::unshare(UnshareFlags::NEWUSER).map_err(|error| explain("make a user namespace", &error))?;
    if let Some(mapper) = mapper {
        mapper.finish()?;
    } else {
        let files =
            [("setgroups", "deny".into()), ("uid_map", format!("0 {uid} 1")), ("gid_map", format!("0 {gid} 1"))];
        let write = |(name, text): &(&str, String)| fs::write(Path::new("/proc/self").join(name), text);
        files.iter().try_for_each(write).map_err(|error| explain("become root of a user namespace", &error))?;
    }
    kernel::unshare(UnshareFlags::NEWNS).map_err(|error| explain("make a mount namespace", &error))
}

fn owner_of(namespace: &OwnedFd) -> io::Result<OwnedFd> {
    // SAFETY: this request takes no argument.
    let descriptor = kernel::check(unsafe { libc::ioctl(namespace.as_raw_fd(), libc::NS_GET_USERNS) })?;
    // SAFETY: the kernel has just made this descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor as i32) })
}

/// Whether the calling thread may change the network that it is on, which is also what joining it takes.
pub fn owns_network() -> bool {
    kernel::own_namespace("net").and_then(kernel::enter).is_ok()
}

fn find_program(name: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    std::env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| path.is_absolute() && path.is_file())
}
