//! Puts shares and limits into the files and units of cgroup v1 and v2.

use std::fmt::Display;
use std::path::Path;

use super::{Cgroup, set, write};
use crate::error::Context;
use crate::files::if_present;
use crate::{Resources, Result};

/// The default period of a CPU quota.
pub(crate) const PERIOD_MICROS: u64 = 100_000;
const SMALLEST_QUOTA: u64 = 1000;

/// For the files that exist only where the kernel accounts for swap.
fn set_swap(folder: &Path, file: &str, value: impl Display) -> Result<()> {
    if_present(write(folder, file, &value)).map(drop).context(format_args!("set {file} to {value}"))
}

impl Cgroup {
    pub fn update(&self, resources: &Resources) -> Result<()> {
        self.limit(resources, true)
    }

    /// Writes the limits. Those that are absent need writing only where earlier ones may stand.
    pub(super) fn limit(&self, resources: &Resources, lift: bool) -> Result<()> {
        let text = |limit: Option<u64>, none: &str| limit.map(|n| n.to_string()).or_else(|| lift.then(|| none.into()));
        let shares = shares_of(resources.cpu_request_millis);
        let quota = resources.cpu_limit_millis.map(quota_of);
        let (none, weight_file, weight, quota_file) = match self.legacy {
            Some(_) => ("-1", "cpu.shares", shares, "cpu.cfs_quota_us"),
            None => ("max", "cpu.weight", weight_of(shares), "cpu.max"),
        };
        if self.has("cpu") {
            set(&self.cpu, weight_file, weight)?;
            text(quota, none).map_or(Ok(()), |quota| set(&self.cpu, quota_file, quota))?;
        }
        let pids = text(resources.pids_limit, "max").filter(|_| self.has("pids"));
        pids.map_or(Ok(()), |pids| set(&self.pids, "pids.max", pids))?;
        let Some(bytes) = text(resources.memory_limit_bytes, none).filter(|_| self.has("memory")) else {
            return Ok(());
        };
        if self.legacy.is_none() {
            set(&self.memory, "memory.max", bytes)?;
            return set_swap(&self.memory, "memory.swap.max", 0);
        }
        // The limit on memory and swap together may never be under the one on memory.
        if lift {
            set_swap(&self.memory, "memory.memsw.limit_in_bytes", none)?;
        }
        set(&self.memory, "memory.limit_in_bytes", &bytes)?;
        set_swap(&self.memory, "memory.memsw.limit_in_bytes", bytes)
    }
}

pub(crate) fn shares_of(request_millis: u64) -> u64 {
    (request_millis.saturating_mul(1024) / 1000).clamp(2, 262_144)
}

pub(crate) fn quota_of(limit_millis: u64) -> u64 {
    limit_millis.saturating_mul(PERIOD_MICROS / 1000).max(SMALLEST_QUOTA)
}

/// Maps v1's shares to v2's weight so that the ends and the defaults meet: 2 → 1, 1024 → 100, 262144 → 10000.
fn weight_of(shares: u64) -> u64 {
    let log = (shares as f64).log2();
    let weight = 10f64.powf((log * log + 125.0 * log) / 612.0 - 7.0 / 34.0);
    ((weight - 1e-6).ceil() as u64).clamp(1, 10_000)
}

#[cfg(test)]
mod tests {
    #[test]
    fn weights_keep_the_ends_and_the_default() {
        assert_eq!([2, 1024, 262_144].map(super::weight_of), [1, 100, 10_000]);
    }
}
