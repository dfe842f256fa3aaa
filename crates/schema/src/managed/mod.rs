//! Who owns which field: `managedFields` for every write, and server-side apply.
//!
//! `managedFields` rest apart from the object, as the bytes of their JSON array; no bytes means none.

mod apply;
mod diff;
mod entries;
mod merge;
mod parts;
mod set;

use std::borrow::Cow;

use bytes::Bytes;
use serde_json::{Map, Value};

pub use self::apply::apply;
use self::diff::Changes;
use self::entries::{Entries, Entry, Operation};
pub(crate) use self::parts::item_identity;
use self::set::{Set, Step};
use crate::codec::json;
use crate::{Schema, normalize, prune};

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
pub fn update(schema: &Schema, live: Option<Live>, new: &mut Value, writer: &Writer) -> Bytes {
    let managed = track(schema, live, new, writer);
    forget_empty_lists(new, schema);
    managed
}

/// A required list that was sent as `[]` has an owner now, and is stored as null.
fn forget_empty_lists(object: &mut Value, schema: &Schema) {
    fn has_empty_list(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.is_empty() || items.iter().any(has_empty_list),
            Value::Object(members) => members.values().any(has_empty_list),
            _ => false,
        }
    }
    if schema.is_builtin() && has_empty_list(object) {
        // It has been normalized, so nothing in it can be refused.
        prune(object, schema).ok();
    }
}

fn track(schema: &Schema, live: Option<Live>, new: &mut Value, writer: &Writer) -> Bytes {
    let sent = new.get_mut("metadata").and_then(Value::as_object_mut).and_then(|meta| meta.remove("managedFields"));
    let sent = sent.filter(|_| writer.subresource.is_empty()).map(|sent| json::encode(&sent));
    let sent = sent.as_deref().and_then(|sent| match sent {
        b"[]" | b"[{}]" => Some(Entries::default()),
        _ => Entries::sent(sent),
    });
    let old = live.map_or_else(|| blank(schema), |live| Cow::Borrowed(live.object));
    let changes = Changes::between(&old, new, schema);
    let mut entries = match (sent, live) {
        (Some(sent), _) => sent,
        (None, Some(live)) if changes.is_empty() => return live.managed.clone(),
        (None, Some(live)) => Entries::stored(live.managed),
        (None, None) => Entries::default(),
    };
    // An object whose entries were cleared stays untracked until its next apply.
    if live.is_none() || !entries.0.is_empty() {
        record_update(&mut entries, changes, writer);
    }
    entries.encode()
}

/// Whether two `managedFields` differ in their times at most. If the object is unchanged too, skip the write.
pub fn same_owners(a: &[u8], b: &[u8]) -> bool {
    a == b || Entries::stored(a).without_times().encode() == Entries::stored(b).without_times().encode()
}

/// Puts `managedFields` into an object: for a webhook, or before a patch whose text mentions them.
pub fn attach(object: &mut Value, managed: &[u8]) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata")
        && let Ok(entries) = json::parse(managed)
    {
        metadata.insert("managedFields".to_owned(), entries);
    }
}

/// What a new object is compared with: Go's zero value, or nothing for a custom resource.
fn blank(schema: &Schema) -> Cow<'_, Value> {
    let empty = || Value::Object(Map::new());
    if !schema.is_builtin() {
        return Cow::Owned(empty());
    }
    Cow::Borrowed(schema.node().blank.get_or_init(|| {
        let mut blank = empty();
        normalize(&mut blank, schema).map_or_else(|_| empty(), |_| blank)
    }))
}

fn record_update<'a>(entries: &mut Entries<'a>, mut changes: Changes<'a>, writer: &Writer<'a>) {
    strip(&mut changes.written, writer);
    strip(&mut changes.removed, writer);
    entries.release(&changes.removed);
    if changes.written.is_empty() {
        return;
    }
    let mut own = entries.take(Entry::new(writer, Operation::Update));
    entries.release(&changes.written);
    own.set().append(changes.written);
    own.set().sort();
    own.time = Some(writer.time);
    entries.0.push(own);
}

/// Takes out what the server sets, and what this endpoint discards.
fn strip(set: &mut Set, writer: &Writer) {
    for path in ["apiVersion", "kind"].iter().chain(writer.reset) {
        set.remove_tree(path);
    }
    set.edit("metadata", |metadata| {
        const UNOWNED: [&str; 7] =
            ["creationTimestamp", "generation", "name", "namespace", "resourceVersion", "selfLink", "uid"];
        metadata.member = false;
        metadata.children.retain(|(step, _)| !matches!(step, Step::Field(name) if UNOWNED.contains(&&**name)));
    });
}
