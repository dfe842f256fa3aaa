//! Kubernetes' protobuf in and out, directed by the field table.

mod read;
pub(crate) mod wire;
mod write;

use serde_json::Value;

use self::wire::{Message, bytes_of, malformed, read_small, text_of};
use crate::{Error, Schema};

const MAGIC: &[u8] = b"k8s\0";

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
    let text = |key| object.get(key).and_then(Value::as_str).unwrap_or_default();
    Ok(encode_as(object, &schema_of(text("apiVersion"), text("kind"))?))
}

/// Like [`encode`], for a caller that holds the built-in schema already.
pub fn encode_as(object: &Value, schema: &Schema) -> Vec<u8> {
    let text = |key| object[key].as_str().unwrap_or_default();
    envelope(text("apiVersion"), text("kind"), |out| write::value(out, 2, object, schema))
}

/// Like [`encode`] for a list, with only one item at a time held as a value.
pub fn encode_list(
    api_version: &str,
    list_kind: &str,
    metadata: &Value,
    items: impl Iterator<Item = Value>,
) -> Result<Vec<u8>, Error> {
    let schema = schema_of(api_version, list_kind)?;
    let item_schema = schema.child("items").items();
    Ok(envelope(api_version, list_kind, |out| {
        out.nested(2, |out| {
            write::value(out, 1, metadata, schema.child("metadata"));
            items.for_each(|item| write::value(out, 2, &item, item_schema));
        });
    }))
}

fn envelope(api_version: &str, kind: &str, write_body: impl FnOnce(&mut Message)) -> Vec<u8> {
    let mut out = Message(MAGIC.to_vec());
    out.nested(1, |out| {
        out.bytes(1, api_version);
        out.bytes(2, kind);
    });
    write_body(&mut out);
    out.bytes(3, "");
    out.bytes(4, "");
    out.0
}

/// One length-prefixed frame of a protobuf watch, around the result of [`encode`].
pub fn watch_frame(event_type: &str, object: &[u8]) -> Vec<u8> {
    let mut out = Message(vec![0; 4]);
    out.bytes(1, event_type);
    out.nested(2, |out| out.bytes(1, object));
    let length = (out.0.len() - 4) as u32;
    out.0[..4].copy_from_slice(&length.to_be_bytes());
    out.0
}
