//! JSON patch, merge patch and strategic merge patch.

mod operations;
mod strategic;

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
pub fn apply(kind: PatchType, object: &mut Value, patch: Value, schema: &Schema) -> Result<(), Error> {
    match (kind, patch) {
        (PatchType::Json, patch) => json(object, patch),
        (PatchType::Merge, patch @ Value::Object(_)) => {
            json_patch::merge(object, &patch);
            Ok(())
        }
        (PatchType::Strategic, Value::Object(patch)) => strategic::apply(object, patch, schema),
        _ => Err(Error::Malformed("error decoding patch: a merge patch is an object".into())),
    }
}

/// [`apply`] for a JSON patch, which needs no schema.
pub fn json(object: &mut Value, patch: Value) -> Result<(), Error> {
    match patch {
        Value::Array(operations) => operations::apply(object, operations),
        _ => Err(Error::Malformed("error decoding patch: a JSON patch is a list of operations".into())),
    }
}
