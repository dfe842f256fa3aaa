//! Recording a field's errors and warnings, within bounds.

use std::fmt::Display;

use coracle_model::json::Read;
use coracle_model::{FieldError, FieldErrorKind, nearest};
use serde_json::Value;

use super::Field;

/// A large body can hold a million faults, and nobody reads past these.
const MOST_FINDINGS: usize = 500;
/// One large value can be blamed or quoted many times, so its copies are kept small.
const MOST_BYTES_SHOWN: usize = 2048;
const TOO_LARGE: &str = "<too large to show>";

/// The room that is left, if the value fits.
fn fit(room: usize, value: &Value) -> Option<usize> {
    let room = value.items().iter().try_fold(room.checked_sub(value.text().len() + 4)?, fit)?;
    value.entries().try_fold(room, |room, (key, inner)| fit(room.checked_sub(key.len())?, inner))
}

fn shown(value: &Value) -> Value {
    if fit(MOST_BYTES_SHOWN, value).is_some() { value.clone() } else { TOO_LARGE.into() }
}

fn clipped(text: &dyn Display) -> String {
    let text = text.to_string();
    if text.len() <= MOST_BYTES_SHOWN {
        return text;
    }
    format!("{}...", &text[..text.floor_char_boundary(MOST_BYTES_SHOWN)])
}

impl Field<'_, '_> {
    fn has_room(&self) -> bool {
        self.error_count() < MOST_FINDINGS
    }

    #[cold]
    pub fn report(&self, kind: FieldErrorKind, value: Option<&Value>, detail: &dyn Display) {
        if self.has_room() {
            let error = FieldError::new(kind, clipped(self), value.map(shown), clipped(detail));
            self.findings.borrow_mut().errors.push(error);
        }
    }

    pub fn invalid(&self, detail: impl Display) {
        self.report(FieldErrorKind::Invalid, Some(self.value), &detail);
    }

    /// Shows `value` in place of this field's.
    pub fn invalid_as(&self, value: impl Into<Value>, detail: impl Display) {
        if self.has_room() {
            self.report(FieldErrorKind::Invalid, Some(&value.into()), &detail);
        }
    }

    pub fn missing(&self, detail: impl Display) {
        self.report(FieldErrorKind::Required, None, &detail);
    }

    pub fn forbidden(&self, detail: impl Display) {
        self.report(FieldErrorKind::Forbidden, None, &detail);
    }

    pub fn duplicate(&self, value: impl Into<Value>) {
        self.report(FieldErrorKind::Duplicate, Some(&value.into()), &"");
    }

    pub fn not_found(&self) {
        self.report(FieldErrorKind::NotFound, Some(self.value), &"");
    }

    pub fn too_long(&self, most: usize) {
        self.report(FieldErrorKind::TooLong, None, &format_args!("may not be more than {most} bytes"));
    }

    pub fn unsupported(&self, choices: &[&str]) {
        let mut detail = FieldError::not_supported("", Value::Null, choices).detail;
        if let Some(meant) = nearest(self.text(), choices.iter().copied()).filter(|_| !self.is_blank()) {
            detail += &format!("; did you mean {meant:?}?");
        }
        self.report(FieldErrorKind::NotSupported, Some(self.value), &detail);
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
            warnings.push(clipped(text));
        }
    }
}
