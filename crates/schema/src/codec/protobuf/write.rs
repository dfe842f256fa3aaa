//! A value to a protobuf message, byte for byte as upstream writes it.

use serde_json::Value;

use super::wire::Message;
use crate::codec::{json, scalars};
use crate::schema::{Field, Object, Presence, Schema, Shape};

/// Writes `fields`, which are sorted by their numbers and agree on the first `level` of them.
fn fields(out: &mut Message, object: &Value, fields: &[&Field], level: usize) {
    for group in fields.chunk_by(|a, b| a.numbers.get(level) == b.numbers.get(level)) {
        let field = group[0];
        let given = &object[&*field.name];
        match field.numbers.get(level..) {
            Some([number, _, ..]) => out.nested(*number, |out| self::fields(out, object, group, level + 1)),
            Some([number]) if !given.is_null() || is_always_written(field) => value(out, *number, given, &field.schema),
            _ => {}
        }
    }
}

fn is_always_written(field: &Field) -> bool {
    matches!(field.presence, Presence::Always | Presence::OmitZero) && !matches!(field.schema.shape(), Shape::Bytes)
}

/// Null is written as zero.
pub(super) fn value(out: &mut Message, number: u32, given: &Value, schema: &Schema) {
    let text = given.as_str();
    match schema.shape() {
        Shape::Bool => out.integer(number, (*given == true).into()),
        Shape::Int32 | Shape::Int64 => out.integer(number, given.as_i64().unwrap_or_default()),
        Shape::Number => out.double(number, given.as_f64().unwrap_or_default()),
        Shape::String => out.bytes(number, text.unwrap_or_default()),
        Shape::Bytes => out.bytes(number, scalars::from_base64(text.unwrap_or_default()).unwrap_or_default()),
        Shape::Quantity => out.nested(number, |out| out.bytes(1, text.unwrap_or("0"))),
        Shape::Time | Shape::MicroTime => out.nested(number, |out| {
            if let Some(time) = text.and_then(scalars::from_rfc3339) {
                out.integer(1, time.as_second());
                out.integer(2, time.subsec_nanosecond().into());
            }
        }),
        Shape::IntOrString => out.nested(number, |out| {
            out.integer(1, text.is_some().into());
            out.integer(2, given.as_i64().unwrap_or_default());
            out.bytes(3, text.unwrap_or_default());
        }),
        Shape::Raw | Shape::Any => out.nested(number, |out| {
            if !given.is_null() {
                out.nested(1, |out| json::write(&mut out.0, given));
            }
        }),
        Shape::Either(choices) => out.nested(number, |out| {
            for (number, choice) in (1..).zip(choices.iter()) {
                if choice.shape().holds(given) {
                    value(out, number, given, choice);
                } else if matches!(choice.shape(), Shape::Bool) {
                    // A schema for additional properties also allows them.
                    out.integer(number, 1);
                }
            }
        }),
        Shape::List(list) => {
            let items = |out: &mut Message, number| {
                given.as_array().into_iter().flatten().for_each(|item| value(out, number, item, &list.items));
            };
            if list.wrapped { out.nested(number, |out| items(out, 1)) } else { items(out, number) }
        }
        Shape::Object(Object { others: Some(values), .. }) => {
            for (key, member) in given.as_object().into_iter().flatten() {
                out.nested(number, |out| {
                    out.bytes(1, key);
                    value(out, 2, member, values);
                });
            }
        }
        Shape::Object(object) => {
            let ordered: Vec<&Field> = object.by_number.iter().map(|at| &object.fields[*at]).collect();
            out.nested(number, |out| fields(out, given, &ordered, 0));
        }
    }
}
