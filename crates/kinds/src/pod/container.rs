//! Validation of a pod's three lists of containers.

use std::collections::BTreeMap;

use super::{PROBES, env, probe, resources, security};
use crate::prelude::*;

const NOT_FOR_EPHEMERAL: &str = "cannot be set for an Ephemeral Container";

/// What a container may refer to.
pub(super) struct Surroundings<'v> {
    pub spec: &'v Value,
    pub volumes: BTreeMap<&'v str, &'v Value>,
    pub claims: Seen<&'v str>,
}

pub(super) fn validate_all(spec: Field, around: &Surroundings) {
    let mut names = Seen::default();
    let containers = spec.at("containers").required().each(|container| {
        common(container, around);
        container.at("name").unique(&mut names);
        probe::of_container(container, around.spec);
    });
    host_ports(containers.items());
    warn_of_repeated_ports(containers);
    spec.at("initContainers").each(|container| {
        common(container, around);
        container.at("name").optional().unique(&mut names);
        host_ports([container].into_iter());
        if container.has("restartPolicy") {
            return probe::of_container(container, around.spec);
        }
        for field in ["lifecycle"].into_iter().chain(PROBES) {
            container.at(field).absent("may not be set for init containers without restartPolicy=Always");
        }
    });
    let Some(ephemeral) = spec.given("ephemeralContainers") else { return };
    let targets = names.clone();
    ephemeral.each(|container| {
        common(container, around);
        container.at("name").unique(&mut names);
        container.given("targetContainerName").filter(|name| !targets.contains(name.text())).inspect(Field::not_found);
        for field in ["ports", "resources", "resizePolicy"] {
            container.at(field).optional().absent(NOT_FOR_EPHEMERAL);
        }
        for field in ["lifecycle"].into_iter().chain(PROBES) {
            container.at(field).absent(NOT_FOR_EPHEMERAL);
        }
        container.at("volumeMounts").each(|mount| {
            mount.at("subPath").absent(NOT_FOR_EPHEMERAL);
            mount.at("subPathExpr").absent(NOT_FOR_EPHEMERAL);
        });
    });
}

fn common(container: Field, around: &Surroundings) {
    container.at("name").required().is(Label);
    container.at("image").required();
    container.at("terminationMessagePolicy").one_of(&["File", "FallbackToLogsOnError"]);
    ports(container.at("ports"));
    env::validate(container);
    mounts(container, around);
    container.at("volumeDevices").then(|list| devices(list, &container.value["volumeMounts"], around));
    container.at("imagePullPolicy").one_of(&["Always", "IfNotPresent", "Never"]);
    resources::of_container(container.at("resources"), &around.claims);
    container.at("resizePolicy").then(|policies| resize_policy(policies, around.spec));
    container.at("securityContext").then(|context| security::of_container(context, around.spec));
}

fn ports(ports: Field) {
    let mut names = Seen::default();
    ports.each(|port| {
        let name = port.at("name").is(PortName);
        if PortName.accepts(name.text()) {
            name.unique(&mut names);
        }
        let number = port.at("containerPort");
        if number.int() == 0 {
            number.missing("")
        } else {
            _ = number.port()
        }
        port.at("hostPort").port();
        port.at("protocol").one_of(PROTOCOLS);
    });
}

fn host_ports<'v, 'p>(containers: impl Iterator<Item = Field<'v, 'p>>)
where
    'v: 'p,
{
    let mut taken = Seen::default();
    for container in containers {
        for port in container.at("ports").items().filter(|port| port.has("hostPort")) {
            let [protocol, ip, number] = ["protocol", "hostIP", "hostPort"].map(|field| port.value[field].plain_text());
            let address = format!("{protocol}/{ip}/{number}");
            if !taken.insert(address.clone()) {
                port.at("hostPort").duplicate(address);
            }
        }
    }
}

fn warn_of_repeated_ports(containers: Field) {
    let (mut numbers, mut names) = (BTreeMap::new(), BTreeMap::new());
    for (outer, container) in containers.items().enumerate() {
        for (inner, port) in container.at("ports").items().enumerate() {
            let path = |(outer, inner)| format!("{containers}[{outer}].ports[{inner}]");
            let at = |field| &port.value[field];
            let (number, on_host) =
                ((at("containerPort").int(), at("protocol").text()), (at("hostPort").int(), at("hostIP").text()));
            match numbers.insert(number, ((outer, inner), on_host)) {
                Some((first, other)) if other == on_host => {
                    port.warn(format_args!("duplicate port definition with {}", path(first)))
                }
                Some((first, (other, _))) if other == 0 || on_host.0 == 0 => {
                    port.warn(format_args!("overlapping port definition with {}", path(first)))
                }
                _ => {}
            }
            if let Some(name) = at("name").as_str()
                && let Some(first) = names.insert(name, (outer, inner))
            {
                port.warn(format_args!(
                    "duplicate port name {name:?} with {}, services and probes that select ports by name will use {0}",
                    path(first)
                ));
            }
            if at("hostIP").is_set() && at("hostPort").is_null() {
                port.warn(format_args!("hostIP set without hostPort: {}", port.value));
            }
        }
    }
}

/// The values that one field has in a list.
fn all_of<'v>(list: &'v Value, field: &str) -> Seen<&'v str> {
    list.items().iter().map(|item| item[field].text()).collect()
}

fn mounts(container: Field, around: &Surroundings) {
    let Some(list) = container.given("volumeMounts") else { return };
    let devices = &container.value["volumeDevices"];
    let (device_names, device_paths, mut paths) =
        (all_of(devices, "name"), all_of(devices, "devicePath"), Seen::default());
    list.each(|mount| {
        let (name, path) = (mount.at("name"), mount.at("mountPath"));
        name.required();
        if !around.volumes.contains_key(name.text()) {
            name.not_found();
        }
        path.required();
        path.must(paths.insert(path.text()), "must be unique");
        name.must(!device_names.contains(name.text()), "must not already exist in volumeDevices");
        path.must(!device_paths.contains(path.text()), "must not already exist as a path in volumeDevices");
        if mount.count() > 2 {
            mount_options(mount, list.holding(mount.value), container.at("securityContext.privileged").flag());
        }
    });
}

/// Upstream reports most of these at `unindexed`, the path of the list.
fn mount_options(mount: Field, unindexed: Field, privileged: bool) {
    unindexed.at("subPath").descending_path();
    mount.at("subPathExpr").must(!mount.has("subPath"), "subPathExpr and subPath are mutually exclusive");
    unindexed.at("subPathExpr").descending_path();
    let propagation = unindexed.at("mountPropagation").one_of(&["Bidirectional", "HostToContainer", "None"]);
    if propagation.text() == "Bidirectional" && !privileged {
        propagation.forbidden("Bidirectional mount propagation is available only to privileged containers");
    }
    let recursive = unindexed.at("recursiveReadOnly").one_of(&["Disabled", "Enabled", "IfPossible"]);
    if matches!(recursive.text(), "Enabled" | "IfPossible") {
        if !mount.at("readOnly").flag() {
            recursive.forbidden("may only be specified when readOnly is true");
        }
        if propagation.is_set() && propagation.text() != "None" {
            recursive.forbidden("may only be specified when mountPropagation is None or not specified");
        }
    }
}

fn devices(list: Field, mounts: &Value, around: &Surroundings) {
    let (mount_names, mount_paths) = (all_of(mounts, "name"), all_of(mounts, "mountPath"));
    let (mut names, mut paths) = (Seen::default(), Seen::default());
    list.each(|device| {
        let (name, path) = (device.at("name"), device.at("devicePath"));
        name.required();
        name.must(names.insert(name.text()), "must be unique");
        match around.volumes.get(name.text()) {
            Some(volume) => {
                let is_claim = volume["persistentVolumeClaim"].is_set() || volume["ephemeral"].is_set();
                name.must(
                    is_claim,
                    "can only use volume source type of PersistentVolumeClaim or Ephemeral for block mode",
                );
            }
            None => name.not_found(),
        }
        path.required();
        path.must(paths.insert(path.text()), "must be unique")
            .must(path.text().split('/').all(|step| step != ".."), "can not contain backsteps ('..')");
        name.must(!mount_names.contains(name.text()), "must not already exist in volumeMounts");
        path.must(!mount_paths.contains(path.text()), "must not already exist as a path in volumeMounts");
    });
}

fn resize_policy(policies: Field, spec: &Value) {
    let mut resources = Seen::default();
    policies.each(|policy| {
        let [resource, restart] = ["resourceName", "restartPolicy"].map(|field| policies.holding(&policy.value[field]));
        policy.holding(resource.value).unique(&mut resources);
        resource.required().one_of(&["cpu", "memory"]);
        restart.required().one_of(&["NotRequired", "RestartContainer"]);
        let may_restart = spec["restartPolicy"] != "Never";
        restart.must(
            may_restart || restart.text() == "NotRequired",
            "must be 'NotRequired' when `restartPolicy` is 'Never'",
        );
    });
}
