//! What the daemon and the supervisor say: one request per connection, in JSON packets that may carry descriptors.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::cgroup::Cgroup;

/// Raise it with any change to these messages, to the plan or to the runtime's files. `Hello` and `Quit` never change.
pub(crate) const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Answered by `Hello`, with the cluster's mount namespace.
    Hello,
    /// The connection closes as the supervisor ends.
    Quit,
    /// Carries the plan. Answered by `Done`, also if the container already runs.
    Run(Box<Run>),
    /// Something about a running container. Answered by `NotRunning` if it is not.
    About(String, Ask),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Run {
    pub id: String,
    pub cgroup: Cgroup,
    pub pids: Pids,
    pub streams: Wanted,
    pub stdin_once: bool,
    /// The log's folder and the file for the exit. A pause process has neither.
    pub records: Option<(PathBuf, PathBuf)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Pids {
    Own,
    Host,
    Of(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Ask {
    /// Answered by `Done`. The connection closes once the exit is on file.
    Wait,
    /// The same, with another `Done` whenever the log has grown.
    Follow,
    Signal(i32),
    /// Carries the plan. Answered by `Streams`, then `Exited`. Closing the connection kills the command.
    Exec(Wanted),
    /// Answered by `Streams`, then `Exited`.
    Attach(Wanted),
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Wanted {
    /// Stdin, stdout and stderr.
    pub standard: [bool; 3],
    pub terminal: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Hello {
        version: u32,
    },
    Done,
    NotRunning,
    Failed(String),
    /// Carries a descriptor for each that is true: stdin, stdout, stderr and the terminal.
    Streams([bool; 4]),
    Exited(i32),
}

/// A message with its descriptors, or nothing once the other side has gone.
pub(crate) type Received<T> = Option<(T, Vec<OwnedFd>)>;

const ANCILLARY: usize = rustix::cmsg_space!(ScmRights(4));

pub(crate) fn send(socket: impl AsFd, message: &impl Serialize, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); ANCILLARY];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        ancillary.push(SendAncillaryMessage::ScmRights(descriptors));
    }
    net::sendmsg(socket, &[IoSlice::new(&serde_json::to_vec(message)?)], &mut ancillary, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub(crate) fn receive<T: DeserializeOwned>(socket: impl AsFd) -> io::Result<Received<T>> {
    let size = match net::recv(&socket, &mut [0u8; 0], RecvFlags::PEEK | RecvFlags::TRUNC) {
        Ok((_, 0)) | Err(rustix::io::Errno::CONNRESET) => return Ok(None),
        peeked => peeked?.1,
    };
    let (mut json, mut space) = (vec![0; size], [MaybeUninit::uninit(); ANCILLARY]);
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let packet = net::recvmsg(socket, &mut [IoSliceMut::new(&mut json)], &mut ancillary, RecvFlags::CMSG_CLOEXEC)?;
    if packet.flags.contains(ReturnFlags::CTRUNC) {
        return Err(rustix::io::Errno::MFILE.into());
    }
    let rights = |message| match message {
        RecvAncillaryMessage::ScmRights(descriptors) => descriptors.collect(),
        _ => Vec::new(),
    };
    Ok(Some((serde_json::from_slice(&json)?, ancillary.drain().flat_map(rights).collect())))
}

/// A packet socket that does not block.
pub(crate) struct Socket(AsyncFd<OwnedFd>);

impl Socket {
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        crate::pipe::watch(socket).map(Self)
    }

    pub async fn accept(&self) -> io::Result<Self> {
        let accept = |listener: &OwnedFd| Ok(net::accept_with(listener, SocketFlags::CLOEXEC)?);
        Self::new(self.0.async_io(Interest::READABLE, accept).await?)
    }

    pub async fn send(&self, message: &(impl Serialize + Sync), descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.0.async_io(Interest::WRITABLE, |socket| send(socket, message, descriptors)).await
    }

    pub async fn receive<T: DeserializeOwned>(&self) -> io::Result<Received<T>> {
        self.0.async_io(Interest::READABLE, |socket| receive(socket)).await
    }

    /// Resolves when the other side, which has nothing more to say, has gone.
    pub async fn closed(&self) {
        while let Ok(Some(_)) = self.receive::<Reply>().await {}
    }
}
