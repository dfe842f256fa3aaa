//! `coracle run`: gives a command a throwaway cluster.

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Args;
use rustix::process::Signal;
use tokio::process::Child;

use crate::output::tell;
use crate::throwaway::{self, Signals, Throwaway, ended_by};
use crate::up::background;

/// The statuses of our own failures are those of `env` and `timeout`.
const CLUSTER_FAILED: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(Args)]
#[group(id = "run")]
#[command(mut_args = |flag| if ["name", "data_dir", "detach"].contains(&flag.get_id().as_str()) { flag.hide(true) } else { flag })]
pub struct Options {
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    cluster: crate::up::Options,
}

pub fn run(options: &Options) -> ExitCode {
    with_cluster(options).unwrap_or_else(|error| {
        tell(format!("coracle: {error:#}"));
        CLUSTER_FAILED.into()
    })
}

fn with_cluster(Options { command, cluster }: &Options) -> Result<ExitCode> {
    ensure!(
        cluster.location.name.is_none() && cluster.location.data_dir.is_none() && !cluster.start.detach,
        "a throwaway cluster takes no --name, --data-dir or --detach: `coracle up` starts one that stays"
    );
    let (program, arguments) = command.split_first().context("name a command after --")?;
    throwaway::with_signals(crate::arguments::flags_of("run"), async |cluster, signals| {
        let mut child = match cluster.command(program).args(arguments).spawn() {
            Ok(child) => child,
            Err(error) => {
                tell(format!("coracle: running {}: {error}", program.display()));
                return Ok(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN }.into());
            }
        };
        let (status, was_asked_to_end) = wait(&mut child, signals).await.context("waiting for the command")?;
        if !status.success() && !was_asked_to_end {
            tokio::select! {
                explained = explain(cluster) => explained.unwrap_or_else(|error| tell(format!("coracle: asking why: {error}"))),
                _ = signals.next() => {}
            }
        }
        Ok(status.signal().map_or_else(|| ExitCode::from(status.code().unwrap_or(1) as u8), ended_by))
    })
}

/// Passes signals on, and also returns whether one came.
async fn wait(child: &mut Child, signals: &mut Signals) -> std::io::Result<(ExitStatus, bool)> {
    let mut was_asked_to_end = false;
    let signal = loop {
        let signal = tokio::select! {
            biased;
            signal = signals.next() => signal,
            status = child.wait() => return Ok((status?, was_asked_to_end)),
        };
        was_asked_to_end = true;
        // The terminal has sent these to the command too, which may use them as it likes.
        if !([Signal::INT, Signal::QUIT].contains(&signal) && is_in_foreground()) {
            break signal;
        }
    };
    Ok((background::end(child, signal).await?, true))
}

fn is_in_foreground() -> bool {
    let foreground =
        std::fs::File::open("/dev/tty").ok().and_then(|terminal| rustix::termios::tcgetpgrp(terminal).ok());
    foreground == Some(rustix::process::getpgrp())
}

/// Prints what `coracle why` says, unless everything serves.
async fn explain(cluster: &Throwaway) -> std::io::Result<()> {
    let mut why = cluster.command(std::env::current_exe()?);
    let answer = why.args(["why", "--all-namespaces"]).stdin(Stdio::null()).kill_on_drop(true).output().await?;
    if answer.status.success() {
        return Ok(());
    }
    let heading = b"\nThe command failed. `coracle why --all-namespaces` says:\n\n";
    std::io::stderr().write_all(&[heading.as_slice(), &answer.stdout, &answer.stderr].concat())
}
