//! Custom resources: schemas built from a definition, and the validation that those ask for.

mod build;
mod definition;
mod json_path;
mod rules;
mod validate;

use serde_json::Value;

pub use self::definition::check_definition;
pub use self::json_path::JsonPath;
use self::rules::Rule;
pub use self::validate::validate;
use crate::pattern::Pattern;
use crate::schema::{Schema, Shape};

/// Nothing in an object is larger than the request that brought it.
pub(crate) const MAX_REQUEST_BYTES: u64 = 3 << 20;

/// What a definition says of a value, beyond its shape.
#[derive(Default)]
pub(crate) struct Custom {
    /// Whether a value of another shape is a fault. Under `allOf` and its like, shapes are only implied.
    is_typed: bool,
    pub nullable: bool,
    pub default: Option<Value>,
    pub format: Box<str>,
    checks: Vec<Check>,
    rules: Vec<Rule>,
    /// Whether there are rules here or anywhere inside.
    has_rules: bool,
}

enum Check {
    Enum(Vec<Value>),
    /// With whether the bound itself is excluded.
    Maximum(f64, bool),
    Minimum(f64, bool),
    MultipleOf(f64),
    Limit(Limit, u64),
    Pattern(Pattern),
    Format(fn(&str) -> bool),
    Required(Vec<Box<str>>),
    AllOf(Vec<Schema>),
    AnyOf(Vec<Schema>),
    OneOf(Vec<Schema>),
    Not(Schema),
    Metadata(Schema),
    /// It is an object of some kind, inside this one.
    Embedded,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Limit {
    MaxLength,
    MinLength,
    MaxItems,
    MinItems,
    MaxProperties,
    MinProperties,
}

impl Custom {
    pub fn limit(&self, which: Limit) -> Option<u64> {
        self.checks.iter().find_map(|check| match check {
            Check::Limit(limit, size) if *limit == which => Some(*size),
            _ => None,
        })
    }

    pub fn is_enumerated(&self) -> bool {
        self.checks.iter().any(|check| matches!(check, Check::Enum(_)))
    }

    /// What a resource's schema asks of its `metadata`, whose shape is fixed.
    fn metadata(&self) -> Option<&Schema> {
        self.checks.iter().find_map(|check| if let Check::Metadata(schema) = check { Some(schema) } else { None })
    }

    fn required(&self) -> impl Iterator<Item = &str> {
        let lists =
            self.checks.iter().filter_map(|check| if let Check::Required(names) = check { Some(names) } else { None });
        lists.flatten().map(|name| &**name)
    }
}

impl Schema {
    /// What the definition says of an object's member.
    fn declared(&self, name: &str) -> Option<&Schema> {
        let metadata = self.definition().filter(|_| name == "metadata").and_then(Custom::metadata);
        metadata.or(Some(self.child(name))).filter(|child| child.definition().is_some())
    }

    /// The fewest bytes of JSON that a value takes, which bounds how many fit a request.
    pub(crate) fn smallest_size(&self) -> u64 {
        match self.shape() {
            Shape::Bool => 4,
            Shape::String | Shape::List(_) => 2,
            Shape::Object(_) => {
                let required = self.definition().into_iter().flat_map(Custom::required);
                required.fold(2, |size, name| size + name.len() as u64 + self.child(name).smallest_size() + 4)
            }
            _ => 1,
        }
    }

    /// Whether the field at a path such as `.spec.color` is declared as a string, an integer or a boolean.
    pub fn is_selectable(&self, path: &str) -> bool {
        let found = path.split('.').skip(1).fold(self, |schema, name| schema.child(name));
        matches!(found.shape(), Shape::String | Shape::Int64 | Shape::Bool)
    }
}
