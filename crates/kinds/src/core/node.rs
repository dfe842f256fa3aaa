//! Node and ComponentStatus.

use std::collections::BTreeSet;

use coracle_model::{FieldErrorKind, Str};

use crate::pod;
use crate::prelude::*;

const UNKNOWN: &str = "<unknown>";

pub(crate) static NODES: Row = Row {
    short_names: &["no"],
    subresources: &[pod::proxy("NodeProxyOptions"), Subresource::STATUS],
    defaults,
    prepare: |node, _| _ = node.remove("spec.configSource"),
    validate: |node, _| validate(node),
    validate_change,
    validate_status: |node, _| validate_status(node.at("status")),
    cells: &[
        NAME,
        Cell::new("Status", With(status)).reading(&[
            "spec.unschedulable",
            "status.conditions.status",
            "status.conditions.type",
        ]),
        Cell::new("Roles", With(roles)).reading(&["metadata.labels"]),
        AGE,
        Cell::new("Version", Text("status.nodeInfo.kubeletVersion")),
        Cell::new("Internal-IP", With(|node| address(node, "InternalIP"))).reading(&["status.addresses"]).wide(),
        Cell::new("External-IP", With(|node| address(node, "ExternalIP"))).reading(&["status.addresses"]).wide(),
        Cell::new("OS-Image", TextOr("status.nodeInfo.osImage", UNKNOWN)).wide(),
        Cell::new("Kernel-Version", TextOr("status.nodeInfo.kernelVersion", UNKNOWN)).wide(),
        Cell::new("Container-Runtime", TextOr("status.nodeInfo.containerRuntimeVersion", UNKNOWN)).wide(),
    ],
    fields: &["spec.unschedulable"],
    field_value: |node, field| (field == "spec.unschedulable").then(|| Str::from(node.at(field).flag().to_string())),
    ..Row::of(resource::NODES)
};

pub(crate) static COMPONENT_STATUSES: Row = Row {
    short_names: &["cs"],
    verbs: &["get", "list"],
    deprecation: Some("v1 ComponentStatus is deprecated in v1.19+"),
    cells: &[
        NAME,
        Cell::new(
            "Status",
            With(|component| if health(component)["status"] == "True" { "Healthy" } else { "Unhealthy" }.into()),
        ),
        Cell::new("Message", With(|component| health(component)["message"].text().into())),
        Cell::new("Error", With(|component| health(component)["error"].text().into())),
    ],
    ..Row::of(resource::COMPONENT_STATUSES)
};

fn health(component: &Value) -> &Value {
    component["conditions"].find("type", "Healthy")
}

fn defaults(node: &mut Value) {
    pod::round_amounts(node, &["status.capacity", "status.allocatable"]);
    if !node.at("status.allocatable").is_set() {
        node.put("status.allocatable", node.at("status.capacity").clone());
    }
    let spec = node.place("spec");
    if spec["podCIDR"].is_null() {
        spec.put("podCIDR", spec["podCIDRs"][0].clone());
    } else if spec["podCIDR"] != spec["podCIDRs"][0] {
        spec.put("podCIDRs", json!([spec["podCIDR"]]));
    }
}

fn validate(node: Field) {
    let mut taints = Seen::default();
    node.at("spec.taints").named("metadata.taints").each(|taint| {
        let (key, effect) = (taint.at("key").is(Qualified), taint.at("effect"));
        taint.at("value").is(LabelValue);
        effect.required().one_of(TAINT_EFFECTS);
        if !taints.insert((key.text(), effect.text())) {
            taint.report(FieldErrorKind::Duplicate, Some(taint.value), &"taints must be unique by key and effect pair");
        }
    });
    amounts(node.at("status"));
    let ranges = node.at("spec.podCIDRs").each(|range| _ = range.cidr());
    ranges.one_per_family(ranges.value.texts(), "may specify no more than one CIDR for each IP family");
    node.at("spec.externalID").then(|id| id.warn("this field is deprecated, and is unused by Kubernetes"));
}

fn amounts(status: Field) {
    for list in ["capacity", "allocatable"] {
        let list = status.at(list);
        list.value.entries().for_each(|(name, amount)| pod::amount(list.at(name).holding(amount), name));
    }
}

fn validate_status(status: Field) {
    amounts(status);
    let mut addresses = Seen::default();
    for address in status.at("addresses").items().filter(|address| !addresses.insert(address.value.to_string())) {
        address.duplicate(address.value.clone());
    }
}

fn validate_change(node: Field, old: &Value) {
    let (spec, old) = (node.at("spec"), &old["spec"]);
    for (field, subject) in [("podCIDRs", "podCIDR"), ("providerID", "providerID")] {
        if old[field].is_set() {
            spec.changed(old, &[field], |field| {
                field.forbidden(format_args!("node updates may not change {subject} except from \"\" to valid"))
            });
        }
    }
    spec.changed(old, &["externalID"], |id| id.forbidden("may not be updated"));
}

fn status(node: &Value) -> String {
    let ready = match node.at("status.conditions").find("type", "Ready")["status"].as_str() {
        Some("True") => "Ready",
        Some(_) => "NotReady",
        None => "Unknown",
    };
    format!("{ready}{}", if node.at("spec.unschedulable").flag() { ",SchedulingDisabled" } else { "" })
}

fn roles(node: &Value) -> String {
    let roles = node.at("metadata.labels").entries().filter_map(|(key, value)| match key {
        "kubernetes.io/role" => value.as_str(),
        _ => key.strip_prefix("node-role.kubernetes.io/"),
    });
    or_none(joined(roles.filter(|role| !role.is_empty()).collect::<BTreeSet<_>>(), ","))
}

fn address(node: &Value, kind: &str) -> String {
    or_none(node.at("status.addresses").find("type", kind)["address"].text().into())
}
