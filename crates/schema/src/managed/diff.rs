//! Which fields differ between two versions of an object.

use std::cmp::Ordering;

use serde_json::{Map, Value};

use super::parts::{Parts, step_to};
use super::set::{Set, Step};
use crate::schema::{List, Schema};

#[derive(Default)]
pub(super) struct Changes<'a> {
    /// Added or modified.
    pub written: Set<'a>,
    pub removed: Set<'a>,
}

impl<'a> Changes<'a> {
    pub fn between(old: &'a Value, new: &'a Value, schema: &Schema) -> Self {
        let mut changes = Self::default();
        match (Parts::of(old, schema), Parts::of(new, schema)) {
            (Parts::Members(old), Parts::Members(new)) => changes.members(old, new, schema),
            _ if old == new => {}
            (Parts::Items(old, list), Parts::Items(new, _)) => changes.items(old, new, list),
            _ => {
                changes = Self { written: everything(new, schema), removed: everything(old, schema) };
                // Filling in a null, or emptying to one, changes the parts and not their holder.
                let is_filling = old.is_null() && !changes.written.children.is_empty();
                let is_emptying = new.is_null() && !changes.removed.children.is_empty();
                changes.written.member = !is_filling && !is_emptying;
                changes.removed.member = false;
            }
        }
        changes
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty() && self.removed.is_empty()
    }

    fn push(&mut self, step: Step<'a>, child: Self) {
        if !child.removed.is_empty() {
            self.removed.push(step.clone(), child.removed);
        }
        self.written.push(step, child.written);
    }

    fn members(&mut self, old: &'a Map<String, Value>, new: &'a Map<String, Value>, schema: &Schema) {
        let step = |name: &'a String| Step::Field(name.into());
        let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
        loop {
            let order = match (old.peek(), new.peek()) {
                (Some((a, _)), Some((b, _))) => a.cmp(b),
                (Some(_), None) => Ordering::Less,
                _ => Ordering::Greater,
            };
            match (old.next_if(|_| order.is_le()), new.next_if(|_| order.is_ge())) {
                (Some((_, old)), Some((_, new))) if !old.is_object() && old == new => {}
                (Some((name, old)), Some((_, new))) => {
                    self.push(step(name), Self::between(old, new, schema.child(name)))
                }
                (Some((name, old)), None) => self.removed.push(step(name), member(old, name, schema)),
                (None, Some((name, new))) => self.written.push(step(name), member(new, name, schema)),
                (None, None) => return,
            }
        }
    }

    fn items(&mut self, old: &'a [Value], new: &'a [Value], list: &List) {
        let tagged = |items: &'a [Value], is_new| items.iter().map(move |item| (step_to(item, list), is_new, item));
        let mut all: Vec<_> = tagged(old, false).chain(tagged(new, true)).collect();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        for same in all.chunk_by(|a, b| a.0 == b.0) {
            let (old, new) = same.split_at(same.partition_point(|(_, is_new, _)| !is_new));
            // Items that share a key cannot be told apart, so they are owned as one.
            let all_of = |items: &[(Step, bool, &'a Value)]| match items {
                [] => Set::default(),
                [(.., item)] => everything(item, &list.items),
                _ => Set::LEAF,
            };
            let child = match (old, new) {
                ([(.., old)], [(.., new)]) => Self::between(old, new, &list.items),
                _ if old.iter().map(|item| item.2).eq(new.iter().map(|item| item.2)) => continue,
                _ => Self { written: all_of(new), removed: all_of(old) },
            };
            self.push(same[0].0.clone(), child);
        }
    }
}

/// [`everything`], without looking up the type of a scalar.
fn member<'a>(value: &'a Value, name: &str, parent: &Schema) -> Set<'a> {
    if value.is_object() || value.is_array() { everything(value, parent.child(name)) } else { Set::LEAF }
}

/// A value's own path, and every path inside it.
fn everything<'a>(value: &'a Value, schema: &Schema) -> Set<'a> {
    let mut changes = Changes::default();
    match Parts::of(value, schema) {
        Parts::Whole => {}
        Parts::Members(members) => {
            let children = members.iter().map(|(name, value)| (Step::Field(name.into()), member(value, name, schema)));
            changes.written.children = children.collect();
        }
        Parts::Items([item], list) => changes.written.push(step_to(item, list), everything(item, &list.items)),
        Parts::Items(items, list) => changes.items(&[], items, list),
    }
    Set { member: true, ..changes.written }
}
