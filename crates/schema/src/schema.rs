//! The one description of a type, for built-in kinds and custom resources alike.

use std::fmt;
use std::sync::{Arc, LazyLock, OnceLock};

use coracle_model::Str;
use serde_json::Value;

use crate::custom::Custom;
use crate::table::{self, Entry};

/// A cheap handle on a type's description. A built-in one is read from the field table on first use.
#[derive(Clone)]
pub struct Schema(Handle);

#[derive(Clone)]
enum Handle {
    /// By reference, so that a type can contain itself.
    Table(&'static Entry),
    Owned(Arc<Node>),
}

/// Whatever is there is kept: its objects merge key by key, and its lists whole.
pub(crate) static ANY: LazyLock<Schema> = LazyLock::new(|| Schema::of(Shape::Any));

#[derive(Default)]
pub(crate) struct Node {
    pub shape: Shape,
    /// Its name in the field table.
    pub name: Option<&'static str>,
    /// A kind's zero value, which each create is compared with.
    pub blank: OnceLock<Value>,
    /// The JSON that a custom kind's schema was built from.
    pub source: Box<[u8]>,
    pub custom: Option<Box<Custom>>,
}

#[derive(Clone, Default)]
pub(crate) enum Shape {
    #[default]
    Any,
    Bool,
    Int32,
    Int64,
    Number,
    String,
    Bytes,
    Quantity,
    Time,
    MicroTime,
    IntOrString,
    /// JSON that is owned whole, and that protobuf carries as text.
    Raw,
    /// One of two shapes, which protobuf carries as the fields 1 and 2 of a message.
    Either(Box<[Schema; 2]>),
    List(List),
    Object(Object),
}

#[derive(Clone)]
pub(crate) struct List {
    pub items: Schema,
    pub identity: Identity,
    /// Protobuf carries it inside a message of its own.
    pub wrapped: bool,
}

/// What tells the items of a list apart.
#[derive(Clone, PartialEq)]
pub(crate) enum Identity {
    /// Nothing: the list is owned whole.
    Atomic,
    Value,
    /// Sorted.
    Keys(Vec<Box<str>>),
}

impl Identity {
    pub fn keys<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let mut names: Vec<Box<str>> = names.map(Box::from).collect();
        names.sort();
        Self::Keys(names)
    }
}

/// A struct, a map, or a struct that keeps unknown fields.
#[derive(Clone, Default)]
pub(crate) struct Object {
    /// Sorted by name.
    pub fields: Vec<Field>,
    /// The type of every other key. Without one, other keys are unknown.
    pub others: Option<Schema>,
    pub atomic: bool,
    /// The indices of the fields that are there even when not given.
    pub filled: Vec<usize>,
    /// The indices of the fields that protobuf carries, in its order.
    pub by_number: Vec<usize>,
    pub positions: foldhash::HashMap<Str, usize>,
}

#[derive(Clone)]
pub(crate) struct Field {
    pub name: Box<str>,
    pub schema: Schema,
    pub presence: Presence,
    /// Its protobuf number, after those of the messages that it is inlined from.
    pub numbers: Box<[u32]>,
    /// The rest of its line in the field table.
    pub facts: Facts,
}

/// What becomes of a field that is absent, null or zero.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Presence {
    /// It may be absent, and zero is a value like any other.
    Optional,
    /// Zero is written as absence.
    OmitZero,
    /// Absence is written as zero.
    Always,
    /// Absence is written as null.
    Nullable,
}

/// Words such as `required` and `by=name`, for what is too rarely read to be worth parsing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Facts(pub &'static str);

impl Facts {
    pub fn has(self, flag: &str) -> bool {
        self.0.split(' ').any(|word| word == flag)
    }

    pub fn get(self, key: &str) -> Option<&'static str> {
        self.0.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn patches_by(self, strategy: &str) -> bool {
        self.get("patch").is_some_and(|strategies| strategies.split(',').any(|given| given == strategy))
    }
}

impl Schema {
    /// A built-in kind, such as `("apps/v1", "Deployment")` or `("v1", "PodList")`. `Status`, `DeleteOptions` and the
    /// other kinds of `meta.k8s.io` are found under any `api_version`. Look it up once and keep it.
    pub fn builtin(api_version: &str, kind: &str) -> Option<Schema> {
        table::kind(api_version, kind).map(Self::from_table)
    }

    /// Whether the type has a protobuf form. Custom resources have none, and take no strategic merge patch either.
    pub fn is_builtin(&self) -> bool {
        matches!(self.0, Handle::Table(_))
    }

    pub(crate) fn from_table(entry: &'static Entry) -> Self {
        Self(Handle::Table(entry))
    }

    pub(crate) fn new(node: Node) -> Self {
        Self(Handle::Owned(Arc::new(node)))
    }

    pub(crate) fn of(shape: Shape) -> Self {
        Self::new(Node { shape, ..Node::default() })
    }

    pub(crate) fn node(&self) -> &Node {
        match &self.0 {
            Handle::Table(entry) => entry.node(),
            Handle::Owned(node) => node,
        }
    }

    pub(crate) fn shape(&self) -> &Shape {
        &self.node().shape
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Field> {
        match self.shape() {
            Shape::Object(object) => object.field(name),
            _ => None,
        }
    }

    /// The type of what an object holds under `name`.
    pub(crate) fn child(&self, name: &str) -> &Schema {
        match self.shape() {
            Shape::Object(object) => object.child(name).unwrap_or(&ANY),
            _ => &ANY,
        }
    }

    /// What a definition says beyond the shape. This never reads the field table, which may be calling.
    pub(crate) fn definition(&self) -> Option<&Custom> {
        match &self.0 {
            Handle::Table(_) => None,
            Handle::Owned(node) => node.custom.as_deref(),
        }
    }

    /// What a definition puts in place of a missing value.
    pub(crate) fn default(&self) -> Option<&Value> {
        self.definition()?.default.as_ref()
    }

    pub(crate) fn items(&self) -> &Schema {
        match self.shape() {
            Shape::List(list) => &list.items,
            _ => &ANY,
        }
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Schema({})", self.node().name.unwrap_or("unnamed"))
    }
}

impl Shape {
    /// What Go holds when nothing was given, before a struct's own fields are filled in.
    pub fn zero(&self) -> Value {
        match self {
            Self::Bool => Value::Bool(false),
            Self::Int32 | Self::Int64 | Self::Number | Self::IntOrString => Value::from(0),
            Self::String | Self::Bytes => Value::from(""),
            Self::Quantity => Value::from("0"),
            Self::Object(object) if object.others.is_none() => Value::Object(Default::default()),
            _ => Value::Null,
        }
    }

    /// The zero that OpenAPI tells of: none for a type with a codec of its own.
    pub fn published_zero(&self) -> Option<Value> {
        Some(self.zero())
            .filter(|zero| !zero.is_null() && !matches!(self, Self::Quantity | Self::IntOrString | Self::Bytes))
    }
}

impl Object {
    pub fn new(mut fields: Vec<Field>, others: Option<Schema>, atomic: bool) -> Self {
        fields.sort_by(|a, b| a.name.cmp(&b.name));
        let is_filled = |field: &Field| {
            matches!(field.presence, Presence::Always | Presence::Nullable) || field.schema.default().is_some()
        };
        let filled = fields.iter().enumerate().filter(|(_, field)| is_filled(field)).map(|(at, _)| at).collect();
        let mut by_number: Vec<usize> = (0..fields.len()).filter(|at| !fields[*at].numbers.is_empty()).collect();
        by_number.sort_by_key(|at| &fields[*at].numbers);
        let positions = fields.iter().enumerate().map(|(at, field)| (Str::from(&*field.name), at)).collect();
        Self { fields, others, atomic, filled, by_number, positions }
    }

    /// The index of a field.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.get(self.position(name)?)
    }

    pub fn child(&self, name: &str) -> Option<&Schema> {
        self.field(name).map(|field| &field.schema).or(self.others.as_ref())
    }
}

impl Field {
    /// What OpenAPI gives as its default, which stands in for it as the key of a list item.
    pub fn default(&self) -> Option<Value> {
        match self.facts.get("default") {
            Some(text) => serde_json::from_str(text).ok(),
            None if self.presence == Presence::Always => self.schema.shape().published_zero(),
            None => self.schema.default().cloned(),
        }
    }
}
