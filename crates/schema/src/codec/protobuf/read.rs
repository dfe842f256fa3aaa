//! A protobuf message to a value.

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::wire::{Wire, bytes_of, integer_of, malformed, read_field, read_small, read_varint, text_of};
use crate::Error;
use crate::codec::{json, lexer, scalars};
use crate::limits::{self, MAX_DEPTH, too_deep};
use crate::schema::{Object, Schema, Shape};

pub(super) fn message(bytes: &[u8], schema: &Schema) -> Result<Value, Error> {
    single(Some(Wire::Bytes(bytes)), schema, 0)
}

/// Reads the fields whose numbers start with `outer`.
fn fields(
    mut bytes: &[u8],
    object: &Object,
    outer: &[u32],
    members: &mut Map<String, Value>,
    depth: usize,
) -> Result<(), Error> {
    while !bytes.is_empty() {
        let (number, wire) = read_field(&mut bytes)?;
        let numbers = || outer.iter().chain([&number]);
        let first = object.by_number.partition_point(|at| object.fields[*at].numbers.iter().lt(numbers()));
        let field = object.by_number.get(first).map(|at| &object.fields[*at]);
        let Some(field) = field.filter(|field| field.numbers.iter().take(outer.len() + 1).eq(numbers())) else {
            continue;
        };
        if field.numbers.len() > outer.len() + 1 {
            fields(bytes_of(Some(wire))?, object, &field.numbers[..=outer.len()], members, depth)?;
        } else {
            add(members.entry(&*field.name).or_insert(Value::Null), wire, &field.schema, depth)?;
        }
    }
    Ok(())
}

/// Takes one occurrence of a field, which for a list or a map is one of its members.
fn add(slot: &mut Value, wire: Wire, schema: &Schema, depth: usize) -> Result<(), Error> {
    match (schema.shape(), &mut *slot) {
        (Shape::List(list), Value::Null) if !list.wrapped => *slot = Value::Array(Vec::new()),
        (Shape::Object(Object { others: Some(_), .. }), Value::Null) => *slot = Value::Object(Map::new()),
        _ => {}
    }
    match (schema.shape(), slot) {
        (Shape::List(list), Value::Array(items)) if !list.wrapped => match (list.items.shape(), wire) {
            (Shape::Int32 | Shape::Int64, Wire::Bytes(mut packed)) => {
                while !packed.is_empty() {
                    items.push(single(Some(Wire::Varint(read_varint(&mut packed)?)), &list.items, depth)?);
                }
            }
            _ => items.push(single(Some(wire), &list.items, depth + 1)?),
        },
        (Shape::Object(Object { others: Some(values), .. }), Value::Object(members)) => {
            let [key, value] = read_small(bytes_of(Some(wire))?)?;
            members.insert(text_of(key)?, single(value, values, depth + 1)?);
        }
        (_, slot) => *slot = single(Some(wire), schema, depth)?,
    }
    Ok(())
}

fn single(wire: Option<Wire>, schema: &Schema, depth: usize) -> Result<Value, Error> {
    if depth >= MAX_DEPTH {
        return Err(too_deep());
    }
    match schema.shape() {
        Shape::Object(object) => {
            let mut members = Map::new();
            fields(bytes_of(wire)?, object, &[], &mut members, depth + 1)?;
            Ok(Value::Object(members))
        }
        Shape::List(list) => {
            let (mut bytes, mut items) = (bytes_of(wire)?, Vec::new());
            while !bytes.is_empty() {
                items.push(single(Some(read_field(&mut bytes)?.1), &list.items, depth + 1)?);
            }
            Ok(Value::Array(items))
        }
        Shape::Either(choices) => {
            let (mut bytes, mut found) = (bytes_of(wire)?, [Value::Null, Value::Null]);
            while !bytes.is_empty() {
                if let (number @ (1 | 2), wire) = read_field(&mut bytes)? {
                    let at = number as usize - 1;
                    add(&mut found[at], wire, &choices[at], depth)?;
                }
            }
            Ok(found.into_iter().rfind(|value| !value.is_null()).unwrap_or_default())
        }
        shape => scalar(wire, shape, depth),
    }
}

fn scalar(wire: Option<Wire>, shape: &Shape, depth: usize) -> Result<Value, Error> {
    Ok(match (shape, wire) {
        (Shape::Bool, _) => (integer_of(wire)? != 0).into(),
        (Shape::Int32, _) => (integer_of(wire)? as i32).into(),
        (Shape::Int64, _) => integer_of(wire)?.into(),
        (Shape::Number, Some(Wire::Fixed(bits))) => {
            lexer::number(f64::from_bits(bits)).ok_or_else(|| malformed("a number is not finite"))?
        }
        (Shape::String, _) => text_of(wire)?.into(),
        (Shape::Bytes, _) => scalars::to_base64(bytes_of(wire)?).into(),
        (Shape::Quantity, _) => match read_small(bytes_of(wire)?)? {
            [None] => shape.zero(),
            [text] => text_of(text)?.into(),
        },
        (Shape::Time | Shape::MicroTime, _) => match read_small(bytes_of(wire)?)? {
            [None, None] => Value::Null,
            [seconds, nanos] => {
                let time = Timestamp::new(integer_of(seconds)?, integer_of(nanos)? as i32).map_err(malformed)?;
                scalars::time_value(time, matches!(shape, Shape::MicroTime))
            }
        },
        (Shape::IntOrString, _) => {
            let [is_text, number, text] = read_small(bytes_of(wire)?)?;
            if integer_of(is_text)? == 0 { (integer_of(number)? as i32).into() } else { text_of(text)?.into() }
        }
        (Shape::Raw, _) => {
            let [text] = read_small(bytes_of(wire)?)?;
            let value = match bytes_of(text)? {
                [] => Value::Null,
                text => json::parse(text)?,
            };
            if depth + limits::depth(&value) > MAX_DEPTH {
                return Err(too_deep());
            }
            value
        }
        _ => return Err(malformed("wrong wire type")),
    })
}
