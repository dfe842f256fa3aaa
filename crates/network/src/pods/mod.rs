//! What the node asks of a network: an address for each pod.

mod linked;
mod links;
mod pool;
mod simulated;

use std::net::Ipv4Addr;
use std::path::PathBuf;

use async_trait::async_trait;

pub(crate) use linked::LinkedPods;
pub(crate) use links::{LINK_PREFIX, Links};
pub use simulated::SimulatedNetwork;

use crate::{Error, Protocol};

/// Pods on the host's network need none of this: their address is [`crate::Ranges::internal_ip`].
#[async_trait]
pub trait PodNetwork: Send + Sync {
    /// Links the pod and returns its address. On return its network policies apply, its host ports listen, and the
    /// daemon can reach it.
    ///
    /// This also adopts: for a pod that is still linked, from this run or an earlier one, it returns the same address
    /// and opens the host ports again. Detach a pod before you attach a new namespace under its uid.
    async fn attach(&self, pod: &Attachment) -> Result<Ipv4Addr, Error>;

    /// Cuts the pod off and frees its host ports; its link goes in the background. An unknown uid is not an error.
    async fn detach(&self, uid: &str) -> Result<(), Error>;

    /// The uids of all linked pods, those of an earlier run included.
    fn attached(&self) -> Vec<String>;

    /// Why no pod can be linked for now.
    fn fault(&self) -> Option<String> {
        None
    }
}

#[derive(Clone, Debug, Default)]
pub struct Attachment {
    pub uid: String,
    pub key: coracle_model::ObjectKey,
    /// The address that the container runtime gave the pod, if it links pods itself.
    pub address: Option<Ipv4Addr>,
    /// The file that holds the pod's network namespace. A simulated network ignores it.
    pub network_namespace: PathBuf,
    pub host_ports: Vec<HostPort>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostPort {
    pub protocol: Protocol,
    /// `hostIP`, or 0.0.0.0 for every address.
    pub host_address: Ipv4Addr,
    pub host_port: u16,
    pub container_port: u16,
}
