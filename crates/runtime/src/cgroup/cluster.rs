//! The cgroup that holds all of a cluster's pods.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{Cgroup, Legacy, devices, set, write};
use crate::error::Context;
use crate::files::if_present;
use crate::{Error, Result};

const MOUNT: &str = "/sys/fs/cgroup";
pub(super) const CONTROLLERS: &str = "+cpu +memory +pids";

impl Cgroup {
    /// Where a cluster's cgroup goes: on v1 under our own, on v2 at the top, since ours holds processes.
    pub fn for_cluster(name: &str) -> Result<Self> {
        if Path::new(MOUNT).join("cgroup.controllers").exists() {
            let [cpu, cpuacct, memory, pids] = [(); 4].map(|()| Path::new(MOUNT).join(name));
            return Ok(Self { cpu, cpuacct, memory, pids, legacy: None });
        }
        let read = |path| fs::read(path).context(format_args!("read {path}"));
        let (mounts, memberships) = (read("/proc/self/mountinfo")?, read("/proc/self/cgroup")?);
        let (mounts, memberships) = (String::from_utf8_lossy(&mounts), String::from_utf8_lossy(&memberships));
        let own = |controller| own_folder(&mounts, &memberships, controller);
        let folder = |controller| own(controller).map(|own| own.join(name)).ok_or_else(|| missing(controller));
        let legacy = Some(Legacy { devices: folder("devices")?, cpuset: own("cpuset") });
        Ok(Self {
            cpu: folder("cpu")?,
            cpuacct: folder("cpuacct")?,
            memory: folder("memory")?,
            pids: folder("pids")?,
            legacy,
        })
    }

    pub fn name(&self) -> &str {
        self.pids.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub fn create_cluster(&self) -> Result<()> {
        self.create().map_err(|error| {
            Error::Refused(format!("{error}; {MOUNT} must be writable: run as root, and a container as privileged"))
        })?;
        let Some(Legacy { devices, .. }) = &self.legacy else {
            delegate_from_top()?;
            return set(&self.memory, "cgroup.subtree_control", CONTROLLERS);
        };
        fs::create_dir_all(devices).context(format_args!("create {}", devices.display()))?;
        devices::restrict(devices)
    }

    pub fn remove_cluster(&self) -> Result<()> {
        self.remove()?;
        let Some(Legacy { devices, .. }) = &self.legacy else { return Ok(()) };
        if_present(fs::remove_dir(devices)).map(drop).context(format_args!("remove {}", devices.display()))
    }
}

fn missing(controller: &str) -> Error {
    Error::Refused(format!(
        "the {controller} cgroup controller is not available under {MOUNT}: boot with cgroup_enable={controller}, \
         or delegate it to this container"
    ))
}

/// Hands the controllers to the top's children.
fn delegate_from_top() -> Result<()> {
    let top = Path::new(MOUNT);
    let available = fs::read_to_string(top.join("cgroup.controllers")).context("read the cgroup controllers")?;
    let mut wanted = CONTROLLERS.split(' ').map(|controller| controller.trim_start_matches('+'));
    if let Some(controller) = wanted.find(|wanted| !available.split_whitespace().any(|name| name == *wanted)) {
        return Err(missing(controller));
    }
    if write(top, "cgroup.subtree_control", CONTROLLERS).is_err_and(|error| error.kind() == ErrorKind::ResourceBusy) {
        // Inside a container the top is an ordinary cgroup, which cannot hold both processes and controllers.
        let leaf = top.join("init");
        fs::create_dir_all(&leaf).context(format_args!("create {}", leaf.display()))?;
        for pid in fs::read_to_string(top.join("cgroup.procs")).context("list the processes")?.lines() {
            // One that has ended need not move, and one that could not move fails the step below.
            let _ = write(&leaf, "cgroup.procs", pid);
        }
    }
    set(top, "cgroup.subtree_control", CONTROLLERS)
}

/// The folder of the v1 cgroup that we are in. A mount may show only part of its hierarchy.
fn own_folder(mounts: &str, memberships: &str, controller: &str) -> Option<PathBuf> {
    let lists = |names: &str| names.split(',').any(|name| name == controller);
    let membership = |line| str::split_once(line, ':')?.1.split_once(':').filter(|(names, _)| lists(names));
    let (_, own) = memberships.lines().find_map(membership)?;
    mounts.lines().rev().find_map(|line| {
        let (mount, filesystem) = line.split_once(" - cgroup ")?;
        let mut fields = mount.split(' ').skip(3);
        let (root, place) = (fields.next()?, fields.next()?);
        let within = Path::new(own).strip_prefix(root).ok().filter(|_| filesystem.split(' ').any(lists))?;
        Some(Path::new(place).join(within))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_folder_is_found_within_what_a_mount_shows() {
        let mounts = "1 0 0:1 /docker/a /sys/fs/cgroup/cpu,cpuacct rw shared:2 - cgroup cgroup rw,cpu,cpuacct\n\
                      2 0 0:2 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset";
        let own = |controller| own_folder(mounts, "2:cpuset:/x\n1:cpu,cpuacct:/docker/a/job\n0::/", controller);
        assert_eq!(own("cpu"), Some("/sys/fs/cgroup/cpu,cpuacct/job".into()));
        assert_eq!(own("cpuset"), Some("/sys/fs/cgroup/cpuset/x".into()));
        assert_eq!(own("memory"), None);
    }
}
