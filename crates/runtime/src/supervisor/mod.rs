//! The supervisor: one single-threaded process that parents all containers, keeps their logs and exits, and holds
//! the cluster's namespaces. It outlives the daemon.

mod child;
mod confine;
mod empty;
pub(crate) mod plan;
pub(crate) mod protocol;
mod root;
mod running;
mod serve;
mod spawn;

use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use rustix::mount::MountAttrFlags;
use rustix::process::DumpableBehavior;

use crate::embedded::Layout;
use crate::kernel::restrict;
use crate::rootless::{ids, pasta};
pub(crate) use empty::PAUSE;
use protocol::Socket;
pub(crate) use root::{MASKED_IN_PROC, MASKED_IN_SYS, READ_ONLY_IN_PROC};
use serve::Supervisor;

/// The `argv[0]` that makes the program act as the supervisor.
pub(crate) const NAME: &str = "coracle-supervisor";

/// Becomes the supervisor, never to return, if this process was started as one. Call it first in `main`.
/// The supervisor calls `shrink` once, to shed what loading the program left in its memory.
pub fn supervise_if_asked(shrink: fn()) {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        shrink();
        let Err(error) = supervise();
        eprintln!("{NAME}: {error}");
        std::process::exit(1);
    }
}

/// Standard input is the listening socket. Standard output is the read-only mount that we were executed from.
fn supervise() -> io::Result<std::convert::Infallible> {
    // Now no container can run `/proc/self/exe` to get a handle on the program.
    restrict(io::stdout(), MountAttrFlags::MOUNT_ATTR_NOEXEC, false)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    // SAFETY: this process has opened nothing yet, so the others are inherited and nothing here owns them.
    unsafe { spawn::close_all_but(Vec::new()) }?;
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    rustix::process::setsid()?;
    rustix::thread::set_name(c"coracle-super")?;
    // Children ask once they have no /proc.
    [&ids::USERS, &ids::GROUPS].into_iter().for_each(|ids| _ = LazyLock::force(ids));

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let listener = Socket::new(io::stdin().as_fd().try_clone_to_owned()?)?;
        let supervisor = Rc::new(Supervisor::new()?);
        if let Some((program, data_dir)) = std::env::var_os(pasta::VARIABLE).zip(std::env::args_os().nth(1)) {
            let layout = Layout::of(Path::new(&data_dir));
            tokio::task::spawn_local(pasta::keep_running(program, layout.stand_in(), layout.0.join("pasta.log")));
        }
        loop {
            match listener.accept().await {
                Ok(client) => drop(tokio::task::spawn_local(supervisor.clone().serve(client))),
                // Out of descriptors: the caller stays queued until some are free.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    })
}
