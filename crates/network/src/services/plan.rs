//! What one Service needs, worked out without I/O.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;

use coracle_model::service::{EndpointSlice, Service, backends};
use ipnet::Ipv4Net;

use crate::frontend::Frontend;
use crate::ports::{Relay, RightOfWay};
use crate::problems::{PORT_IN_USE, Problem};
use crate::{Config, Feature, Protocol};

/// Hands a Service to some other proxy.
const PROXY_NAME_LABEL: &str = "service.kubernetes.io/service-proxy-name";
const SOURCE_RANGES_ANNOTATION: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";

#[derive(Debug, Default)]
pub struct Plan {
    pub frontends: BTreeMap<Frontend, Target>,
    pub host_ports: BTreeMap<Frontend, Behind>,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Target {
    pub backends: Vec<SocketAddrV4>,
    pub affinity_seconds: Option<u32>,
    /// The only clients that it serves.
    pub sources: Option<Vec<Ipv4Net>>,
    /// Where the host sends its packets for an address that it does not route to the cluster.
    pub from_host: Option<SocketAddrV4>,
}

/// What answers on a port of the host.
#[derive(Clone, Debug, PartialEq)]
pub enum Behind {
    Relay(Relay),
    HealthCheck,
    /// With no endpoint the port stays closed, so that the kernel refuses.
    Nothing,
}

pub fn plan(service: &Service, slices: &[Arc<EndpointSlice>], config: &Config) -> Plan {
    let mut plan = Plan::default();
    let (spec, ranges) = (&service.spec, &config.ranges);
    let is_ours = !service.metadata.labels.contains_key(PROXY_NAME_LABEL);
    let Some(cluster_ip) = service.cluster_ip().filter(|_| is_ours) else { return plan };

    let is_reserved = |address: &Ipv4Addr| {
        ranges.services().contains(address) || (ranges.pods().contains(address) && *address != ranges.node())
    };
    let (reserved, external_ips): (Vec<Ipv4Addr>, _) =
        spec.external_ips.iter().filter_map(|address| address.parse::<Ipv4Addr>().ok()).partition(is_reserved);
    plan.problems.extend(reserved.iter().map(|address| {
        Problem::new("InvalidExternalIP", format!("{address} is inside the cluster's own ranges, so it is not served"))
    }));
    let is_balancer = |address: &Ipv4Addr| ranges.load_balancers().contains(address);
    let balancers: Vec<_> = (service.status.addresses())
        .filter(|address| service.is_load_balancer() && (is_balancer(address) || !is_reserved(address)))
        .collect();

    for port in &spec.ports {
        let at = |address, number| Frontend::new(address, number, Protocol::from_name(&port.protocol));
        let target = |policy: &str| {
            let only_node = (policy == "Local").then_some(config.node_name.as_str());
            let mut backends = backends(slices.iter().map(Arc::as_ref), port, only_node);
            if cluster_ip == ranges.dns_service() && config.has(Feature::Dns) {
                let built_in = backends.iter_mut().filter(|backend| *backend.ip() == ranges.dns_endpoint());
                built_in.for_each(|backend| backend.set_ip(ranges.gateway()));
            }
            Target { backends, affinity_seconds: service.affinity_seconds(), ..Target::default() }
        };
        let internal = at(cluster_ip, port.port);
        plan.frontends.insert(internal, target(&spec.internal_traffic_policy));
        let external = || target(&spec.external_traffic_policy);
        let mut from_host = Some(internal.address);
        if port.node_port != 0 {
            plan.publish(at(ranges.node(), port.node_port), external(), true);
            if let Some(underlay) = ranges.underlay() {
                // The kernel carries these, so they answer while the daemon is stopped.
                let entrance = at(ranges.gateway(), port.node_port);
                from_host = Some(entrance.address);
                plan.frontends.insert(entrance, external());
                plan.frontends.insert(at(underlay.address, port.node_port), Target { from_host, ..external() });
            }
        }
        for address in &external_ips {
            plan.frontends.insert(at(*address, port.port), Target { from_host, ..external() });
        }
        for address in &balancers {
            let target = Target { sources: source_ranges(service), ..external() };
            plan.publish(at(*address, port.port), target, is_balancer(address) && config.has(Feature::LoadBalancer));
        }
    }
    if spec.health_check_node_port != 0 {
        let frontend = Frontend::new(Ipv4Addr::UNSPECIFIED, spec.health_check_node_port, Protocol::Tcp);
        plan.host_ports.insert(frontend, Behind::HealthCheck);
    }
    plan
}

impl Plan {
    pub fn give_way_to_ingress(&mut self) {
        for (port, _) in self.host_ports.extract_if(.., |port, _| RightOfWay::covers(port)) {
            let message = format!("the Ingress has the host's {port}; use the Service's own address");
            self.problems.push(Problem::new(PORT_IN_USE, message));
        }
    }

    fn publish(&mut self, frontend: Frontend, target: Target, on_host: bool) {
        if on_host {
            let relay = Relay { to: frontend.address, sources: target.sources.clone() };
            let behind = if target.backends.is_empty() { Behind::Nothing } else { Behind::Relay(relay) };
            let port = Frontend::new(Ipv4Addr::UNSPECIFIED, frontend.address.port(), frontend.protocol);
            self.host_ports.insert(port, behind);
        }
        self.frontends.insert(frontend, target);
    }
}

/// A list with no IPv4 range in it lets nobody in.
fn source_ranges(service: &Service) -> Option<Vec<Ipv4Net>> {
    let mut listed: Vec<&str> = service.spec.load_balancer_source_ranges.iter().map(|range| range.as_str()).collect();
    if listed.is_empty() {
        let annotation = service.metadata.annotations.get(SOURCE_RANGES_ANNOTATION)?;
        listed = annotation.split(',').filter(|range| !range.trim().is_empty()).collect();
    }
    (!listed.is_empty()).then(|| listed.iter().filter_map(|range| range.trim().parse().ok()).collect())
}
