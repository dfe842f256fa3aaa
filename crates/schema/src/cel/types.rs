//! What is known of a value before an expression runs: its type, and how large it can be.

use crate::custom::{Limit, MAX_REQUEST_BYTES};
use crate::schema::{Schema, Shape};

/// A size of 0 is one that is not known: an estimate errs low, and the cost is still counted when it runs.
#[derive(Clone)]
pub(super) enum Type {
    Dyn,
    Plain(&'static str),
    String(u64),
    List(Box<Type>, u64),
    /// The type of its values.
    Map(Box<Type>, u64),
    Object(Schema),
    Optional(Box<Type>),
}

impl Type {
    pub const BOOL: Self = Self::Plain("bool");

    pub fn of(schema: &Schema) -> Self {
        let custom = schema.definition();
        let limit = |which| custom.and_then(|custom| custom.limit(which));
        let fitting = |member: &Schema, overhead| MAX_REQUEST_BYTES / (member.smallest_size() + overhead);
        match schema.shape() {
            Shape::Bool => Self::BOOL,
            Shape::Int32 | Shape::Int64 => Self::Plain("int"),
            Shape::Number => Self::Plain("double"),
            Shape::String => match custom.map(|custom| &*custom.format) {
                Some("date" | "date-time") => Self::Plain("timestamp"),
                Some("duration") => Self::Plain("duration"),
                Some("byte") => Self::Plain("bytes"),
                _ if custom.is_none_or(|custom| custom.is_enumerated()) => Self::String(0),
                _ => {
                    Self::String(limit(Limit::MaxLength).map_or(MAX_REQUEST_BYTES - 2, |chars| chars.saturating_mul(4)))
                }
            },
            Shape::List(list) => {
                let size = limit(Limit::MaxItems).unwrap_or_else(|| fitting(&list.items, 1));
                Self::List(Box::new(Self::of(&list.items)), size)
            }
            Shape::Object(object) => match &object.others {
                Some(values) if object.fields.is_empty() && !matches!(values.shape(), Shape::Any) => {
                    let size = limit(Limit::MaxProperties).unwrap_or_else(|| fitting(values, 6));
                    Self::Map(Box::new(Self::of(values)), size)
                }
                Some(_) if object.fields.is_empty() => Self::Map(Box::new(Self::Dyn), 0),
                _ => Self::Object(schema.clone()),
            },
            _ => Self::Dyn,
        }
    }

    /// By its name in a signature.
    pub fn named(name: &'static str) -> Self {
        match name {
            "dyn" => Self::Dyn,
            "string" => Self::String(0),
            "strings" => Self::List(Box::new(Self::String(0)), 0),
            "list" => Self::List(Box::new(Self::Dyn), 0),
            "map" => Self::Map(Box::new(Self::Dyn), 0),
            "optional" => Self::Optional(Box::new(Self::Dyn)),
            _ => Self::Plain(name),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Dyn => "dyn",
            Self::Plain(name) => name,
            Self::String(_) => "string",
            Self::List(..) => "list",
            Self::Map(..) => "map",
            Self::Object(_) => "object",
            Self::Optional(_) => "optional",
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::String(size) | Self::List(_, size) | Self::Map(_, size) => *size,
            _ => 0,
        }
    }

    pub fn item(&self) -> Self {
        match self {
            Self::List(item, _) | Self::Map(item, _) | Self::Optional(item) => (**item).clone(),
            _ => Self::Dyn,
        }
    }

    /// Whether a value of one can equal a value of the other.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let names = [self.name(), other.name()];
        names[0] == names[1] || names.iter().any(|name| matches!(*name, "dyn" | "null_type"))
    }

    /// The type of a value that may come from either.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Plain(a), Self::Plain(b)) if a == b => Self::Plain(a),
            (Self::String(a), Self::String(b)) => Self::String(a.min(b)),
            (Self::List(a, size), Self::List(b, other)) => Self::List(Box::new(a.or(*b)), size.min(other)),
            _ => Self::Dyn,
        }
    }
}
