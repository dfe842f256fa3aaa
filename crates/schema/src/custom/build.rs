//! A definition's `openAPIV3Schema` to a [`Schema`]. Patterns and rules are compiled later, when first needed.

use coracle_model::json::Read;
use serde_json::Value;

use super::{Check, Custom, Limit, Rule};
use crate::codec::json;
use crate::extension::{EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, MAP_TYPE, PRESERVES, VALIDATIONS};
use crate::pattern::Pattern;
use crate::schema::{ANY, Facts, Field, Identity, List, Node, Object, Presence, Schema, Shape};
use crate::{formats, table};

impl Schema {
    /// A custom kind, from a schema that [`check_definition`](super::check_definition) accepts.
    pub fn custom(open_api: &Value) -> Schema {
        Schema::new(Node { source: json::encode(open_api).into(), ..root(open_api) })
    }
}

pub(super) fn root(open_api: &Value) -> Node {
    node(open_api, Place::Root)
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Root,
    Inside,
    /// The item of a list that keeps unknown fields, and so keeps them too.
    Preserved,
}

fn inner(schema: &Value) -> Schema {
    Schema::new(node(schema, Place::Inside))
}

fn node(schema: &Value, place: Place) -> Node {
    let is_resource = place == Place::Root || schema[EMBEDDED] == true;
    let preserves = place == Place::Preserved || schema[PRESERVES] == true;
    let is_int_or_string = schema[INT_OR_STRING] == true;
    let declared = schema["type"].as_str();
    let shape = match declared {
        _ if is_int_or_string => Shape::IntOrString,
        Some("boolean") => Shape::Bool,
        Some("integer") => Shape::Int64,
        Some("number") => Shape::Number,
        Some("string") => Shape::String,
        _ if declared == Some("array") || declared.is_none() && schema["items"].is_object() => list(schema, preserves),
        _ if declared.is_some() || is_resource || schema["properties"].is_object() => {
            Shape::Object(object(schema, place, is_resource, preserves))
        }
        _ => Shape::Any,
    };
    let mut checks = checks(schema);
    if is_resource {
        checks.extend(schema["properties"].get("metadata").map(|metadata| Check::Metadata(inner(metadata))));
        checks.extend((place != Place::Root).then_some(Check::Embedded));
    }
    let rules: Vec<Rule> = schema[VALIDATIONS].items().iter().map(Rule::new).collect();
    let has_rules = |schema: &Schema| schema.definition().is_some_and(|custom| custom.has_rules);
    let custom = Custom {
        is_typed: declared.is_some() || is_int_or_string,
        nullable: schema["nullable"] == true,
        default: schema.get("default").filter(|default| !default.is_null()).cloned(),
        format: schema["format"].text().into(),
        has_rules: !rules.is_empty()
            || checks.iter().any(|check| matches!(check, Check::Metadata(schema) if has_rules(schema)))
            || match &shape {
                Shape::List(list) => has_rules(&list.items),
                Shape::Object(object) => object.fields.iter().map(|f| &f.schema).chain(&object.others).any(has_rules),
                _ => false,
            },
        checks,
        rules,
    };
    Node { shape, custom: Some(Box::new(custom)), ..Node::default() }
}

fn list(schema: &Value, preserves: bool) -> Shape {
    let identity = match schema[LIST_TYPE].as_str() {
        Some("map") => Identity::keys(schema[LIST_KEYS].texts()),
        Some("set") => Identity::Value,
        _ => Identity::Atomic,
    };
    let items = Schema::new(node(&schema["items"], if preserves { Place::Preserved } else { Place::Inside }));
    Shape::List(List { items, identity, wrapped: false })
}

fn object(schema: &Value, place: Place, is_resource: bool, preserves: bool) -> Object {
    let field = |name: &str, schema, presence| Field {
        name: name.into(),
        schema,
        presence,
        numbers: Box::default(),
        facts: Facts::default(),
    };
    let declared = schema["properties"].entries().filter(|(name, _)| !is_resource || *name != "metadata");
    let mut fields: Vec<Field> =
        declared.map(|(name, schema)| field(name, inner(schema), Presence::Optional)).collect();
    if is_resource {
        let presence = if place == Place::Root { Presence::Always } else { Presence::Optional };
        fields.push(field("metadata", table::meta("ObjectMeta"), presence));
        let missing = ["apiVersion", "kind"].into_iter().filter(|name| schema["properties"].get(name).is_none());
        fields.extend(missing.map(|name| field(name, Schema::of(Shape::String), Presence::Optional)));
    }
    let others = match &schema["additionalProperties"] {
        values @ Value::Object(_) => Some(inner(values)),
        allowed => (preserves || *allowed == true).then(|| ANY.clone()),
    };
    Object::new(fields, others, schema[MAP_TYPE] == "atomic")
}

fn checks(schema: &Value) -> Vec<Check> {
    let check = |(keyword, value): (&str, &Value)| {
        let limit = |which| Some(Check::Limit(which, value.as_u64()?));
        let choices = || value.items().iter().map(inner).collect();
        match keyword {
            "enum" => Some(Check::Enum(value.as_array()?.clone())),
            "maximum" => Some(Check::Maximum(value.as_f64()?, schema["exclusiveMaximum"] == true)),
            "minimum" => Some(Check::Minimum(value.as_f64()?, schema["exclusiveMinimum"] == true)),
            "multipleOf" => Some(Check::MultipleOf(value.as_f64()?)),
            "maxLength" => limit(Limit::MaxLength),
            "minLength" => limit(Limit::MinLength),
            "maxItems" => limit(Limit::MaxItems),
            "minItems" => limit(Limit::MinItems),
            "maxProperties" => limit(Limit::MaxProperties),
            "minProperties" => limit(Limit::MinProperties),
            "pattern" => Some(Check::Pattern(Pattern::new(value.as_str()?))),
            "format" => formats::test_for(value.as_str()?).map(Check::Format),
            "required" => Some(Check::Required(value.texts().map(Box::from).collect())),
            "allOf" => Some(Check::AllOf(choices())),
            "anyOf" => Some(Check::AnyOf(choices())),
            "oneOf" => Some(Check::OneOf(choices())),
            "not" => Some(Check::Not(inner(value))),
            _ => None,
        }
    };
    schema.entries().filter_map(check).collect()
}
