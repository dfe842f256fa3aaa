//! The views of a Service and an EndpointSlice, for whatever sends traffic to one.

use std::net::{Ipv4Addr, SocketAddrV4};

use serde::{Deserialize, Serialize};

use crate::{IntOrString, Labels, Meta, ObjectKey, ObjectRef, Str, null_as_default};

/// The label by which an EndpointSlice names its Service.
pub const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Service {
    pub metadata: Meta,
    pub spec: ServiceSpec,
    pub status: LoadBalanced,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceSpec {
    #[serde(rename = "type")]
    pub kind: Str,
    pub selector: Labels,
    pub ports: Box<[ServicePort]>,
    /// An address, `None` for a headless Service, or empty for an ExternalName.
    #[serde(rename = "clusterIP")]
    pub cluster_ip: Str,
    #[serde(rename = "externalIPs")]
    pub external_ips: Box<[Str]>,
    pub external_name: Str,
    pub ip_families: Box<[Str]>,
    pub traffic_distribution: Str,
    pub publish_not_ready_addresses: bool,
    pub session_affinity: Str,
    pub session_affinity_config: AffinityConfig,
    pub internal_traffic_policy: Str,
    pub external_traffic_policy: Str,
    pub health_check_node_port: u16,
    pub load_balancer_class: Str,
    #[serde(rename = "loadBalancerIP")]
    pub load_balancer_ip: Str,
    pub load_balancer_source_ranges: Box<[Str]>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServicePort {
    pub name: Str,
    pub protocol: Str,
    pub app_protocol: Str,
    pub port: u16,
    pub target_port: IntOrString,
    /// Zero for none.
    pub node_port: u16,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct AffinityConfig {
    #[serde(rename = "clientIP")]
    client_ip: ClientIpConfig,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClientIpConfig {
    timeout_seconds: Option<u32>,
}

/// Added to a port of the host that only root may open: 80 becomes 8080, and 443 becomes 8443.
pub const UNPRIVILEGED_SHIFT: u16 = 8000;

/// The status of a Service or an Ingress.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LoadBalanced {
    load_balancer: LoadBalancerStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct LoadBalancerStatus {
    ingress: Box<[LoadBalancerIngress]>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct LoadBalancerIngress {
    ip: Str,
    ports: Box<[PortStatus]>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct PortStatus {
    port: i32,
}

impl LoadBalanced {
    pub fn addresses(&self) -> impl Iterator<Item = Ipv4Addr> {
        self.load_balancer.ingress.iter().filter_map(|ingress| ingress.ip.parse().ok())
    }

    pub fn ports(&self) -> impl Iterator<Item = i32> {
        self.load_balancer.ingress.iter().flat_map(|ingress| &ingress.ports).map(|status| status.port)
    }
}

impl Service {
    pub fn cluster_ip(&self) -> Option<Ipv4Addr> {
        self.spec.cluster_ip.parse().ok()
    }

    pub fn is_headless(&self) -> bool {
        self.spec.cluster_ip == "None"
    }

    pub fn is_load_balancer(&self) -> bool {
        self.spec.kind == "LoadBalancer"
    }

    /// For how many idle seconds a client stays with its endpoint, if it does.
    pub fn affinity_seconds(&self) -> Option<u32> {
        let seconds = self.spec.session_affinity_config.client_ip.timeout_seconds.unwrap_or(10800);
        (self.spec.session_affinity == "ClientIP").then_some(seconds)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EndpointSlice {
    pub metadata: Meta,
    pub address_type: Str,
    #[serde(deserialize_with = "null_as_default")]
    pub endpoints: Box<[Endpoint]>,
    #[serde(deserialize_with = "null_as_default")]
    pub ports: Box<[EndpointPort]>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Endpoint {
    pub addresses: Box<[Str]>,
    pub conditions: EndpointConditions,
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub hostname: Str,
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub node_name: Str,
    pub zone: Option<Str>,
    pub target_ref: Option<ObjectRef>,
    pub hints: Option<Box<serde_json::Value>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EndpointConditions {
    pub ready: Option<bool>,
    pub serving: Option<bool>,
    pub terminating: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EndpointPort {
    pub name: Str,
    pub protocol: Str,
    /// Validation lets any number through.
    pub port: Option<i32>,
    pub app_protocol: Option<Str>,
}

impl Endpoint {
    /// Only the first address has a meaning.
    pub fn address(&self) -> Option<Ipv4Addr> {
        self.addresses.first()?.parse().ok()
    }

    pub fn is_ready(&self) -> bool {
        self.conditions.ready.unwrap_or(true)
    }

    /// Being deleted, but still passing its readiness probe.
    pub fn is_draining(&self) -> bool {
        self.conditions.terminating == Some(true) && self.conditions.serving.unwrap_or(true)
    }
}

impl EndpointSlice {
    pub fn service(&self) -> Option<ObjectKey> {
        Some(ObjectKey::new(&self.metadata.namespace, self.metadata.labels.get(SERVICE_NAME_LABEL)?))
    }

    /// The port on which this slice's endpoints serve the Service's `port`.
    pub fn port_for(&self, port: &ServicePort) -> Option<u16> {
        let own = self.ports.iter().find(|own| own.name == port.name && own.protocol == port.protocol)?;
        own.port?.try_into().ok().filter(|number| *number != 0)
    }
}

/// Where new connections to a Service's port go, sorted: to its ready endpoints, or with none to those that are
/// draining. With `only_node`, endpoints elsewhere do not count.
pub fn backends<'a>(
    slices: impl Iterator<Item = &'a EndpointSlice>,
    port: &ServicePort,
    only_node: Option<&str>,
) -> Vec<SocketAddrV4> {
    let (mut ready, mut draining) = (Vec::new(), Vec::new());
    for slice in slices {
        let Some(number) = slice.port_for(port) else { continue };
        for endpoint in
            slice.endpoints.iter().filter(|endpoint| only_node.is_none_or(|node| endpoint.node_name == node))
        {
            let backend = endpoint.address().map(|address| SocketAddrV4::new(address, number));
            if endpoint.is_ready() {
                ready.extend(backend);
            } else if endpoint.is_draining() {
                draining.extend(backend);
            }
        }
    }
    let mut backends = if ready.is_empty() { draining } else { ready };
    backends.sort_unstable();
    backends.dedup();
    backends
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn draining_endpoints_serve_only_when_none_is_ready() {
        let slice: EndpointSlice = serde_json::from_value(json!({
            "ports": [{"name": "web", "protocol": "UDP", "port": 1}, {"name": "web", "protocol": "TCP", "port": 8080}],
            "endpoints": [
                {"addresses": ["10.0.0.1"], "nodeName": "a"},
                {"addresses": ["10.0.0.2"], "nodeName": "b", "conditions": {"ready": false, "terminating": true}},
                {"addresses": ["10.0.0.3"], "nodeName": "c", "conditions": {"ready": false}},
            ],
        }))
        .unwrap();
        let port = ServicePort { name: "web".into(), protocol: "TCP".into(), ..Default::default() };
        let on = |node| backends([&slice, &slice].into_iter(), &port, node);
        assert_eq!(on(None), ["10.0.0.1:8080".parse().unwrap()]);
        assert_eq!(on(Some("b")), ["10.0.0.2:8080".parse().unwrap()]);
        assert_eq!(on(Some("c")), []);
    }
}
