//! The addresses behind each Service, as EndpointSlices and as the older Endpoints.

pub mod legacy;
pub mod mirror;
mod packing;
pub mod slices;

use std::net::IpAddr;
use std::sync::Arc;

use coracle_client::{Cache, Queue};
use coracle_model::pod::Pod;
use coracle_model::resource::PODS;
use coracle_model::service::{EndpointPort, Service, ServicePort};
use coracle_model::{IntOrString, Labels, ObjectKey, ObjectRef, Selector, Str};

use crate::lookup::Selecting;

const HEADLESS_LABEL: &str = "service.kubernetes.io/headless";

/// `None` for a Service whose addresses do not come from pods.
fn selector(service: &Service) -> Option<Selector> {
    (!service.spec.selector.is_empty() && service.spec.kind != "ExternalName").then(|| (&service.spec.selector).into())
}

fn is_reachable(pod: &Pod) -> bool {
    !pod.ips.is_empty() && !pod.is_finished()
}

/// Adds to `queue` the Services of each pod whose address, readiness or labels change.
fn follow_pods(pods: &Cache<Pod>, services: &Cache<Service>, queue: &Queue<ObjectKey>) {
    let (selecting, queue) = (Selecting::new(services, selector), queue.clone());
    pods.subscribe(move |old, new| {
        let [old, new] = [old, new].map(|pod| pod.filter(|pod| is_reachable(pod)));
        let [before, after] = [old, new]
            .map(|pod| pod.map(|pod| (&pod.ips, pod.is_ready(), pod.metadata.is_deleting(), &pod.metadata.labels)));
        for pod in old.into_iter().chain(new).filter(|_| before != after) {
            let keys = selecting.keys(&**pod, |service| pod.metadata.labels.contains_all(&service.spec.selector));
            keys.into_iter().for_each(|key| queue.add(key));
        }
    });
}

fn pods_of(service: &Service, pods: &Cache<Pod>) -> Vec<Arc<Pod>> {
    selector(service).map(|selector| pods.selected(&service.metadata.namespace, &selector)).unwrap_or_default()
}

fn family(ip: IpAddr) -> &'static str {
    if ip.is_ipv4() { "IPv4" } else { "IPv6" }
}

fn families(service: &Service) -> Vec<&str> {
    match &*service.spec.ip_families {
        [] => vec!["IPv4"],
        listed => listed.iter().map(Str::as_str).collect(),
    }
}

/// What the Service passes on to the objects that list its addresses.
fn inherited_labels(service: &Service) -> Labels {
    let labels = &service.metadata.labels;
    if service.is_headless() { labels.with(HEADLESS_LABEL, "") } else { labels.without(HEADLESS_LABEL) }
}

/// A pod as one address of a Service.
struct Member<'a> {
    pod: &'a Pod,
    ip: IpAddr,
    /// Sorted. A named port that the pod lacks is left out.
    ports: Vec<EndpointPort>,
    hostname: Str,
}

impl Member<'_> {
    fn target(&self) -> ObjectRef {
        ObjectRef { api_version: Str::default(), ..self.pod.metadata.object_ref(PODS) }
    }
}

fn members<'a>(service: &'a Service, pods: &'a [Arc<Pod>], wanted_family: &'a str) -> impl Iterator<Item = Member<'a>> {
    pods.iter().filter(|pod| is_reachable(pod)).filter_map(move |pod| {
        let ip = pod.ips.iter().copied().find(|ip| family(*ip) == wanted_family)?;
        let mut ports: Vec<_> = service.spec.ports.iter().filter_map(|port| port_on(pod, port)).collect();
        ports.sort();
        let hostname = if pod.spec.subdomain == service.metadata.name { pod.hostname.clone() } else { Str::default() };
        Some(Member { pod, ip, ports, hostname })
    })
}

fn port_on(pod: &Pod, port: &ServicePort) -> Option<EndpointPort> {
    let number = match &port.target_port {
        IntOrString::Int(number) => *number,
        IntOrString::String(name) => pod.spec.named_port(name, &port.protocol)?.into(),
    };
    let app_protocol = Some(port.app_protocol.clone()).filter(|protocol| !protocol.is_empty());
    Some(EndpointPort { name: port.name.clone(), protocol: port.protocol.clone(), port: Some(number), app_protocol })
}

#[cfg(test)]
mod testing {
    use serde_json::json;

    use crate::testing::{Object, object, pod};

    pub fn service() -> Object {
        let ports = json!([{"name": "web", "protocol": "TCP", "port": 80, "targetPort": "http"}]);
        object("web").with("spec.selector.app", "web").with("spec.ports", ports)
    }

    /// Has the address `10.0.0.0` plus `number`.
    pub fn serving(number: usize, port: u16) -> Object {
        let ports = json!([{"name": "http", "protocol": "TCP", "containerPort": port}]);
        pod(&format!("pod-{number}"))
            .ready(9)
            .with("spec.containers", json!([{"name": "main", "ports": ports}]))
            .with("status.podIP", format!("10.0.{}.{}", number / 256, number % 256))
    }
}
