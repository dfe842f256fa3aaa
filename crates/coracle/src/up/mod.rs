//! `coracle up`: starts a cluster's parts in order, and runs them until a signal comes.

pub mod background;
mod cluster;
mod election;
mod endpoint;
mod engine;
mod loops;
mod machine;
pub mod machines;
mod options;
mod prepared;
mod settings;
mod start;
mod term;
mod threads;
mod vacancy;
pub mod welcome;

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use coracle_model::Time;
use tokio::signal::unix::{SignalKind, signal};

pub use machine::Machine;
pub use options::Options;
pub use settings::{Settings, node_name};
use start::Start;
use threads::Threads;
pub use vacancy::FIRST_PORT;

use self::background::Role;
use crate::down::{POD_GRACE, clear_host};
use crate::folder::{Folder, ignoring};
use crate::output::say;

const DESCRIPTORS: u64 = 4096;
/// By then, the loops have had their first look at everything.
const SETTLING: Duration = Duration::from_secs(2);

/// What becomes of the pods when the daemon ends.
#[derive(PartialEq)]
enum Pods {
    Stop,
    Keep,
}

pub fn run(mut options: Options) -> Result<()> {
    let began = Instant::now();
    let folder = Folder::create(&options.location.path()?)?;
    let announce = |folder: &Folder| {
        let (millis, kubeconfig) = (began.elapsed().as_millis(), folder.kubeconfig());
        say(format!("Ready in {millis} ms. To use it:\n  export KUBECONFIG={}", kubeconfig.display()));
    };
    let role = options.start.role;
    if options.start.detach && role.is_none() {
        return background::detach(&folder, "up").map(|()| announce(&folder));
    }
    options.machines.recall(&folder)?;
    let manifests = crate::apply::read(&options.start.apply)?;
    role.map(|_| background::leave_terminal(&folder)).transpose()?;
    let prepare = || prepared::Prepared::new(&folder, &options);
    let outcome = as_daemon(&folder, role, options.has_local_node(), prepare, async |prepared| {
        let cluster = cluster::Cluster::start(prepared, &folder, &options).await?;
        options.machines.remember(&folder)?;
        crate::apply::apply(&cluster.admin, manifests).await?;
        cluster.write_kubeconfig(&folder)?;
        announce(&folder);
        cluster.nodes.finish_start().await?;
        tokio::time::sleep(SETTLING).await;
        crate::memory::let_go_of_start_up_code();
        cluster.keep_kubeconfig_fresh(&folder).await
    });
    // A failed start leaves its log for the parent to read.
    if role == Some(Role::Throwaway) && (outcome.is_ok() || background::is_orphan()) {
        crate::kubeconfig::undo_merges(&folder);
        folder.purge().and(outcome)
    } else {
        outcome
    }
}

/// Holds `folder`, calls `prepare` while the process has no threads, and runs `work` until that ends or a signal comes.
pub fn as_daemon<T>(
    folder: &Folder,
    role: Option<Role>,
    has_node: bool,
    prepare: impl FnOnce() -> Result<T>,
    work: impl AsyncFnOnce(T) -> Result<()>,
) -> Result<()> {
    folder.hold()?;
    folder.remove_drafts()?;
    // Scripts wait for this file, so an old one must not be taken for the sign that the cluster is ready.
    ignoring(ErrorKind::NotFound, std::fs::remove_file(folder.kubeconfig())).context("removing the old kubeconfig")?;
    let had_pods = folder.has_run_pods();
    if has_node || had_pods {
        coracle_runtime::become_root(Some(folder.path()))?;
    }
    let mounts = coracle_runtime::OwnMounts::remember()?;
    let outcome = prepare().and_then(|prepared| {
        reserve_descriptors()?;
        let threads = Threads::start("loops")?;
        threads.handle.spawn(crate::memory::follow_up());
        threads.handle.block_on(until_signal(role, work(prepared)))
    });
    // A start that fails leaves the host as it found it.
    if outcome.as_ref().map_or(!had_pods, |pods| *pods == Pods::Stop) {
        let grace = if role == Some(Role::Throwaway) { Duration::ZERO } else { POD_GRACE };
        let cleared = mounts.go_back().map_err(anyhow::Error::from).and_then(|()| clear_host(folder, grace));
        return outcome.and(cleared);
    }
    outcome.map(drop)
}

/// By the real clock, which unlike a timer goes on while the machine sleeps.
pub async fn sleep_until(due: Time) {
    const LONGEST_SLEEP: Duration = Duration::from_secs(3600);
    while !due.from_now().is_zero() {
        tokio::time::sleep(due.from_now().min(LONGEST_SLEEP)).await;
    }
}

/// Once a process has threads, each doubling of its table of descriptors stalls them all for some 15 ms.
fn reserve_descriptors() -> Result<()> {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
    let highest = limit.min(DESCRIPTORS).saturating_sub(1) as i32;
    rustix::io::fcntl_dupfd_cloexec(std::io::stderr(), highest).map(drop).context("reserving file descriptors")
}

async fn until_signal(role: Option<Role>, work: impl Future<Output = Result<()>>) -> Result<Pods> {
    let mut interrupt = signal(SignalKind::interrupt()).context("handling Ctrl-C")?;
    let mut terminate = signal(SignalKind::terminate()).context("handling SIGTERM")?;
    let is_throwaway = role == Some(Role::Throwaway);
    tokio::select! {
        ended = work => ended.map(|()| Pods::Stop),
        _ = interrupt.recv() => Ok(Pods::Stop),
        _ = terminate.recv() => Ok(if is_throwaway { Pods::Stop } else { Pods::Keep }),
        left = background::parent_left(), if is_throwaway => left.map(|()| Pods::Stop),
    }
}
