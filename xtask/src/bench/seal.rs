//! Gives each trial its own processes, cgroups, mounts and network, so that all of it goes when the trial ends.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use coracle_testkit::Host;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait, waitpid};

use crate::workspace::output;

/// One cgroup in each hierarchy, which the trial sees as the root.
pub struct Cgroups(Vec<PathBuf>);

impl Cgroups {
    pub fn make() -> Result<Self> {
        let listing = output(Command::new("findmnt").args(["-rn", "-t", "cgroup,cgroup2", "-o", "TARGET"]))?;
        let mut made = Self(Vec::new());
        for hierarchy in listing.lines().map(Path::new) {
            let group = hierarchy.join(format!("coracle-bench.{}", std::process::id()));
            fs::create_dir(&group).with_context(|| format!("making {}; the benchmark needs root", group.display()))?;
            made.0.push(group.clone());
            // On cgroup v1, a new cpuset admits no process until it has CPUs and memory nodes.
            for file in ["cpuset.cpus", "cpuset.mems"].into_iter().filter(|file| hierarchy.join(file).exists()) {
                fs::write(group.join(file), fs::read(hierarchy.join(file))?)?;
            }
        }
        Ok(made)
    }

    /// A command that runs `program` as the first process of a PID namespace, inside these cgroups.
    pub fn sealed(&self, program: &Path) -> Command {
        let join = r#"while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs"; shift; done
            exec unshare --pid --cgroup --fork --kill-child --mount-proc "$@""#;
        let mut command = Command::new("sh");
        command.args(["-ec", join, "sh"]).args(&self.0).arg("--").arg(program);
        command
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        let removed = Command::new("find").args(&self.0).args(["-depth", "-type", "d", "-delete"]).status();
        if !removed.is_ok_and(|status| status.success()) {
            eprintln!("could not remove the cgroups {:?}", self.0);
        }
    }
}

/// Called in the sealed child.
pub fn enter() -> Host {
    let host = Host::sealed();
    host.sh(r#"findmnt -rn -t cgroup,cgroup2 -o TARGET,FSTYPE,FS-OPTIONS |
        while read -r folder type options; do umount "$folder"; mount -t "$type" -o "$options" none "$folder"; done"#);
    host
}

/// Kills the `coracle up` that the sealed child started.
pub fn end_daemon() -> Result<()> {
    let is_daemon = |pid: &i32| {
        fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.split(|byte| *byte == 0).nth(1) == Some(b"up"))
    };
    let daemon =
        super::processes::others().into_iter().find(is_daemon).and_then(Pid::from_raw).context("no daemon runs")?;
    kill_process(daemon, Signal::KILL)?;
    waitpid(Some(daemon), WaitOptions::empty()).map(drop).context("waiting for the daemon")
}

/// Called in the sealed child, whose `/proc` shows only what the trial started.
pub fn end_all_processes() {
    assert_eq!(std::process::id(), 1, "a trial is the first process of its own PID namespace");
    loop {
        for pid in super::processes::others().into_iter().filter_map(Pid::from_raw) {
            // It may have ended since the listing.
            let _ = kill_process(pid, Signal::KILL);
        }
        if wait(WaitOptions::empty()).is_err() {
            return;
        }
    }
}
