//! ResourceSlice.

use super::MOST_ITEMS;
use crate::prelude::*;

/// Off by default in upstream 1.34.
const UNRELEASED: &[&str] = &[
    "taints",
    "consumesCounters",
    "nodeName",
    "nodeSelector",
    "allNodes",
    "bindsToNode",
    "bindingConditions",
    "bindingFailureConditions",
    "allowMultipleAllocations",
];

pub(crate) static SLICES: Row = Row {
    habits: super::HABITS,
    prepare: |slice, _| {
        slice.remove("spec.sharedCounters");
        slice.remove("spec.perDeviceNodeSelection");
        slice
            .items_mut("spec.devices")
            .iter_mut()
            .for_each(|device| device.map_mut().retain(|field, _| !UNRELEASED.contains(&field.as_str())));
    },
    validate: |slice, _| validate(slice.at("spec")),
    validate_change: |slice, old| slice.immutable(old, &["spec.pool.name", "spec.driver", "spec.nodeName"]),
    cells: &[
        NAME,
        Cell::new("Node", Text("spec.nodeName")),
        Cell::new("Driver", Text("spec.driver")),
        Cell::new("Pool", Text("spec.pool.name")),
        AGE,
    ],
    fields: &["spec.nodeName", "spec.driver"],
    ..Row::of(resource::RESOURCE_SLICES)
};

fn validate(spec: Field) {
    spec.at("driver").driver_name();
    let pool = spec.at("pool.name").required().max_bytes(253);
    pool.then(|pool| pool.text().split('/').for_each(|part| pool.text_is(part, Subdomain)));
    spec.at("pool.resourceSliceCount").positive();
    spec.counts(&["pool.generation"]);
    spec.at("nodeName").is(Subdomain);
    spec.at("nodeSelector").then(|selector| {
        selector.node_selector();
        let terms = selector.at("nodeSelectorTerms");
        terms.must(terms.count() == 1, "must have exactly one node selector term");
    });
    spec.at("allNodes").must(spec.at("allNodes").flag(), "must be either unset or set to true");
    let detail = "exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection` is required";
    match spec.count_of(&["nodeName", "nodeSelector", "allNodes"]) {
        0 => spec.missing(detail),
        1 => {}
        _ => spec.invalid_as(Value::Null, detail),
    }
    let mut names = Seen::default();
    spec.at("devices").max_items(128).each(|device| {
        device.at("name").is(Label).unique(&mut names);
        let (attributes, capacity) = (device.at("attributes"), device.at("capacity"));
        attributes.entries().chain(capacity.entries()).for_each(|(name, entry)| super::attribute_name(entry, name));
        attributes.entries().for_each(|(_, entry)| attribute(entry));
        let count = attributes.count() + capacity.count();
        device.holding(&count.into()).must(
            count <= MOST_ITEMS,
            format_args!("the total number of attributes and capacities must not exceed {MOST_ITEMS}"),
        );
    });
}

fn attribute(attribute: Field) {
    attribute.at("string").max_bytes(64);
    let version = attribute.at("version").max_bytes(64);
    let numbers = version.text().split(['-', '+']).next().unwrap_or_default().split('.');
    let is_semantic = numbers.clone().count() == 3 && numbers.clone().all(|number| number.parse::<u64>().is_ok());
    version.must(is_semantic, "must be a string compatible with semver.org spec 2.0.0");
    match attribute.count() {
        0 => attribute.missing("exactly one value must be specified"),
        1 => {}
        _ => attribute.invalid("exactly one value must be specified"),
    }
}
