//! PersistentVolume.

use super::{ATTRIBUTES_CLASS, PHASE, STORAGE_CLASS, VOLUME_MODE};
use crate::pod;
use crate::prelude::*;

const SOURCES: &[&str] = &[
    "hostPath",
    "gcePersistentDisk",
    "awsElasticBlockStore",
    "glusterfs",
    "flocker",
    "nfs",
    "rbd",
    "quobyte",
    "cephfs",
    "iscsi",
    "cinder",
    "fc",
    "flexVolume",
    "azureFile",
    "vsphereVolume",
    "photonPersistentDisk",
    "portworxVolume",
    "azureDisk",
    "scaleIO",
    "local",
    "storageos",
    "csi",
];
const CSI_SECRETS: &[&str] =
    &["controllerPublishSecretRef", "controllerExpandSecretRef", "nodePublishSecretRef", "nodeExpandSecretRef"];

pub(crate) static VOLUMES: Row = Row {
    short_names: &["pv"],
    habits: super::RETURNED_ON_DELETE,
    defaults: |volume| {
        volume.fill("status.phase", "Pending");
        let spec = volume.place("spec");
        spec.fill("persistentVolumeReclaimPolicy", "Retain");
        spec.fill("volumeMode", "Filesystem");
        pod::round_amounts(spec, &["capacity"]);
        pod::source_defaults(spec);
    },
    prepare,
    validate: |volume, _| {
        super::warn_of_class_annotation(volume);
        validate(volume.at("spec"));
    },
    validate_change,
    cells: &[
        NAME,
        Cell::new("Capacity", TextOr("spec.capacity.storage", "0")),
        Cell::new("Access Modes", With(|volume| super::short_modes(volume.at("spec.accessModes")))),
        Cell::new("Reclaim Policy", Text("spec.persistentVolumeReclaimPolicy")),
        PHASE,
        Cell::new("Claim", With(claim)),
        STORAGE_CLASS,
        ATTRIBUTES_CLASS,
        Cell::new("Reason", Text("status.reason")),
        AGE,
        VOLUME_MODE,
    ],
    ..Row::with_status(resource::PERSISTENT_VOLUMES, r#"{"phase":"Pending"}"#)
};

fn prepare(volume: &mut Value, write: &Write) {
    const SINCE: &str = "status.lastPhaseTransitionTime";
    match write.old {
        Some(old) if old.at("status.phase") == volume.at("status.phase") => volume.fill(SINCE, old.at(SINCE).clone()),
        Some(old) if volume.at(SINCE).is_set() && volume.at(SINCE) != old.at(SINCE) => {}
        _ => volume.put(SINCE, json!(write.now)),
    }
}

fn validate(spec: Field) {
    super::access_modes(spec.at("accessModes").required());
    let capacity = spec.at("capacity");
    capacity.required();
    if capacity.count() != 1 || !capacity.has("storage") {
        capacity.unsupported(&["storage"]);
    }
    capacity.entries().for_each(|(_, amount)| _ = amount.positive());
    let policy = spec.at("persistentVolumeReclaimPolicy").one_of(&["Delete", "Recycle", "Retain"]);
    if policy.text() == "Recycle" {
        policy.warn("The Recycle reclaim policy is deprecated. Instead, the recommended approach is to use dynamic provisioning.");
    }
    spec.at("nodeAffinity").then(|affinity| {
        _ = affinity.at("required").present("must specify required node constraints").then(Field::node_selector)
    });
    if !spec.first_of(SOURCES, "may not specify more than 1 volume type", source) {
        spec.missing("must specify a volume type");
    }
    if spec.has("local") {
        spec.at("nodeAffinity").present("Local volume requires node affinity");
    }
    if policy.text() == "Recycle"
        && spec.has("hostPath")
        && spec.at("hostPath.path").text().split('/').all(|step| matches!(step, "" | "."))
    {
        policy.forbidden("may not be 'recycle' for a hostPath mount of '/'");
    }
    spec.at("storageClassName").is(Subdomain);
    spec.at("volumeMode").one_of(&["Block", "Filesystem"]);
    spec.at("volumeAttributesClassName").then(|class| {
        class.required_with("an empty string is disallowed").is(Subdomain);
        spec.at("csi").present("has to be specified when using volumeAttributesClassName");
    });
}

fn source(kind: &str, source: Field) {
    match kind {
        "local" => _ = source.at("path").required().no_backsteps(),
        "csi" => {
            source.at("driver").driver_name();
            source.needs(&["volumeHandle"]);
            for secret in CSI_SECRETS.iter().filter_map(|field| source.given(field)) {
                secret.at("name").required().is(Subdomain);
                secret.at("namespace").required().is(Label);
            }
        }
        _ => pod::shared_source(kind, source),
    }
}

fn validate_change(volume: Field, old: &Value) {
    let (spec, was) = (volume.at("spec"), &old["spec"]);
    let mut undone = spec.value.clone();
    if was.at("csi.controllerExpandSecretRef").is_null() {
        undone.remove("csi.controllerExpandSecretRef");
    }
    if SOURCES.iter().any(|source| undone[source] != was[source]) {
        spec.at("persistentvolumesource").forbidden("spec.persistentvolumesource is immutable after creation");
    }
    if was["volumeAttributesClassName"].is_set() && !spec.has("volumeAttributesClassName") {
        spec.at("volumeAttributesClassName").forbidden("update from non-nil value to nil is forbidden");
    }
    spec.rooted("").immutable(was, &["volumeMode"]);
    if was["nodeAffinity"].is_set() {
        spec.rooted("").immutable(was, &["nodeAffinity"]);
    }
}

fn claim(volume: &Value) -> String {
    let claim = volume.at("spec.claimRef");
    if claim.is_set() { format!("{}/{}", claim["namespace"].text(), claim["name"].text()) } else { String::new() }
}
