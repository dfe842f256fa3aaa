//! PersistentVolumeClaim.

use coracle_model::storage::BETA_CLASS;

use super::{ATTRIBUTES_CLASS, PHASE, STORAGE_CLASS, VOLUME_MODE};
use crate::pod;
use crate::prelude::*;

const KIND: &str = "PersistentVolumeClaim";
const SIZE: &str = "resources.requests.storage";

pub(crate) static CLAIMS: Row = Row {
    short_names: &["pvc"],
    habits: super::RETURNED_ON_DELETE,
    defaults,
    prepare,
    validate: |claim, _| {
        super::warn_of_class_annotation(claim);
        validate_spec(claim.at("spec"));
    },
    validate_change,
    validate_status: |claim, _| claim.at("status.capacity").entries().for_each(|(_, amount)| _ = amount.non_negative()),
    cells: &[
        NAME,
        PHASE,
        Cell::new("Volume", Text("spec.volumeName")),
        Cell::new(
            "Capacity",
            With(|claim| if_bound(claim, claim.at("status.capacity.storage").as_str().unwrap_or("0").into())),
        ),
        Cell::new("Access Modes", With(|claim| if_bound(claim, super::short_modes(claim.at("status.accessModes"))))),
        STORAGE_CLASS,
        ATTRIBUTES_CLASS,
        AGE,
        VOLUME_MODE,
    ],
    ..Row::with_status(resource::PERSISTENT_VOLUME_CLAIMS, r#"{"phase":"Pending"}"#)
};

fn if_bound(claim: &Value, text: String) -> String {
    if claim.at("spec.volumeName").is_set() { text } else { String::new() }
}

pub(crate) fn defaults(claim: &mut Value) {
    claim.fill("status.phase", "Pending");
    pod::round_amounts(claim, &["status.capacity", "status.allocatedResources"]);
    spec_defaults(claim.place("spec"));
}

pub(crate) fn spec_defaults(spec: &mut Value) {
    spec.fill("volumeMode", "Filesystem");
    pod::round_amounts(spec, &["resources.limits", "resources.requests"]);
}

/// `dataSource` and `dataSourceRef` mirror each other, but the older one takes only claims and snapshots.
fn prepare(claim: &mut Value, _: &Write) {
    let spec = claim.place("spec");
    if spec.at("dataSourceRef.namespace").is_set() {
        spec.remove("dataSourceRef");
    }
    let source = (spec.at("dataSource.apiGroup").text(), spec.at("dataSource.kind").text());
    if spec["dataSourceRef"].is_null() && !matches!(source, ("", KIND) | ("snapshot.storage.k8s.io", "VolumeSnapshot"))
    {
        spec.remove("dataSource");
    }
    spec.fill("dataSource", spec["dataSourceRef"].clone());
    spec.fill("dataSourceRef", spec["dataSource"].clone());
}

pub(crate) fn validate_spec(spec: Field) {
    let modes = spec.at("accessModes").required_with("at least 1 access mode is required");
    spec.at("selector").label_selector();
    super::access_modes(modes);
    spec.at("resources[storage]").holding(spec.value.at(SIZE)).present("").positive();
    warn_of_fraction(spec.at("resources.requests").key("storage"));
    spec.at("storageClassName").optional().is(Subdomain);
    spec.at("volumeMode").one_of(&["Block", "Filesystem"]);
    for source in ["dataSource", "dataSourceRef"].iter().filter_map(|field| spec.given(field)) {
        source.needs(&["name", "kind"]);
        if source.at("apiGroup").optional().is(Subdomain).is_blank() && source.value["kind"] != KIND {
            source.invalid_as(
                source.at("kind").text(),
                "must be 'PersistentVolumeClaim' when referencing the default apiGroup",
            );
        }
    }
    if let Some((source, reference)) = spec.given("dataSource").zip(spec.given("dataSourceRef")) {
        spec.holding(source.value).must(source.value == reference.value, "must match dataSourceRef");
    }
    spec.at("volumeAttributesClassName").optional().is(Subdomain);
}

fn warn_of_fraction(bytes: Field) {
    if bytes.quantity().is_some_and(|amount| !amount.is_whole()) {
        bytes.warn(format_args!("fractional byte value {:?} is invalid, must be an integer", bytes.text()));
    }
}

fn validate_change(claim: Field, old: &Value) {
    let (spec, was) = (claim.at("spec"), &old["spec"]);
    let mut undone = spec.value.clone();
    for field in ["volumeName", "storageClassName"].into_iter().filter(|field| was[field].is_null()) {
        undone.remove(field);
    }
    if old.at("status.phase") == "Bound" {
        undone.copy_from(was, SIZE);
        undone.copy_from(was, "volumeAttributesClassName");
    }
    if undone != *was {
        spec.forbidden(
            "spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims",
        );
    }
    let size = spec.at(SIZE);
    if size.quantity() < was.at(SIZE).quantity() && size.quantity() <= old.at("status.capacity.storage").quantity() {
        size.forbidden("field can not be less than status.capacity");
    }
    spec.rooted("").immutable(was, &["volumeMode"]);
    let annotations = claim.at("metadata.annotations");
    let class = annotations.at(BETA_CLASS).holding(&annotations.value[BETA_CLASS]).or_empty();
    class.must(class.text() == old.at("metadata.annotations")[BETA_CLASS].text(), "field is immutable");
}
