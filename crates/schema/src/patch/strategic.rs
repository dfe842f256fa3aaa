//! Strategic merge patch: a merge patch that merges lists by key, and takes directives.

use foldhash::{HashMap, HashSet};
use serde_json::map::Entry;
use serde_json::{Map, Value};

use crate::Error;
use crate::path::Path;
use crate::schema::{Facts, Schema};

const PATCH: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const DELETE_FROM: &str = "$deleteFromPrimitiveList/";
const SET_ORDER: &str = "$setElementOrder/";

type Members = Map<String, Value>;

pub(super) fn apply(object: &mut Value, patch: Members, schema: &Schema) -> Result<(), Error> {
    merge_object(object, patch, schema, &Path::Root)
}

fn invalid(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Malformed(format!("invalid strategic merge patch at {:?}: {cause}", path.to_string()))
}

fn list_of(directive: Value, path: &Path) -> Result<Vec<Value>, Error> {
    match directive {
        Value::Array(items) => Ok(items),
        _ => Err(invalid(path, "this directive takes a list")),
    }
}

fn merge_object(target: &mut Value, mut patch: Members, schema: &Schema, path: &Path) -> Result<(), Error> {
    let mut members = if let Value::Object(members) = target.take() { members } else { Map::new() };
    match patch.remove(PATCH) {
        None => {}
        Some(directive) if directive == "merge" => {}
        Some(directive) if directive == "replace" => members.clear(),
        Some(directive) if directive == "delete" => (members, patch) = Default::default(),
        Some(directive) => return Err(invalid(path, format!("unknown patch type: {directive}"))),
    }
    if let Some(retained) = patch.remove(RETAIN_KEYS) {
        let retained = list_of(retained, &path.key(RETAIN_KEYS))?;
        let retained: HashSet<&str> = retained.iter().filter_map(Value::as_str).collect();
        let mut written = patch.iter().filter(|(name, value)| !value.is_null() && !name.starts_with('$'));
        if let Some((name, _)) = written.find(|(name, _)| !retained.contains(name.as_str())) {
            return Err(invalid(path, format!("{RETAIN_KEYS} does not list {name:?}")));
        }
        members.retain(|name, _| retained.contains(name.as_str()));
    }

    let (mut orders, mut changes) = (HashMap::default(), Vec::with_capacity(patch.len()));
    for (name, value) in patch {
        if let Some(list) = name.strip_prefix(SET_ORDER) {
            orders.insert(list.to_owned(), list_of(value, &path.key(&name))?);
        } else if let Some(list) = name.strip_prefix(DELETE_FROM) {
            let unwanted = list_of(value, &path.key(&name))?;
            let unwanted: HashSet<&Value> = unwanted.iter().collect();
            if let Some(Value::Array(items)) = members.get_mut(list) {
                items.retain(|item| !unwanted.contains(item));
            }
        } else {
            changes.push((name, value));
        }
    }
    for (name, value) in changes {
        let order = orders.remove(&name);
        merge_member(&mut members, name, value, order, schema, path)?;
    }
    for (name, order) in orders {
        if let Some(Value::Array(items)) = members.get_mut(&name) {
            let key = schema.field(&name).and_then(|field| field.facts.get("by"));
            merge_list(items, Vec::new(), Some(order), key, schema.child(&name).items(), &path.key(&name))?;
        }
    }
    *target = Value::Object(members);
    Ok(())
}

fn merge_member(
    members: &mut Members,
    name: String,
    patch: Value,
    order: Option<Vec<Value>>,
    parent: &Schema,
    path: &Path,
) -> Result<(), Error> {
    if patch.is_null() || patch[PATCH] == "delete" && !members.contains_key(&name) {
        members.remove(&name);
        return Ok(());
    }
    if !patch.is_object() && !patch.is_array() {
        members.insert(name, patch);
        return Ok(());
    }
    let (schema, facts) = (parent.child(&name), parent.field(&name).map_or(Facts::default(), |field| field.facts));
    let path = path.key(&name);
    let target = match members.entry(&name) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => entry.insert(Value::Null),
    };
    if facts.patches_by("replace") {
        *target = Value::Null;
    }
    match patch {
        Value::Object(patch) => merge_object(target, patch, schema, &path)?,
        Value::Array(patch) if facts.patches_by("merge") => {
            let mut items = if let Value::Array(items) = target.take() { items } else { Vec::new() };
            merge_list(&mut items, patch, order, facts.get("by"), schema.items(), &path)?;
            *target = Value::Array(items);
        }
        Value::Array(mut patch) => {
            patch.retain(|item| item.get(PATCH).is_none());
            *target = Value::Array(patch);
        }
        _ => {}
    }
    Ok(())
}

/// What an item is known by: its merge key, or itself.
fn identity(item: &Value, key: Option<&str>) -> Value {
    key.map_or(item, |key| &item[key]).clone()
}

fn positions(items: &[Value], key: Option<&str>) -> HashMap<Value, usize> {
    items.iter().enumerate().rev().map(|(at, item)| (identity(item, key), at)).collect()
}

fn merge_list(
    items: &mut Vec<Value>,
    mut patch: Vec<Value>,
    order: Option<Vec<Value>>,
    key: Option<&str>,
    schema: &Schema,
    path: &Path,
) -> Result<(), Error> {
    let (mut deleted, mut is_replaced) = (HashSet::default(), false);
    for (at, item) in patch.iter().enumerate() {
        match (item.get(PATCH), key) {
            (Some(directive), _) if directive == "replace" => is_replaced = true,
            (_, Some(key)) if item.get(key).is_none() => {
                return Err(invalid(&path.index(at), format!("the item does not contain declared merge key: {key}")));
            }
            (Some(directive), _) if directive == "delete" => _ = deleted.insert(identity(item, key)),
            (Some(directive), _) => return Err(invalid(&path.index(at), format!("unknown patch type: {directive}"))),
            (None, _) => {}
        }
    }
    patch.retain(|item| item.get(PATCH).is_none());
    items.retain(|item| !is_replaced && (deleted.is_empty() || !deleted.contains(&identity(item, key))));

    // A list that is new keeps items that share a key, as ports that differ only in protocol do.
    let is_new = items.is_empty() && key.is_some();
    let wanted = positions(order.as_deref().unwrap_or(&patch), key);
    let before = positions(items, key);
    let mut present = before.clone();
    for (index, item) in patch.into_iter().enumerate() {
        let at = if is_new { items.len() } else { *present.entry(identity(&item, key)).or_insert(items.len()) };
        if at == items.len() {
            items.push(Value::Null);
        }
        match item {
            Value::Object(item) => merge_object(&mut items[at], item, schema, &path.index(index))?,
            item => items[at] = item,
        }
    }
    if !is_new || order.is_some() {
        reorder(items, key, &wanted, &before);
    }
    Ok(())
}

/// Puts the items that the patch names in its order. Each other item goes ahead of those that it preceded before.
fn reorder(items: &mut Vec<Value>, key: Option<&str>, wanted: &HashMap<Value, usize>, before: &HashMap<Value, usize>) {
    let placed = items.drain(..).map(|item| {
        let identity = identity(&item, key);
        (wanted.get(&identity), before.get(&identity), item)
    });
    let (mut named, others): (Vec<_>, Vec<_>) = placed.partition(|(wanted, ..)| wanted.is_some());
    named.sort_by_key(|(wanted, ..)| *wanted);
    let mut others = others.into_iter().peekable();
    for (_, was_at, item) in named {
        while let Some((.., other)) = others.next_if(|(_, other_was_at, _)| *other_was_at < was_at) {
            items.push(other);
        }
        items.push(item);
    }
    items.extend(others.map(|(.., item)| item));
}
