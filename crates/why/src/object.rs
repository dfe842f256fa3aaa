//! Reads the parts that all objects share.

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
    controller(object).is_some_and(|reference| reference["uid"] == owner["metadata"]["uid"])
}

pub(crate) fn selects(selector: &Selector, labels: &Value) -> bool {
    selector.matches_with(|key| labels[key].as_str())
}

/// Reads an object as one of the model's views.
pub(crate) fn view<'a, T: Deserialize<'a>>(object: &'a Value) -> Option<T> {
    T::deserialize(object).ok()
}
