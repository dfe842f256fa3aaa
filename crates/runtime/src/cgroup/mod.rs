//! Cgroups, v1 and v2: making them, reading their counters, and killing what is in them.

mod cluster;
mod delegated;
mod devices;
mod limits;

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use crate::error::Context;
use crate::files::if_present;
use crate::{ContainerStats, Device, Resources, Result, is_rootless};
pub use cluster::check_cgroups;
pub(crate) use devices::STANDARD_DEVICES;
pub(crate) use limits::{PERIOD_MICROS, quota_of, shares_of};

/// How long killed processes get to leave.
const EMPTYING: Duration = Duration::from_secs(30);

/// One cgroup, by its folder for each controller. On v2 they are all the same.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cgroup {
    cpu: PathBuf,
    cpuacct: PathBuf,
    memory: PathBuf,
    pids: PathBuf,
    legacy: Option<Legacy>,
    /// The controllers that an ordinary user was not given.
    #[serde(default)]
    lacks: Vec<String>,
    /// An ordinary user was given no cgroup at all, so the folders are never made.
    #[serde(default)]
    is_absent: bool,
}

/// The v1 folders that all of a cluster's containers share.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Legacy {
    /// Holds a cgroup that allows only the standard devices, and one for each container that has more.
    devices: PathBuf,
    /// Never changed, but Java reads no limit unless it sees this too.
    cpuset: Option<PathBuf>,
}

fn write(folder: &Path, file: &str, value: impl Display) -> io::Result<()> {
    File::options().write(true).open(folder.join(file))?.write_all(value.to_string().as_bytes())
}

fn set(folder: &Path, file: &str, value: impl Display) -> Result<()> {
    write(folder, file, &value).context(format_args!("set {file} to {value}"))
}

/// The number after `key` in a file of counters, or a file's only number if the key is empty.
fn counter(folder: &Path, file: &str, key: &str) -> Option<u64> {
    let text = fs::read_to_string(folder.join(file)).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key)?.trim().parse().ok())
}

/// A cgroup's folder and those under it, parents first.
fn subtree(folder: &Path) -> Vec<PathBuf> {
    let mut found = vec![folder.to_owned()];
    let mut next = 0;
    while let Some(entries) = found.get(next).map(fs::read_dir) {
        let folders =
            entries.into_iter().flatten().flatten().filter(|entry| entry.file_type().is_ok_and(|t| t.is_dir()));
        found.extend(folders.map(|entry| entry.path()));
        next += 1;
    }
    found
}

impl Cgroup {
    pub fn child(&self, name: &str) -> Self {
        let [cpu, cpuacct, memory, pids] = [&self.cpu, &self.cpuacct, &self.memory, &self.pids].map(|f| f.join(name));
        Self {
            cpu,
            cpuacct,
            memory,
            pids,
            legacy: self.legacy.clone(),
            lacks: self.lacks.clone(),
            is_absent: self.is_absent,
        }
    }

    pub fn is_absent(&self) -> bool {
        self.is_absent
    }

    pub fn has(&self, controller: &str) -> bool {
        !self.lacks.iter().any(|lacked| lacked == controller)
    }

    /// What hands this cgroup's controllers on to its children, on v2.
    fn switches(&self) -> String {
        cluster::CONTROLLERS.iter().filter(|name| self.has(name)).map(|name| format!("+{name} ")).collect()
    }

    /// Where to start a process, on v2: beside the others, since a container may have made cgroups of its own.
    pub fn birthplace(&self) -> Option<PathBuf> {
        let top = self.unified()?;
        let inhabited = subtree(top).into_iter().find(|folder| counter(folder, "cgroup.procs", "").is_some());
        Some(inhabited.unwrap_or_else(|| top.to_owned()))
    }

    /// The one folder, on v2.
    pub fn unified(&self) -> Option<&Path> {
        (self.legacy.is_none() && !self.is_absent).then_some(&self.memory)
    }

    fn folders(&self) -> Vec<&Path> {
        let mut folders = vec![&*self.pids, &self.cpu, &self.cpuacct, &self.memory];
        folders.dedup();
        folders.retain(|_| !self.is_absent);
        folders
    }

    /// The v1 folders, by the names that they have under a container's `/sys/fs/cgroup`.
    pub fn hierarchies(&self) -> Vec<(&'static str, PathBuf)> {
        let Some(Legacy { devices, cpuset }) = &self.legacy else { return Vec::new() };
        let devices = devices::folder_for(devices, self.name());
        let own = [("cpu", &self.cpu), ("cpuacct", &self.cpuacct), ("memory", &self.memory), ("pids", &self.pids)];
        let shared = cpuset.iter().map(|cpuset| ("cpuset", cpuset)).chain([("devices", &devices)]);
        own.into_iter().chain(shared).map(|(name, folder)| (name, folder.clone())).collect()
    }

    fn create(&self) -> Result<()> {
        let create = |folder: &Path| fs::create_dir_all(folder).context(format_args!("create {}", folder.display()));
        self.folders().into_iter().try_for_each(create)
    }

    /// Makes a cgroup that will hold others.
    pub fn create_branch(&self, resources: &Resources) -> Result<()> {
        self.create()?;
        self.unified().map_or(Ok(()), |folder| set(folder, "cgroup.subtree_control", self.switches()))?;
        self.limit(resources, false)
    }

    /// Makes a cgroup that will hold processes.
    pub fn create_leaf(&self, resources: &Resources, all_devices: bool, given: &[Device]) -> Result<()> {
        let given = given.iter().map(devices::Rule::of).collect::<Result<Vec<_>>>()?;
        self.create()?;
        if let Some(Legacy { devices, .. }) = self.legacy.as_ref().filter(|_| !given.is_empty()) {
            devices::restrict(&devices.join(self.name()), &given)?;
        }
        if let Some(folder) = self.unified() {
            if self.has("memory") {
                set(folder, "memory.oom.group", 1)?;
            }
            // Without root, no container can make a device node, or open one that the user cannot.
            if !all_devices && !is_rootless() {
                devices::filter(folder, &given).context("attach the device filter")?;
            }
        }
        self.limit(resources, false)
    }

    /// Moves the calling thread in, on v1. Moving a whole process would wait for an RCU grace period.
    pub fn join(&self, all_devices: bool) -> Result<()> {
        let Some(Legacy { devices, .. }) = &self.legacy else { return Ok(()) };
        let devices = devices::folder_for(devices, self.name());
        let mut folders = self.folders().into_iter().chain((!all_devices).then_some(devices.as_path()));
        folders.try_for_each(|folder| write(folder, "tasks", 0).context(format_args!("join {}", folder.display())))
    }

    pub fn stats(&self) -> Option<ContainerStats> {
        let (cpu_nanos, used, droppable) = match self.legacy {
            Some(_) => (counter(&self.cpuacct, "cpuacct.usage", "")?, "memory.usage_in_bytes", "total_inactive_file "),
            None => (counter(&self.cpu, "cpu.stat", "usage_usec ")? * 1000, "memory.current", "inactive_file "),
        };
        let (used, droppable) = (counter(&self.memory, used, "")?, counter(&self.memory, "memory.stat", droppable)?);
        Some(ContainerStats {
            at: SystemTime::now(),
            cpu_nanos,
            working_set_bytes: used.saturating_sub(droppable),
            peak_memory_bytes: self.peak_memory(),
            pids: counter(&self.pids, "pids.current", "").unwrap_or_default(),
        })
    }

    pub fn peak_memory(&self) -> Option<u64> {
        counter(&self.memory, if self.legacy.is_some() { "memory.max_usage_in_bytes" } else { "memory.peak" }, "")
    }

    pub fn ran_out_of_memory(&self) -> bool {
        let file = if self.legacy.is_some() { "memory.oom_control" } else { "memory.events" };
        counter(&self.memory, file, "oom_kill ") > Some(0)
    }

    /// Kills every process here and below, and lets none start here again. It does not wait.
    pub fn kill(&self) {
        // Each step fails only for what is already gone.
        let _ = write(&self.pids, "pids.max", 0);
        for folder in subtree(&self.pids) {
            let processes = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
            for pid in processes.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)) {
                let _ = kill_process(pid, Signal::KILL);
            }
        }
    }

    /// Kills what is left and removes the cgroup with those below it.
    pub fn remove(&self) -> Result<()> {
        let deadline = Instant::now() + EMPTYING;
        let remove = |folder: &Path| if_present(fs::remove_dir(folder)).map(drop);
        let remove_all = |top: &Path| remove(top).or_else(|_| subtree(top).iter().rev().try_for_each(|f| remove(f)));
        let own_devices = self.legacy.as_ref().map(|legacy| legacy.devices.join(self.name()));
        loop {
            match self.folders().into_iter().chain(own_devices.as_deref()).try_for_each(remove_all) {
                // v1 gives no notice when a cgroup has emptied.
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy && Instant::now() < deadline => {
                    self.kill();
                    std::thread::sleep(Duration::from_millis(5));
                }
                removed => return removed.context(format_args!("remove the cgroup {}", self.pids.display())),
            }
        }
    }
}
