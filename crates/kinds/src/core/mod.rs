//! The kinds of the core group, but for pods, workloads and storage.

pub(crate) mod config;
pub(crate) mod event;
pub(crate) mod limit_range;
pub(crate) mod namespace;
pub(crate) mod node;
pub(crate) mod quota;
