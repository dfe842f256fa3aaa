//! Sealed hosts and clusters for end-to-end tests. Everything here panics on failure, as a test should.

mod as_user;
mod cluster;
mod etcd;
mod host;
mod image;
mod registry;
mod shell;
mod switch;
mod user;
mod wait;
mod webhook;

pub use as_user::towards;
pub use cluster::Cluster;
pub use etcd::Etcd;
pub use host::{Host, binary};
pub use image::{Image, Layer, Tar, digest};
pub use registry::Registry;
pub use rustix::process::Signal;
pub use shell::Ran;
pub use switch::Switch;
pub use tar::{EntryType, Header};
pub use wait::{eventually, patience, until};
pub use webhook::Webhook;
