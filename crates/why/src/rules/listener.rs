//! Where a pod really listens, when a port refuses.

use coracle_model::json::Read;
use serde_json::Value;

use crate::case::Case;
use crate::container::Container;
use crate::facts::{Question, Reach};
use crate::object::key;

const USUAL_PORTS: [u16; 5] = [80, 8080, 8000, 3000, 5000];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Found {
    OnLoopback,
    OnPort(u16),
    Nowhere,
}

pub(super) fn declared_ports(container: &Value) -> impl Iterator<Item = u16> {
    container["ports"]
        .items()
        .iter()
        .filter(|port| port["protocol"] != "UDP")
        .filter_map(|port| port["containerPort"].int().try_into().ok())
}

/// The number that a probe's or a Service's port stands for in this pod.
pub(super) fn port_number(pod: &Value, port: &Value) -> Option<u16> {
    let named = || {
        Container::all(pod)
            .find_map(|container| container.spec["ports"].find("name", port.as_str()?)["containerPort"].as_i64())
    };
    port.as_i64().or_else(named)?.try_into().ok()
}

/// `None` if requests could not tell.
pub(super) fn search(case: &mut Case, pod: &Value, refused: u16) -> Option<Found> {
    if case.knock(pod, refused, false, None)? != Reach::Refused {
        return None;
    }
    if matches!(case.reach(Question::Tunnel { pod: key(pod), port: refused })?, Reach::Answered(_)) {
        return Some(Found::OnLoopback);
    }
    // On the host's network, the usual ports are those of other programs.
    let usual = USUAL_PORTS.into_iter().filter(|_| !pod.at("spec.hostNetwork").flag());
    let likely = Container::all(pod)
        .flat_map(|container| declared_ports(container.spec))
        .chain(usual)
        .filter(|port| *port != refused);
    let tried: Vec<_> =
        likely.take(2 * USUAL_PORTS.len()).map(|port| (port, case.knock(pod, port, false, None))).collect();
    let answering = tried.into_iter().find(|(_, reach)| matches!(reach, Some(Reach::Answered(_))));
    Some(answering.map_or(Found::Nowhere, |(port, _)| Found::OnPort(port)))
}

pub(super) fn bind_widely(port: u16) -> String {
    format!(
        "Make the process listen on 0.0.0.0:{port}, not on localhost. Look for a host or bind setting in its flags or configuration."
    )
}
