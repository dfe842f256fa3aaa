//! What a Service keeps, gains and loses as it is written.

use crate::prelude::*;

pub(super) fn has_node_ports(spec: &Value) -> bool {
    matches!(spec["type"].text(), "NodePort" | "LoadBalancer")
}

pub(super) fn is_external(spec: &Value) -> bool {
    has_node_ports(spec) || (spec["type"] == "ClusterIP" && spec["externalIPs"].is_set())
}

pub(super) fn needs_health_check(spec: &Value) -> bool {
    spec["type"] == "LoadBalancer" && spec["externalTrafficPolicy"] == "Local"
}

fn has_cluster_ip(spec: &Value) -> bool {
    spec["type"] != "ExternalName"
}

fn is_load_balancer(spec: &Value) -> bool {
    spec["type"] == "LoadBalancer"
}

type Applies = fn(&Value) -> bool;

/// The fields that only some Services have, and whether an update that leaves one out keeps it.
const CONDITIONAL: &[(&str, Applies, bool)] = &[
    ("clusterIP", has_cluster_ip, true),
    ("clusterIPs", has_cluster_ip, true),
    ("ipFamilies", has_cluster_ip, true),
    ("ipFamilyPolicy", has_cluster_ip, true),
    ("internalTrafficPolicy", has_cluster_ip, false),
    ("healthCheckNodePort", needs_health_check, true),
    ("externalTrafficPolicy", is_external, false),
    ("allocateLoadBalancerNodePorts", is_load_balancer, false),
    ("loadBalancerClass", is_load_balancer, false),
];

pub(super) fn prepare(service: &mut Value, write: &Write) {
    if write.part == Part::Status {
        return;
    }
    if !is_load_balancer(&service["spec"]) {
        service.put("status.loadBalancer", json!({}));
    }
    let spec = service.place("spec");
    if let Some(old) = write.old {
        carry_over(spec, &old["spec"]);
    }
    if spec["clusterIP"].is_set() {
        spec.fill("clusterIPs", json!([spec["clusterIP"]]));
    }
    if !has_cluster_ip(spec) {
        spec.remove("internalTrafficPolicy");
    }
}

fn carry_over(spec: &mut Value, old: &Value) {
    for (field, applies, is_kept) in CONDITIONAL.iter().filter(|(_, applies, _)| applies(old)) {
        if !applies(spec) && spec[field] == old[field] {
            spec.remove(field);
        } else if applies(spec) && *is_kept {
            spec.fill(field, old[field].clone());
        }
    }
    // A client that knows only `clusterIP` sends `clusterIPs` back as it was.
    if spec["clusterIP"] != old["clusterIP"] && spec["clusterIPs"] == old["clusterIPs"] {
        spec.remove("clusterIPs");
    }
    if !has_node_ports(old) {
        return;
    }
    let numbers =
        |spec: &Value| spec["ports"].items().iter().filter_map(|port| port["nodePort"].as_i64()).collect::<Seen<_>>();
    let asked = numbers(spec);
    if !has_node_ports(spec) && asked.is_subset(&numbers(old)) {
        spec.items_mut("ports").iter_mut().for_each(|port| _ = port.remove("nodePort"));
    } else if has_node_ports(spec) && spec["allocateLoadBalancerNodePorts"] != false {
        let held: foldhash::HashMap<_, _> =
            old["ports"].items().iter().map(|port| (port["name"].text(), port["nodePort"].as_i64())).collect();
        for port in spec.items_mut("ports") {
            port.fill(
                "nodePort",
                held.get(port["name"].text()).copied().flatten().filter(|number| !asked.contains(number)),
            );
        }
    }
}

pub(super) fn validate(service: Field, old: &Value) {
    const FIXED: &str = "may not change once set";
    let (spec, old) = (service.at("spec"), &old["spec"]);
    let both = |applies: Applies| applies(spec.value) && applies(old);
    if both(has_cluster_ip) && old["clusterIP"].is_set() {
        let addresses = spec.at("clusterIPs");
        addresses.index(0).holding(addresses.value).must(addresses.value[0] == old["clusterIPs"][0], FIXED);
    }
    if both(is_load_balancer) {
        spec.changed(old, &["loadBalancerClass"], |class| class.invalid(FIXED));
    }
    if both(needs_health_check) {
        spec.changed(old, &["healthCheckNodePort"], |port| port.forbidden("field is immutable"));
    }
}
