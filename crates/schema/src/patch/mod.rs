//! JSON patch, merge patch and strategic merge patch.

use serde_json::Value;

use crate::{Error, Schema};

/// The patch formats other than apply, which is [`managed::apply`](crate::managed::apply).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PatchType {
    Json,
    Merge,
    Strategic,
}

/// Patches `object` in place; after an error it is unspecified. [`normalize`](crate::normalize) the result.
pub fn apply(_kind: PatchType, _object: &mut Value, _patch: Value, _schema: &Schema) -> Result<(), Error> {
    todo!()
}
