//! NetworkPolicies that shut a Service's port. A request through the API comes from the node, and so does not show it.

use std::net::{IpAddr, Ipv4Addr};

use coracle_model::Labels;
use coracle_model::json::Read;
use coracle_model::network_policy::{Connection, Direction, NetworkPolicy, Party, Peer, PodFacts};
use coracle_model::pod::Pod;
use coracle_model::resource::{NAMESPACES, NETWORK_POLICIES, PODS};
use serde_json::{Value, json};

use super::{listener, selector};
use crate::case::Case;
use crate::object::{name, view};
use crate::remedy::quoted;
use crate::words::some_of;
use crate::{Cause, Finding};

fn party<'p>(pod: &'p Pod, namespace_labels: &'p Labels) -> Option<Party<'p>> {
    let Some(IpAddr::V4(address)) = pod.ip() else { return None };
    Some(Party {
        address,
        pod: (!pod.spec.host_network).then_some(PodFacts { meta: &pod.metadata, spec: &pod.spec, namespace_labels }),
    })
}

fn names(policies: &[&NetworkPolicy]) -> String {
    some_of(policies.iter().map(|policy| policy.metadata.name.as_str()))
}

/// False only if it is known that nothing matches the peer.
fn may_exist(case: &mut Case, peer: &Peer) -> bool {
    let found = case.if_allowed(|case| match (&peer.namespace_selector, &peer.pod_selector) {
        (None, Some(pods)) if !pods.is_empty() => case.selected(PODS, pods),
        (Some(namespaces), _) => case.selected(NAMESPACES, namespaces),
        _ => None,
    });
    found.is_none_or(|found| !found.is_empty())
}

pub(super) fn judge(case: &mut Case, service: &Value, port: &Value, pod: &Value) -> Option<()> {
    let policies: Vec<NetworkPolicy> = case.list(NETWORK_POLICIES)?.into_iter().filter_map(view).collect();
    let (target, no_labels) = (view::<Pod>(pod).filter(|_| !policies.is_empty())?, Labels::default());
    let (number, protocol) = (listener::port_number(pod, &port["targetPort"])?, port["protocol"].text());
    let (to, stranger) = (party(&target, &no_labels)?, Party { address: Ipv4Addr::UNSPECIFIED, pod: None });

    // With their peers left out, the policies say which ports are open to anyone at all.
    let mut to_anyone = policies.clone();
    for policy in &mut to_anyone {
        policy.spec.ingress.iter_mut().chain(&mut policy.spec.egress).for_each(|rule| rule.peers = Box::default());
    }
    let without_dns =
        Connection { from: to, to: stranger, protocol: "UDP", port: 53 }.blocked_by(&to_anyone, Direction::Egress);
    if !without_dns.is_empty() {
        case.note(format!(
            "The NetworkPolicy {} allows no egress to UDP port 53, so the pods cannot resolve names.",
            names(&without_dns)
        ));
    }
    let from = |from| Connection { from, to, protocol, port: number };
    let isolating = from(stranger).blocked_by(&policies, Direction::Ingress);
    if isolating.is_empty() {
        return None;
    }

    let mut reason = "no rule allows that port";
    if from(stranger).blocked_by(&to_anyone, Direction::Ingress).is_empty() {
        let mut with_clients = policies.clone();
        for policy in &mut with_clients {
            let mut rules = policy.spec.ingress.to_vec();
            rules.retain(|rule| rule.peers.is_empty() || rule.peers.iter().any(|peer| may_exist(case, peer)));
            rules.iter_mut().for_each(|rule| rule.peers = Box::default());
            policy.spec.ingress = rules.into();
        }
        if from(stranger).blocked_by(&with_clients, Direction::Ingress).is_empty() {
            case.note(format!(
                "Only some clients may reach port {number}, by the NetworkPolicy {}.",
                names(&isolating)
            ));
            return None;
        }
        reason = "nothing matches the peers that it allows";
    }
    let allow = json!({
        "apiVersion": NETWORK_POLICIES.api_version(), "kind": "NetworkPolicy",
        "metadata": {"name": format!("allow-{}", name(service)), "namespace": case.namespace},
        "spec": {
            "podSelector": {"matchLabels": service.at("spec.selector")},
            "ingress": [{"from": [{"podSelector": {}}], "ports": [{"port": number, "protocol": protocol}]}],
        },
    });
    let summary = format!(
        "The NetworkPolicy {} lets nobody reach port {number} behind Service {}: {reason}.",
        names(&isolating),
        name(service)
    );
    let fix = format!(
        "Allow its clients, by the pod's port and not the Service's. For this namespace:\n  echo {} | kubectl apply -f -",
        quoted(&allow.to_string())
    );
    let evidence = format!("It isolates the pods with {}.", selector::pairs(service.at("spec.selector")));
    case.find(Finding::new(Cause::NetworkPolicy, summary, fix).shown_by([evidence]));
    Some(())
}
