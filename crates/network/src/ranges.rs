//! The cluster's two address ranges, and the fixed addresses within them.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use ipnet::Ipv4Net;

use crate::Error;

pub const CLUSTER_DOMAIN: &str = "cluster.local";
pub const DEFAULT_POD_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 244, 0, 0), 16);
pub const DEFAULT_SERVICE_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 96, 0, 0), 16);

/// Known before anything is set up, so that certificates need not wait for the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ranges {
    pods: Ipv4Net,
    services: Ipv4Net,
}

impl Default for Ranges {
    fn default() -> Self {
        Self { pods: DEFAULT_POD_RANGE, services: DEFAULT_SERVICE_RANGE }
    }
}

impl Ranges {
    pub fn new(pods: Ipv4Net, services: Ipv4Net) -> Result<Self, Error> {
        let ranges = Self { pods: pods.trunc(), services: services.trunc() };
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

    pub fn pods(&self) -> Ipv4Net {
        self.pods
    }

    pub fn services(&self) -> Ipv4Net {
        self.services
    }

    /// The host's address on the pod network: the Node's InternalIP, the address of pods on the host's network,
    /// and where the API listens for pods.
    pub fn node(&self) -> Ipv4Addr {
        nth(self.pods, 1)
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
        nth(self.pods, 2)
    }

    /// Where the Ingress listens in the cluster's namespace, and what its backends see as the client.
    pub(crate) fn ingress(&self) -> Ipv4Addr {
        nth(self.pods, 3)
    }

    /// The last sixteenth of the pod range.
    pub(crate) fn load_balancers(&self) -> Ipv4Net {
        Ipv4Net::new_assert(self.pods.broadcast(), self.pods.prefix_len() + 4).trunc()
    }

    pub(crate) fn pod_addresses(&self) -> RangeInclusive<Ipv4Addr> {
        nth(self.pods, 4)..=Ipv4Addr::from_bits(self.load_balancers().network().to_bits() - 1)
    }

    /// Each range with its name and its flag, for messages.
    pub(crate) fn described(&self) -> [(&'static str, &'static str, Ipv4Net); 2] {
        [("pod", "--pod-cidr", self.pods), ("Service", "--service-cidr", self.services)]
    }
}

pub(crate) fn overlap(a: Ipv4Net, b: Ipv4Net) -> bool {
    a.contains(&b) || b.contains(&a)
}

fn nth(range: Ipv4Net, n: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(range.network().to_bits() + n)
}
