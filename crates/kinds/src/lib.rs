//! Per built-in kind, only what differs: defaults, validation, columns and field selectors. No I/O.

mod kind;
mod write;

use std::sync::Arc;

use coracle_model::{FieldError, Status, Str, Time};
pub use kind::{ALL_VERBS, Conversion, Generation, Habits, Kind, Rules, Subresource};
use serde_json::Value;
pub use write::{Findings, Part, Write};

/// Every resource that upstream serves by default. Groups, and the versions of a group, are in discovery's order.
pub fn builtin() -> &'static [Arc<Kind>] {
    todo!()
}

/// Carries out a Binding on its pod: `nodeName`, annotations and the PodScheduled condition. Refuses an invalid
/// Binding, and a pod that is bound, gated or being deleted. The pod needs no further preparing or validation.
pub fn bind(_pod: &mut Value, _binding: &Value, _now: Time) -> Result<(), Status> {
    todo!()
}

/// A Table's column definition.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Column {
    pub name: Str,
    #[serde(rename = "type")]
    pub cell_type: Str,
    pub format: Str,
    pub description: Str,
    pub priority: i32,
}

/// Dotted paths with no leading dot.
#[derive(Clone, Debug)]
pub struct ScalePaths {
    pub spec_replicas: Str,
    pub status_replicas: Str,
    pub selector: Option<Str>,
}

impl ScalePaths {
    /// The Scale of `parent`, with its name, uid and `resourceVersion`.
    pub fn read(&self, _parent: &Value) -> Value {
        todo!()
    }

    /// Validates `scale` and sets its replicas on `parent`, which then takes an ordinary update.
    pub fn write(&self, _parent: &mut Value, _scale: &Value) -> Result<(), Vec<FieldError>> {
        todo!()
    }
}

pub enum Format {
    Subdomain,
}

mod value {
    pub trait Read {
        fn at(&self, _path: &str) -> &Self {
            todo!()
        }
        fn plain_text(&self) -> coracle_model::Str {
            todo!()
        }
    }
    impl Read for serde_json::Value {}
}

mod metadata {
    use super::*;
    pub fn carry_over(_: &mut Value, _: &Value, _: &[&str]) {
        todo!()
    }
    pub fn set_generation(_: &mut Value, _: &Write, _: &Kind) {
        todo!()
    }
    pub fn validate(_: &Value, _: &Write, _: &Kind) -> Findings {
        todo!()
    }
}
