//! Reads the parts of objects that many rules need.

use coracle_model::json::Read;
use coracle_model::{ObjectKey, Selector, Time};
use serde::Deserialize;
use serde_json::Value;

pub(crate) fn name(object: &Value) -> &str {
    object.at("metadata.name").text()
}

pub(crate) fn namespace(object: &Value) -> &str {
    object.at("metadata.namespace").text()
}

pub(crate) fn uid(object: &Value) -> &str {
    object.at("metadata.uid").text()
}

pub(crate) fn key(object: &Value) -> ObjectKey {
    ObjectKey::new(namespace(object), name(object))
}

pub(crate) fn created(object: &Value) -> Option<Time> {
    object.at("metadata.creationTimestamp").time()
}

pub(crate) fn is_deleting(object: &Value) -> bool {
    object.at("metadata.deletionTimestamp").is_set()
}

pub(crate) fn is_finished(pod: &Value) -> bool {
    matches!(pod.at("status.phase").text(), "Succeeded" | "Failed")
}

pub(crate) fn is_active(pod: &Value) -> bool {
    !is_deleting(pod) && !is_finished(pod)
}

pub(crate) fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    object.at("status.conditions").find("type", kind)
}

pub(crate) fn holds(object: &Value, kind: &str) -> bool {
    condition(object, kind)["status"] == "True"
}

pub(crate) fn controller(object: &Value) -> Option<&Value> {
    object.at("metadata.ownerReferences").items().iter().find(|owner| owner["controller"].flag())
}

pub(crate) fn is_controlled_by(object: &Value, owner: &Value) -> bool {
    controller(object).is_some_and(|reference| reference["uid"] == uid(owner))
}

pub(crate) fn selects(selector: &Selector, labels: &Value) -> bool {
    selector.matches_with(|key| labels[key].as_str())
}

/// `deployment/web`.
pub(crate) fn title(object: &Value) -> String {
    format!("{}/{}", object["kind"].text().to_lowercase(), name(object))
}

/// Where a workload keeps its pods' metadata and spec. Empty for a pod.
pub(crate) fn template_path(workload: &Value) -> &'static str {
    match workload["kind"].text() {
        "Pod" => "",
        "CronJob" => "spec.jobTemplate.spec.template",
        _ => "spec.template",
    }
}

pub(crate) fn template(workload: &Value) -> &Value {
    match template_path(workload) {
        "" => workload,
        path => workload.at(path),
    }
}

/// The labels that a workload gives its pods.
pub(crate) fn pod_labels(workload: &Value) -> &Value {
    template(workload).at("metadata.labels")
}

/// Of a Deployment's ReplicaSet.
pub(crate) fn revision(set: &Value) -> Option<u64> {
    set.at("metadata.annotations")["deployment.kubernetes.io/revision"].text().parse().ok()
}

pub(crate) fn ready_endpoints(slice: &Value) -> usize {
    slice["endpoints"].items().iter().filter(|endpoint| endpoint.at("conditions.ready") != false).count()
}

/// Reads an object as one of the model's views.
pub(crate) fn view<'a, T: Deserialize<'a>>(object: &'a Value) -> Option<T> {
    T::deserialize(object).ok()
}
