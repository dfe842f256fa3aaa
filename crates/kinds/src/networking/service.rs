//! Service. The API allocates its addresses and node ports.

use super::service_update::{self, has_node_ports, is_external, needs_health_check};
use crate::prelude::*;

const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";

pub(crate) static SERVICES: Row = Row {
    short_names: &["svc"],
    categories: &["all"],
    subresources: &[crate::pod::proxy("ServiceProxyOptions"), Subresource::STATUS],
    habits: Habits { creates_on_update: true, delete_returns_object: true, ..Habits::USUAL },
    name: HostLabel,
    defaults,
    prepare: service_update::prepare,
    validate: |service, _| validate(service),
    validate_change: service_update::validate,
    validate_status: |service, old| {
        if service.at("spec.type").text() != "LoadBalancer" {
            service.at("status.loadBalancer.ingress").absent("may only be used when `spec.type` is 'LoadBalancer'");
        }
        super::load_balancer_status(service, old);
    },
    cells: &[
        NAME,
        Cell::new("Type", Text("spec.type")),
        Cell::new("Cluster-IP", TextOr("spec.clusterIP", NONE)),
        Cell::new("External-IP", With(external_addresses)),
        Cell::new("Port(s)", With(port_list)),
        AGE,
        Cell::new("Selector", LabelsAt("spec.selector")).wide(),
    ],
    fields: &["spec.clusterIP", "spec.type"],
    ..Row::with_status(resource::SERVICES, super::NO_LOAD_BALANCER)
};

fn defaults(service: &mut Value) {
    let spec = service.place("spec");
    spec.fill("type", "ClusterIP");
    spec.fill("sessionAffinity", "None");
    match spec["sessionAffinity"].text() {
        "None" => _ = spec.remove("sessionAffinityConfig"),
        "ClientIP" => spec.fill("sessionAffinityConfig.clientIP.timeoutSeconds", 10_800),
        _ => {}
    }
    for port in spec.items_mut("ports") {
        port.fill("protocol", "TCP");
        if port["targetPort"].is_blank() || port["targetPort"] == 0 {
            port.put("targetPort", port["port"].int());
        }
    }
    if is_external(spec) {
        spec.fill("externalTrafficPolicy", "Cluster");
    }
    if spec["type"] != "ExternalName" {
        spec.fill("internalTrafficPolicy", "Cluster");
    }
    if spec["type"] == "LoadBalancer" {
        spec.fill("allocateLoadBalancerNodePorts", true);
        let ingresses = service.items_mut("status.loadBalancer.ingress").iter_mut();
        ingresses.filter(|ingress| ingress["ip"].is_set()).for_each(|ingress| ingress.fill("ipMode", "VIP"));
    }
}

fn validate(service: Field) {
    let spec = service.at("spec");
    let (kind, headless) = (spec.at("type").text(), spec.value["clusterIP"] == "None");
    if !headless && kind != "ExternalName" {
        spec.needs(&["ports"]);
    }
    if headless && has_node_ports(spec.value) {
        spec.at("clusterIPs").index(0).invalid(format_args!("may not be set to 'None' for {kind} services"));
    }
    if kind == "ExternalName" {
        external_name(spec)
    } else {
        cluster_addresses(spec)
    }
    ports(spec.at("ports"), kind);
    spec.at("selector").labels();
    if spec.at("sessionAffinity").one_of(&["ClientIP", "None"]).text() == "ClientIP" {
        let timeout = spec.at("sessionAffinityConfig.clientIP.timeoutSeconds");
        timeout.must((1..=86_400).contains(&timeout.int()), "must be greater than 0 and less than 86400");
    }
    spec.at("externalIPs").each(|ip| ip.routable_ip());
    spec.at("type").one_of(&["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"]);
    load_balancer(service, kind == "LoadBalancer");
    traffic(spec);
    if headless {
        for field in ["loadBalancerIP", "externalIPs"] {
            spec.at(field).then(|field| field.warn_plainly(&format_args!("{field} is ignored for headless services")));
        }
        if spec.value["sessionAffinity"] != "None" {
            spec.warn_plainly(&"spec.SessionAffinity is ignored for headless services");
        }
    }
}

fn external_name(spec: Field) {
    for field in ["clusterIPs", "ipFamilies", "ipFamilyPolicy"] {
        spec.at(field).absent("may not be set for ExternalName services");
    }
    let name = spec.at("externalName");
    name.holding(&name.text().strip_suffix('.').unwrap_or(name.text()).into()).required().is(Subdomain);
    spec.at("externalIPs")
        .then(|ips| ips.warn_plainly(&r#"spec.externalIPs is ignored when spec.type is "ExternalName""#));
}

fn cluster_addresses(spec: Field) {
    let addresses = spec.at("clusterIPs");
    if spec.has("clusterIP") {
        addresses.must(addresses.value[0] == spec.value["clusterIP"], "first value must match `clusterIP`");
    } else {
        addresses.must(false, "must be empty when `clusterIP` is not specified");
    }
    let mut seen = Seen::default();
    spec.at("ipFamilies").each(|family| _ = family.one_of(&["IPv4", "IPv6"]).unique(&mut seen));
    spec.at("ipFamilyPolicy").one_of(&["PreferDualStack", "RequireDualStack", "SingleStack"]);
    if addresses.value[0] == "None" {
        addresses.must(addresses.count() == 1, "'None' must be the first and only value");
    } else {
        addresses.each(|address| _ = address.ip());
        addresses.one_per_family(addresses.value.texts(), "may specify no more than one IP for each IP family");
    }
    spec.at("externalName")
        .then(|name| name.warn_plainly(&r#"spec.externalName is ignored when spec.type is not "ExternalName""#));
}

fn ports(ports: Field, kind: &str) {
    let mut names = Seen::default();
    ports.each(|port| {
        super::port_name(port.at("name"), ports.count()).unique(&mut names);
        port.at("port").port();
        port.at("protocol").one_of(PROTOCOLS);
        port.at("targetPort").port_or_name();
        port.at("appProtocol").is(Qualified);
    });
    let (mut node_ports, mut numbers) = (Seen::default(), Seen::default());
    ports.each(|port| {
        let (protocol, on_node) = (port.at("protocol").text(), port.at("nodePort"));
        if kind == "ClusterIP" {
            on_node.absent("may not be used when `type` is 'ClusterIP'");
        }
        if on_node.is_set() && !node_ports.insert((protocol, on_node.int())) {
            on_node.duplicate(on_node.int());
        }
        if !numbers.insert((protocol, port.at("port").int())) {
            port.duplicate(json!({"port": port.value["port"], "protocol": protocol}));
        }
    });
}

fn load_balancer(service: Field, is_one: bool) {
    const ONLY: &str = "may only be used when `type` is 'LoadBalancer'";
    let (spec, annotations) = (service.at("spec"), service.at("metadata.annotations"));
    let (ranges, annotation) =
        (spec.at("loadBalancerSourceRanges").named("LoadBalancerSourceRanges"), annotations.key(SOURCE_RANGES));
    let check = |field: Field, range: &str| _ = field.holding(&range.trim().into()).cidr();
    ranges.each(|range| check(range, range.text()));
    if !ranges.is_set() && !annotation.text().trim().is_empty() {
        annotation.text().split(',').for_each(|range| check(annotation, range));
    }
    let class = spec.at("loadBalancerClass");
    if is_one {
        class.is(Qualified);
    } else {
        for field in
            [if ranges.is_set() { ranges } else { annotation }, spec.at("allocateLoadBalancerNodePorts"), class]
        {
            field.absent(ONLY);
        }
    }
}

fn traffic(spec: Field) {
    let policy = spec.at("externalTrafficPolicy");
    if is_external(spec.value) {
        policy.one_of(&["Cluster", "Local"]);
    } else {
        policy.must(false, "may only be set for externally-accessible services");
    }
    let detail = "may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'";
    spec.at("healthCheckNodePort").must(needs_health_check(spec.value), detail).port();
    spec.at("internalTrafficPolicy").one_of(&["Cluster", "Local"]);
    spec.at("trafficDistribution").one_of(&["PreferClose", "PreferSameZone", "PreferSameNode"]);
}

fn external_addresses(service: &Value) -> String {
    let (spec, mut addresses) = (&service["spec"], Vec::from_iter(super::load_balancer_addresses(service)));
    addresses.extend(spec["externalIPs"].texts());
    match spec["type"].text() {
        "ExternalName" => spec["externalName"].text().into(),
        "LoadBalancer" if addresses.is_empty() => "<pending>".into(),
        _ => or_none(joined(addresses, ",")),
    }
}

fn port_list(service: &Value) -> String {
    let ports = service.at("spec.ports").items().iter().map(|port| {
        let on_node = port["nodePort"].as_i64().map(|number| format!(":{number}")).unwrap_or_default();
        format!("{}{on_node}/{}", port["port"], port["protocol"].text())
    });
    or_none(joined(ports, ","))
}
