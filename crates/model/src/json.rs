//! Reading and editing a JSON tree by dotted paths, with no panic whatever its shape.

use std::borrow::Borrow;
use std::cmp::Ordering;

use serde_json::{Map, Value};

use crate::{Quantity, Str, Time};

/// Paths are short, so a plain loop beats `split_once`, which is set up for long texts.
fn first_step(path: &str) -> (&str, Option<&str>) {
    match path.bytes().position(|byte| byte == b'.') {
        Some(dot) => (&path[..dot], Some(&path[dot + 1..])),
        None => (path, None),
    }
}

/// A key to look for. It sorts as text does, but most keys differ in their first byte, and that needs no `memcmp`.
#[derive(PartialEq, Eq, Hash)]
#[repr(transparent)]
struct Name(str);

#[inline]
fn name(text: &str) -> &Name {
    // SAFETY: `Name` is a transparent wrapper of `str`.
    unsafe { &*(std::ptr::from_ref(text) as *const Name) }
}

impl Borrow<Name> for String {
    #[inline]
    fn borrow(&self) -> &Name {
        name(self)
    }
}

impl Ord for Name {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (self.0.as_bytes(), other.0.as_bytes()) {
            ([first, ..], [other, ..]) if first != other => first.cmp(other),
            (bytes, other) => bytes.cmp(other),
        }
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// What is absent, or of another type, reads as empty.
pub trait Read {
    /// The value at a path such as `spec.replicas`, or null. Index with `[key]` for a key that may hold a dot.
    fn at(&self, path: &str) -> &Value;
    fn text(&self) -> &str;
    fn int(&self) -> i64;
    fn flag(&self) -> bool;
    fn items(&self) -> &[Value];
    fn texts(&self) -> impl Iterator<Item = &str> + Clone;
    fn entries(&self) -> impl Iterator<Item = (&str, &Value)>;
    fn quantity(&self) -> Option<Quantity>;
    fn time(&self) -> Option<Time>;
    fn is_set(&self) -> bool;
    /// Null, or a string, list or map with nothing in it.
    fn is_blank(&self) -> bool;
    /// A string, number or boolean as text, with no quotes.
    fn plain_text(&self) -> Str;
    /// The item of this list whose `key` is `wanted`, or null.
    fn find(&self, key: &str, wanted: &str) -> &Value;
}

impl Read for Value {
    fn at(&self, path: &str) -> &Value {
        let (mut value, mut path) = (self, Some(path));
        while let Some((key, rest)) = path.map(first_step) {
            let Some(inner) = value.as_object().and_then(|map| map.get(name(key))) else { return &Value::Null };
            (value, path) = (inner, rest);
        }
        value
    }

    #[inline]
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    #[inline]
    fn int(&self) -> i64 {
        self.as_i64().unwrap_or_default()
    }

    #[inline]
    fn flag(&self) -> bool {
        self.as_bool().unwrap_or_default()
    }

    #[inline]
    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn texts(&self) -> impl Iterator<Item = &str> + Clone {
        self.items().iter().map(Read::text)
    }

    fn entries(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
    }

    fn quantity(&self) -> Option<Quantity> {
        Quantity::from_value(self)
    }

    fn time(&self) -> Option<Time> {
        self.as_str()?.parse().ok()
    }

    #[inline]
    fn is_set(&self) -> bool {
        !self.is_null()
    }

    #[inline]
    fn is_blank(&self) -> bool {
        match self {
            Value::Null => true,
            Value::String(text) => text.is_empty(),
            Value::Array(items) => items.is_empty(),
            Value::Object(map) => map.is_empty(),
            Value::Bool(_) | Value::Number(_) => false,
        }
    }

    fn plain_text(&self) -> Str {
        match self {
            Value::String(text) => text.into(),
            Value::Bool(_) | Value::Number(_) => compact_str::format_compact!("{self}"),
            _ => Str::default(),
        }
    }

    fn find(&self, key: &str, wanted: &str) -> &Value {
        self.items().iter().find(|item| item[key] == wanted).unwrap_or(&Value::Null)
    }
}

/// A write makes the maps on its way, in place of whatever else is there.
pub trait Edit {
    fn at_mut(&mut self, path: &str) -> Option<&mut Value>;
    fn items_mut(&mut self, path: &str) -> &mut [Value];
    /// The value at `path`, which is made null if it is absent.
    fn place(&mut self, path: &str) -> &mut Value;
    /// This value as a map, for a key that may hold a dot.
    fn map_mut(&mut self) -> &mut Map<String, Value>;
    /// Null removes the field.
    fn put(&mut self, path: &str, value: impl Into<Value>);
    /// Sets the field if it is absent or null.
    fn fill(&mut self, path: &str, value: impl Into<Value>);
    /// Sets the field if it is absent, null or empty.
    fn fill_blank(&mut self, path: &str, value: impl Into<Value>);
    fn append(&mut self, path: &str, item: impl Into<Value>);
    fn remove(&mut self, path: &str) -> Value;
    /// Makes the field what it is in `source`.
    fn copy_from(&mut self, source: &Value, path: &str);
}

impl Edit for Value {
    fn at_mut(&mut self, path: &str) -> Option<&mut Value> {
        let (key, rest) = first_step(path);
        let inner = self.as_object_mut()?.get_mut(name(key))?;
        match rest {
            Some(rest) => inner.at_mut(rest),
            None => inner.is_set().then_some(inner),
        }
    }

    fn items_mut(&mut self, path: &str) -> &mut [Value] {
        self.at_mut(path).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
    }

    fn place(&mut self, path: &str) -> &mut Value {
        let (key, rest) = first_step(path);
        let map = self.map_mut();
        // Looking twice is cheaper than the copy of the key that an entry needs.
        let inner = match map.contains_key(name(key)) {
            true => map.get_mut(name(key)).expect("the key was just found"),
            false => map.entry(key).or_insert(Value::Null),
        };
        match rest {
            Some(rest) => inner.place(rest),
            None => inner,
        }
    }

    fn map_mut(&mut self) -> &mut Map<String, Value> {
        match self {
            Value::Object(map) => map,
            other => {
                *other = Value::Object(Map::new());
                other.map_mut()
            }
        }
    }

    fn put(&mut self, path: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => drop(self.remove(path)),
            value => *self.place(path) = value,
        }
    }

    fn fill(&mut self, path: &str, value: impl Into<Value>) {
        if self.at(path).is_null() {
            self.put(path, value);
        }
    }

    fn fill_blank(&mut self, path: &str, value: impl Into<Value>) {
        if self.at(path).is_blank() {
            self.put(path, value);
        }
    }

    fn append(&mut self, path: &str, item: impl Into<Value>) {
        match self.place(path) {
            Value::Array(items) => items.push(item.into()),
            other => *other = Value::Array(vec![item.into()]),
        }
    }

    fn remove(&mut self, path: &str) -> Value {
        let removed = match first_step(path) {
            (key, None) => self.as_object_mut().and_then(|map| map.remove(name(key))),
            (key, Some(rest)) => self.at_mut(key).map(|inner| inner.remove(rest)),
        };
        removed.unwrap_or_default()
    }

    fn copy_from(&mut self, source: &Value, path: &str) {
        let wanted = source.at(path);
        if self.at(path) != wanted {
            self.put(path, wanted.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_through_the_wrong_type_reads_as_null_and_can_be_written() {
        let mut value = json!({"a": 1});
        assert!(value.at("a.b.c").is_null());
        value.append("a.b.c", 2);
        value.fill("a.b.c", 3);
        assert_eq!(value, json!({"a": {"b": {"c": [2]}}}));
        value.copy_from(&json!({}), "a.b");
        assert_eq!(value, json!({"a": {}}));
    }
}
