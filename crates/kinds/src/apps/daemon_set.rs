//! DaemonSet, and the ControllerRevisions that it and StatefulSet keep.

use super::{CONTAINERS, IMAGES, SELECTOR};
use crate::pod;
use crate::prelude::*;

const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";
const COUNTS: &[&str] = &[
    "currentNumberScheduled",
    "numberMisscheduled",
    "desiredNumberScheduled",
    "numberReady",
    "observedGeneration",
    "updatedNumberScheduled",
    "numberAvailable",
    "numberUnavailable",
    "collisionCount",
];

pub(crate) static DAEMON_SETS: Row = Row {
    short_names: &["ds"],
    subresources: &[Subresource::STATUS],
    defaults,
    prepare,
    validate: |set, _| validate(set.at("spec")),
    validate_status: |set, _| set.at("status").counts(COUNTS),
    cells: &[
        NAME,
        Cell::new("Desired", Int("status.desiredNumberScheduled")),
        Cell::new("Current", Int("status.currentNumberScheduled")),
        Cell::new("Ready", Int("status.numberReady")),
        Cell::new("Up-to-date", Int("status.updatedNumberScheduled")),
        Cell::new("Available", Int("status.numberAvailable")),
        Cell::new("Node Selector", LabelsAt("spec.template.spec.nodeSelector")),
        AGE,
        CONTAINERS,
        IMAGES,
        SELECTOR,
    ],
    ..super::workload(
        resource::DAEMON_SETS,
        r#"{"currentNumberScheduled":0,"desiredNumberScheduled":0,"numberMisscheduled":0,"numberReady":0}"#,
    )
};

pub(crate) static CONTROLLER_REVISIONS: Row = Row {
    validate: |revision, _| {
        revision
            .at("data")
            .present("data is mandatory")
            .then(|data| _ = data.must(data.value.is_object(), "data must be a valid JSON object"));
        revision.counts(&["revision"]);
    },
    validate_change: |revision, old| revision.immutable(old, &["data"]),
    cells: &[
        NAME,
        Cell::new("Controller", With(controller)),
        Cell::new("Revision", Int("revision")).typed("string"),
        AGE,
    ],
    ..Row::of(resource::CONTROLLER_REVISIONS)
};

fn defaults(set: &mut Value) {
    set.place("metadata.annotations").map_mut().entry(TEMPLATE_GENERATION).or_insert("0".into());
    let spec = set.place("spec");
    spec.fill("revisionHistoryLimit", 10);
    spec.fill("updateStrategy.type", "RollingUpdate");
    if spec.at("updateStrategy.type") == "RollingUpdate" {
        spec.fill("updateStrategy.rollingUpdate.maxUnavailable", 1);
        spec.fill("updateStrategy.rollingUpdate.maxSurge", 0);
    }
    pod::template_defaults(spec.place("template"));
}

fn prepare(set: &mut Value, write: &Write) {
    pod::prepare_template(set.place("spec.template"));
    let number =
        |set: &Value| set.at("metadata.annotations")[TEMPLATE_GENERATION].text().parse::<i64>().unwrap_or_default();
    let generation = match write.old {
        Some(old) => number(old).saturating_add((old.at("spec.template") != set.at("spec.template")).into()),
        None => number(set).max(1),
    };
    set.place("metadata.annotations").map_mut().insert(TEMPLATE_GENERATION.into(), generation.to_string().into());
}

fn validate(spec: Field) {
    let errors = spec.error_count();
    let selector = spec.at("selector").label_selector();
    if spec.error_count() == errors {
        super::selects_template(spec);
    }
    selector.must(!selector.is_blank(), "empty selector is invalid for daemonset");
    super::lasting_template(spec.at("template"), "DaemonSet");
    spec.counts(&["minReadySeconds"]);
    let strategy = spec.at("updateStrategy");
    if strategy.holding(&strategy.value["type"]).one_of(&["RollingUpdate", "OnDelete"]).text() == "RollingUpdate" {
        let (unavailable, surge) = (strategy.at("rollingUpdate.maxUnavailable"), strategy.at("rollingUpdate.maxSurge"));
        match (unavailable.share(), surge.share()) {
            (0, 0) => unavailable.missing("cannot be 0 when maxSurge is 0"),
            (0, _) | (_, 0) => {}
            _ => surge.invalid("may not be set when maxUnavailable is non-zero"),
        }
    }
    spec.counts(&["revisionHistoryLimit"]);
}

fn controller(revision: &Value) -> String {
    let owner = revision.at("metadata.ownerReferences").items().iter().find(|owner| owner["controller"].flag());
    owner.map_or(NONE.into(), |owner| {
        let group =
            owner["apiVersion"].text().split_once('/').map(|(group, _)| format!(".{group}")).unwrap_or_default();
        format!("{}{group}/{}", owner["kind"].text().to_lowercase(), owner["name"].text())
    })
}
