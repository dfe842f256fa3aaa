//! Runs `coracle up` or `coracle join` as a child with no terminal: detached, or for as long as its parent lives.
//!
//! The child's standard output is a socket. A line on it says that the cluster is ready, and its end tells a
//! throwaway cluster that the parent has gone, however that came about.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;
use rustix::net::{RecvFlags, recv};
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use crate::folder::Folder;
use crate::log::{self, Bookmark};

const ROLE_FLAG: &str = "--started-as";
/// How long a child has to end after a signal.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Role {
    Detached,
    Throwaway,
}

pub struct Daemon {
    pub process: Child,
    lifeline: tokio::net::UnixStream,
    /// Where this start's lines begin.
    log: Bookmark,
}

impl Daemon {
    /// `flags` are those of `command`, and lead to `folder`.
    pub fn spawn(folder: &Folder, command: &str, role: Role, flags: &[OsString]) -> Result<Self> {
        let spawn = || -> io::Result<Self> {
            let written = log::open(&folder.log())?;
            let log = Bookmark::at_end(folder.log())?;
            let (ours, theirs) = UnixStream::pair()?;
            ours.set_nonblocking(true)?;
            let mut daemon = Command::new(std::env::current_exe()?);
            daemon
                .args([command, ROLE_FLAG, if role == Role::Detached { "detached" } else { "throwaway" }])
                .args(flags);
            let process = daemon.stdout(OwnedFd::from(theirs)).stderr(written).spawn()?;
            Ok(Self { process, lifeline: tokio::net::UnixStream::from_std(ours)?, log })
        };
        spawn().context("starting the daemon")
    }

    /// Fails with the daemon's own words if it ends first.
    pub async fn ready(&mut self) -> Result<()> {
        if self.lifeline.read_u8().await.is_ok() {
            return Ok(());
        }
        let status = self.process.wait().await.context("waiting for the daemon")?;
        let log = self.log.read_on().context("reading the daemon's log")?;
        let own_words = log.strip_prefix("coracle: ").or_else(|| Some(log.split_once("\ncoracle: ")?.1));
        let words = own_words.map_or_else(|| format!("the daemon ended with {status}\n{log}"), String::from);
        Err(anyhow!("{}", words.trim_end()))
    }
}

/// Sends `signal` to a child that still runs, and kills it if that does not end it.
pub async fn end(child: &mut Child, signal: Signal) -> io::Result<ExitStatus> {
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
        kill_process(pid, signal)?;
    }
    if tokio::time::timeout(GRACE, child.wait()).await.is_err() {
        child.kill().await?;
    }
    child.wait().await
}

/// Starts a daemon with this command's own flags, and returns once its cluster is ready.
#[tokio::main(flavor = "current_thread")]
pub async fn detach(folder: &Folder, command: &str) -> Result<()> {
    let mut daemon = Daemon::spawn(folder, command, Role::Detached, &crate::arguments::flags_of(command))?;
    daemon.ready().await?;
    // They say what the cluster must do without.
    let log = daemon.log.read_on().context("reading the daemon's log")?;
    log.lines().filter_map(|line| line.split_once(" WARN ")).for_each(|(_, warning)| tracing::warn!("{warning}"));
    Ok(())
}

/// So that neither Ctrl-C nor the end of the terminal reaches the daemon, and it holds no pipe of its parent's open.
pub fn leave_terminal(folder: &Folder) -> Result<()> {
    log::keep_bounded(folder);
    let leave = || -> io::Result<()> {
        rustix::process::setsid()?;
        Ok(rustix::stdio::dup2_stdin(File::open("/dev/null")?)?)
    };
    leave().context("leaving the terminal")
}

pub async fn parent_left() -> Result<()> {
    let wait = async {
        let lifeline = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
        lifeline.set_nonblocking(true)?;
        // The parent sends nothing, so any outcome of a read is the end.
        let _ = tokio::net::UnixStream::from_std(lifeline)?.read_u8().await;
        io::Result::Ok(())
    };
    wait.await.context("watching the parent process")
}

pub fn is_orphan() -> bool {
    recv(io::stdout(), &mut [0], RecvFlags::DONTWAIT) != Err(rustix::io::Errno::AGAIN)
}
