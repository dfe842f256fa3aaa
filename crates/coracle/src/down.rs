//! `coracle down`: stops a cluster and removes what it made on the host.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use rustix::io::Errno;
use rustix::process::{Signal, kill_process};
use tokio::signal::unix::{SignalKind, signal};

use crate::folder::{Folder, Location};
use crate::output::tell;

/// How long the daemon has to end by itself.
const DAEMON_GRACE: Duration = Duration::from_secs(5);
/// The most that pods get to end by themselves, unless `--grace` says otherwise.
pub const POD_GRACE: Duration = Duration::from_secs(10);
/// A shorter wait needs no explanation.
const QUIET_WAIT: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    location: Location,
    /// Also delete the cluster's objects, credentials, images and volumes
    #[arg(long)]
    purge: bool,
    /// The most time that pods get between their stop signal and being killed; 0s kills them at once [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = coracle_model::duration)]
    grace: Option<Duration>,
}

pub fn run(options: &Options) -> Result<()> {
    let path = options.location.path()?;
    let Some(folder) = Folder::find(&path)? else {
        tell(format!("There is no cluster in {}.", path.display()));
        return Ok(());
    };
    signal_daemon(&folder, Signal::TERM)?;
    if !folder.try_hold(DAEMON_GRACE)? {
        signal_daemon(&folder, Signal::KILL)?;
        folder.hold()?;
    }
    // Before the user namespace, where the files' owners may have no id.
    if options.purge {
        crate::kubeconfig::undo_merges(&folder);
    }
    if folder.has_run_pods() || (options.purge && folder.has_container_files()) {
        coracle_runtime::become_root(Some(folder.path()))?;
    }
    clear_host(&folder, options.grace.unwrap_or(POD_GRACE))?;
    if options.purge { folder.purge() } else { Ok(()) }
}

fn signal_daemon(folder: &Folder, signal: Signal) -> Result<()> {
    match folder.holder()?.map(|daemon| kill_process(daemon, signal)) {
        None | Some(Ok(()) | Err(Errno::SRCH)) => Ok(()),
        Some(Err(error)) => Err(error).context("stopping the daemon (run this as the user who started it)"),
    }
}

/// Stops the pods and removes their cgroups, mounts, links and rules. The caller holds the folder.
pub fn clear_host(folder: &Folder, grace: Duration) -> Result<()> {
    if !folder.has_run_pods() {
        return Ok(());
    }
    if coracle_runtime::Endpoint::tear_down(folder.path(), grace).context("removing the pods")? {
        coracle_node::unmount_all(folder.path())?;
    }
    let halted = halt_pods(folder, grace);
    let containers = coracle_runtime::teardown(folder.path()).context("removing the pods");
    // Otherwise all of the network was in namespaces, which went with the supervisor.
    if coracle_runtime::owns_network() {
        coracle_network::tear_down(&folder.cluster_name()).context("removing the network")?;
    }
    containers.and(halted)
}

#[tokio::main(flavor = "current_thread")]
async fn halt_pods(folder: &Folder, grace: Duration) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt()).context("handling Ctrl-C")?;
    let hurry = async move {
        if tokio::time::timeout(QUIET_WAIT, interrupt.recv()).await.is_err() {
            tracing::info!("waiting up to {grace:?} for the pods to stop; Ctrl-C kills them now");
            interrupt.recv().await;
        }
    };
    let killed = coracle_runtime::halt(folder.path(), grace, hurry).await.context("stopping the pods");
    coracle_network::Cni::detach_all(folder.cni_cache()).await;
    let killed = killed?;
    if !killed.is_empty() {
        tracing::warn!("killed the containers that had not stopped: {}", killed.join(", "));
    }
    Ok(())
}
