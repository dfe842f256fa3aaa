//! ReplicaSet, and its forerunner ReplicationController.

use super::{CONTAINERS, IMAGES, SELECTOR};
use crate::pod;
use crate::prelude::*;

const FIRST_STATUS: &str = r#"{"replicas":0}"#;
const DESIRED: Cell = Cell::new("Desired", Int("spec.replicas"));
const CURRENT: Cell = Cell::new("Current", Int("status.replicas"));
const READY: Cell = Cell::new("Ready", Int("status.readyReplicas"));

pub(crate) static REPLICA_SETS: Row = Row {
    short_names: &["rs"],
    defaults: |set| {
        set.fill("spec.replicas", 1);
        pod::template_defaults(set.place("spec.template"));
    },
    validate: |set, _| {
        pod::warn_of_host_name(set);
        set.counts(&["spec.replicas", "spec.minReadySeconds"]);
        super::selector_and_template(set.at("spec"), "deployment");
    },
    validate_status: super::replica_counts,
    cells: &[NAME, DESIRED, CURRENT, READY, AGE, CONTAINERS, IMAGES, SELECTOR],
    fields: &["status.replicas"],
    ..super::workload(resource::REPLICA_SETS, FIRST_STATUS)
};

pub(crate) static REPLICATION_CONTROLLERS: Row = Row {
    short_names: &["rc"],
    habits: Habits { generation: Generation::Content, orphans_by_default: true, ..Habits::USUAL },
    defaults: controller_defaults,
    validate: validate_controller,
    validate_change: |_, _| {},
    validate_status: super::replica_counts,
    cells: &[
        NAME,
        DESIRED,
        CURRENT,
        READY,
        AGE,
        CONTAINERS,
        IMAGES,
        Cell::new("Selector", LabelsAt("spec.selector")).wide(),
    ],
    fields: &["status.replicas"],
    ..super::workload(resource::REPLICATION_CONTROLLERS, FIRST_STATUS)
};

fn controller_defaults(controller: &mut Value) {
    let labels = controller.at("spec.template.metadata.labels").clone();
    controller.fill("spec.selector", labels.clone());
    controller.fill("metadata.labels", labels);
    controller.fill("spec.replicas", 1);
    controller.at_mut("spec.template").map(pod::template_defaults);
}

fn validate_controller(controller: Field, write: &Write) {
    if write.old.is_none() {
        pod::warn_of_host_name(controller);
    }
    let spec = controller.at("spec");
    spec.counts(&["minReadySeconds"]);
    let selector = spec.at("selector").required();
    spec.counts(&["replicas"]);
    spec.at("template").present("").then(|template| {
        let labels = template.at("metadata.labels");
        if selector.value.entries().any(|(key, value)| labels.value[key] != *value) {
            labels.invalid("`selector` does not match template `labels`");
        }
        super::lasting_template(template, "ReplicationController");
    });
}
