//! The workloads that run to an end.

pub(crate) mod cron_job;
pub(crate) mod job;
mod policy;
