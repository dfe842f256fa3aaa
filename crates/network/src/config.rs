//! What a cluster's network is set up from.

use std::path::PathBuf;

use crate::Ranges;

#[derive(Clone, Debug)]
pub struct Config {
    /// Marks all that is made on the host. No two clusters on a machine may share it, since set-up replaces
    /// whatever it finds under that name. Letters, digits and dashes.
    pub name: String,
    /// The file that holds the cluster's network namespace.
    pub namespace: PathBuf,
    /// Without root, the namespace that takes the host's place in all but its listeners.
    pub stand_in: Option<PathBuf>,
    pub ranges: Ranges,
    /// The name of this machine's Node.
    pub node_name: String,
    /// Whether other machines may reach node ports, host ports, load balancers and Ingress.
    pub expose: bool,
    pub disabled: Vec<Feature>,
}

impl Config {
    pub(crate) fn has(&self, feature: Feature) -> bool {
        // The packets of pods that plug-ins link do not pass the router, so policies are the plug-ins' to enforce.
        let is_plug_ins = feature == Feature::NetworkPolicy && self.ranges.has_foreign_pods();
        !self.disabled.contains(&feature) && !is_plug_ins
    }
}

/// A part of the network that can be turned off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    ServiceProxy,
    LoadBalancer,
    Dns,
    Ingress,
    NetworkPolicy,
}

impl Feature {
    pub const ALL: [Self; 5] = [Self::ServiceProxy, Self::LoadBalancer, Self::Dns, Self::Ingress, Self::NetworkPolicy];

    /// The name that `--disable` takes.
    pub const fn name(self) -> &'static str {
        match self {
            Self::ServiceProxy => "service-proxy",
            Self::LoadBalancer => "load-balancer",
            Self::Dns => "dns",
            Self::Ingress => "ingress",
            Self::NetworkPolicy => "network-policy",
        }
    }
}
