//! NetworkPolicy.

use crate::prelude::*;

pub(crate) static NETWORK_POLICIES: Row = Row {
    short_names: &["netpol"],
    habits: Habits { generation: Generation::Content, ..Habits::USUAL },
    defaults: |policy| defaults(policy.place("spec")),
    validate: |policy, _| validate(policy.at("spec")),
    cells: &[NAME, Cell::new("Pod-Selector", SelectorAt("spec.podSelector")), AGE],
    ..Row::of(resource::NETWORK_POLICIES)
};

fn defaults(spec: &mut Value) {
    for direction in ["ingress", "egress"] {
        let ports = spec.items_mut(direction).iter_mut().flat_map(|rule| rule.items_mut("ports"));
        ports.for_each(|port| port.fill("protocol", "TCP"));
    }
    spec.fill("policyTypes", if spec["egress"].is_set() { json!(["Ingress", "Egress"]) } else { json!(["Ingress"]) });
}

fn validate(spec: Field) {
    spec.at("podSelector").label_selector();
    for (direction, peers) in [("ingress", "from"), ("egress", "to")] {
        spec.at(direction).each(|rule| {
            rule.at("ports").each(port);
            rule.at(peers).each(peer);
        });
    }
    let types = spec.at("policyTypes");
    types
        .must(types.count() <= 2, "may not specify more than two policyTypes")
        .each(|kind| _ = kind.one_of(&["Ingress", "Egress"]));
}

fn port(port: Field) {
    // Upstream lists these in another order here.
    port.at("protocol").one_of(&["TCP", "UDP", "SCTP"]);
    let (first, last) = (port.at("port"), port.at("endPort"));
    first.port_or_name();
    match first.value {
        Value::Null => last.must(false, "may not be specified when `port` is not specified"),
        Value::String(_) => last.must(false, "may not be specified when `port` is non-numeric"),
        _ => last.must(last.int() >= first.int(), "must be greater than or equal to `port`").port(),
    };
}

fn peer(peer: Field) {
    peer.at("podSelector").label_selector();
    peer.at("namespaceSelector").label_selector();
    if peer.is_blank() {
        peer.missing("must specify a peer");
    }
    let Some(block) = peer.given("ipBlock") else { return };
    if let Some(whole) = block.at("cidr").required().cidr() {
        block.at("except").each(|part| {
            _ = part.must(
                part.cidr().is_none_or(|part| whole.contains(&part) && whole != part),
                "must be a strict subset of `cidr`",
            )
        });
    }
    if peer.count() > 1 {
        peer.forbidden("may not specify both ipBlock and another peer");
    }
}
