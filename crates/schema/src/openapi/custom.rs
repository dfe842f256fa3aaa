//! The definitions of a custom kind and of its list.

use serde_json::{Map, Value, json};

use super::definitions::Definitions;
use super::{Dialect, Endpoint, group_version_kind};
use crate::codec::json;
use crate::extension::{EMBEDDED, KINDS, PRESERVES};
use crate::{Schema, table};

/// References to the kind and to its list.
pub(super) fn define(endpoint: &Endpoint, schema: &Schema, definitions: &mut Definitions) -> [Value; 2] {
    let Endpoint { group, version, api_version, kind, list_kind, .. } = endpoint;
    let name = |kind: &str| format!("{}.{version}.{kind}", group.rsplit('.').collect::<Vec<_>>().join("."));
    let mut definition = json::parse(&schema.node().source).ok().filter(Value::is_object).unwrap_or_else(|| json!({}));
    adapt(&mut definition, true, definitions);
    definition["type"] = "object".into();
    definition[KINDS] = json!([group_version_kind(api_version, kind)]);
    let object = definitions.define(name(kind), &definition);

    let mut list = json!({
        "type": "object",
        "description": format!("{list_kind} is a list of {kind}"),
        "required": ["items"],
        "properties": {"items": {"type": "array", "items": object}},
        KINDS: [group_version_kind(api_version, list_kind)],
    });
    add_header(&mut list, "ListMeta", definitions);
    [object, definitions.define(name(list_kind), &list)]
}

fn add_header(definition: &mut Value, metadata: &str, definitions: &mut Definitions) {
    let metadata = definitions.mention(&table::meta(metadata));
    let text = json!({"type": "string"});
    for (name, mention) in [("apiVersion", text.clone()), ("kind", text), ("metadata", metadata)] {
        // Every kind describes these three alike.
        let description = definitions.description(&format!("io.k8s.api.core.v1.Pod.{name}"));
        let notes = Vec::from_iter(description.map(|text| ("description".to_owned(), text.into())));
        definition["properties"][name] = definitions.annotate(mention, notes);
    }
}

fn adapt(schema: &mut Value, is_root: bool, definitions: &mut Definitions) {
    let is_open = schema[PRESERVES] == true;
    let Some(keywords) = schema.as_object_mut() else { return };
    if definitions.dialect == Dialect::V2 {
        loosen(keywords, is_open);
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                properties.values_mut().for_each(|property| adapt(property, false, definitions));
            }
            ("items" | "additionalProperties", inner) => adapt(inner, false, definitions),
            _ => {}
        }
    }
    let is_resource = is_root || schema[EMBEDDED] == true;
    if is_resource && !(is_open && definitions.dialect == Dialect::V2) {
        add_header(schema, "ObjectMeta", definitions);
    }
}

/// Drops what version 2 cannot say, so that a client that checks by it refuses nothing valid.
fn loosen(keywords: &mut Map<String, Value>, is_open: bool) {
    let is_nullable = |schema: &Value| schema["nullable"] == true;
    let is_untyped = is_open || keywords.get("nullable") == Some(&Value::Bool(true));
    if let Some(Value::Array(mut required)) = keywords.remove("required") {
        let properties = keywords.get("properties").unwrap_or(&Value::Null);
        required.retain(|name| !is_nullable(&properties[name.as_str().unwrap_or_default()]));
        keywords.extend((!required.is_empty()).then(|| ("required".to_owned(), required.into())));
    }
    keywords.retain(|keyword, _| match keyword.as_str() {
        "allOf" | "anyOf" | "oneOf" | "not" | "nullable" | "default" => false,
        "type" | "items" | "properties" => !is_untyped,
        _ => true,
    });
}
