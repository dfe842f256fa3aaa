//! Reads and writes the fields that every object has. No write panics on a value of the wrong type.

use coracle_model::json::{Edit, Read};
use serde_json::{Map, Value};

pub(crate) fn meta<'a>(object: &'a Value, field: &str) -> &'a str {
    object.at("metadata").at(field).text()
}

/// The object under `key`, which is made if it is not there.
pub(crate) fn section<'a>(object: &'a mut Value, key: &str) -> &'a mut Map<String, Value> {
    object.place(key).map_mut()
}

pub(crate) fn set_meta(object: &mut Value, field: &str, value: impl Into<Value>) {
    section(object, "metadata").insert(field.into(), value.into());
}

pub(crate) fn take_meta(object: &mut Value, field: &str) -> Option<Value> {
    object.at_mut("metadata")?.as_object_mut()?.remove(field)
}

/// Sets a condition in `status`, in place of the one of its type.
pub(crate) fn set_condition(object: &mut Value, condition: Value) {
    let mut conditions = object.at("status.conditions").items().to_vec();
    match conditions.iter_mut().find(|known| known["type"] == condition["type"]) {
        Some(known) => *known = condition,
        None => conditions.push(condition),
    }
    section(object, "status").insert("conditions".into(), conditions.into());
}

pub(crate) fn has_true_condition(object: &Value, kind: &str) -> bool {
    object.at("status.conditions").items().iter().any(|known| known["type"] == kind && known["status"] == "True")
}
