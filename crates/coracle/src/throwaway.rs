//! A cluster that lasts as long as one command.
//!
//! Its daemon is a child process, so the command keeps its own namespaces. Whichever of the two ends last cleans up.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use coracle_client::{Access, Client, Https};
use futures::future::select_all;
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};

use crate::folder::{DATA_DIR_VARIABLE, Folder, scratch_parent};
use crate::up::background::{self, Daemon, Role};

pub struct Throwaway {
    folder: Folder,
    daemon: Daemon,
}

/// Runs `work` on a ready cluster, until it ends or a signal comes. `flags` are those of `coracle up`.
pub fn with(
    flags: impl IntoIterator<Item: Into<OsString>>,
    work: impl AsyncFnOnce(&Throwaway) -> Result<ExitCode>,
) -> Result<ExitCode> {
    with_signals(flags, async |cluster, signals| {
        tokio::select! {
            outcome = work(cluster) => outcome,
            signal = signals.next() => Ok(ended_by(signal.as_raw())),
        }
    })
}

/// Like [`with`], for work that answers signals itself.
pub fn with_signals(
    flags: impl IntoIterator<Item: Into<OsString>>,
    work: impl AsyncFnOnce(&Throwaway, &mut Signals) -> Result<ExitCode>,
) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().context("starting the runtime")?;
    let outcome = runtime.block_on(async {
        let mut signals = Signals::catch()?;
        let mut cluster = Throwaway::spawn(flags.into_iter().map(Into::into).collect())?;
        let outcome = async {
            tokio::select! {
                ready = cluster.daemon.ready() => ready?,
                signal = signals.next() => return Ok(ended_by(signal.as_raw())),
            }
            work(&cluster, &mut signals).await
        };
        let outcome = outcome.await;
        let removed = cluster.remove().await.context("removing the throwaway cluster");
        outcome.and_then(|status| removed.map(|()| status))
    });
    runtime.shutdown_background();
    outcome
}

/// The exit status by which a shell tells of a signal.
pub fn ended_by(signal: i32) -> ExitCode {
    ExitCode::from(u8::try_from(128 + signal).unwrap_or(u8::MAX))
}

impl Throwaway {
    fn spawn(mut flags: Vec<OsString>) -> Result<Self> {
        let parent = scratch_parent();
        let scratch = tempfile::Builder::new().prefix("coracle-throwaway.").tempdir_in(&parent);
        let scratch = scratch.with_context(|| format!("making a data folder in {} (see TMPDIR)", parent.display()))?;
        let folder = Folder::create(scratch.path())?;
        if !flags.iter().any(|flag| flag == "--port" || flag.as_encoded_bytes().starts_with(b"--port=")) {
            flags.push("--port=0".into());
        }
        flags.extend(["--data-dir".into(), folder.path().into()]);
        let daemon = Daemon::spawn(&folder, "up", Role::Throwaway, &flags)?;
        let _ = scratch.keep();
        Ok(Self { folder, daemon })
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.kubeconfig()
    }

    pub fn access(&self) -> Result<Access> {
        self.folder.access()
    }

    /// An administrator's.
    pub fn client(&self) -> Result<Client> {
        Ok(Https::new(&self.access()?)?.client())
    }

    /// A command whose kubectl and `coracle` lead to this cluster.
    pub fn command(&self, program: impl AsRef<OsStr>) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(program);
        command.env("KUBECONFIG", self.kubeconfig()).env(DATA_DIR_VARIABLE, self.folder.path());
        command
    }

    async fn remove(mut self) -> Result<()> {
        background::end(&mut self.daemon.process, Signal::TERM).await?;
        // The daemon has removed everything, unless it was killed or never started. Without root, the rest must be
        // done from the cluster's user namespace, which a process with threads cannot enter.
        if Folder::exists(self.folder.path()) {
            let mut down = std::process::Command::new(std::env::current_exe()?);
            let status = down
                .args(["down", "--purge", "--grace=0", "--data-dir"])
                .arg(self.folder.path())
                .process_group(0)
                .status()?;
            ensure!(status.success(), "`coracle down` ended with {status}");
        }
        crate::folder::ignoring(std::io::ErrorKind::NotFound, std::fs::remove_dir_all(self.folder.path()))?;
        Ok(())
    }
}

/// The signals that ask a command to end.
pub struct Signals(Vec<(Signal, tokio::signal::unix::Signal)>);

impl Signals {
    pub fn catch() -> Result<Self> {
        let catch = |kind: Signal| signal(SignalKind::from_raw(kind.as_raw())).map(|stream| (kind, stream));
        let streams = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT].into_iter().map(catch);
        streams.collect::<Result<_, _>>().map(Self).context("handling signals")
    }

    pub async fn next(&mut self) -> Signal {
        let arrivals = self.0.iter_mut().map(|(kind, stream)| {
            Box::pin(async {
                stream.recv().await;
                *kind
            })
        });
        select_all(arrivals).await.0
    }
}
