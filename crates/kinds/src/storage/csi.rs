//! What CSI drivers say of themselves, their nodes, their capacity and their attachments.

use crate::prelude::*;

pub(crate) static DRIVERS: Row = Row {
    habits: Habits { update_needs_version: true, ..super::RETURNED_ON_DELETE },
    // Unlike other kinds, it has no generation until it first changes.
    prepare: |driver, write| {
        if let Some(old) = write.old.filter(|old| old["spec"] != driver["spec"]) {
            driver.put("metadata.generation", old.at("metadata.generation").int().saturating_add(1));
        }
    },
    defaults: |driver| {
        let spec = driver.place("spec");
        spec.fill("attachRequired", true);
        ["podInfoOnMount", "storageCapacity", "requiresRepublish", "seLinuxMount"]
            .iter()
            .for_each(|flag| spec.fill(flag, false));
        spec.fill("fsGroupPolicy", "ReadWriteOnceWithFSType");
        spec.fill("volumeLifecycleModes", json!(["Persistent"]));
    },
    validate: |driver, _| validate_driver(driver.at("spec")),
    validate_change: |driver, old| driver.immutable(old, &["spec.attachRequired", "spec.volumeLifecycleModes"]),
    cells: &[
        NAME,
        Cell::new("AttachRequired", Flag("spec.attachRequired")),
        Cell::new("PodInfoOnMount", Flag("spec.podInfoOnMount")),
        Cell::new("StorageCapacity", Flag("spec.storageCapacity")),
        Cell::new("TokenRequests", With(audiences)),
        Cell::new("RequiresRepublish", Flag("spec.requiresRepublish")),
        Cell::new("Modes", With(|driver| or_none(joined(driver.at("spec.volumeLifecycleModes").texts(), ",")))),
        AGE,
    ],
    ..Row::of(resource::CSI_DRIVERS)
};

pub(crate) static NODES: Row = Row {
    habits: Habits { update_needs_version: true, ..super::RETURNED_ON_DELETE },
    validate: |node, _| node_drivers(node.at("spec.drivers")),
    validate_change: |node, old| {
        let (drivers, former) = (node.at("spec.drivers"), by_name(old.at("spec.drivers")));
        drivers.each(|driver| {
            let was = former(driver.at("name").text());
            if was.is_set() && ["nodeID", "topologyKeys"].iter().any(|field| driver.value[field] != was[field]) {
                drivers.invalid("field is immutable");
            }
        });
    },
    cells: &[NAME, Cell::new("Drivers", Count("spec.drivers")), AGE],
    ..Row::of(resource::CSI_NODES)
};

pub(crate) static CAPACITIES: Row = Row {
    habits: Habits { update_needs_version: true, ..Habits::USUAL },
    validate: |capacity, _| {
        capacity.at("nodeTopology").label_selector();
        capacity.at("storageClassName").is(Subdomain);
        capacity.counts(&["capacity"]);
    },
    validate_change: |capacity, old| capacity.immutable(old, &["nodeTopology", "storageClassName"]),
    ..Row::of(resource::CSI_STORAGE_CAPACITIES)
};

pub(crate) static ATTACHMENTS: Row = Row {
    habits: Habits { status_ignores: &["metadata", "spec"], ..super::RETURNED_ON_DELETE },
    validate: |attachment, _| validate_attachment(attachment.at("spec")),
    validate_change: |attachment, old| attachment.immutable(old, &["spec"]),
    cells: &[
        NAME,
        Cell::new("Attacher", Text("spec.attacher")).formatted("name"),
        Cell::new("PV", Text("spec.source.persistentVolumeName")),
        Cell::new("Node", Text("spec.nodeName")),
        Cell::new("Attached", Flag("status.attached")),
        AGE,
    ],
    ..Row::with_status(resource::VOLUME_ATTACHMENTS, r#"{"attached":false}"#)
};

fn validate_driver(spec: Field) {
    spec.at("fsGroupPolicy").one_of(&["File", "None", "ReadWriteOnceWithFSType"]);
    let period = spec.at("nodeAllocatableUpdatePeriodSeconds");
    period.must(period.int() >= 10, "must be greater than or equal to 10 seconds");
    let mut audiences = Seen::default();
    spec.at("tokenRequests").each(|request| {
        request.at("audience").unique(&mut audiences);
        request.at("expirationSeconds").token_lifetime();
    });
    let modes = spec.at("volumeLifecycleModes");
    modes.value.items().iter().for_each(|mode| _ = modes.holding(mode).one_of(&["Persistent", "Ephemeral"]));
}

fn node_drivers(drivers: Field) {
    let mut names = Seen::default();
    drivers.each(|driver| {
        driver.at("name").unique(&mut names).driver_name();
        let id = driver.at("nodeID").required();
        id.must(id.text().len() <= 256, "must be 256 characters or less");
        driver.counts(&["allocatable.count"]);
        let mut keys = Seen::default();
        driver.value["topologyKeys"]
            .items()
            .iter()
            .for_each(|key| _ = driver.holding(key).unique(&mut keys).is(Qualified));
    });
}

fn validate_attachment(spec: Field) {
    spec.at("attacher").driver_name();
    let source = spec.at("source");
    match source.count() {
        0 => source.missing("must specify exactly one of inlineVolumeSpec and persistentVolumeName"),
        1 => {
            _ = source
                .at("persistentVolumeName")
                .then(|name| _ = name.required_with("must specify non empty persistentVolumeName").is(Subdomain))
        }
        _ => source.forbidden("must specify exactly one of inlineVolumeSpec and persistentVolumeName"),
    }
    spec.at("nodeName").is(Subdomain);
}

fn audiences(driver: &Value) -> String {
    match driver.at("spec.tokenRequests").items() {
        [] => UNSET.into(),
        requests => joined(requests.iter().map(|request| request["audience"].text()), ","),
    }
}
