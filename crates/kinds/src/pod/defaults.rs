//! The defaults of a pod and of a pod template.

use coracle_model::resources::{PodResources, is_huge_pages};

use super::{CONTAINER_LISTS, DECLARED_LISTS};
use crate::check::is_lowercase_word;
use crate::prelude::*;

const FILE_MODE: i64 = 0o644;

/// The text fields of volume sources that have a default.
const SOURCE_DEFAULTS: &[(&str, &[(&str, &str)])] = &[
    ("hostPath", &[("type", "")]),
    ("iscsi", &[("iscsiInterface", "default")]),
    ("rbd", &[("pool", "rbd"), ("user", "admin"), ("keyring", "/etc/ceph/keyring")]),
    ("azureDisk", &[("cachingMode", "ReadWrite"), ("kind", "Shared"), ("fsType", "ext4")]),
    ("scaleIO", &[("storageMode", "ThinProvisioned"), ("fsType", "xfs")]),
];

pub(super) fn pod(pod: &mut Value) {
    let pod_spec = pod.place("spec");
    spec(pod_spec);
    pod_spec.fill("enableServiceLinks", true);
    if pod_spec["terminationGracePeriodSeconds"].int() < 0 {
        pod_spec.put("terminationGracePeriodSeconds", 1);
    }
    let on_host = pod_spec["hostNetwork"].flag();
    for list in DECLARED_LISTS {
        for container in pod_spec.items_mut(list) {
            if let Some(resources) = container.at_mut("resources") {
                request_limits(resources);
            }
            for port in container.items_mut("ports").iter_mut().filter(|_| on_host) {
                port.fill("hostPort", port["containerPort"].as_i64().filter(|number| *number != 0));
            }
        }
    }
    if !pod_spec.at("resources.limits").is_blank() || !pod_spec.at("resources.requests").is_blank() {
        whole_pod_resources(pod_spec);
    }
    if let Some(status) = pod.at_mut("status") {
        addresses(status);
    }
}

/// `podIP` is the first of `podIPs`, and wins if they differ.
fn addresses(status: &mut Value) {
    if status["podIP"].is_null() {
        status.put("podIP", status["podIPs"][0]["ip"].clone());
    } else if status["podIP"] != status["podIPs"][0]["ip"] {
        status.put("podIPs", json!([{"ip": status["podIP"]}]));
    }
}

fn request_limits(resources: &mut Value) {
    let unrequested = resources["limits"].entries().filter(|(name, _)| resources["requests"][name].is_null());
    let unrequested: Vec<_> = unrequested.map(|(name, limit)| (name.to_owned(), limit.clone())).collect();
    if !unrequested.is_empty() {
        resources.place("requests").map_mut().extend(unrequested);
    }
}

/// A pod with limits of its own requests what its containers do, or else those limits.
fn whole_pod_resources(spec: &mut Value) {
    let containers = PodResources::from_spec(spec);
    let resources = spec.place("resources");
    for (name, limit) in containers.peak(|each| &each.limits).iter().filter(|(name, _)| is_huge_pages(name)) {
        if resources["requests"][name].is_null() {
            resources.place("limits").map_mut().entry(name).or_insert(json!(limit));
        }
    }
    if resources["limits"].is_blank() {
        return;
    }
    for (name, request) in
        containers.peak(|each| &each.requests).iter().filter(|(name, _)| matches!(*name, "cpu" | "memory"))
    {
        resources.place("requests").fill(name, json!(request));
    }
    for (name, limit) in
        resources["limits"].clone().entries().filter(|(name, _)| super::resources::suits_whole_pod(name))
    {
        resources.place("requests").map_mut().entry(name).or_insert(limit.clone());
    }
}

pub(super) fn spec(spec: &mut Value) {
    spec.fill("dnsPolicy", "ClusterFirst");
    spec.fill("restartPolicy", "Always");
    spec.fill("schedulerName", "default-scheduler");
    spec.fill("securityContext", json!({}));
    spec.fill("terminationGracePeriodSeconds", 30);
    spec.fill("serviceAccountName", spec["serviceAccount"].clone());
    if spec["serviceAccount"] != spec["serviceAccountName"] {
        spec.put("serviceAccount", spec["serviceAccountName"].clone());
    }
    for list in CONTAINER_LISTS {
        spec.items_mut(list).iter_mut().for_each(container);
    }
    spec.items_mut("volumes").iter_mut().for_each(volume);
    round_amounts(spec, &["overhead", "resources.limits", "resources.requests"]);
}

fn container(container: &mut Value) {
    if container["imagePullPolicy"].is_null() {
        let policy = if means_latest(container["image"].text()) { "Always" } else { "IfNotPresent" };
        container.put("imagePullPolicy", policy);
    }
    container.fill("terminationMessagePath", "/dev/termination-log");
    container.fill("terminationMessagePolicy", "File");
    for (name, value) in container.map_mut() {
        match (name.as_str(), value) {
            ("ports", Value::Array(ports)) => ports.iter_mut().for_each(|port| port.fill("protocol", "TCP")),
            ("env", Value::Array(env)) => {
                env.iter_mut().filter_map(|each| each.at_mut("valueFrom")).for_each(field_source)
            }
            ("resources", resources) => round_amounts(resources, &["limits", "requests"]),
            ("livenessProbe" | "readinessProbe" | "startupProbe", probe) => {
                for (field, usual) in
                    [("timeoutSeconds", 1), ("periodSeconds", 10), ("successThreshold", 1), ("failureThreshold", 3)]
                {
                    probe.fill(field, usual);
                }
                handler(probe);
            }
            ("lifecycle", hooks) => hooks.map_mut().values_mut().for_each(handler),
            _ => {}
        }
    }
}

/// Whether a well-formed image name has the tag `latest`, or neither tag nor digest.
fn means_latest(image: &str) -> bool {
    let (named, digest) = image.split_once('@').map_or((image, None), |(named, digest)| (named, Some(digest)));
    let (repository, tag) = match named.rsplit_once(':') {
        Some((repository, tag)) if !tag.contains('/') => (repository, Some(tag)),
        _ => (named, None),
    };
    let is_host = |first: &str| first.contains(['.', ':']) || first.contains(char::is_uppercase);
    let path = repository.split_once('/').filter(|(first, _)| is_host(first)).map_or(repository, |(_, path)| path);
    let is_step = |step: &str| {
        is_lowercase_word(step, b"._-")
            && !["..", "._", "_.", ".-", "-.", "-_", "_-", "___"].iter().any(|pair| step.contains(pair))
    };
    tag.map_or(digest.is_none(), |tag| tag == "latest")
        && path.split('/').all(is_step)
        && image.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-:/@[]+".contains(&byte))
}

fn handler(handler: &mut Value) {
    if let Some(http) = handler.at_mut("httpGet") {
        http.fill("path", "/");
        http.fill("scheme", "HTTP");
    }
    if let Some(grpc) = handler.at_mut("grpc") {
        grpc.fill("service", "");
    }
}

fn field_source(source: &mut Value) {
    if let Some(field) = source.at_mut("fieldRef") {
        field.fill("apiVersion", "v1");
    }
}

fn volume(volume: &mut Value) {
    if volume.entries().all(|(name, _)| name == "name") {
        volume.put("emptyDir", json!({}));
    }
    for (name, source) in volume.map_mut() {
        if matches!(name.as_str(), "secret" | "configMap" | "downwardAPI" | "projected") {
            source.fill("defaultMode", FILE_MODE);
            source.items_mut("items").iter_mut().for_each(field_source);
            for projection in source.items_mut("sources") {
                projection.items_mut("downwardAPI.items").iter_mut().for_each(field_source);
                if let Some(token) = projection.at_mut("serviceAccountToken") {
                    token.fill("expirationSeconds", 3600);
                }
            }
        } else if let Some(claim) = source.at_mut("volumeClaimTemplate.spec") {
            crate::storage::claim::spec_defaults(claim);
        }
    }
    source_defaults(volume);
}

/// For a pod's volume or a PersistentVolume's spec.
pub(crate) fn source_defaults(holder: &mut Value) {
    for (name, source) in holder.map_mut() {
        let fields = SOURCE_DEFAULTS.iter().filter(|(known, _)| known == name).flat_map(|(_, fields)| *fields);
        fields.for_each(|(field, usual)| source.fill(field, *usual));
        if name == "azureDisk" {
            source.fill("readOnly", false);
        }
    }
}

/// Rounds the quantities in each of these maps up to thousandths.
pub(crate) fn round_amounts(holder: &mut Value, maps: &[&str]) {
    for path in maps {
        for amount in holder.at_mut(path).and_then(Value::as_object_mut).into_iter().flat_map(|map| map.values_mut()) {
            // In canonical form, only these can be finer than a thousandth.
            let may_be_finer = amount.text().ends_with(['u', 'n']) || amount.text().contains("e-");
            if let Some(exact) = may_be_finer.then(|| amount.quantity()).flatten() {
                *amount = json!(Quantity::from_nanos(i128::from(exact.milli()) * 1_000_000, exact.format()));
            }
        }
    }
}
