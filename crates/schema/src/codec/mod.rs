//! Bytes to values and back.

use serde_json::Value;

use crate::{Error, Finding, Schema};

/// A wire format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Yaml,
    Protobuf,
}

/// A value, and the fields that were lost on the way, for [`FieldValidation::judge`](crate::FieldValidation::judge).
#[derive(Debug)]
pub struct Decoded {
    pub value: Value,
    pub findings: Vec<Finding>,
}

/// Reads a body and [`normalize`]s it. `apiVersion` and `kind` stay as sent (perhaps absent), for the caller to check.
pub fn decode(_format: Format, _body: &[u8], _schema: &Schema) -> Result<Decoded, Error> {
    todo!()
}

/// Reads a body as it is, for patches and applies. Only duplicate fields are found. Protobuf names its own kind.
pub fn parse(_format: Format, _body: &[u8]) -> Result<Decoded, Error> {
    todo!()
}

/// Checks types, prunes unknown fields and leaves the value as upstream's round trip through Go would: empty optional
/// fields are gone, fields that Go always writes are there (`metadata`, `resources: {}`, `name: ""`, and `null` for a
/// required list, pointer or time), and quantities and times are canonical. A custom resource also gets its defaults.
pub fn normalize(_value: &mut Value, _schema: &Schema) -> Result<Vec<Finding>, Error> {
    todo!()
}

pub mod json {
    use super::*;

    /// Reads JSON that nests up to [`MAX_DEPTH`](crate::MAX_DEPTH) deep.
    pub fn parse(_bytes: &[u8]) -> Result<Value, Error> {
        todo!()
    }

    /// Compact JSON with sorted keys.
    pub fn encode(_value: &Value) -> Vec<u8> {
        todo!()
    }

    /// Like [`encode`], with the offset just after the top-level `"metadata":{`, where `resourceVersion` and
    /// `managedFields` can be spliced in. `None` if the value has no such object.
    pub fn encode_object(_object: &Value) -> Option<(Vec<u8>, usize)> {
        todo!()
    }
}

pub mod yaml {
    use super::*;

    pub fn encode(_value: &Value) -> Result<Vec<u8>, Error> {
        todo!()
    }
}

pub mod protobuf {
    use super::*;

    /// An object or list of a built-in kind in its `k8s\0` envelope. Its own `apiVersion` and `kind` choose the schema.
    pub fn encode(_object: &Value) -> Result<Vec<u8>, Error> {
        todo!()
    }

    /// One length-prefixed frame of a protobuf watch, around the result of [`encode`].
    pub fn watch_frame(_event_type: &str, _object: &[u8]) -> Vec<u8> {
        todo!()
    }
}
