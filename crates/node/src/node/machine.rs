//! What the machine has and has free, within the cgroups that Coracle itself runs in.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;

const CGROUP_ROOT: &str = "/sys/fs/cgroup";
/// The unit of `/proc/stat`, which is the same on every Linux.
const NANOS_PER_TICK: u64 = 10_000_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    pub capacity: u64,
    pub available: u64,
}

impl Amount {
    fn with_use(capacity: u64, used: u64) -> Self {
        Self { capacity, available: capacity.saturating_sub(used) }
    }

    fn within(self, other: Self) -> Self {
        Self { capacity: self.capacity.min(other.capacity), available: self.available.min(other.available) }
    }

    pub fn used(self) -> u64 {
        self.capacity.saturating_sub(self.available)
    }
}

pub fn memory() -> anyhow::Result<Amount> {
    let info = read("/proc/meminfo")?;
    let bytes = |name| field(&info, name).map(|kibibytes| kibibytes.saturating_mul(1024));
    let (capacity, available) = bytes("MemTotal:").zip(bytes("MemAvailable:")).context("reading /proc/meminfo")?;
    let versions = [
        ("memory.max", "memory.current", "inactive_file"),
        ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
    ];
    let limited = |group: PathBuf| {
        versions.iter().find_map(|(limit, usage, droppable)| {
            let limit = number(&group.join(limit)).filter(|limit| *limit < capacity)?;
            let droppable = field(&read(group.join("memory.stat")).ok()?, droppable)?;
            Some(Amount::with_use(limit, number(&group.join(usage))?.saturating_sub(droppable)))
        })
    };
    Ok(own_cgroups("memory").into_iter().filter_map(limited).fold(Amount { capacity, available }, Amount::within))
}

pub fn process_ids() -> anyhow::Result<Amount> {
    let most =
        ["pid_max", "threads-max"].iter().filter_map(|name| number(&Path::new("/proc/sys/kernel").join(name))).min();
    let load = read("/proc/loadavg")?;
    let in_use = load.split_once('/').and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    let (most, in_use) = most.zip(in_use).context("counting processes")?;
    let limited =
        |group: PathBuf| Some(Amount::with_use(number(&group.join("pids.max"))?, number(&group.join("pids.current"))?));
    Ok(own_cgroups("pids").into_iter().filter_map(limited).fold(Amount::with_use(most, in_use), Amount::within))
}

/// The bytes and the inodes of the filesystem that holds `folder`.
pub fn disk(folder: &Path) -> anyhow::Result<(Amount, Amount)> {
    let stats = rustix::fs::statvfs(folder).with_context(|| format!("measuring {}", folder.display()))?;
    let bytes = |blocks: u64| blocks.saturating_mul(stats.f_frsize);
    let space = Amount { capacity: bytes(stats.f_blocks), available: bytes(stats.f_bavail) };
    Ok((space, Amount { capacity: stats.f_files, available: stats.f_ffree }))
}

/// How long the machine's CPUs have been busy in all.
pub fn busy_nanos() -> anyhow::Result<u64> {
    let stat = read("/proc/stat")?;
    let ticks = stat.split_whitespace().skip(1).take(8).map(|ticks| ticks.parse::<u64>().unwrap_or_default());
    // The fourth and fifth are idle, and the eighth went to another guest.
    let busy = ticks.enumerate().filter(|(column, _)| !matches!(column, 3 | 4 | 7)).map(|(_, ticks)| ticks);
    Ok(busy.sum::<u64>().saturating_mul(NANOS_PER_TICK))
}

/// The text of a small file, or nothing on a machine that lacks it.
pub fn fact(path: &str) -> String {
    read(path).unwrap_or_default().trim().to_owned()
}

/// This process's cgroup and those above it, in the hierarchy that has `controller`.
fn own_cgroups(controller: &str) -> Vec<PathBuf> {
    let memberships = fact("/proc/self/cgroup");
    let entries = || memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let legacy = entries().find(|(controllers, _)| controllers.split(',').any(|name| name == controller));
    let Some((hierarchy, path)) = legacy.or_else(|| entries().find(|(controllers, _)| controllers.is_empty())) else {
        return Vec::new();
    };
    let root = Path::new(CGROUP_ROOT).join(hierarchy);
    Path::new(path.trim_start_matches('/')).ancestors().map(|group| root.join(group)).collect()
}

fn read(path: impl AsRef<Path>) -> anyhow::Result<String> {
    fs::read_to_string(&path).with_context(|| format!("reading {}", path.as_ref().display()))
}

fn number(path: &Path) -> Option<u64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

fn field(table: &str, name: &str) -> Option<u64> {
    table.lines().map(str::split_whitespace).find_map(|mut words| {
        words.next().filter(|first| *first == name)?;
        words.next()?.parse().ok()
    })
}
