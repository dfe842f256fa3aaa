//! A value with its place in the object. The path is a chain on the stack, spelled out only for an error.

mod demand;
mod report;

use std::cell::RefCell;
use std::fmt::{self, Display};

use coracle_model::Quantity;
use coracle_model::json::Read;
use serde_json::Value;

use crate::Findings;

static EMPTY_TEXT: Value = Value::String(String::new());

pub(crate) type Seen<T> = foldhash::HashSet<T>;

/// Checks pass over a field that is absent, so `field.required().is(…)` reports one fault at most.
#[derive(Clone, Copy)]
pub(crate) struct Field<'v, 'p> {
    pub value: &'v Value,
    parent: Option<&'p Field<'v, 'p>>,
    step: Step<'p>,
    /// The [`name_bit`] of each key. Most fields are absent, and this says so without a search.
    names: u64,
    findings: &'p RefCell<Findings>,
}

#[derive(Clone, Copy)]
enum Step<'p> {
    Name(&'p str),
    Index(usize),
    Key(&'p str),
}

/// Tells names apart by their first two letters, which a dotted path shares with its first step.
fn name_bit(name: &str) -> u64 {
    match name.as_bytes() {
        [first, second, ..] if *second != b'.' => 1 << (first.wrapping_mul(11).wrapping_add(*second) % 64),
        _ => 1,
    }
}

fn name_bits(value: &Value) -> u64 {
    match value {
        Value::Object(map) if map.len() > 32 => u64::MAX,
        Value::Object(map) => map.keys().fold(0, |bits, key| bits | name_bit(key)),
        _ => 0,
    }
}

impl Display for Field<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parent = self.parent.map(Field::to_string).unwrap_or_default();
        match self.step {
            Step::Name(name) if parent.is_empty() => f.write_str(name),
            Step::Name(name) => write!(f, "{parent}.{name}"),
            Step::Index(index) => write!(f, "{parent}[{index}]"),
            Step::Key(key) => write!(f, "{parent}[{key}]"),
        }
    }
}

/// Moving about.
impl<'v, 'p> Field<'v, 'p> {
    /// Runs `check` on the root of an object.
    pub fn check(object: &Value, findings: &mut Findings, check: impl FnOnce(Field)) {
        let shared = RefCell::new(std::mem::take(findings));
        check(Field { value: object, parent: None, step: Step::Name(""), names: u64::MAX, findings: &shared });
        *findings = shared.into_inner();
    }

    fn child<'c>(&'c self, step: Step<'c>, value: &'v Value) -> Field<'v, 'c> {
        Field { value, parent: Some(self), step, names: name_bits(value), findings: self.findings }
    }

    fn look_up(&self, path: &str) -> &'v Value {
        if self.names & name_bit(path) == 0 { &Value::Null } else { self.value.at(path) }
    }

    /// The field at a dotted path.
    pub fn at<'c>(&'c self, path: &'c str) -> Field<'v, 'c> {
        self.child(Step::Name(path), self.look_up(path))
    }

    /// The field at `path`, if it is there.
    pub fn given<'c>(&'c self, path: &'c str) -> Option<Field<'v, 'c>> {
        Some(self.at(path)).filter(Field::is_set)
    }

    pub fn key<'c>(&'c self, key: &'c str) -> Field<'v, 'c> {
        self.child(Step::Key(key), &self.value[key])
    }

    pub fn index(&self, index: usize) -> Field<'v, '_> {
        self.child(Step::Index(index), &self.value[index])
    }

    pub fn items(&self) -> impl Iterator<Item = Field<'v, '_>> {
        self.value.items().iter().enumerate().map(|(index, item)| self.child(Step::Index(index), item))
    }

    pub fn entries(&self) -> impl Iterator<Item = (&'v str, Field<'v, '_>)> {
        self.value.entries().map(|(key, value)| (key, self.child(Step::Key(key), value)))
    }

    /// Checks each item of this list.
    pub fn each(self, mut check: impl FnMut(Field<'v, '_>)) -> Self {
        self.items().for_each(&mut check);
        self
    }

    /// Checks this field if it is there.
    pub fn then(self, check: impl FnOnce(Self)) -> Self {
        if self.is_set() {
            check(self);
        }
        self
    }

    /// Another value, whose faults are reported at this path.
    pub fn holding(self, value: &'v Value) -> Self {
        Self { value, names: name_bits(value), ..self }
    }

    /// This value under another last name, where upstream's path is not the JSON one.
    pub fn named(self, name: &'p str) -> Self {
        Self { step: Step::Name(name), ..self }
    }

    /// This value under a whole other path.
    pub fn rooted(self, path: &'p str) -> Self {
        Self { parent: None, ..self.named(path) }
    }

    /// Has the checks judge an absent string as an empty one.
    pub fn or_empty(self) -> Self {
        if self.is_set() { self } else { self.holding(&EMPTY_TEXT) }
    }

    /// Has the checks pass over an empty value.
    pub fn optional(self) -> Self {
        if self.is_blank() { self.holding(&Value::Null) } else { self }
    }
}

/// Reading.
impl<'v> Field<'v, '_> {
    pub fn text(&self) -> &'v str {
        self.value.text()
    }

    pub fn int(&self) -> i64 {
        self.value.int()
    }

    pub fn flag(&self) -> bool {
        self.value.flag()
    }

    pub fn quantity(&self) -> Option<Quantity> {
        self.value.quantity()
    }

    pub fn is_set(&self) -> bool {
        self.value.is_set()
    }

    pub fn is_blank(&self) -> bool {
        self.value.is_blank()
    }

    /// The items of a list or the entries of a map.
    pub fn count(&self) -> usize {
        self.value.as_object().map_or(self.value.items().len(), |map| map.len())
    }

    /// Whether the field at `path` is there.
    pub fn has(&self, path: &str) -> bool {
        self.look_up(path).is_set()
    }

    /// How many of these fields are there.
    pub fn count_of(&self, names: &[&str]) -> usize {
        names.iter().filter(|name| self.has(name)).count()
    }

    /// The errors found so far in the whole object.
    pub fn error_count(&self) -> usize {
        self.findings.borrow().errors.len()
    }
}
