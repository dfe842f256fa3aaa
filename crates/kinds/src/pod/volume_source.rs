//! Validation of the volume sources that pods and PersistentVolumes both have.

use crate::prelude::*;

const REQUIRED_FIELDS: &[(&str, &[&str])] = &[
    ("awsElasticBlockStore", &["volumeID"]),
    ("azureDisk", &["diskName", "diskURI"]),
    ("azureFile", &["secretName", "shareName"]),
    ("cephfs", &["monitors"]),
    ("cinder", &["volumeID"]),
    ("flexVolume", &["driver"]),
    ("glusterfs", &["endpoints", "path"]),
    ("hostPath", &["path"]),
    ("iscsi", &["targetPortal", "iqn"]),
    ("nfs", &["server", "path"]),
    ("photonPersistentDisk", &["pdID"]),
    ("portworxVolume", &["volumeID"]),
    ("quobyte", &["registry", "volume"]),
    ("rbd", &["monitors", "image"]),
    ("scaleIO", &["gateway", "system", "volumeName"]),
    ("storageos", &["volumeName"]),
    ("vsphereVolume", &["volumePath"]),
];

const RETIRED: &[(&str, &str)] = &[
    ("cephfs", "deprecated in v1.28, non-functional in v1.31+"),
    ("flocker", "deprecated in v1.22, support removal is planned in v1.26"),
    ("glusterfs", "deprecated in v1.25, non-functional in v1.26+"),
    ("photonPersistentDisk", "deprecated in v1.11, non-functional in v1.16+"),
    ("quobyte", "deprecated in v1.22, support removal is planned in v1.26"),
    ("rbd", "deprecated in v1.28, non-functional in v1.31+"),
    ("scaleIO", "deprecated in v1.16, non-functional in v1.22+"),
    ("storageos", "deprecated in v1.22, support removal is planned in v1.26"),
];

const HOST_PATH_TYPES: &[&str] =
    &["", "BlockDevice", "CharDevice", "Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket"];

pub(crate) fn shared_source(kind: &str, source: Field) {
    REQUIRED_FIELDS.iter().filter(|(name, _)| *name == kind).for_each(|(_, fields)| source.needs(fields));
    RETIRED.iter().filter(|(name, _)| *name == kind).for_each(|(_, notice)| source.warn(notice));
    let path = source.at("path").optional();
    match kind {
        "hostPath" if path.is_set() => {
            path.no_backsteps();
            source.at("type").one_of(HOST_PATH_TYPES);
        }
        "nfs" => _ = source.at("path").must(path.text().starts_with('/'), "must be an absolute path"),
        "gcePersistentDisk" => {
            let disk = source.named("persistentDisk");
            disk.needs(&["pdName"]);
            disk.at("partition").between(1, 255);
        }
        "awsElasticBlockStore" => _ = source.at("partition").between(1, 255),
        "iscsi" => iscsi(source),
        "fc" => fibre_channel(source),
        "flocker" => {
            match source.count_of(&["datasetName", "datasetUUID"]) {
                0 => source.missing("one of datasetName and datasetUUID is required"),
                1 => {}
                _ => source.invalid_as("resource", "datasetName and datasetUUID can not be specified simultaneously"),
            }
            let name = source.at("datasetName");
            name.must(!name.text().contains('/'), "must not contain '/'");
        }
        "flexVolume" => {
            for (key, option) in source.at("options").entries() {
                let domain = format!(".{}", key.split('/').next().unwrap_or_default().to_lowercase());
                if domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io") {
                    option.invalid_as(key, "kubernetes.io and k8s.io namespaces are reserved");
                }
            }
        }
        "azureDisk" => azure_disk(source),
        "quobyte" => {
            let registry = source.at("registry").optional();
            registry.must(
                registry.text().split(',').all(|pair| pair.contains(':')),
                "must be a host:port pair or multiple pairs separated by commas",
            );
        }
        "storageos" | "cinder" => {
            source.at("volumeName").is(Label);
            source.at("volumeNamespace").is(Label);
            source.at("secretRef").then(|secret| secret.needs(&["name"]));
        }
        _ => {}
    }
}

fn iscsi(source: Field) {
    for name in ["iqn", "initiatorName"].map(|field| source.at(field).optional()) {
        let text = name.text();
        let is_id =
            |length: usize| text.len() == 4 + length && text.bytes().skip(4).all(|byte| byte.is_ascii_alphanumeric());
        let well_formed = match text.get(..3) {
            Some("iqn") => text.starts_with("iqn.") && text.get(8..9) == Some("-") && text.contains(':'),
            Some("eui") => is_id(16),
            Some("naa") => is_id(32),
            _ => {
                name.must(false, "must be valid format starting with iqn, eui, or naa");
                continue;
            }
        };
        name.must(well_formed, "must be valid format");
    }
    source.at("lun").between(0, 255);
    if source.at("chapAuthDiscovery").flag() || source.at("chapAuthSession").flag() {
        source.at("secretRef").present("");
    }
}

fn fibre_channel(source: Field) {
    let targets = source.at("targetWWNs");
    if !source.has("wwids") {
        targets.required_with("must specify either targetWWNs or wwids, but not both");
    }
    targets.must(!source.has("wwids"), "targetWWNs and wwids can not be specified simultaneously");
    if targets.is_set() {
        source.at("lun").present("lun is required if targetWWNs is specified").between(0, 255);
    }
}

fn azure_disk(source: Field) {
    source.at("cachingMode").one_of(&["None", "ReadOnly", "ReadWrite"]);
    let (prefix, shape) = if source.at("kind").one_of(&["Dedicated", "Managed", "Shared"]).text() == "Managed" {
        (
            "/subscriptions/",
            "/subscriptions/{sub-id}/resourcegroups/{group-name}/providers/microsoft.compute/disks/{disk-id}",
        )
    } else {
        ("https://", "https://{account-name}.blob.core.windows.net/{container-name}/{disk-name}.vhd")
    };
    let uri = source.at("diskURI");
    if !uri.text().starts_with(prefix) {
        uri.unsupported(&[shape]);
    }
}
