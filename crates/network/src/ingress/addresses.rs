//! The addresses that an Ingress's status shows.

use std::net::{IpAddr, Ipv4Addr};

use coracle_client::{Cache, Context, Queue};
use coracle_model::ObjectKey;
use coracle_model::node::Node;
use coracle_model::resource::{ENDPOINT_SLICES, NODES};
use coracle_model::service::EndpointSlice;

use crate::Ranges;

const API: (&str, &str) = ("default", "kubernetes");

pub struct Addresses {
    ranges: Ranges,
    /// Among several machines.
    cluster: Option<(Cache<EndpointSlice>, Cache<Node>)>,
}

impl Addresses {
    /// A change in them wakes `queue`.
    pub fn new(context: &Context, ranges: Ranges, queue: &Queue<Option<ObjectKey>>) -> Self {
        let cluster = ranges.underlay().map(|_| {
            let (slices, nodes) = (context.cache::<EndpointSlice>(ENDPOINT_SLICES), context.cache::<Node>(NODES));
            queue.follow(&slices, |slice| (slice.metadata.key() == ObjectKey::new(API.0, API.1)).then_some(None));
            let queue = queue.clone();
            nodes.subscribe(move |old, new| {
                if old.and_then(|node| node.internal_ip()) != new.and_then(|node| node.internal_ip()) {
                    queue.add(None);
                }
            });
            (slices, nodes)
        });
        Self { ranges, cluster }
    }

    /// Among several machines, those of the live servers that have a node. All servers come to the same list.
    pub fn wanted(&self) -> Vec<Ipv4Addr> {
        let Some((slices, _)) = &self.cluster else { return vec![self.ranges.ingress()] };
        let slice = slices.named(API.0, API.1);
        let servers = slice.iter().flat_map(|slice| &slice.endpoints).filter_map(|endpoint| endpoint.address());
        servers.filter(|server| self.is_a_nodes(*server)).collect()
    }

    /// Any other address comes from another writer, who would only put it back.
    pub fn may_be_ours(&self, address: Ipv4Addr) -> bool {
        address == self.ranges.ingress() || self.is_a_nodes(address)
    }

    fn is_a_nodes(&self, address: Ipv4Addr) -> bool {
        let has_it = |(_, nodes): &(_, Cache<Node>)| {
            nodes.all().iter().any(|node| node.internal_ip() == Some(IpAddr::V4(address)))
        };
        self.cluster.as_ref().is_some_and(has_it)
    }
}
