//! One module per control loop.
//!
//! Each loop turns what its caches show into a [`plan::Plan`], with no I/O, and one shared step carries the plan out.
//! To add a loop, add a module and a row of [`LOOPS`].

mod access;
mod autoscaler;
mod budget;
mod cron_job;
mod daemon_set;
mod deployment;
mod endpoints;
mod garbage;
mod job;
mod lookup;
mod namespace;
mod namespace_defaults;
mod nodes;
mod plan;
mod quota;
mod replica_set;
mod scale;
mod stateful_set;
mod storage;
mod table;
#[cfg(test)]
mod testing;
mod views;
mod workload;

pub use table::{LOOPS, Loop, Options, Settings};
