//! Reads and writes the fields that every object has. No write panics on a value of the wrong type.

use serde_json::{Map, Value};

/// A string, or empty if it is anything else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list, or empty if it is anything else.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn meta<'a>(object: &'a Value, field: &str) -> &'a str {
    text(&object["metadata"][field])
}

/// `value` as an object, which it becomes if it is anything else.
pub(crate) fn map(value: &mut Value) -> &mut Map<String, Value> {
    match value {
        Value::Object(map) => map,
        other => {
            *other = Value::Object(Map::new());
            map(other)
        }
    }
}

/// The object under `key`, which is made if it is not there.
pub(crate) fn section<'a>(object: &'a mut Value, key: &str) -> &'a mut Map<String, Value> {
    map(map(object).entry(key).or_insert(Value::Null))
}

pub(crate) fn set_meta(object: &mut Value, field: &str, value: impl Into<Value>) {
    section(object, "metadata").insert(field.into(), value.into());
}

pub(crate) fn take_meta(object: &mut Value, field: &str) -> Option<Value> {
    object.get_mut("metadata")?.as_object_mut()?.remove(field)
}

/// Sets a condition in `status`, in place of the one of its type.
pub(crate) fn set_condition(object: &mut Value, condition: Value) {
    let mut conditions = items(&object["status"]["conditions"]).to_vec();
    match conditions.iter_mut().find(|known| known["type"] == condition["type"]) {
        Some(known) => *known = condition,
        None => conditions.push(condition),
    }
    section(object, "status").insert("conditions".into(), conditions.into());
}

pub(crate) fn has_true_condition(object: &Value, kind: &str) -> bool {
    items(&object["status"]["conditions"]).iter().any(|known| known["type"] == kind && known["status"] == "True")
}
