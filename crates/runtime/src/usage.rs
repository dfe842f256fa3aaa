//! What containers and images use.

use std::path::PathBuf;
use std::time::SystemTime;

/// A running container's counters.
#[derive(Clone, Copy, Debug)]
pub struct ContainerStats {
    pub at: SystemTime,
    /// CPU time since it started.
    pub cpu_nanos: u64,
    /// Memory in use, less the cache that the kernel can drop at once.
    pub working_set_bytes: u64,
    pub peak_memory_bytes: Option<u64>,
    /// Processes and threads.
    pub pids: u64,
}

/// What a container has written.
#[derive(Clone, Copy, Debug, Default)]
pub struct DiskUsage {
    pub writable_bytes: u64,
    pub writable_inodes: u64,
    pub log_bytes: u64,
}

/// What images take.
#[derive(Clone, Debug, Default)]
pub struct ImageUsage {
    pub used_bytes: u64,
    /// A folder on the filesystem that holds them. `None` in simulation.
    pub folder: Option<PathBuf>,
}
