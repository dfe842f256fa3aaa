//! The basic demands on a field. Most give it back, so that they chain.

use std::fmt::Display;

use coracle_model::json::Read;
use coracle_model::{FieldErrorKind, Quantity};
use serde_json::Value;

use super::{Field, Seen};
use crate::check::Format;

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
            self.report(FieldErrorKind::TooMany, Some(&self.count().into()), &detail);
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
