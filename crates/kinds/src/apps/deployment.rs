//! Deployment.

use super::{CONTAINERS, IMAGES, READY, SELECTOR};
use crate::pod;
use crate::prelude::*;

pub(crate) static DEPLOYMENTS: Row = Row {
    short_names: &["deploy"],
    habits: Habits {
        generation: Generation::ContentAnd("annotations"),
        status_ignores: &["spec", "metadata.labels"],
        ..Habits::USUAL
    },
    defaults,
    validate,
    validate_status: super::replica_counts,
    cells: &[
        NAME,
        READY,
        Cell::new("Up-to-date", Int("status.updatedReplicas")).typed("string"),
        Cell::new("Available", Int("status.availableReplicas")).typed("string"),
        AGE,
        CONTAINERS,
        IMAGES,
        SELECTOR,
    ],
    ..super::workload(resource::DEPLOYMENTS, "{}")
};

fn defaults(deployment: &mut Value) {
    let spec = deployment.place("spec");
    spec.fill("replicas", 1);
    spec.fill("revisionHistoryLimit", 10);
    spec.fill("progressDeadlineSeconds", 600);
    spec.fill("strategy.type", "RollingUpdate");
    if spec.at("strategy.type") == "RollingUpdate" {
        spec.fill("strategy.rollingUpdate.maxUnavailable", "25%");
        spec.fill("strategy.rollingUpdate.maxSurge", "25%");
    }
    pod::template_defaults(spec.place("template"));
}

fn validate(deployment: Field, write: &Write) {
    if write.old.is_none() {
        pod::warn_of_host_name(deployment);
    }
    let spec = deployment.at("spec");
    spec.counts(&["replicas"]);
    super::selector_and_template(spec, "deployment");
    strategy(spec.at("strategy"));
    spec.counts(&["minReadySeconds", "revisionHistoryLimit"]);
    let deadline = spec.at("progressDeadlineSeconds").non_negative();
    deadline.must(deadline.int() > spec.at("minReadySeconds").int(), "must be greater than minReadySeconds");
}

fn strategy(strategy: Field) {
    let rolling = strategy.at("rollingUpdate");
    match strategy.at("type").text() {
        "Recreate" => rolling.absent("may not be specified when strategy `type` is 'Recreate'"),
        "RollingUpdate" => {
            let unavailable = rolling.at("maxUnavailable");
            let (fewer, more) = (unavailable.share(), rolling.at("maxSurge").count_or_percent());
            unavailable.must(fewer != 0 || more != 0, "may not be 0 when `maxSurge` is 0");
        }
        _ => strategy.holding(&strategy.value["type"]).unsupported(&["Recreate", "RollingUpdate"]),
    }
}
