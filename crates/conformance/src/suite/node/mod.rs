//! What a node does with a pod.

mod containers;
mod pods;
mod probes;
mod volumes;

pub fn cases() -> Vec<super::Case> {
    [containers::cases(), pods::cases(), probes::cases(), volumes::cases()].into_iter().flatten().collect()
}
