//! Why a body, a patch or an apply was refused, and what `fieldValidation` finds.

use std::fmt;

use coracle_model::{Cause, Status};

const MAX_FINDINGS: usize = 100;

/// A refusal. `Status::from` gives the answer to send.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// The bytes or the patch are malformed, or a value has the wrong type: 400.
    #[error("{0}")]
    Malformed(String),
    /// A well-formed patch does not fit the object: 422.
    #[error("{0}")]
    Unprocessable(String),
    /// The input is past a stated limit: 413.
    #[error("{0}")]
    TooLarge(String),
    /// An apply would change fields that others own: 409, with one `FieldManagerConflict` cause each.
    #[error("{message}")]
    Conflict { message: String, conflicts: Vec<Conflict> },
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match error {
            Error::Malformed(message) => Self::bad_request(message),
            Error::Unprocessable(message) => Self::new(422, "Invalid", message),
            Error::TooLarge(message) => Self::too_large(message),
            Error::Conflict { message, conflicts } => conflicts.into_iter().fold(
                Self::new(409, "Conflict", message),
                |status, Conflict { field, message }| {
                    status.with_cause(Cause { reason: "FieldManagerConflict".into(), message, field })
                },
            ),
        }
    }
}

/// One contested field, such as `.spec.replicas`, and who holds it: `conflict with "kubectl" using apps/v1`.
#[derive(Debug, Clone, PartialEq)]
pub struct Conflict {
    pub field: String,
    pub message: String,
}

/// A field that was dropped or overwritten while decoding.
#[derive(Debug, Clone, PartialEq)]
pub enum Finding {
    Unknown { path: String, nearest: Option<String> },
    Duplicate { path: String },
    DuplicateInYaml { line: usize, key: String },
}

impl Finding {
    /// Adds a finding, unless enough are reported already.
    pub(crate) fn note(findings: &mut Vec<Self>, finding: impl FnOnce() -> Self) {
        if findings.len() < MAX_FINDINGS {
            findings.push(finding());
        }
    }

    /// In the words that upstream uses for an apply.
    pub(crate) fn as_undeclared(&self) -> String {
        match self {
            Self::Unknown { path, nearest } => {
                format!(".{path}: field not declared in schema{}", hint(nearest.as_deref()))
            }
            Self::Duplicate { .. } | Self::DuplicateInYaml { .. } => self.to_string(),
        }
    }
}

pub(crate) fn hint(nearest: Option<&str>) -> String {
    nearest.map(|name| format!(" (did you mean {name:?}?)")).unwrap_or_default()
}

/// The line and column, from 1, of what follows `before`.
pub(crate) fn line_and_column(before: &str) -> (usize, usize) {
    (before.matches('\n').count() + 1, before.chars().rev().take_while(|c| *c != '\n').count() + 1)
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown { path, nearest } => write!(out, "unknown field {path:?}{}", hint(nearest.as_deref())),
            Self::Duplicate { path } => write!(out, "duplicate field {path:?}"),
            Self::DuplicateInYaml { line, key } => write!(out, "line {line}: key {key:?} already set in map"),
        }
    }
}

/// The `fieldValidation` parameter.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum FieldValidation {
    Ignore,
    #[default]
    Warn,
    Strict,
}

impl FieldValidation {
    pub fn parse(text: &str) -> Option<Self> {
        match text {
            "Ignore" => Some(Self::Ignore),
            "Warn" | "" => Some(Self::Warn),
            "Strict" => Some(Self::Strict),
            _ => None,
        }
    }

    /// The warnings to send, or `strict decoding error: …` as [`Error::Malformed`].
    pub fn judge(self, findings: &[Finding]) -> Result<Vec<String>, Error> {
        if self == Self::Ignore || findings.is_empty() {
            return Ok(Vec::new());
        }
        let lines: Vec<String> = findings.iter().map(Finding::to_string).collect();
        match self {
            Self::Strict => Err(Error::Malformed(format!("strict decoding error: {}", lines.join(", ")))),
            _ => Ok(lines),
        }
    }
}
