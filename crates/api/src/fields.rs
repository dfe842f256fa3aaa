//! Reads and writes the metadata and the conditions of any object.

use coracle_model::Time;
use coracle_model::json::{Edit, Read};
use serde_json::{Value, json};

pub(crate) fn meta<'a>(object: &'a Value, field: &str) -> &'a str {
    object.at("metadata").at(field).text()
}

pub(crate) fn set_meta(object: &mut Value, field: &str, value: impl Into<Value>) {
    object.place("metadata").map_mut().insert(field.into(), value.into());
}

/// A condition that has changed just now.
pub(crate) fn condition(kind: &str, holds: bool, reason: &str, message: &str) -> Value {
    let status = if holds { "True" } else { "False" };
    json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": Time::now()})
}

/// Null if there is none of this type.
pub(crate) fn condition_of<'a>(object: &'a Value, kind: &str) -> &'a Value {
    object.at("status.conditions").find("type", kind)
}

pub(crate) fn has_true_condition(object: &Value, kind: &str) -> bool {
    condition_of(object, kind)["status"] == "True"
}

/// Sets a condition in `status`, in place of the one of its type.
pub(crate) fn set_condition(object: &mut Value, condition: Value) {
    match object.items_mut("status.conditions").iter_mut().find(|known| known["type"] == condition["type"]) {
        Some(known) => *known = condition,
        None => object.append("status.conditions", condition),
    }
}
