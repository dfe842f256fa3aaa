//! The cluster's two address ranges, and the fixed addresses within them.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use ipnet::Ipv4Net;

use crate::{Error, Underlay};

pub const CLUSTER_DOMAIN: &str = "cluster.local";
pub const DEFAULT_POD_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 244, 0, 0), 16);
pub const DEFAULT_SERVICE_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 96, 0, 0), 16);

const ETHERNET_MTU: u32 = 1500;
const VXLAN_OVERHEAD: u32 = 50;

/// Known before anything is set up, so that certificates need not wait for the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ranges {
    pods: Ipv4Net,
    services: Ipv4Net,
    /// This node's part of `pods`.
    own: Ipv4Net,
    underlay: Option<Underlay>,
    has_foreign_pods: bool,
}

impl Default for Ranges {
    fn default() -> Self {
        Self::of_one_machine(DEFAULT_POD_RANGE, DEFAULT_SERVICE_RANGE)
    }
}

impl Ranges {
    pub fn new(pods: Ipv4Net, services: Ipv4Net) -> Result<Self, Error> {
        let ranges = Self::of_one_machine(pods.trunc(), services.trunc());
        for (what, flag, range) in ranges.described() {
            if !(8..=26).contains(&range.prefix_len()) {
                return Err(Error::RangeSize { what, flag, range });
            }
        }
        if overlap(pods, services) {
            return Err(Error::RangesOverlap { pods, services });
        }
        Ok(ranges)
    }

    fn of_one_machine(pods: Ipv4Net, services: Ipv4Net) -> Self {
        Self { pods, services, own: pods, underlay: None, has_foreign_pods: false }
    }

    /// For one of several machines. Unless others link its pods, it needs [`Self::with_own`] next.
    pub fn among_machines(self, underlay: Underlay, has_foreign_pods: bool) -> Self {
        // The plug-ins have the node's range, so the router's addresses come from the very end, where no node's is.
        let own = if has_foreign_pods { Ipv4Net::new_assert(self.pods.broadcast(), 29).trunc() } else { self.own };
        Self { own, underlay: Some(underlay), has_foreign_pods, ..self }
    }

    pub fn with_own(self, own: Ipv4Net) -> Self {
        Self { own: own.trunc(), ..self }
    }

    /// Whether a Node's `podCIDR` is one that this network can use.
    pub fn is_for_a_node(&self, range: Ipv4Net) -> bool {
        self.pods.contains(&range) && range.prefix_len() <= 28 && !overlap(range, self.load_balancers())
    }

    pub(crate) fn is_another_nodes(&self, range: Ipv4Net) -> bool {
        self.is_for_a_node(range) && !overlap(range, self.own)
    }

    /// This machine's place among several.
    pub fn underlay(&self) -> Option<Underlay> {
        self.underlay
    }

    /// Whether CNI plug-ins link the pods to the host.
    pub fn has_foreign_pods(&self) -> bool {
        self.has_foreign_pods
    }

    /// Whether the node has a range of its own, and reaches the others' by VXLAN.
    pub fn is_tunnelled(&self) -> bool {
        self.underlay.is_some() && !self.has_foreign_pods
    }

    pub(crate) fn own(&self) -> Ipv4Net {
        self.own
    }

    /// Of every link, so that any packet fits the tunnel.
    pub(crate) fn mtu(&self) -> u32 {
        let tunnelled = self.underlay.filter(|_| self.is_tunnelled());
        tunnelled.map_or(ETHERNET_MTU, |underlay| underlay.mtu.min(u16::MAX.into()).saturating_sub(VXLAN_OVERHEAD))
    }

    /// The part of the pod range that lies behind the router.
    pub(crate) fn routed_pods(&self) -> Ipv4Net {
        match self.has_foreign_pods {
            true if self.own.prefix_len() < self.load_balancers().prefix_len() => self.own,
            true => self.load_balancers(),
            false => self.pods,
        }
    }

    /// The Node's InternalIP, the address of pods on the host's network, and where pods reach the API.
    pub fn internal_ip(&self) -> Ipv4Addr {
        self.underlay.map_or(self.node(), |underlay| underlay.address)
    }

    /// The endpoint of `kube-dns`. Each node takes it to mean its own server.
    pub(crate) fn dns_endpoint(&self) -> Ipv4Addr {
        if self.has_foreign_pods { self.gateway() } else { nth(self.pods, 2) }
    }

    pub fn pods(&self) -> Ipv4Net {
        self.pods
    }

    pub fn services(&self) -> Ipv4Net {
        self.services
    }

    /// The host's address on the pod network.
    pub fn node(&self) -> Ipv4Addr {
        nth(self.own, 1)
    }

    /// The ClusterIP of the `kubernetes` Service.
    pub fn api_service(&self) -> Ipv4Addr {
        nth(self.services, 1)
    }

    /// The ClusterIP of the `kube-dns` Service, for pods' `resolv.conf`.
    pub fn dns_service(&self) -> Ipv4Addr {
        nth(self.services, 10)
    }

    /// The pods' router, in the cluster's namespace. DNS listens here.
    pub(crate) fn gateway(&self) -> Ipv4Addr {
        nth(self.own, 2)
    }

    /// Where the Ingress listens in the cluster's namespace, and what its backends see as the client.
    pub(crate) fn ingress(&self) -> Ipv4Addr {
        nth(self.own, 3)
    }

    /// The last sixteenth of the pod range.
    pub(crate) fn load_balancers(&self) -> Ipv4Net {
        Ipv4Net::new_assert(self.pods.broadcast(), self.pods.prefix_len() + 4).trunc()
    }

    pub(crate) fn pod_addresses(&self) -> RangeInclusive<Ipv4Addr> {
        nth(self.own, 4)..=self.own.broadcast().min(Ipv4Addr::from_bits(self.load_balancers().network().to_bits() - 1))
    }

    /// Each range with its name and its flag, for messages.
    pub(crate) fn described(&self) -> [(&'static str, &'static str, Ipv4Net); 2] {
        [("pod", "--pod-cidr", self.routed_pods()), ("Service", "--service-cidr", self.services)]
    }
}

pub(crate) fn overlap(a: Ipv4Net, b: Ipv4Net) -> bool {
    a.contains(&b) || b.contains(&a)
}

fn nth(range: Ipv4Net, n: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(range.network().to_bits() + n)
}
