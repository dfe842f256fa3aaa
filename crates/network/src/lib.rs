//! Pod links, Service rules, network policies, DNS and Ingress.

mod config;
mod error;
mod network;
mod pods;
mod ranges;

pub use config::{Config, Feature};
pub use error::Error;
pub use network::{Network, tear_down};
pub use pods::{Attachment, HostPort, PodNetwork, Protocol, SimulatedNetwork};
pub use ranges::{CLUSTER_DOMAIN, DEFAULT_POD_RANGE, DEFAULT_SERVICE_RANGE, Ranges};
