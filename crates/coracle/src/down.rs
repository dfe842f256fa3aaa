//! `coracle down`: stops a cluster and removes what it made on the host.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use rustix::io::Errno;
use rustix::process::{Signal, kill_process};

use crate::folder::{Folder, Location};

/// How long the daemon has to end by itself.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    location: Location,
    /// Also delete the cluster's objects, credentials, images and volumes
    #[arg(long)]
    purge: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let path = options.location.path()?;
    if !stop(&path, options.purge)? {
        eprintln!("There is no cluster in {}.", path.display());
    }
    Ok(())
}

/// False if there is no cluster at `path`.
pub fn stop(path: &Path, purge: bool) -> Result<bool> {
    let Some(folder) = Folder::find(path)? else { return Ok(false) };
    signal_daemon(&folder, Signal::TERM)?;
    if !folder.try_hold(GRACE)? {
        signal_daemon(&folder, Signal::KILL)?;
        folder.hold()?;
    }
    clear_host(&folder)?;
    if purge {
        folder.purge()?;
    }
    Ok(true)
}

fn signal_daemon(folder: &Folder, signal: Signal) -> Result<()> {
    match folder.holder()?.map(|daemon| kill_process(daemon, signal)) {
        None | Some(Ok(()) | Err(Errno::SRCH)) => Ok(()),
        Some(Err(error)) => Err(error).context("stopping the daemon (run this as the user who started it)"),
    }
}

/// Stops the pods and removes their cgroups, mounts, links and rules. The caller holds the folder.
pub fn clear_host(folder: &Folder) -> Result<()> {
    if !crate::up::has_run_pods(folder) {
        return Ok(());
    }
    let containers = coracle_runtime::teardown(folder.path()).context("stopping the pods");
    coracle_network::tear_down(&folder.cluster_name()).context("removing the network")?;
    containers
}
