//! Checks types, prunes and fills in a value, as its schema directs.

use serde_json::{Map, Value};

use super::scalars;
use crate::limits::Growth;
use crate::path::Path;
use crate::schema::{Field, Object, Presence, Schema, Shape};
use crate::{Error, Finding};

/// Checks types, prunes unknown fields and leaves the value as upstream's round trip through Go would: empty optional
/// fields are gone, fields that Go always writes are there (`metadata`, `resources: {}`, `name: ""`, and `null` for a
/// required list, pointer or time), and quantities and times are canonical. A custom resource also gets its defaults.
pub fn normalize(value: &mut Value, schema: &Schema) -> Result<Vec<Finding>, Error> {
    if !value.is_object() {
        return Err(Error::Malformed(format!("cannot unmarshal {} into an object", type_of(value))));
    }
    normalize_part(value, schema)
}

pub(crate) fn normalize_part(value: &mut Value, schema: &Schema) -> Result<Vec<Finding>, Error> {
    Walk::run(value, schema, true)
}

/// Like [`normalize`], for a value that no client just sent: it gets no defaults, and an empty required list is null,
/// as upstream's storage leaves it.
pub fn prune(value: &mut Value, schema: &Schema) -> Result<Vec<Finding>, Error> {
    Walk::run(value, schema, false)
}

struct Walk {
    findings: Vec<Finding>,
    growth: Growth,
    is_request: bool,
}

impl Walk {
    fn run(value: &mut Value, schema: &Schema, is_request: bool) -> Result<Vec<Finding>, Error> {
        let mut walk = Self { findings: Vec::new(), growth: Growth::new("the fields that are filled in"), is_request };
        walk.value(value, schema, &Path::Root)?;
        Ok(walk.findings)
    }

    fn value(&mut self, value: &mut Value, schema: &Schema, path: &Path) -> Result<(), Error> {
        let shape = schema.shape();
        match schema.definition() {
            Some(custom) if value.is_null() && !custom.nullable => *value = self.default(schema)?,
            None if value.is_null() => *value = shape.zero(),
            _ => {}
        }
        let checked = match (shape, &mut *value) {
            (Shape::Object(object), Value::Object(members)) => return self.object(members, object, path),
            (Shape::List(list), Value::Array(items)) => {
                let mut items = items.iter_mut().enumerate();
                return items.try_for_each(|(at, item)| self.value(item, &list.items, &path.index(at)));
            }
            // A custom resource's types are checked with the rest of its schema.
            _ if schema.definition().is_some() => Ok(()),
            (Shape::Any | Shape::Raw, _)
            | (_, Value::Null)
            | (Shape::String | Shape::IntOrString, Value::String(_))
            | (Shape::Bool, Value::Bool(_))
            | (Shape::Number, Value::Number(_)) => Ok(()),
            (Shape::Int64, Value::Number(number)) if number.is_i64() => Ok(()),
            (Shape::Int32 | Shape::IntOrString, Value::Number(number))
                if number.as_i64().is_some_and(|number| i32::try_from(number).is_ok()) =>
            {
                Ok(())
            }
            (Shape::Either(choices), _) => {
                let chosen = choices.iter().find(|choice| choice.shape().holds(value));
                return self.value(value, chosen.unwrap_or(&choices[0]), path);
            }
            (Shape::Bytes, Value::String(text)) => {
                scalars::from_base64(text).map(|bytes| *text = scalars::to_base64(&bytes))
            }
            (Shape::Quantity, Value::String(_) | Value::Number(_)) => scalars::canonical_quantity(value),
            (Shape::Time, Value::String(_)) => scalars::canonical_time(value, false),
            (Shape::MicroTime, Value::String(_)) => scalars::canonical_time(value, true),
            _ => return Err(mismatch(value, shape, path)),
        };
        checked.map_err(|cause| Error::Malformed(format!("{path}: {cause}")))
    }

    /// A custom field's default, or null.
    fn default(&mut self, schema: &Schema) -> Result<Value, Error> {
        schema
            .default()
            .filter(|_| self.is_request)
            .map_or(Ok(Value::Null), |default| self.growth.copy(default, 0).map(|()| default.clone()))
    }

    fn object(&mut self, members: &mut Map<String, Value>, object: &Object, path: &Path) -> Result<(), Error> {
        for field in object.filled.iter().map(|at| &object.fields[*at]) {
            if !members.contains_key(&*field.name) && (self.is_request || field.presence != Presence::Optional) {
                self.growth.spend(field.name.len() + 8)?;
                members.insert(field.name.to_string(), self.default(&field.schema)?);
            }
        }
        let mut outcome = Ok(());
        members.retain(|name, value| {
            outcome.is_err()
                || self.member(name, value, object, &path.key(name)).unwrap_or_else(|error| {
                    outcome = Err(error);
                    true
                })
        });
        outcome
    }

    /// Whether to keep it.
    fn member(&mut self, name: &str, value: &mut Value, object: &Object, path: &Path) -> Result<bool, Error> {
        match (object.field(name), &object.others) {
            (Some(Field { schema, .. }), _) | (None, Some(schema)) if let Some(custom) = schema.definition() => {
                self.value(value, schema, path).map(|()| custom.nullable || !value.is_null())
            }
            (Some(field), _) => self.field(value, field, path),
            (None, Some(others)) => self.value(value, others, path).map(|()| true),
            (None, None) => {
                Finding::note(&mut self.findings, || {
                    let nearest = coracle_model::nearest(name, object.fields.iter().map(|field| &*field.name));
                    Finding::Unknown { path: path.to_string(), nearest: nearest.map(str::to_owned) }
                });
                Ok(false)
            }
        }
    }

    fn field(&mut self, value: &mut Value, field: &Field, path: &Path) -> Result<bool, Error> {
        if value.is_null() && field.presence != Presence::Always {
            return Ok(field.presence == Presence::Nullable);
        }
        self.value(value, &field.schema, path)?;
        Ok(match field.presence {
            Presence::Always => true,
            Presence::Optional => !value.is_null(),
            // An empty `managedFields` asks for them to be cleared.
            Presence::OmitZero => !is_zero(value) || &*field.name == "managedFields",
            Presence::Nullable => {
                let is_map = matches!(field.schema.shape(), Shape::Object(object) if object.others.is_some());
                // In a request, `[]` still tells `managedFields` that the list was set.
                if (value.is_array() && !self.is_request || is_map) && is_zero(value) {
                    *value = Value::Null;
                }
                true
            }
        })
    }
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(set) => !set,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
    }
}

impl Shape {
    /// Enough to choose between the two of an `Either`.
    pub(crate) fn holds(&self, value: &Value) -> bool {
        matches!(
            (self, value),
            (Self::Bool, Value::Bool(_)) | (Self::List(_), Value::Array(_)) | (Self::Object(_), Value::Object(_))
        )
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "bool",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

#[cold]
fn mismatch(value: &Value, shape: &Shape, path: &Path) -> Error {
    let wanted = match shape {
        Shape::Bool => "bool",
        Shape::Int32 => "int32",
        Shape::Int64 => "int64",
        Shape::Number => "float64",
        Shape::Bytes => "base64 string",
        Shape::Quantity => "quantity",
        Shape::Time | Shape::MicroTime => "time",
        Shape::IntOrString => "int32 or string",
        Shape::List(_) => "list",
        Shape::Object(_) => "object",
        _ => "string",
    };
    let help = match (shape, value) {
        (Shape::String, Value::Bool(_) | Value::Number(_)) => "; put the value in quotes",
        (Shape::Int32 | Shape::Int64, Value::String(text)) if text.parse::<i64>().is_ok() => "; remove the quotes",
        (Shape::Bool, Value::String(text)) if text.parse::<bool>().is_ok() => "; remove the quotes",
        (Shape::Int32 | Shape::Int64 | Shape::IntOrString, Value::Number(_)) => "; it is a fraction, or too large",
        _ => "",
    };
    Error::Malformed(format!("cannot unmarshal {} into field {path} of type {wanted}{help}", type_of(value)))
}
