//! The workloads that keep pods running, and what they share with Jobs.

pub(crate) mod daemon_set;
pub(crate) mod deployment;
pub(crate) mod replica_set;
pub(crate) mod stateful_set;

use coracle_model::{Resource, Selector};
use serde::Deserialize;

use crate::pod;
use crate::prelude::*;

pub(crate) const CONTAINERS: Cell = Cell::new("Containers", Each("spec.template.spec.containers", "name")).wide();
pub(crate) const IMAGES: Cell = Cell::new("Images", Each("spec.template.spec.containers", "image")).wide();
pub(crate) const SELECTOR: Cell = Cell::new("Selector", SelectorAt("spec.selector")).wide();
const READY: Cell = Cell::new(
    "Ready",
    With(|set| format!("{}/{}", set.at("status.readyReplicas").int(), set.at("spec.replicas").int())),
)
.reading(&["spec.replicas", "status.readyReplicas"]);

/// A kind that has `spec.template` and can be scaled.
pub(crate) const fn workload(resource: &'static Resource, first_status: &'static str) -> Row {
    Row {
        categories: &["all"],
        subresources: &[Subresource::SCALE, Subresource::STATUS],
        habits: Habits { generation: Generation::Content, ..Habits::USUAL },
        prepare: |object, _| {
            object.at_mut("spec.template").map(pod::prepare_template);
            object.remove("status.terminatingReplicas");
        },
        validate_change: |object, old| object.immutable(old, &["spec.selector"]),
        ..Row::with_status(resource, first_status)
    }
}

/// Checks `spec.selector` and `spec.template` of a workload whose pods run for ever. `noun` is what upstream's
/// messages call it, which for a ReplicaSet is `deployment`.
fn selector_and_template(spec: Field, noun: &str) {
    let errors = spec.error_count();
    let selector = spec.at("selector").present("").label_selector();
    let well_formed = !selector.is_set() || spec.error_count() == errors;
    selector.must(!selector.is_blank(), format_args!("empty selector is invalid for {noun}"));
    if !well_formed {
        return selector.invalid(if noun == "statefulset" { "" } else { "invalid label selector" });
    }
    selects_template(spec);
    lasting_template(spec.at("template"), if noun == "statefulset" { "StatefulSet" } else { "ReplicaSet" });
}

pub(crate) fn selects_template(spec: Field) {
    let labels = spec.at("template.metadata.labels");
    let selector = Selector::deserialize(&spec.value["selector"]);
    if !selector.is_ok_and(|selector| selector.matches_with(|key| labels.value[key].as_str())) {
        labels.invalid("`selector` does not match template `labels`");
    }
}

fn lasting_template(template: Field, kind: &str) {
    pod::validate_template(template);
    template.at("spec.restartPolicy").one_of(&["Always"]);
    template.at("spec.activeDeadlineSeconds").absent(format_args!("activeDeadlineSeconds in {kind} is not Supported"));
}

/// Refuses negative numbers, counts above `replicas`, and more available pods than ready ones.
fn replica_counts(workload: Field, _: &Value) {
    let status = workload.at("status");
    status.counts(&["observedGeneration", "replicas", "collisionCount"]);
    for field in ["updatedReplicas", "fullyLabeledReplicas", "currentReplicas", "readyReplicas", "availableReplicas"] {
        let count = status.at(field).non_negative();
        count.must(count.int() <= status.at("replicas").int(), "cannot be greater than status.replicas");
    }
    status.counts(&["unavailableReplicas"]);
    let available = status.at("availableReplicas");
    available.must(available.int() <= status.at("readyReplicas").int(), "cannot be greater than readyReplicas");
}
