//! Lays an applied configuration over an object, and takes away what its manager no longer wants.

use foldhash::HashMap;
use serde_json::Value;

use super::parts::{Parts, step_to};
use super::set::{Set, Step};
use crate::schema::{List, Schema};

pub(super) fn merge(live: &mut Value, config: &Value, schema: &Schema) {
    let has_parts = match Parts::of(live, schema) {
        Parts::Whole => false,
        Parts::Members(members) => !members.is_empty(),
        Parts::Items(items, _) => !items.is_empty(),
    };
    match (live, Parts::of(config, schema)) {
        (Value::Object(live), Parts::Members(config)) => {
            for (name, value) in config {
                match live.get_mut(name) {
                    Some(member) => merge(member, value, schema.child(name)),
                    None => _ = live.insert(name.clone(), value.clone()),
                }
            }
        }
        (Value::Array(live), Parts::Items(config, list)) => merge_items(live, config, list),
        // A null has no opinion on the parts.
        _ if config.is_null() && has_parts => {}
        (live, _) => *live = config.clone(),
    }
}

/// The configuration's items come in its order, and the others stay among them as they were.
fn merge_items(live: &mut Vec<Value>, config: &[Value], list: &List) {
    let wanted: HashMap<Step, usize> = config.iter().enumerate().map(|(at, item)| (step_to(item, list), at)).collect();
    // Where each wanted item is now, and its value unless several share its key.
    let mut shared: Vec<Option<(usize, Value)>> = vec![None; config.len()];
    let mut others = Vec::new();
    for (at, item) in live.drain(..).enumerate() {
        match wanted.get(&step_to(&item, list)).map(|wanted| &mut shared[*wanted]) {
            Some(Some((_, duplicated))) => *duplicated = Value::Null,
            Some(slot) => *slot = Some((at, item)),
            None => others.push((at, item)),
        }
    }
    // Each item follows the others that precede the next shared one.
    let mut limits = vec![usize::MAX; config.len() + 1];
    for at in (0..config.len()).rev() {
        limits[at] = shared[at].as_ref().map_or(limits[at + 1], |(was_at, _)| *was_at);
    }
    let (mut others, mut reached) = (others.into_iter().peekable(), 0);
    for ((item, found), limit) in config.iter().zip(shared).zip(limits) {
        reached = if limit < reached { usize::MAX } else { limit };
        live.extend(std::iter::from_fn(|| others.next_if(|(at, _)| *at < reached)).map(|(_, other)| other));
        let mut merged = found.map(|(_, value)| value).unwrap_or_default();
        merge(&mut merged, item, &list.items);
        live.push(merged);
    }
    live.extend(others.map(|(_, other)| other));
}

/// Removes what is in `applied_before` and that nobody `owns` any more.
pub(super) fn prune(value: &mut Value, schema: &Schema, applied_before: &Set, owned: &Set) {
    let nothing = Set::default();
    // To own something inside a declared field is to own that field; a map's key or a list's item is owned by itself.
    let keep = |step: &Step, part: &mut Value, schema: &Schema, is_declared: bool| {
        let Some(before) = applied_before.child(step) else { return true };
        let owned = owned.child(step).unwrap_or(&nothing);
        let holds = |set: &Set| set.member || is_declared && !set.is_empty();
        if holds(before) && !holds(owned) {
            return false;
        }
        prune(part, schema, before, owned);
        true
    };
    let list = match Parts::of(value, schema) {
        Parts::Whole => return,
        Parts::Members(_) => None,
        Parts::Items(_, list) => Some(list),
    };
    match (value, list) {
        (Value::Object(members), _) => members.retain(|name, member| {
            keep(&Step::Field(name.into()), member, schema.child(name), schema.field(name).is_some())
        }),
        (Value::Array(items), Some(list)) => {
            items.retain_mut(|item| keep(&step_to(item, list), item, &list.items, false))
        }
        _ => {}
    }
}
