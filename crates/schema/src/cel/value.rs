//! The values that expressions work on. Those from JSON are borrowed, and typed by their schema as they are read.

use std::net::IpAddr;
use std::ops::Deref;
use std::rc::Rc;

use coracle_model::Quantity;
use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::library::Version;
use super::{Access, Decision, Error};
use crate::codec::{lexer, scalars};
use crate::formats;
use crate::schema::{Schema, Shape};

/// The types that an expression can name.
pub(super) const TYPE_NAMES: [&str; 11] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "optional_type", "string", "type", "uint"];

pub(super) type Outcome<'a> = Result<Val<'a>, Error>;

pub(super) fn failed<T>(cause: impl Into<String>) -> Result<T, Error> {
    Err(Error::Failed(cause.into()))
}

/// Counted in tenths: a step, or making a list's item, costs one; a byte or a comparison costs a tenth.
#[derive(Default)]
pub(super) struct Budget(u64);

impl Budget {
    pub fn of(steps: u64) -> Self {
        Self(steps * 10)
    }

    pub fn left(&self) -> u64 {
        self.0 / 10
    }

    pub fn steps(&mut self, count: usize) -> Result<(), Error> {
        self.bytes(count.saturating_mul(10))
    }

    pub fn bytes(&mut self, count: usize) -> Result<(), Error> {
        let is_affordable = count as u64 <= self.0;
        self.0 = self.0.saturating_sub(count as u64);
        if is_affordable { Ok(()) } else { Err(Error::TooCostly) }
    }
}

#[derive(Clone)]
pub(super) enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Text<'a>),
    Bytes(Rc<[u8]>),
    List(List<'a>),
    Map(Map<'a>),
    Timestamp(Timestamp),
    Duration(SignedDuration),
    Type(&'static str),
    Optional(Option<Rc<Val<'a>>>),
    Quantity(Rc<Quantity>),
    Url(Text<'a>),
    Ip(IpAddr),
    Cidr(IpNet),
    Semver(Rc<Version>),
    Format(Text<'a>),
    /// The first so many of the scope's lazy variables.
    Variables(usize),
    Access(Rc<Access>),
    Decision(Rc<Decision>),
}

#[derive(Clone)]
pub(super) enum Text<'a> {
    Borrowed(&'a str),
    Made(Rc<str>),
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Made(text) => text,
        }
    }
}

#[derive(Clone)]
pub(super) enum List<'a> {
    Json(&'a [Value], &'a Schema),
    Made(Rc<[Val<'a>]>),
}

impl<'a> List<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Json(items, _) => items.len(),
            Self::Made(items) => items.len(),
        }
    }

    pub fn get(&self, at: usize) -> Option<Val<'a>> {
        match self {
            Self::Json(items, schema) => Some(Val::from_json(items.get(at)?, schema.items())),
            Self::Made(items) => items.get(at).cloned(),
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Val<'a>> {
        (0..self.len()).filter_map(|at| self.get(at))
    }
}

#[derive(Clone)]
pub(super) enum Map<'a> {
    Json(&'a serde_json::Map<String, Value>, &'a Schema),
    Made(Rc<[(Val<'a>, Val<'a>)]>),
}

impl<'a> Map<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Json(members, _) => members.len(),
            Self::Made(entries) => entries.len(),
        }
    }

    /// A declared field that is null counts as absent.
    pub fn get(&self, key: &Val, budget: &mut Budget) -> Result<Option<Val<'a>>, Error> {
        Ok(match (self.get_even_null(key, budget)?, self, key) {
            (Some(Val::Null), Self::Json(_, schema), Val::String(name)) if schema.field(name).is_some() => None,
            (found, ..) => found,
        })
    }

    pub fn get_even_null(&self, key: &Val, budget: &mut Budget) -> Result<Option<Val<'a>>, Error> {
        match (self, key) {
            (Self::Json(members, schema), Val::String(name)) => {
                Ok(members.get(&**name).map(|value| Val::from_json(value, schema.child(name))))
            }
            (Self::Json(..), _) => Ok(None),
            (Self::Made(entries), _) => {
                for (known, value) in entries.iter() {
                    if known.equals(key, budget)? {
                        return Ok(Some(value.clone()));
                    }
                }
                Ok(None)
            }
        }
    }

    pub fn iter(&self) -> Box<dyn Iterator<Item = (Val<'a>, Val<'a>)> + '_> {
        match self {
            Self::Json(members, schema) => {
                Box::new(members.iter().map(|(name, value)| {
                    (Val::String(Text::Borrowed(name)), Val::from_json(value, schema.child(name)))
                }))
            }
            Self::Made(entries) => Box::new(entries.iter().cloned()),
        }
    }
}

impl<'a> Val<'a> {
    pub fn from_json(value: &'a Value, schema: &'a Schema) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Number(number) => match number.as_i64() {
                Some(whole) if !matches!(schema.shape(), Shape::Number) => Self::Int(whole),
                _ => Self::Double(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => {
                let typed = match schema.definition().map(|custom| &*custom.format) {
                    Some("date-time") => formats::date_time(text).map(Self::Timestamp),
                    Some("date") => formats::date(text).map(Self::Timestamp),
                    Some("duration") => formats::loose_duration(text).map(Self::Duration),
                    Some("byte") => scalars::from_base64(text).ok().map(|bytes| Self::Bytes(bytes.into())),
                    _ => None,
                };
                typed.unwrap_or(Self::String(Text::Borrowed(text)))
            }
            Value::Array(items) => Self::List(List::Json(items, schema)),
            Value::Object(members) => Self::Map(Map::Json(members, schema)),
        }
    }

    pub fn text(text: impl Into<Rc<str>>) -> Self {
        Self::String(Text::Made(text.into()))
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(List::Made(items.into_iter().collect()))
    }

    pub fn optional(value: Option<Self>) -> Self {
        Self::Optional(value.map(Rc::new))
    }

    pub fn count(count: usize) -> Self {
        Self::Int(count as i64)
    }

    /// The bytes in a text, which reading it costs.
    pub fn byte_count(&self) -> usize {
        match self {
            Self::String(text) | Self::Url(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
    }

    /// What it cost to come by, since reading a field of format `byte` decodes it.
    pub fn decoded_bytes(&self) -> usize {
        if let Self::Bytes(bytes) = self { bytes.len() } else { 0 }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::List(_) => "list",
            Self::Map(_) | Self::Variables(_) => "map",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Type(_) => "type",
            Self::Optional(_) => "optional_type",
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Url(_) => "kubernetes.URL",
            Self::Ip(_) => "net.IP",
            Self::Cidr(_) => "net.CIDR",
            Self::Semver(_) => "kubernetes.Semver",
            Self::Format(_) => "kubernetes.NamedFormat",
            Self::Access(_) => "kubernetes.authorization.Authorizer",
            Self::Decision(_) => "kubernetes.authorization.Decision",
        }
    }

    /// What `string(…)` gives.
    pub fn spelt(&self) -> Option<String> {
        Some(match self {
            Self::Bool(flag) => flag.to_string(),
            Self::Int(number) => number.to_string(),
            Self::Uint(number) => number.to_string(),
            Self::Double(number) => spell_double(*number),
            Self::String(text) | Self::Url(text) => text.to_string(),
            Self::Bytes(bytes) => str::from_utf8(bytes).ok()?.to_owned(),
            Self::Timestamp(time) => time.to_string(),
            Self::Duration(duration) => format!("{}s", duration.as_secs_f64()),
            Self::Type(name) => name.to_string(),
            Self::Quantity(quantity) => quantity.to_string(),
            Self::Ip(address) => address.to_string(),
            Self::Cidr(network) => network.to_string(),
            _ => return None,
        })
    }

    pub fn to_json(&self, budget: &mut Budget) -> Result<Value, Error> {
        budget.bytes(10 + self.byte_count())?;
        let unfit = || Error::Failed(format!("a value of type {} cannot be a result", self.type_name()));
        Ok(match self {
            Self::Null | Self::Optional(None) => Value::Null,
            Self::Optional(Some(inner)) => inner.to_json(budget)?,
            Self::Bool(flag) => (*flag).into(),
            Self::Int(number) => (*number).into(),
            Self::Uint(number) => (*number).into(),
            Self::Double(number) => lexer::number(*number).ok_or_else(unfit)?,
            Self::List(items) => items.iter().map(|item| item.to_json(budget)).collect::<Result<_, _>>()?,
            Self::Map(map) => {
                let members = map.iter().map(|(key, value)| {
                    budget.bytes(100 + key.byte_count())?;
                    Ok((key.spelt().ok_or_else(unfit)?, value.to_json(budget)?))
                });
                Value::Object(members.collect::<Result<_, _>>()?)
            }
            _ => self.spelt().ok_or_else(unfit)?.into(),
        })
    }

    /// Refuses a value that was made more than `levels` deep, since values are walked recursively.
    pub fn check_nesting(&self, levels: usize, budget: &mut Budget) -> Result<(), Error> {
        budget.bytes(1)?;
        let Some(levels) = levels.checked_sub(1) else { return failed("a value nests too deeply") };
        match self {
            Self::List(List::Made(items)) => items.iter().try_for_each(|item| item.check_nesting(levels, budget)),
            Self::Map(Map::Made(entries)) => entries.iter().try_for_each(|entry| entry.1.check_nesting(levels, budget)),
            Self::Optional(Some(inner)) => inner.check_nesting(levels, budget),
            _ => Ok(()),
        }
    }
}

/// As Go's `%g`: `1.5`, `1e+06`.
fn spell_double(number: f64) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent @ (..=-5 | 6..)))) => format!("{digits}e{exponent:+03}"),
        _ => number.to_string(),
    }
}
