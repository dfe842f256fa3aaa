//! What a kind is told of a write, and what it answers.

use coracle_model::{FieldError, Time, User};
use serde_json::Value;

/// The endpoint through which a whole object is written. A write to `scale` is one to its parent's [`Part::Main`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Main,
    Status,
    EphemeralContainers,
    Resize,
    Finalize,
    Approval,
}

impl Part {
    /// `None` for a subresource whose body is not the object, such as `scale` or `log`.
    pub fn of(subresource: &str) -> Option<Self> {
        match subresource {
            "" => Some(Self::Main),
            "status" => Some(Self::Status),
            "ephemeralcontainers" => Some(Self::EphemeralContainers),
            "resize" => Some(Self::Resize),
            "finalize" => Some(Self::Finalize),
            "approval" => Some(Self::Approval),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Write<'a> {
    pub part: Part,
    /// `None` on a create.
    pub old: Option<&'a Value>,
    pub user: &'a User,
    pub now: Time,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub errors: Vec<FieldError>,
    pub warnings: Vec<String>,
}
