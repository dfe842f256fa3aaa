//! Finding things in an object's lists.

use coracle_model::json::Read;
use serde_json::Value;

/// Whether the object's status has this condition, and it is true.
pub(crate) fn holds(object: &Value, condition: &str) -> bool {
    object.at("status.conditions").find("type", condition)["status"] == "True"
}

/// Finds a list's first item of a name, or null. For many look-ups, which would each search a list of any length.
pub(crate) fn by_name<'v>(list: &'v Value) -> impl Fn(&str) -> &'v Value {
    let items: foldhash::HashMap<_, _> = list.items().iter().rev().map(|item| (item["name"].text(), item)).collect();
    move |name| items.get(name).copied().unwrap_or(&Value::Null)
}
