//! Which pod to evict: one that uses more than it asked for, then the lowest priority, then the largest excess.

use std::cmp::Reverse;

use coracle_model::Str;

use super::{Signal, storage};
use crate::node::Host;
use crate::pod::Handle;

pub struct Candidate {
    priority: i32,
    used: u64,
    /// `None` for what cannot be requested.
    requested: Option<u64>,
    /// The name, use and request of each running container.
    pub containers: Vec<(Str, u64, u64)>,
}

impl Candidate {
    /// `None` for a pod that is never evicted, or has gone.
    pub async fn measure(host: &Host, handle: &Handle, signal: Signal) -> Option<Self> {
        let pod = handle.read().await.ok().filter(|pod| !pod.is_critical())?;
        let (runtime, resource) = (&handle.node.runtime, signal.resource());
        let mut containers = Vec::new();
        for (member, launch) in handle.running(&pod) {
            let used = match signal {
                Signal::Memory => runtime.container_stats(&launch.id).await.map(|stats| stats.working_set_bytes),
                Signal::Pids => runtime.container_stats(&launch.id).await.map(|stats| stats.pids),
                Signal::Disk => runtime.container_disk_usage(&launch.id).await.map(storage::bytes_of),
                Signal::Inodes => runtime.container_disk_usage(&launch.id).await.map(|usage| usage.writable_inodes),
            };
            let request = member.spec.resources.requests.get(resource).unwrap_or_default().value().unsigned_abs();
            containers.push((member.spec.name.clone(), used.unwrap_or_default(), request));
        }
        let in_files =
            if signal == Signal::Disk { storage::usage(host, host.folders(&pod.metadata.uid).disk).await } else { 0 };
        let requested = pod.resources().requests().get(resource).unwrap_or_default().value().unsigned_abs();
        Some(Self {
            priority: pod.spec.priority,
            used: containers.iter().fold(in_files, |sum, (_, used, _)| sum.saturating_add(*used)),
            requested: matches!(signal, Signal::Memory | Signal::Disk).then_some(requested),
            containers,
        })
    }

    /// The least goes first.
    pub fn rank(&self) -> (bool, i32, Reverse<i128>) {
        let is_within_request = self.requested.is_some_and(|requested| self.used <= requested);
        (
            is_within_request,
            self.priority,
            Reverse(i128::from(self.used) - i128::from(self.requested.unwrap_or_default())),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn excess_comes_before_priority_and_priority_before_size() {
        let rank = |priority, used, requested| Candidate { priority, used, requested, containers: Vec::new() }.rank();
        let order = [rank(0, 30, Some(10)), rank(0, 100, Some(95)), rank(9, 900, Some(0)), rank(-5, 10, Some(10))];
        assert!(order.is_sorted(), "{order:?}");
        assert!([rank(0, 9, None), rank(0, 0, None), rank(1, 99, None)].is_sorted());
    }
}
