//! An object as JSON bytes, laid out so that lists, watches and `managedFields` need slicing and no parsing:
//! `{"kind":…,"apiVersion":…,"metadata":{"resourceVersion":"…",…},…}`.

use bytes::Bytes;
use coracle_model::Status;
use coracle_schema::json::{write_text, write_value};
use coracle_store::{Draft, Object, Revision};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

const METADATA: &[u8] = br#""metadata":{"#;
const VERSION: &[u8] = br#""resourceVersion":""#;

#[derive(Clone, Debug)]
pub(crate) struct Encoded {
    /// Without `managedFields`.
    pub json: Bytes,
    /// Just inside the opening brace of `metadata`.
    metadata_at: usize,
    /// The JSON of `managedFields`, or nothing.
    managed: Bytes,
    /// Set if it is an object as the store has it.
    pub revision: Option<Revision>,
}

impl From<&Object> for Encoded {
    fn from(object: &Object) -> Self {
        let metadata_at = object.version_at.saturating_sub(VERSION.len());
        Self { json: object.json.clone(), metadata_at, managed: object.aside.clone(), revision: Some(object.revision) }
    }
}

impl Encoded {
    pub fn new(object: &Value, managed: Bytes) -> Self {
        let (json, metadata_at) = lay_out(object, false);
        Self { json: json.into(), metadata_at, managed, revision: None }
    }

    /// The length of what [`write`](Self::write) writes, give or take a few bytes.
    pub fn len(&self) -> usize {
        self.json.len() + self.managed.len() + 20
    }

    pub fn to_bytes(&self) -> Bytes {
        if self.managed.is_empty() {
            return self.json.clone();
        }
        let mut out = Vec::with_capacity(self.len());
        self.write(&mut out);
        out.into()
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        self.write_part(0, self.json.len(), out);
    }

    /// Without `kind` and `apiVersion`, as the items of a built-in kind's list are.
    pub fn write_untyped(&self, out: &mut Vec<u8>) {
        out.push(b'{');
        self.write_part(self.metadata_at - METADATA.len(), self.json.len(), out);
    }

    /// As a PartialObjectMetadata of `meta.k8s.io` at `version`.
    pub fn write_partial(&self, version: &str, out: &mut Vec<u8>) -> Result<(), Status> {
        let opening = self.metadata_at - 1;
        let mut reader = serde_json::Deserializer::from_slice(&self.json[opening..]);
        let length = <&RawValue>::deserialize(&mut reader).map_err(Status::internal)?.get().len();
        for part in [r#"{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/"#, version, "\","] {
            out.extend_from_slice(part.as_bytes());
        }
        self.write_part(self.metadata_at - METADATA.len(), opening + length, out);
        out.push(b'}');
        Ok(())
    }

    fn write_part(&self, from: usize, to: usize, out: &mut Vec<u8>) {
        let rest = &self.json[self.metadata_at..to];
        out.extend_from_slice(&self.json[from..self.metadata_at]);
        if !self.managed.is_empty() {
            out.extend_from_slice(br#""managedFields":"#);
            out.extend_from_slice(&self.managed);
            out.extend(Some(b',').filter(|_| !rest.starts_with(b"}")));
        }
        out.extend_from_slice(rest);
    }
}

/// Reads JSON that this server wrote.
pub(crate) fn parse(json: &[u8]) -> Result<Value, Status> {
    coracle_schema::json::parse(json).map_err(unreadable)
}

pub(crate) fn unreadable(cause: coracle_schema::Error) -> Status {
    Status::internal(format_args!("reading a stored object: {cause}"))
}

/// The bytes to store, with a gap for the store to put the `resourceVersion` in.
pub(crate) fn draft(object: &Value, managed: Bytes) -> Draft {
    let (json, metadata_at) = lay_out(object, true);
    Draft { json, version_at: metadata_at + VERSION.len(), aside: managed, ..Draft::default() }
}

pub(crate) fn write_json(value: &(impl serde::Serialize + ?Sized), out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("plain data can be written to memory");
}

fn lay_out(object: &Value, version_gap: bool) -> (Vec<u8>, usize) {
    const FIRST: [&str; 3] = ["kind", "apiVersion", "metadata"];
    let mut out = Vec::with_capacity(2048);
    let entry = |out: &mut Vec<u8>, key: &str, value: &Value| {
        out.extend(Some(b',').filter(|_| !out.ends_with(b"{")));
        write_text(out, key);
        out.push(b':');
        write_value(out, value);
    };
    out.push(b'{');
    entry(&mut out, "kind", &object["kind"]);
    entry(&mut out, "apiVersion", &object["apiVersion"]);
    out.push(b',');
    out.extend_from_slice(METADATA);
    let metadata_at = out.len();
    if version_gap {
        out.extend_from_slice(VERSION);
        out.push(b'"');
    }
    for (key, value) in object["metadata"].as_object().into_iter().flatten() {
        if !(version_gap && key == "resourceVersion") {
            entry(&mut out, key, value);
        }
    }
    out.push(b'}');
    for (key, value) in object.as_object().into_iter().flatten().filter(|(key, _)| !FIRST.contains(&key.as_str())) {
        entry(&mut out, key, value);
    }
    out.push(b'}');
    (out, metadata_at)
}
