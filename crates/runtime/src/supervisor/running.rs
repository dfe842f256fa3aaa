//! A running container, as the supervisor keeps it: its output goes to the log and to whoever is attached.

use std::cell::RefCell;
use std::io;
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::time::Duration;

use rustix::pipe::{PipeFlags, pipe_with};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::protocol::{Pids, Run, Wanted};
use super::spawn::{Child, Ends};
use crate::Exit;
use crate::log::{LogWriter, Output};
use crate::pipe::Pipe;

/// How long the last output may take once the container has ended.
const DRAINING: Duration = Duration::from_secs(2);
/// `kubectl run -i` attaches once the container runs, and shows only what comes after that. So the first client
/// to attach this early, or with `stdinOnce` at any time, is also given what it has missed.
const OPENING: Duration = Duration::from_secs(5);
/// What a pipe holds.
const LONGEST_OPENING: usize = 64 << 10;

pub(super) struct Running {
    pub run: Box<Run>,
    pub child: Child,
    /// The exit code, once it is on file. It also counts as changed when the log grows.
    pub progress: watch::Sender<Option<i32>>,
    log: RefCell<Option<LogWriter>>,
    stdin: RefCell<Option<OwnedFd>>,
    terminal: RefCell<Option<OwnedFd>>,
    /// The pipes of attached clients, for stdout and for stderr.
    listeners: [RefCell<Vec<Weak<Pipe>>>; 2],
    stop_listeners: CancellationToken,
    /// All of stdout and of stderr so far, until a client takes it or there is too much.
    opening: RefCell<Option<[Vec<u8>; 2]>>,
}

impl Running {
    pub fn new(run: Box<Run>, child: Child, log: Option<LogWriter>) -> Self {
        let (stdin, terminal, listeners, stop_listeners) = Default::default();
        Self {
            run,
            child,
            progress: watch::Sender::new(None),
            log: log.into(),
            stdin,
            terminal,
            listeners,
            stop_listeners,
            opening: Some(Default::default()).into(),
        }
    }

    /// Carries the output until the container has ended, and says how it did.
    pub async fn supervise(&self, [stdin, stdout, stderr, terminal]: Ends) -> Exit {
        self.stdin.replace(stdin);
        self.terminal.replace(terminal);
        let carry = futures::future::join(self.carry(0, "stdout", stdout), self.carry(1, "stderr", stderr));
        let end_opening = async {
            tokio::time::sleep(OPENING).await;
            self.opening.borrow_mut().take_if(|_| !self.run.stdin_once);
            std::future::pending().await
        };
        let mut carry = pin!(futures::future::maybe_done(carry));
        let code = tokio::select! {
            never = end_opening => never,
            code = self.child.wait() => code,
            () = &mut carry => self.child.wait().await,
        };
        let cgroup = &self.run.cgroup;
        let exit =
            Exit { oom_killed: cgroup.ran_out_of_memory(), peak_memory_bytes: cgroup.peak_memory(), ..Exit::now(code) };
        // Without a PID namespace of its own, the rest would live on.
        cgroup.kill();
        if cgroup.is_absent() && !matches!(self.run.pids, Pids::Own) {
            self.child.kill_group();
        }
        if timeout(DRAINING, &mut carry).await.is_err() {
            self.stop_listeners.cancel();
            let _ = timeout(DRAINING, carry).await;
        }
        exit
    }

    async fn carry(&self, stream: usize, name: &'static str, source: Option<OwnedFd>) {
        let Some(Ok(source)) = source.map(Pipe::new) else { return };
        let mut output = Output::new(name);
        while let Some(piece) = source.next().await {
            self.log.borrow_mut().iter_mut().for_each(|log| log.write(&mut output, &piece));
            self.progress.send_modify(|_| {});
            self.opening.borrow_mut().take_if(|opening| {
                opening[stream].extend_from_slice(&piece);
                opening[stream].len() > LONGEST_OPENING
            });
            let listeners: Vec<_> = self.listeners[stream].borrow().iter().filter_map(Weak::upgrade).collect();
            for listener in listeners {
                // A slow client slows the container, as a terminal would. One that has gone is simply missed.
                self.stop_listeners.run_until_cancelled(listener.send(&piece)).await;
            }
            tokio::task::yield_now().await;
        }
        self.log.borrow_mut().iter_mut().for_each(|log| log.finish(&mut output));
    }

    /// The ends for a client, and the pipes that feed them for as long as they are held.
    pub fn attach(&self, wanted: Wanted) -> io::Result<(Ends, Vec<Rc<Pipe>>)> {
        let copy = |end: &RefCell<Option<OwnedFd>>| end.borrow().as_ref().map(OwnedFd::try_clone).transpose();
        let stdin = match wanted.standard[0] {
            true if self.run.stdin_once => self.stdin.take(),
            true => copy(&self.stdin)?,
            false => None,
        };
        let (mut ends, mut feeds) = ([stdin, None, None, copy(&self.terminal)?], Vec::new());
        let outputs = if self.run.streams.terminal { 1..=1 } else { 1..=2 };
        let opening = self.opening.take().unwrap_or_default();
        for stream in outputs.filter(|&stream| wanted.standard[stream]) {
            let (read, write) = pipe_with(PipeFlags::CLOEXEC)?;
            let feed = Rc::new(Pipe::new(write)?);
            feed.prime(&opening[stream - 1])?;
            let mut listeners = self.listeners[stream - 1].borrow_mut();
            listeners.retain(|listener| listener.strong_count() > 0);
            listeners.push(Rc::downgrade(&feed));
            feeds.push(feed);
            ends[stream] = Some(read);
        }
        Ok((ends, feeds))
    }

    /// Resolves to the exit code once it is on file.
    pub async fn ended(&self) -> i32 {
        self.progress.subscribe().wait_for(Option::is_some).await.ok().and_then(|code| *code).unwrap_or(255)
    }
}
