//! Forks the process that becomes a container's, and follows it from outside.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};

use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, pidfd_send_signal, waitid};
use rustix::thread::{ThreadNameSpaceType, move_into_thread_name_spaces};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::child::{Birth, Place};
use super::protocol::{Reply, Socket, Wanted, send};
use crate::cgroup::Cgroup;
use crate::error::Context;
use crate::kernel::{check, enter};
use crate::{Error, Result};

/// Our ends of a process's stdin, stdout and stderr, and its terminal.
pub(super) type Ends = [Option<OwnedFd>; 4];

/// The PID namespace to be born in.
pub(super) enum Among<'a> {
    Nobody,
    Host,
    Peers(&'a Child),
}

/// A process of ours, until it has been waited for.
pub(super) struct Child {
    pid: Pid,
    handle: AsyncFd<OwnedFd>,
}

/// A child that has yet to execute its program.
pub(super) struct Starting {
    report: Socket,
    wanted: Wanted,
    ends: Ends,
}

pub(super) fn spawn(
    plan: OwnedFd,
    place: Place<'_>,
    (among, own_pids): (Among<'_>, &File),
    cgroup: &Cgroup,
    wanted: Wanted,
) -> Result<(Child, Starting)> {
    let (mut ends, mut standard): (Ends, [Option<OwnedFd>; 3]) = Default::default();
    for stream in (0..3).filter(|&stream| wanted.standard[stream] && !wanted.terminal) {
        let (read, write) = pipe_with(PipeFlags::CLOEXEC).context("make a pipe")?;
        (standard[stream], ends[stream]) =
            if stream == 0 { (Some(read), Some(write)) } else { (Some(write), Some(read)) };
    }
    let (ours, report) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)
        .context("make a socket pair")?;
    let starting = Starting { report: Socket::new(ours).context("watch the new process")?, wanted, ends };
    let folder = cgroup.birthplace().map(File::open).transpose().context("open the cgroup")?;

    if let Among::Peers(peer) = among {
        move_into_thread_name_spaces(peer.as_fd(), ThreadNameSpaceType::PROCESS_ID)
            .context("join the PID namespace")?;
    }
    let forked = fork(matches!(among, Among::Nobody), folder.as_ref());
    if let Ok(None) = forked {
        let birth = Birth { plan, place, cgroup, standard, terminal: wanted.terminal, report: report.as_fd() };
        if let Ok(Err(error)) = catch_unwind(AssertUnwindSafe(|| birth.become_container())) {
            let _ = send(&report, &Reply::Failed(error.to_string()), &[]);
        }
        // SAFETY: it has no preconditions. The child must drop nothing, since it has closed the supervisor's files.
        unsafe { libc::_exit(128) }
    }
    if matches!(among, Among::Peers(_)) {
        enter(own_pids).context("return to our PID namespace")?;
    }
    let (pid, handle) = forked.context("start a process")?.ok_or(Error::NotRunning)?;
    let handle = crate::pipe::watch(handle).context("watch the new process")?;
    Ok((Child { pid, handle }, starting))
}

/// Gives the parent the child's id and handle, and the child nothing.
fn fork(new_pid_namespace: bool, cgroup: Option<&File>) -> io::Result<Option<(Pid, OwnedFd)>> {
    const INTO_CGROUP: u64 = 1 << 33;
    let mut handle: RawFd = -1;
    // SAFETY: every field is a number, for which zero means "none".
    let mut arguments: libc::clone_args = unsafe { std::mem::zeroed() };
    arguments.flags = (libc::CLONE_PIDFD | if new_pid_namespace { libc::CLONE_NEWPID } else { 0 }) as u64;
    arguments.pidfd = (&raw mut handle) as u64;
    arguments.exit_signal = libc::SIGCHLD as u64;
    if let Some(cgroup) = cgroup {
        // Being born there avoids the RCU grace period that moving in waits for.
        arguments.flags |= INTO_CGROUP;
        arguments.cgroup = cgroup.as_raw_fd() as u64;
    }
    // SAFETY: the supervisor has one thread, so the child's copy of its memory is consistent and holds no lock.
    let pid = check(unsafe { libc::syscall(libc::SYS_clone3, &raw mut arguments, size_of_val(&arguments)) })?;
    // SAFETY: in the parent, the kernel has just put a new descriptor there.
    Ok(Pid::from_raw(pid as i32).map(|pid| (pid, unsafe { OwnedFd::from_raw_fd(handle) })))
}

/// Closes every descriptor but the standard three and `kept`.
///
/// # Safety
///
/// Nothing may use or drop the others afterwards.
pub(super) unsafe fn close_all_but(mut kept: Vec<RawFd>) -> io::Result<()> {
    kept.sort_unstable();
    let mut first = 3;
    for next in kept.into_iter().chain([RawFd::MAX]) {
        if next > first {
            // SAFETY: the call takes only numbers, and the caller has given these descriptors up.
            check(unsafe { libc::syscall(libc::SYS_close_range, first, next - 1, 0) })?;
        }
        first = first.max(next.saturating_add(1));
    }
    Ok(())
}

impl Starting {
    /// Waits until the program runs, which closes the child's end of the socket.
    pub async fn started(mut self) -> Result<Ends> {
        while let Some((reply, mut descriptors)) = self.report.receive().await.context("hear from the new process")? {
            if let Reply::Failed(why) = reply {
                return Err(Error::Refused(why));
            }
            let terminal = descriptors.pop();
            let copy =
                |stream: usize| terminal.as_ref().filter(|_| self.wanted.standard[stream]).map(OwnedFd::try_clone);
            let copy = |stream| copy(stream).transpose().context("share the terminal");
            self.ends = [copy(0)?, copy(1)?, None, terminal];
        }
        Ok(self.ends)
    }
}

impl Child {
    pub fn signal(&self, signal: Signal) {
        // It fails only if the process has ended.
        let _ = pidfd_send_signal(self, signal);
    }

    /// Kills it with what it started. Only until just after the wait for it, while its id is nobody else's.
    pub fn kill_group(&self) {
        self.signal(Signal::KILL);
        let _ = kill_process_group(self.pid, Signal::KILL);
    }

    /// Reaps it, and gives the exit status or 128 plus the signal.
    pub async fn wait(&self) -> i32 {
        let reap = |handle: &OwnedFd| {
            let status = waitid(WaitId::PidFd(handle.as_fd()), WaitIdOptions::EXITED | WaitIdOptions::NOHANG)?;
            status.ok_or(io::ErrorKind::WouldBlock.into())
        };
        let status = self.handle.async_io(Interest::READABLE, reap).await.ok();
        status.and_then(|status| status.exit_status().or(status.terminating_signal().map(|n| 128 + n))).unwrap_or(255)
    }
}

impl AsFd for Child {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}
