//! How a value divides into parts that can have different owners.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::set::{Set, Step};
use crate::Error;
use crate::codec::json;
use crate::path::Path;
use crate::schema::{Identity, List, Schema, Shape};

pub(super) enum Parts<'a, 's> {
    Whole,
    Members(&'a Map<String, Value>),
    Items(&'a [Value], &'s List),
}

impl<'a, 's> Parts<'a, 's> {
    pub fn of(value: &'a Value, schema: &'s Schema) -> Self {
        match (value, schema.shape()) {
            (Value::Object(members), Shape::Object(object)) if !object.atomic => Self::Members(members),
            (Value::Object(members), Shape::Any) => Self::Members(members),
            (Value::Array(items), Shape::List(list)) if list.identity != Identity::Atomic => Self::Items(items, list),
            _ => Self::Whole,
        }
    }
}

pub(super) fn step_to(item: &Value, list: &List) -> Step<'static> {
    let identity = item_identity(item, list);
    if list.identity == Identity::Value { Step::Value(identity) } else { Step::Keys(identity) }
}

/// The JSON that tells an item from the others. A key that it lacks is taken from the schema's default.
pub(crate) fn item_identity(item: &Value, list: &List) -> String {
    let Identity::Keys(keys) = &list.identity else { return item.to_string() };
    let mut text = Vec::with_capacity(48);
    text.push(b'{');
    for key in keys {
        let default = || list.items.field(key)?.default().map(Cow::Owned);
        if let Some(value) = item.get(&**key).map(Cow::Borrowed).or_else(default) {
            json::write_text(&mut text, key);
            text.push(b':');
            json::write_value(&mut text, &value);
            text.push(b',');
        }
    }
    text.pop_if(|last| *last == b',');
    text.push(b'}');
    String::from_utf8(text).unwrap_or_default()
}

/// The fields that an applied configuration has an opinion on.
pub(super) fn applied<'a>(value: &'a Value, schema: &Schema, path: &Path) -> Result<Set<'a>, Error> {
    let mut set = Set::default();
    match Parts::of(value, schema) {
        Parts::Whole => set.member = true,
        Parts::Members(members) => {
            for (name, member) in members {
                let mut child = applied(member, schema.child(name), &path.key(name))?;
                child.member |= member.as_object().is_some_and(Map::is_empty) || schema.field(name).is_none();
                set.push(Step::Field(name.into()), child);
            }
        }
        Parts::Items(items, list) => {
            for (at, item) in items.iter().enumerate() {
                let step = step_to(item, list);
                if matches!(&step, Step::Keys(keys) if keys == "{}" || !item.is_object()) {
                    let cause = "associative list with keys has an element that omits all key fields";
                    return Err(Error::Malformed(format!(".{}: {cause}", path.index(at))));
                }
                set.push(step, Set { member: true, ..applied(item, &list.items, &path.index(at))? });
            }
            set.children.sort_by(|(a, _), (b, _)| a.cmp(b));
            if let Some(pair) = set.children.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                return Err(Error::Malformed(format!(".{path}: duplicate entries for key {}", pair[0].0.printed())));
            }
        }
    }
    Ok(set)
}
