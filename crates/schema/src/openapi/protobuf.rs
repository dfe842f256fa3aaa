//! A version 2 document in the protobuf form that Go clients ask for. The numbers are those of `openapi.v2`.

use coracle_model::json::Read;
use serde_json::Value;

use super::{Document, info};
use crate::codec::protobuf::wire::Message;

pub(super) fn document(document: &Document) -> Vec<u8> {
    let mut out = Message::default();
    out.bytes(1, "2.0");
    out.nested(2, |out| plain(out, &info(), &[("title", 1), ("version", 2)]));
    for (number, pair_number, members) in [(8, 2, &document.paths), (9, 1, &document.definitions)] {
        out.nested(number, |out| {
            for (name, member) in members {
                pair(out, pair_number, name, |out| out.0.extend_from_slice(member));
            }
        });
    }
    out.0
}

pub(super) fn encode_path(described: &Value) -> Vec<u8> {
    encoded(path, described)
}

pub(super) fn encode_schema(described: &Value) -> Vec<u8> {
    encoded(schema, described)
}

fn encoded(write: fn(&mut Message, &Value), value: &Value) -> Vec<u8> {
    let mut out = Message::default();
    write(&mut out, value);
    out.0
}

/// Writes those of these keys that `object` has: texts, flags, counts, and lists of them.
fn plain(out: &mut Message, object: &Value, numbers: &[(&str, u32)]) {
    for (key, number) in numbers {
        let value = &object[key];
        for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            match item {
                Value::String(text) => out.bytes(*number, text),
                Value::Bool(flag) => out.integer(*number, (*flag).into()),
                Value::Number(count) => out.integer(*number, count.as_i64().unwrap_or_default()),
                _ => {}
            }
        }
    }
}

fn pair(out: &mut Message, number: u32, name: &str, write: impl FnOnce(&mut Message)) {
    out.nested(number, |out| {
        out.bytes(1, name);
        out.nested(2, write);
    });
}

/// A map, as repeated pairs of a name and a value.
fn named(out: &mut Message, map: &Value, write: fn(&mut Message, &Value)) {
    for (name, value) in map.entries() {
        pair(out, 1, name, |out| write(out, value));
    }
}

/// Any value travels as YAML, which JSON is.
fn any(out: &mut Message, value: &Value) {
    out.bytes(2, value.to_string());
}

fn extensions(out: &mut Message, number: u32, object: &Value) {
    for (name, value) in object.entries().filter(|(name, _)| name.starts_with("x-")) {
        pair(out, number, name, |out| any(out, value));
    }
}

fn path(out: &mut Message, path: &Value) {
    for (method, number) in [("get", 2), ("put", 3), ("post", 4), ("delete", 5), ("patch", 8)] {
        if let Some(described) = path.get(method) {
            out.nested(number, |out| operation(out, described));
        }
    }
    parameters(out, 9, path);
}

fn operation(out: &mut Message, operation: &Value) {
    plain(out, operation, &[("operationId", 5), ("produces", 6), ("consumes", 7)]);
    parameters(out, 8, operation);
    out.nested(9, |out| named(out, &operation["responses"], response));
    extensions(out, 13, operation);
}

fn response(out: &mut Message, response: &Value) {
    out.nested(1, |out| {
        plain(out, response, &[("description", 1)]);
        out.nested(2, |out| out.nested(1, |out| schema(out, &response["schema"])));
    });
}

fn parameters(out: &mut Message, number: u32, owner: &Value) {
    for described in owner["parameters"].items() {
        out.nested(number, |out| out.nested(1, |out| parameter(out, described)));
    }
}

fn parameter(out: &mut Message, parameter: &Value) {
    if parameter["in"] == "body" {
        return out.nested(1, |out| {
            plain(out, parameter, &[("name", 2), ("in", 3), ("required", 4)]);
            out.nested(5, |out| schema(out, &parameter["schema"]));
        });
    }
    let (place, type_number) = if parameter["in"] == "query" { (3, 6) } else { (4, 5) };
    let numbers = [("required", 1), ("in", 2), ("name", 4), ("type", type_number)];
    out.nested(2, |out| out.nested(place, |out| plain(out, parameter, &numbers)));
}

fn schema(out: &mut Message, described: &Value) {
    const PLAIN: [(&str, u32); 14] = [
        ("$ref", 1),
        ("format", 2),
        ("title", 3),
        ("description", 4),
        ("exclusiveMaximum", 8),
        ("exclusiveMinimum", 10),
        ("maxLength", 11),
        ("minLength", 12),
        ("pattern", 13),
        ("maxItems", 14),
        ("minItems", 15),
        ("maxProperties", 17),
        ("minProperties", 18),
        ("required", 19),
    ];
    plain(out, described, &PLAIN);
    for (keyword, value) in described.entries() {
        let bound = value.as_f64().unwrap_or_default();
        match (keyword, value) {
            ("multipleOf", _) => out.double(6, bound),
            ("maximum", _) => out.double(7, bound),
            ("minimum", _) => out.double(9, bound),
            ("enum", Value::Array(choices)) => choices.iter().for_each(|choice| out.nested(20, |out| any(out, choice))),
            ("additionalProperties", Value::Bool(allowed)) => out.nested(21, |out| out.integer(2, (*allowed).into())),
            ("additionalProperties", _) => out.nested(21, |out| out.nested(1, |out| schema(out, value))),
            ("type", _) => out.nested(22, |out| plain(out, described, &[("type", 1)])),
            ("items", _) => out.nested(23, |out| out.nested(1, |out| schema(out, value))),
            ("properties", _) => out.nested(25, |out| named(out, value, schema)),
            _ => {}
        }
    }
    extensions(out, 31, described);
}
