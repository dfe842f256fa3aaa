//! NetworkPolicies that shut a Service's port. A request through the API comes from the node, and so does not show it.

use std::net::{IpAddr, Ipv4Addr};

use coracle_model::Labels;
use coracle_model::json::Read;
use coracle_model::network_policy::{Connection, Direction, NetworkPolicy, Party, PodFacts};
use coracle_model::pod::Pod;
use coracle_model::resource::NETWORK_POLICIES;
use serde_json::{Value, json};

use super::{listener, selector};
use crate::case::Case;
use crate::object::{name, view};
use crate::remedy::{quoted, some_of};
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
        let has_blocks = isolating
            .iter()
            .flat_map(|policy| &policy.spec.ingress)
            .flat_map(|rule| &rule.peers)
            .any(|peer| peer.ip_block.is_some());
        let placement = case.if_allowed(Case::placement)?;
        let others = placement.pods.iter().filter(|other| other.metadata.uid != target.metadata.uid);
        let mut clients =
            others.filter_map(|other| party(other, placement.namespace_labels.get(&other.metadata.namespace)?));
        if has_blocks || clients.any(|client| from(client).blocked_by(&policies, Direction::Ingress).is_empty()) {
            case.note(format!("The NetworkPolicy {} lets only some clients reach port {number}.", names(&isolating)));
            return None;
        }
        reason = "no running pod matches the peers that it allows";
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
