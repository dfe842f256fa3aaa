//! Where the pods behind a Service listen, for the proxies and the aggregated APIs.

use std::net::{IpAddr, SocketAddr};

use coracle_model::json::Read;
use coracle_model::service::{EndpointSlice, SERVICE_NAME_LABEL, Service, ServicePort, backends};
use coracle_model::{Status, resource};
use coracle_store::Scope;
use serde_json::Value;

use super::is_routable;
use crate::Api;

pub(super) fn pod_ip(pod: &Value) -> Option<IpAddr> {
    pod["status"]["podIP"].text().parse().ok().filter(|address| is_routable(*address))
}

/// Where the Service's first port that `is_asked` accepts can be reached. It is empty if there is no such port.
pub(crate) fn of_service(
    api: &Api,
    namespace: &str,
    name: &str,
    is_asked: impl Fn(&ServicePort) -> bool,
) -> Result<Vec<SocketAddr>, Status> {
    let stored = api.stored(resource::SERVICES, namespace, name)?;
    let stored = stored.ok_or_else(|| Status::not_found(resource::SERVICES, name))?;
    let service: Service = serde_json::from_slice(&stored.json).map_err(Status::internal)?;
    let Some(port) = service.spec.ports.iter().find(|port| is_asked(port)) else { return Ok(Vec::new()) };
    let found = backends(slices_of(api, namespace, name)?.iter(), port, None);
    Ok(found.into_iter().map(SocketAddr::V4).filter(|endpoint| is_routable(endpoint.ip())).collect())
}

/// One of those at random, which a pod in the namespace really has. Whoever writes an EndpointSlice could otherwise
/// send this server anywhere.
pub(super) fn pick_a_pods(
    api: &Api,
    namespace: &str,
    name: &str,
    is_asked: impl Fn(&ServicePort) -> bool,
) -> Result<Option<SocketAddr>, Status> {
    let mut candidates = of_service(api, namespace, name, is_asked)?;
    fastrand::shuffle(&mut candidates);
    let slices = slices_of(api, namespace, name)?;
    let address_of = |pod: &str| pod_ip(&api.parsed(resource::PODS, namespace, pod).ok()??);
    let is_a_pods = |address: IpAddr| {
        let endpoints = slices.iter().flat_map(|slice| &slice.endpoints);
        let there = endpoints.filter(|endpoint| endpoint.address().map(IpAddr::V4) == Some(address));
        there.filter_map(|endpoint| endpoint.target_ref.as_ref()).any(|pod| address_of(&pod.name) == Some(address))
    };
    Ok(candidates.into_iter().find(|candidate| is_a_pods(candidate.ip())))
}

fn slices_of(api: &Api, namespace: &str, service: &str) -> Result<Vec<EndpointSlice>, Status> {
    let row = api.row(resource::ENDPOINT_SLICES)?;
    let mut slices = row.collection.list(&Scope::Namespace(namespace.into())).objects;
    slices.retain(|slice| row.header(slice).labels.get(SERVICE_NAME_LABEL) == Some(service));
    slices.iter().map(|slice| serde_json::from_slice(&slice.json).map_err(Status::internal)).collect()
}
