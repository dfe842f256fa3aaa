//! The cgroup that holds all of a cluster's pods.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{Cgroup, Legacy, devices, set, subtree, write};
use crate::error::Context;
use crate::files::if_present;
use crate::{Error, Lack, Result, is_rootless};

pub(super) const MOUNT: &str = "/sys/fs/cgroup";
pub(super) const CONTROLLERS: [&str; 3] = ["cpu", "memory", "pids"];

pub(super) fn is_unified() -> bool {
    Path::new(MOUNT).join("cgroup.controllers").exists()
}

impl Cgroup {
    /// Where a cluster's cgroup goes: on v1 under our own, on v2 at the top, since ours holds processes.
    pub fn for_cluster(name: &str) -> Result<Self> {
        if is_rootless() {
            return Ok(Self::delegated(name));
        }
        if is_unified() {
            return Ok(Self::at(&Path::new(MOUNT).join(name)));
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
            legacy,
            ..Self::at(&folder("pids")?)
        })
    }

    /// With one folder for all controllers.
    pub(super) fn at(folder: &Path) -> Self {
        let [cpu, cpuacct, memory, pids] = [(); 4].map(|()| folder.to_owned());
        Self { cpu, cpuacct, memory, pids, legacy: None, lacks: Vec::new(), is_absent: false }
    }

    pub fn name(&self) -> &str {
        self.pids.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub fn create_cluster(&self) -> Result<()> {
        if self.is_absent {
            return Ok(());
        }
        self.create().map_err(unwritable)?;
        let Some(Legacy { devices, .. }) = &self.legacy else {
            delegate_from(self.memory.parent().unwrap_or(&self.memory), &self.switches())?;
            return set(&self.memory, "cgroup.subtree_control", self.switches());
        };
        devices::restrict(&devices.join(devices::STANDARD), &[])
    }

    pub fn remove_cluster(&self) -> Result<()> {
        self.remove()?;
        let Some(Legacy { devices, .. }) = &self.legacy else { return Ok(()) };
        let removed = subtree(devices).iter().rev().try_for_each(|folder| if_present(fs::remove_dir(folder)).map(drop));
        removed.context(format_args!("remove {}", devices.display()))
    }
}

/// Changes nothing. Gives what would keep limits from being enforced, if anything.
pub fn check_cgroups() -> Result<Option<Lack>> {
    let cgroup = Cgroup::for_cluster("check")?;
    for top in cgroup.folders().into_iter().filter_map(Path::parent) {
        let writable = rustix::fs::access(top, rustix::fs::Access::WRITE_OK);
        writable.context(format_args!("write to {}", top.display())).map_err(unwritable)?;
        cgroup.unified().map_or(Ok(()), |_| check_offer(top, &cgroup.switches()))?;
    }
    Ok(cgroup.lack())
}

fn unwritable(error: Error) -> Error {
    Error::Refused(format!("{error}; {MOUNT} must be writable: run as root, and a container as privileged"))
}

fn missing(controller: &str) -> Error {
    Error::Refused(format!(
        "the {controller} cgroup controller is not available under {MOUNT}; boot with cgroup_enable={controller}, \
         or delegate it to this container"
    ))
}

fn check_offer(top: &Path, switches: &str) -> Result<()> {
    let available = fs::read_to_string(top.join("cgroup.controllers")).context("read the cgroup controllers")?;
    let mut wanted = switches.split_whitespace().map(|controller| controller.trim_start_matches('+'));
    wanted.find(|wanted| !available.split_whitespace().any(|name| name == *wanted)).map(missing).map_or(Ok(()), Err)
}

/// Hands the controllers to the top's children.
fn delegate_from(top: &Path, switches: &str) -> Result<()> {
    check_offer(top, switches)?;
    if write(top, "cgroup.subtree_control", switches).is_err_and(|error| error.kind() == ErrorKind::ResourceBusy) {
        // Inside a container or a delegated scope, the top is an ordinary cgroup, which cannot hold both processes and controllers.
        let leaf = top.join("init");
        fs::create_dir_all(&leaf).context(format_args!("create {}", leaf.display()))?;
        for pid in fs::read_to_string(top.join("cgroup.procs")).context("list the processes")?.lines() {
            // One that has ended need not move, and one that could not move fails the step below.
            let _ = write(&leaf, "cgroup.procs", pid);
        }
    }
    set(top, "cgroup.subtree_control", switches)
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
