//! A value with its place in the object. The path is a chain on the stack, spelled out only for an error.

use std::cell::RefCell;
use std::fmt::{self, Display};

use coracle_model::json::Read;
use coracle_model::{FieldError, FieldErrorKind, Quantity, nearest};
use serde_json::Value;

use super::Format;
use crate::Findings;

/// A large body can hold a million faults, and nobody reads past these.
const MOST_FINDINGS: usize = 500;
const MOST_BYTES_SHOWN: usize = 2048;

static EMPTY_TEXT: Value = Value::String(String::new());

pub(crate) type Seen<T> = foldhash::HashSet<T>;

/// Checks pass over a field that is absent, so `field.required().is(…)` reports one fault at most.
#[derive(Clone, Copy)]
pub struct Field<'v, 'p> {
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

/// Reporting.
impl Field<'_, '_> {
    #[cold]
    pub fn report(&self, kind: FieldErrorKind, value: Option<Value>, detail: &dyn Display) {
        let errors = &mut self.findings.borrow_mut().errors;
        if errors.len() < MOST_FINDINGS {
            errors.push(FieldError::new(kind, self.to_string(), value, detail.to_string()));
        }
    }

    /// One large value can be blamed many times, so its copies are kept small.
    fn shown(&self) -> Value {
        /// The room that is left, if the value fits.
        fn fit(room: usize, value: &Value) -> Option<usize> {
            let room = value.items().iter().try_fold(room.checked_sub(value.text().len() + 4)?, fit)?;
            value.entries().try_fold(room, |room, (key, inner)| fit(room.checked_sub(key.len())?, inner))
        }
        if fit(MOST_BYTES_SHOWN, self.value).is_some() { self.value.clone() } else { "<too large to show>".into() }
    }

    pub fn invalid(&self, detail: impl Display) {
        self.invalid_as(self.shown(), detail);
    }

    /// Shows `value` in place of this field's.
    pub fn invalid_as(&self, value: impl Into<Value>, detail: impl Display) {
        self.report(FieldErrorKind::Invalid, Some(value.into()), &detail);
    }

    pub fn missing(&self, detail: impl Display) {
        self.report(FieldErrorKind::Required, None, &detail);
    }

    pub fn forbidden(&self, detail: impl Display) {
        self.report(FieldErrorKind::Forbidden, None, &detail);
    }

    pub fn duplicate(&self, value: impl Into<Value>) {
        self.report(FieldErrorKind::Duplicate, Some(value.into()), &"");
    }

    pub fn not_found(&self) {
        self.report(FieldErrorKind::NotFound, Some(self.shown()), &"");
    }

    pub fn too_long(&self, most: usize) {
        self.report(FieldErrorKind::TooLong, None, &format_args!("may not be more than {most} bytes"));
    }

    pub fn unsupported(&self, choices: &[&str]) {
        let mut detail = FieldError::not_supported("", Value::Null, choices).detail;
        if let Some(meant) = nearest(self.text(), choices.iter().copied()).filter(|_| !self.is_blank()) {
            detail += &format!("; did you mean {meant:?}?");
        }
        self.report(FieldErrorKind::NotSupported, Some(self.shown()), &detail);
    }

    pub fn forget_warnings(&self) {
        self.findings.borrow_mut().warnings.clear();
    }

    /// A warning that opens with this path.
    pub fn warn(&self, text: impl Display) {
        self.warn_plainly(&format_args!("{self}: {text}"));
    }

    #[cold]
    pub fn warn_plainly(&self, text: &dyn Display) {
        let warnings = &mut self.findings.borrow_mut().warnings;
        if warnings.len() < MOST_FINDINGS {
            warnings.push(text.to_string());
        }
    }
}

/// Checking.
impl<'v> Field<'v, '_> {
    /// Refuses an absent or empty string, list or map.
    pub fn required(self) -> Self {
        self.required_with("")
    }

    pub fn required_with(self, detail: &str) -> Self {
        if self.is_blank() {
            self.missing(detail);
        }
        self.optional()
    }

    /// Refuses an absent field, but takes an empty one.
    pub fn present(self, detail: &str) -> Self {
        if !self.is_set() {
            self.missing(detail);
        }
        self
    }

    /// Refuses a field that is there.
    pub fn absent(self, detail: impl Display) {
        if self.is_set() {
            self.forbidden(detail);
        }
    }

    /// Requires the field exactly when `wanted`.
    pub fn only_when(self, wanted: bool, if_missing: &str, if_extra: &str) -> Self {
        if wanted {
            return self.present(if_missing);
        }
        self.absent(if_extra);
        self.holding(&Value::Null)
    }

    /// Reports the value as invalid unless `holds`.
    pub fn must(self, holds: bool, detail: impl Display) -> Self {
        if !holds && self.is_set() {
            self.invalid(detail);
        }
        self
    }

    pub fn is(self, format: Format) -> Self {
        if let Value::String(text) = self.value {
            self.text_is(text, format);
        }
        self
    }

    /// Judges a text, such as a map's key, that has no path of its own.
    pub fn text_is(&self, text: &str, format: Format) {
        format.faults(text, &mut |fault| self.invalid_as(text, fault));
    }

    pub fn one_of(self, choices: &[&str]) -> Self {
        if self.is_set() && !choices.contains(&self.text()) {
            self.unsupported(choices);
        }
        self
    }

    pub fn between(self, lowest: i64, highest: i64) -> Self {
        let holds = (lowest..=highest).contains(&self.int());
        self.must(holds, format_args!("must be between {lowest} and {highest}, inclusive"))
    }

    pub fn port(self) -> Self {
        self.between(1, 65535)
    }

    /// Takes a number or a quantity.
    pub fn non_negative(self) -> Self {
        self.must(self.int() >= 0 && !self.text().starts_with('-'), "must be greater than or equal to 0")
    }

    /// Takes a number or a quantity.
    pub fn positive(self) -> Self {
        self.must(self.quantity().is_some_and(|amount| amount > Quantity::ZERO), "must be greater than zero")
    }

    pub fn max_bytes(self, most: usize) -> Self {
        if self.text().len() > most {
            self.too_long(most);
        }
        self
    }

    pub fn max_items(self, most: usize) -> Self {
        if self.count() > most {
            let detail = format_args!("must have at most {most} item{}", if most == 1 { "" } else { "s" });
            self.report(FieldErrorKind::TooMany, Some(self.count().into()), &detail);
        }
        self
    }

    pub(crate) fn unique(self, seen: &mut Seen<&'v str>) -> Self {
        if self.is_set() && !seen.insert(self.text()) {
            self.duplicate(self.text());
        }
        self
    }

    /// Refuses a change to any of these fields since `old`, which is this field's former value.
    pub fn immutable(self, old: &Value, paths: &[&str]) {
        self.changed(old, paths, |field| field.or_empty().invalid("field is immutable"));
    }

    /// Calls `refuse` for each of these fields that differs from `old`'s.
    pub fn changed(self, old: &Value, paths: &[&str], refuse: impl Fn(Field)) {
        for path in paths.iter().filter(|path| self.value.at(path) != old.at(path)) {
            refuse(self.at(path));
        }
    }

    /// For a union: refuses each of these fields after the first, which it checks. False if there is none.
    pub fn first_of(self, names: &[&str], if_more: &str, check: impl Fn(&str, Field)) -> bool {
        let mut given = names.iter().filter_map(|name| Some((name, self.given(name)?)));
        let Some((name, first)) = given.next() else { return false };
        check(name, first);
        given.for_each(|(_, extra)| extra.forbidden(if_more));
        true
    }
}
