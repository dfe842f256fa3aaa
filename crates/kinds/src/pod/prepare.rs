//! What the server sets on a pod, and what each of its endpoints may change.

use coracle_model::resources::PodResources;

use super::security::APPARMOR_PREFIX;
use super::{CONTAINER_LISTS, DECLARED_LISTS};
use crate::prelude::*;

pub(super) fn pod(pod: &mut Value, write: &Write) {
    let Some(old) = write.old else { return created(pod, write.now) };
    match write.part {
        Part::Status => pod.fill("status.qosClass", old.at("status.qosClass").clone()),
        Part::EphemeralContainers => {
            let containers = pod.remove("spec.ephemeralContainers");
            restore(pod, old);
            pod.put("spec.ephemeralContainers", containers);
        }
        Part::Resize => resize(pod, old),
        _ => {}
    }
    if write.part != Part::Status {
        drop_unreleased_fields(pod.place("spec"));
    }
}

fn restore(pod: &mut Value, old: &Value) {
    pod.copy_from(old, "spec");
    for field in ["labels", "annotations", "finalizers", "ownerReferences"] {
        pod.place("metadata").copy_from(&old["metadata"], field);
    }
}

/// Keeps only the containers' resources. A changed list of containers stays, for validation to refuse.
fn resize(pod: &mut Value, old: &Value) {
    let mut sent = pod.remove("spec");
    restore(pod, old);
    let spec = pod.place("spec");
    spec.copy_from(&sent, "resources");
    for list in DECLARED_LISTS {
        if sent[list].items().len() != spec[list].items().len() {
            spec.put(list, sent.remove(list));
        }
        for (container, wanted) in spec.items_mut(list).iter_mut().zip(sent[list].items()) {
            ["name", "resources", "resizePolicy"].iter().for_each(|field| container.copy_from(wanted, field));
        }
    }
}

fn created(pod: &mut Value, now: Time) {
    let mut spec = pod.remove("spec");
    drop_unreleased_fields(&mut spec);
    let mut status = json!({"phase": "Pending", "qosClass": PodResources::from_spec(&spec).qos()});
    if spec["schedulingGates"].is_set() {
        let gated = json!({
            "type": "PodScheduled", "status": "False", "reason": "SchedulingGated",
            "message": "Scheduling is blocked due to non-empty scheduling gates",
            "lastProbeTime": null, "lastTransitionTime": now,
        });
        status.append("conditions", gated);
    }
    let labels = pod.at("metadata.labels");
    spec.items_mut("topologySpreadConstraints").iter_mut().for_each(|term| select_own_labels(term, labels));
    for (_, affinity) in spec.at_mut("affinity").into_iter().flat_map(Value::map_mut) {
        affinity.items_mut(super::placement::REQUIRED).iter_mut().for_each(|term| select_own_labels(term, labels));
        let preferred = affinity.items_mut(super::placement::PREFERRED).iter_mut();
        preferred.filter_map(|each| each.at_mut("podAffinityTerm")).for_each(|term| select_own_labels(term, labels));
    }
    apparmor_from_annotations(&mut spec, pod.at("metadata.annotations"));
    pod.put("spec", spec);
    pod.put("status", status);
}

/// Turns `matchLabelKeys` and `mismatchLabelKeys` into requirements on the pod's own values.
fn select_own_labels(term: &mut Value, labels: &Value) {
    if term["labelSelector"].is_null() {
        return;
    }
    // A longer value is about to be refused, and must not be copied for each key first.
    let is_usable = |key: &&str| labels[*key].as_str().is_some_and(|value| value.len() <= LabelValue.longest());
    for (keys, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
        for key in term[keys].clone().texts().filter(is_usable) {
            term.append(
                "labelSelector.matchExpressions",
                json!({"key": key, "operator": operator, "values": [labels[key]]}),
            );
        }
    }
}

fn apparmor_from_annotations(spec: &mut Value, annotations: &Value) {
    if spec.at("os.name") == "windows" || !annotations.entries().any(|(key, _)| key.starts_with(APPARMOR_PREFIX)) {
        return;
    }
    let of_pod = spec.at("securityContext.appArmorProfile").clone();
    // A name that repeats is about to be refused, and its annotation must not be copied for each use first.
    let mut names = Seen::default();
    for list in CONTAINER_LISTS {
        for container in spec.items_mut(list).iter_mut().filter(|each| names.insert(each["name"].plain_text())) {
            let annotation = &annotations[format!("{APPARMOR_PREFIX}{}", container["name"].text())];
            let profile = super::security::apparmor_profile(annotation.text()).filter(|profile| *profile != of_pod);
            container.fill("securityContext.appArmorProfile", profile);
        }
    }
}

/// Drops the fields of features that upstream 1.34 leaves off by default, as it does.
pub(super) fn drop_unreleased_fields(spec: &mut Value) {
    spec.remove("hostnameOverride");
    let images = spec["volumes"].items().iter().filter(|volume| volume["image"].is_set());
    let images: Seen<_> = images.map(|volume| volume["name"].plain_text()).collect();
    let drop_images = |holder: &mut Value, list: &str| {
        if let Some(items) = holder.at_mut(list).and_then(Value::as_array_mut).filter(|_| !images.is_empty()) {
            items.retain(|item| !images.contains(item["name"].text()));
            if items.is_empty() {
                holder.remove(list);
            }
        }
    };
    drop_images(spec, "volumes");
    for volume in spec.items_mut("volumes") {
        for projection in volume.items_mut("projected.sources") {
            projection.remove("clusterTrustBundle");
            projection.remove("podCertificate");
        }
    }
    for list in CONTAINER_LISTS {
        for container in spec.items_mut(list) {
            drop_images(container, "volumeMounts");
            container.remove("restartPolicyRules");
            if list != "initContainers" || container["restartPolicy"] != "Always" {
                container.remove("restartPolicy");
            }
            if container.remove("lifecycle.stopSignal").is_set() && container["lifecycle"].is_blank() {
                container.remove("lifecycle");
            }
            container.items_mut("env").iter_mut().for_each(|variable| _ = variable.remove("valueFrom.fileKeyRef"));
        }
    }
}
