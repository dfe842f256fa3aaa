//! The memory and CPU time of a cluster's own processes, read inside a trial's PID namespace.

use std::fs;
use std::time::Duration;

/// Every process but this one.
pub fn others() -> Vec<i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|pid| *pid as u32 != std::process::id()).collect()
}

/// Leaves out containers, which have PID namespaces of their own, and the registry.
fn of_cluster() -> impl Iterator<Item = i32> {
    let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/pid")).ok();
    let is_registry =
        |pid| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name.trim() == "docker-registry");
    others().into_iter().filter(move |pid| namespace(&pid.to_string()) == namespace("self") && !is_registry(*pid))
}

/// The sum of proportional set sizes.
pub fn mebibytes() -> f64 {
    let kibibytes = |pid| -> Option<f64> {
        let totals = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        totals.lines().find_map(|line| line.strip_prefix("Pss:"))?.split_whitespace().next()?.parse().ok()
    };
    of_cluster().filter_map(kibibytes).sum::<f64>() / 1024.0
}

/// It counts threads that have ended, which `/proc` does only in hundredths of a second.
pub fn cpu_time() -> Duration {
    let of_process = |pid| {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: each call writes only to the value that it is lent.
        let is_read =
            unsafe { libc::clock_getcpuclockid(pid, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0 };
        is_read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    };
    of_cluster().filter_map(of_process).sum()
}
