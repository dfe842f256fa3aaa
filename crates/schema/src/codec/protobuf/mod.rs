//! Kubernetes' protobuf in and out, directed by the field table.

mod read;
pub(crate) mod wire;
mod write;

use serde_json::Value;

use self::wire::{Message, bytes_of, malformed, read_small, text_of};
#[cfg(test)]
pub(crate) use self::write::MOST_FIELDS;
use super::json;
use super::outline::{Outline, Part};
use crate::{Error, Schema};

const MAGIC: &[u8] = b"k8s\0";
/// The envelope's last two fields, which are empty.
const CLOSING: &[u8] = b"\x1a\0\x22\0";

fn schema_of(api_version: &str, kind: &str) -> Result<Schema, Error> {
    let unknown = || Error::Malformed(format!("no kind {kind:?} has a protobuf form in version {api_version:?}"));
    Schema::builtin(api_version, kind).ok_or_else(unknown)
}

/// `expected` reads a body that does not name its kind.
pub(super) fn decode(body: &[u8], expected: Option<&Schema>) -> Result<Value, Error> {
    let envelope = body.strip_prefix(MAGIC).ok_or_else(|| malformed("the body does not start with \"k8s\\0\""))?;
    let [type_meta, message] = read_small(envelope)?;
    let [api_version, kind] = read_small(bytes_of(type_meta)?)?;
    let (api_version, kind) = (text_of(api_version)?, text_of(kind)?);
    let schema = match expected {
        Some(expected) if kind.is_empty() && expected.is_builtin() => expected.clone(),
        _ => schema_of(&api_version, &kind)?,
    };
    let mut value = read::message(bytes_of(message)?, &schema)?;
    if let Some(members) = value.as_object_mut() {
        let names = [("apiVersion", api_version), ("kind", kind)].into_iter().filter(|(_, text)| !text.is_empty());
        members.extend(names.map(|(key, text)| (key.to_owned(), text.into())));
    }
    Ok(value)
}

/// An object or list of a built-in kind in its `k8s\0` envelope. Its own `apiVersion` and `kind` choose the schema.
pub fn encode(object: &Value) -> Result<Vec<u8>, Error> {
    from_json(&json::encode(object), None)
}

/// Like [`encode`], from compact JSON that this server wrote, and perhaps with its built-in schema.
pub fn from_json(json: &[u8], schema: Option<&Schema>) -> Result<Vec<u8>, Error> {
    let outline = Outline::of(json)?;
    let text = |key| outline.root().member(key).and_then(Part::text).unwrap_or_default();
    let (api_version, kind) = (text("apiVersion"), text("kind"));
    let schema = schema.cloned().map_or_else(|| schema_of(&api_version, &kind), Ok)?;
    let mut out = open_envelope(&api_version, &kind, json.len());
    write::value(&mut out, 2, Some(outline.root()), &schema);
    out.0.extend_from_slice(CLOSING);
    Ok(out.0)
}

/// Writes a list in pieces: its items in any number of them, and then what goes around those.
pub struct ListWriter {
    api_version: String,
    kind: String,
    schema: Schema,
}

impl ListWriter {
    pub fn new(api_version: &str, kind: &str) -> Result<Self, Error> {
        Ok(Self { api_version: api_version.into(), kind: kind.into(), schema: schema_of(api_version, kind)? })
    }

    /// Appends an item, from compact JSON that this server wrote.
    pub fn write_item(&self, json: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
        let (outline, mut message) = (Outline::of(json)?, Message(std::mem::take(out)));
        write::value(&mut message, 2, Some(outline.root()), self.schema.child("items").items());
        *out = message.0;
        Ok(())
    }

    /// What goes before and after items of this many bytes.
    pub fn around(&self, metadata: &Value, item_bytes: usize) -> Result<(Vec<u8>, &'static [u8]), Error> {
        let (metadata, mut first) = (json::encode(metadata), Message::default());
        write::value(&mut first, 1, Some(Outline::of(&metadata)?.root()), self.schema.child("metadata"));
        let mut out = open_envelope(&self.api_version, &self.kind, first.0.len());
        out.announce(2, first.0.len() + item_bytes);
        out.0.append(&mut first.0);
        Ok((out.0, CLOSING))
    }
}

fn open_envelope(api_version: &str, kind: &str, room: usize) -> Message {
    let mut out = Message(Vec::with_capacity(room + 128));
    out.0.extend_from_slice(MAGIC);
    out.nested(1, |out| {
        out.bytes(1, api_version);
        out.bytes(2, kind);
    });
    out
}

/// One length-prefixed frame of a protobuf watch, around the result of [`encode`].
pub fn watch_frame(event_type: &str, object: &[u8]) -> Vec<u8> {
    let mut out = Message(Vec::with_capacity(object.len() + 32));
    out.0.extend([0; 4]);
    out.bytes(1, event_type);
    out.nested(2, |out| out.bytes(1, object));
    let length = (out.0.len() - 4) as u32;
    out.0[..4].copy_from_slice(&length.to_be_bytes());
    out.0
}
