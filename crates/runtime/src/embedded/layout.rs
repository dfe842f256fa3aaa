//! Where the embedded runtime keeps things, under `runtime` in the data folder.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use crate::files::{if_present, path_of};

const SOCKET: &str = "socket";

pub(crate) struct Layout(pub PathBuf);

impl Layout {
    pub fn of(data_dir: &Path) -> Self {
        Self(data_dir.join("runtime"))
    }

    /// Says where the cluster's cgroup is, for a process in another cgroup.
    pub fn cgroup_record(&self) -> PathBuf {
        self.0.join("cgroup.json")
    }

    /// A record per sandbox.
    pub fn sandboxes(&self) -> PathBuf {
        self.0.join("sandboxes")
    }

    /// A folder per container, with its record, log and writable layer.
    pub fn containers(&self) -> PathBuf {
        self.0.join("containers")
    }

    /// In memory, and only in the cluster's mount namespace: what must not outlast it, or reach the disk.
    pub fn live(&self) -> PathBuf {
        self.0.join("live")
    }

    /// Without root, the network namespace that takes the host's place.
    pub fn stand_in(&self) -> PathBuf {
        self.live().join("node")
    }

    pub fn listen(&self) -> io::Result<OwnedFd> {
        if_present(std::fs::remove_file(self.0.join(SOCKET)))?;
        let socket = self.socket(SocketFlags::empty(), |socket, address| net::bind(socket, address))?;
        net::listen(&socket, libc::SOMAXCONN)?;
        Ok(socket)
    }

    /// Connects to the supervisor, if one runs.
    pub fn connect(&self, flags: SocketFlags) -> io::Result<Option<OwnedFd>> {
        match self.socket(flags, |socket, address| net::connect(socket, address)) {
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => Ok(None),
            connected => if_present(connected),
        }
    }

    /// Goes through the open folder, since a socket's address holds only 108 bytes.
    fn socket(
        &self,
        flags: SocketFlags,
        join: fn(&OwnedFd, &SocketAddrUnix) -> rustix::io::Result<()>,
    ) -> io::Result<OwnedFd> {
        let folder = File::open(&self.0)?;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags | SocketFlags::CLOEXEC, None)?;
        join(&socket, &SocketAddrUnix::new(path_of(&folder).join(SOCKET))?)?;
        Ok(socket)
    }
}
