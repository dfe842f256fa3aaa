//! Who owns which field: `managedFields` for every write, and server-side apply.
//!
//! `managedFields` rest apart from the object, as the bytes of their JSON array; no bytes means none.

use bytes::Bytes;
use serde_json::Value;

use crate::{Error, Schema};

/// Who writes, and through what.
#[derive(Debug, Clone, Copy)]
pub struct Writer<'a> {
    pub manager: &'a str,
    pub api_version: &'a str,
    /// Empty for the object itself. For `scale`, pass the parent's object and schema.
    pub subresource: &'a str,
    /// Now, in RFC 3339 with whole seconds.
    pub time: &'a str,
    /// What this endpoint discards, and so nobody comes to own through it: `["status"]` for most objects, `["spec"]`
    /// or `["spec", "metadata.labels"]` for their `status`.
    pub reset: &'a [&'a str],
}

/// The stored object, without `managedFields`, and those.
#[derive(Debug, Clone, Copy)]
pub struct Live<'a> {
    pub object: &'a Value,
    pub managed: &'a Bytes,
}

/// The result of [`apply`]: a normalized object without `managedFields`, still to be defaulted, and those.
#[derive(Debug)]
pub struct Applied {
    pub object: Value,
    pub managed: Bytes,
}

/// The `managedFields` after a create (`live` is `None`), update or patch. Call it after defaults and before admission.
/// It takes `metadata.managedFields` out of `new`, and honours them as upstream does. A write that changes nothing
/// returns the same bytes.
pub fn update(_schema: &Schema, _live: Option<Live>, _new: &mut Value, _writer: &Writer) -> Bytes {
    todo!()
}

/// Server-side apply of `config`, as [`parse`](crate::parse) gave it. Unknown fields are always refused.
pub fn apply(
    _schema: &Schema,
    _live: Option<Live>,
    _config: Value,
    _writer: &Writer,
    _force: bool,
) -> Result<Applied, Error> {
    todo!()
}

/// Puts `managedFields` into an object: for a webhook, or before a patch whose text mentions them.
pub fn attach(_object: &mut Value, _managed: &[u8]) {
    todo!()
}
