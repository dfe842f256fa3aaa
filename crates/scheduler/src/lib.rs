//! Chooses a node for each pod: filter, score, preempt.
//!
//! A [`Snapshot`] holds the cluster and does no I/O. [`Snapshot::decide`] says what to do with a pod, and
//! [`Snapshot::explain`] gives every reason for every node. [`run`] is the loop that feeds one and acts on it.

mod act;
mod decide;
mod demands;
mod filter;
mod preempt;
mod queue;
mod reason;
mod run;
mod score;
mod snapshot;
mod volumes;
mod wake;

pub use decide::{Decision, Explanation, Refusal};
pub use reason::{Blocker, Reason};
pub use run::run;
pub use snapshot::{Budget, Object, Snapshot};
pub use volumes::VolumeStep;

/// Pods with another `schedulerName` are left alone.
pub const NAME: &str = "default-scheduler";

#[cfg(test)]
mod tests;
