//! Workloads.

mod budgets;
mod cronjobs;
mod daemonsets;
mod deployments;
mod jobs;
mod replicas;
mod statefulsets;

pub fn cases() -> Vec<super::Case> {
    [
        budgets::cases(),
        cronjobs::cases(),
        daemonsets::cases(),
        deployments::cases(),
        jobs::cases(),
        replicas::cases(),
        statefulsets::cases(),
    ]
    .into_iter()
    .flatten()
    .collect()
}
