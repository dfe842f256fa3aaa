//! Diagnoses that follow a cluster. The rules read watched copies of the workloads, and remember what else they ask.

mod connection;
mod lookout;
mod mirror;
mod watched;

pub use lookout::{Look, Lookout};
pub use mirror::Mirror;
