//! Pod links, Service rules, network policies, DNS and Ingress.
//!
//! The cluster's network namespace is a router. Each pod hangs on it by a veth pair, and one more pair, the uplink,
//! leads to the host:
//!
//! ```text
//! pod ── router (Service and policy rules, DNS, Ingress) ── host (daemon, API, relayed ports) ── outside
//! ```
//!
//! With several machines, a VXLAN link joins their routers. With CNI plug-ins, the pods hang on the host instead.

mod cni;
mod config;
mod dns;
mod error;
mod frontend;
mod host;
mod ingress;
mod kernel;
mod network;
mod nodes;
mod pods;
mod policy;
mod ports;
mod problems;
mod ranges;
mod router;
mod services;
mod stand_in;
mod trial;

pub use cni::{Cni, LinkedByRuntime};
pub use config::{Config, Feature};
pub use dns::keep_dns_service;
pub use error::Error;
pub use frontend::Protocol;
pub use host::{can_route, check_routes, tear_down};
pub use network::Network;
pub use nodes::{ROSTER_NAMESPACE, Underlay, assign_ranges, publish_rosters};
pub use pods::{Attachment, HostPort, PodNetwork, SimulatedNetwork};
pub use ranges::{CLUSTER_DOMAIN, DEFAULT_POD_RANGE, DEFAULT_SERVICE_RANGE, Ranges};
pub use services::assign_addresses;
pub use trial::try_kernel;
