//! Sealed hosts and clusters for end-to-end tests. Everything here panics on failure, as a test should.

mod cluster;
mod host;
mod shell;
mod wait;

pub use cluster::Cluster;
pub use host::{Host, binary};
pub use rustix::process::Signal;
pub use shell::Ran;
pub use wait::{eventually, patience, until};
