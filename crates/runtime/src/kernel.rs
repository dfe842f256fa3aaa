//! Namespace and mount calls, as safe functions.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::CWD;
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags,
    fsconfig_create, fsconfig_set_flag, fsconfig_set_string, fsmount, fsopen, move_mount, open_tree,
};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::thread::{UnshareFlags, move_into_link_name_space};

use crate::Result;
use crate::error::Context;

pub(crate) const READ_ONLY: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_RDONLY;
/// For filesystems that hold neither programs nor devices.
pub(crate) const INERT: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV).union(MountAttrFlags::MOUNT_ATTR_NOEXEC);

/// The result of a raw system call.
pub(crate) fn check(returned: impl Into<i64>) -> io::Result<i64> {
    Some(returned.into()).filter(|&value| value >= 0).ok_or_else(io::Error::last_os_error)
}

/// Gives the calling thread new namespaces.
pub(crate) fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    // SAFETY: only unsharing the descriptor table is unsafe, and that flag is taken out.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces - UnshareFlags::FILES) }?)
}

/// Moves the calling thread into a namespace.
pub(crate) fn enter(namespace: impl AsFd) -> io::Result<()> {
    Ok(move_into_link_name_space(namespace.as_fd(), None)?)
}

/// One of the calling thread's namespaces, by its name under `/proc`.
pub(crate) fn own_namespace(kind: &str) -> io::Result<File> {
    File::open(format!("/proc/thread-self/ns/{kind}"))
}

/// Keeps one of the calling thread's namespaces alive at a path.
pub(crate) fn hold_namespace(kind: &str, path: &Path) -> io::Result<()> {
    File::create(path)?;
    Ok(rustix::mount::mount_bind(format!("/proc/thread-self/ns/{kind}"), path)?)
}

/// The mount namespace that the process started in. There, the pods' mounts do not stand in the way of a clean-up.
pub struct OwnMounts(File);

impl OwnMounts {
    pub fn remember() -> Result<Self> {
        own_namespace("mnt").map(Self).context("open the mount namespace")
    }

    /// Moves the calling thread back, if it has left.
    pub fn go_back(self) -> Result<()> {
        let go = || -> io::Result<()> {
            if self.0.metadata()?.ino() != own_namespace("mnt")?.metadata()?.ino() {
                unshare(UnshareFlags::FS)?;
                enter(&self.0)?;
            }
            Ok(())
        };
        go().context("leave the cluster's mount namespace")
    }
}

/// Runs work that changes its thread's namespaces, on a thread that ends with it.
pub(crate) fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, work).context("start a thread")?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// A new filesystem, attached nowhere yet. Options are `flag` or `key=value`.
pub(crate) fn new_mount(kind: &str, options: &[&str], attributes: MountAttrFlags) -> io::Result<OwnedFd> {
    let filesystem = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_set_string(&filesystem, "source", kind)?;
    for option in options {
        match option.split_once('=') {
            Some((key, value)) => fsconfig_set_string(&filesystem, key, value)?,
            None => fsconfig_set_flag(&filesystem, *option)?,
        }
    }
    fsconfig_create(&filesystem)?;
    Ok(fsmount(filesystem, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}

/// A bind mount of a path and the mounts under it, attached nowhere yet.
pub(crate) fn copy_mount(from: impl AsFd, path: impl AsRef<Path>) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    Ok(open_tree(from, path.as_ref(), flags)?)
}

pub(crate) fn attach(mount: impl AsFd, path: impl AsRef<Path>) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
    Ok(move_mount(mount, "", CWD, path.as_ref(), flags)?)
}

/// Adds attributes to a mount, and to those under it if `recursive`.
pub(crate) fn restrict(mount: impl AsFd, attributes: MountAttrFlags, recursive: bool) -> io::Result<()> {
    change_mount(mount, attributes, MountPropagationFlags::empty(), recursive)
}

/// Sets which way mount events travel, for a mount and those under it.
pub(crate) fn propagate(mount: impl AsFd, way: MountPropagationFlags) -> io::Result<()> {
    change_mount(mount, MountAttrFlags::empty(), way, true)
}

fn change_mount(mount: impl AsFd, add: MountAttrFlags, way: MountPropagationFlags, recursive: bool) -> io::Result<()> {
    let change =
        libc::mount_attr { attr_set: add.bits().into(), attr_clr: 0, propagation: way.bits().into(), userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | if recursive { libc::AT_RECURSIVE } else { 0 };
    let (mount, size) = (mount.as_fd().as_raw_fd(), size_of_val(&change));
    // SAFETY: the path and the structure are valid for the call, and the kernel only reads them.
    check(unsafe { libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), flags, &raw const change, size) })
        .map(drop)
}

/// Detaches the mount at a path with those under it, if there is one.
pub(crate) fn detach(path: &Path) -> Result<()> {
    match rustix::mount::unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW) {
        Err(Errno::INVAL | Errno::NOENT) => Ok(()),
        result => result.context(format_args!("unmount {}", path.display())),
    }
}

/// Gives the calling thread a network of its own, which has only loopback.
pub fn enter_empty_network() -> io::Result<()> {
    unshare(UnshareFlags::NEWNET).and_then(|()| raise_loopback())
}

pub(crate) fn raise_loopback() -> io::Result<()> {
    let socket = socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as i16;
    // SAFETY: this request takes an `ifreq`, which it only reads.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) }).map(drop)
}
