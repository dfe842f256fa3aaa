//! Validation of a pod's volumes.

use std::collections::BTreeMap;

use super::{env, shared_source};
use crate::prelude::*;

/// In the order that decides which of two sources is refused.
const SOURCES: &[&str] = &[
    "emptyDir",
    "hostPath",
    "gitRepo",
    "gcePersistentDisk",
    "awsElasticBlockStore",
    "secret",
    "nfs",
    "iscsi",
    "glusterfs",
    "flocker",
    "persistentVolumeClaim",
    "rbd",
    "cinder",
    "cephfs",
    "quobyte",
    "downwardAPI",
    "fc",
    "flexVolume",
    "configMap",
    "azureFile",
    "vsphereVolume",
    "photonPersistentDisk",
    "portworxVolume",
    "azureDisk",
    "storageos",
    "projected",
    "scaleIO",
    "csi",
    "ephemeral",
];

/// Gives the volumes that containers may mount, by name.
pub(super) fn validate<'v>(volumes: Field<'v, '_>) -> BTreeMap<&'v str, &'v Value> {
    let mut usable = BTreeMap::new();
    volumes.each(|volume| {
        let errors = volume.error_count();
        if !volume.first_of(SOURCES, "may not specify more than 1 volume type", source) {
            volume.missing("must specify a volume type");
        }
        let name = volume.at("name").required().is(Label);
        if usable.contains_key(name.text()) {
            name.duplicate(name.text());
        }
        if volume.error_count() == errors {
            warn_of_files(volume);
            usable.insert(name.text(), volume.value);
        }
    });
    usable
}

fn source(kind: &str, source: Field) {
    match kind {
        "emptyDir" => {
            let limit = source.at("sizeLimit");
            if limit.text().starts_with('-') {
                limit.forbidden("SizeLimit field must be a valid resource quantity");
            }
        }
        "gitRepo" => {
            source.needs(&["repository"]);
            source.at("directory").descending_path();
            source.warn("deprecated in v1.11, and disabled by default in v1.33+");
        }
        "persistentVolumeClaim" => source.needs(&["claimName"]),
        "secret" | "configMap" => {
            source.needs(&[if kind == "secret" { "secretName" } else { "name" }]);
            mode(source.at("defaultMode"));
            source.at("items").each(key_to_path);
        }
        "downwardAPI" => {
            mode(source.at("defaultMode"));
            source.value["items"].items().iter().for_each(|file| downward_file(source.holding(file)));
        }
        "projected" => projected(source),
        "csi" => {
            source.at("driver").driver_name();
            source.at("nodePublishSecretRef").then(|secret| _ = secret.at("name").required().is(Subdomain));
        }
        "ephemeral" => _ = source.at("volumeClaimTemplate").present("").then(claim_template),
        _ => shared_source(kind, source),
    }
}

/// Warns of a projection of nothing, and of two files at one path or one inside another.
fn warn_of_files(volume: Field) {
    for (field, kind) in
        [("configMap", "ConfigMap"), ("secret", "Secret"), ("downwardAPI", "DownwardAPI"), ("projected", "Projected")]
    {
        let Some(source) = volume.given(field).map(|source| source.value) else { continue };
        let name = &volume.value["name"];
        let projections = source["sources"].items();
        if projections.iter().any(Value::is_blank) {
            volume.warn_plainly(&format_args!("volume {name} ({kind}) has no sources provided"));
        }
        let holders = projections.iter().flat_map(Value::entries).map(|(_, holder)| holder).chain([source]);
        let mut paths: Vec<_> = holders
            .flat_map(|holder| holder["items"].items().iter().chain([holder]))
            .filter_map(|file| file["path"].as_str())
            .collect();
        paths.sort_unstable_by(|a, b| a.split('/').cmp(b.split('/')));
        let object = source.get("name").or(source.get("secretName")).map(|name| format!(" {name}")).unwrap_or_default();
        let overlaps =
            |pair: &&[&str]| pair[1].strip_prefix(pair[0]).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        for pair in paths.windows(2).filter(overlaps) {
            volume.warn_plainly(&format_args!(
                "volume {name} ({kind}{object}): overlapping paths: {:?} with {:?}",
                pair[1], pair[0]
            ));
        }
    }
}

fn claim_template(template: Field) {
    template.at("metadata").template_metadata();
    crate::storage::claim::validate_spec(template.at("spec"));
}

fn mode(mode: Field) {
    mode.must((0..=0o777).contains(&mode.int()), "must be a number between 0 and 0777 (octal), both inclusive");
}

fn file_path(path: Field) {
    path.required().descending_path();
    path.must(!path.text().starts_with("..") || path.text().starts_with("../"), "must not start with '..'");
}

fn key_to_path(item: Field) {
    item.needs(&["key"]);
    file_path(item.at("path"));
    mode(item.at("mode"));
}

fn downward_file(file: Field) {
    file_path(file.at("path"));
    match (file.given("fieldRef"), file.given("resourceFieldRef")) {
        (Some(field), other) => {
            env::field_ref(field, env::FILE_FIELDS);
            other.inspect(|_| {
                file.invalid_as("resource", "fieldRef and resourceFieldRef can not be specified simultaneously")
            });
        }
        (None, Some(resource)) => env::resource_ref(resource, true),
        (None, None) => file.missing("one of fieldRef and resourceFieldRef is required"),
    }
    mode(file.at("mode"));
}

fn projected(volume: Field) {
    mode(volume.at("defaultMode"));
    let mut paths = Seen::default();
    volume.at("sources").each(|projection| {
        for (kind, _) in projection.value.entries() {
            let source = projection.at(kind);
            match kind {
                "serviceAccountToken" => {
                    source.at("expirationSeconds").token_lifetime();
                    file_path(volume.at("path").holding(&source.value["path"]));
                }
                "downwardAPI" => {
                    source.value["items"].items().iter().for_each(|file| downward_file(source.holding(file)))
                }
                _ => {
                    source.needs(&["name"]);
                    source.at("items").each(key_to_path);
                }
            }
            for path in source.value["items"].items().iter().map(|item| item["path"].text()) {
                if !path.is_empty() && !paths.insert(path) {
                    volume.invalid_as(source.value["name"].as_str().unwrap_or(path), "conflicting duplicate paths");
                }
            }
        }
        if projection.count() > 1 {
            projection.forbidden("may not specify more than 1 volume type per source");
        }
    });
}

/// For a pod with no ServiceAccount.
pub(super) fn refuse_tokens(volumes: Field) {
    volumes.each(|volume| {
        let sources = volume.at("projected.sources");
        sources.each(|source| {
            source.at("serviceAccountToken").absent("must not be specified when serviceAccountName is not set")
        });
    });
}
