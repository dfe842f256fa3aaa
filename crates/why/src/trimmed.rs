//! Reads an object without the bulk of its `managedFields`, which can be half of it.

use std::fmt;

use coracle_model::json::Edit;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

pub(crate) struct Trimmed(pub Value);

impl Trimmed {
    /// The rules read who changed a workload and when, but never a pod.
    pub fn into_value(mut self) -> Value {
        if self.0["kind"] == "Pod" {
            self.0.remove("metadata.managedFields");
        }
        self.0
    }
}

impl<'de> Deserialize<'de> for Trimmed {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Without(&["metadata", "managedFields", "fieldsV1"]).deserialize(input).map(Self)
    }
}

/// Reads a tree and skips what is at a path, which goes through every item of a list.
#[derive(Clone, Copy)]
struct Without(&'static [&'static str]);

impl<'de> DeserializeSeed<'de> for Without {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Without {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or a list")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(key) = fields.next_key::<String>()? {
            match self.0 {
                [last] if *last == key => _ = fields.next_value::<IgnoredAny>()?,
                [next, rest @ ..] if *next == key => _ = kept.insert(key, fields.next_value_seed(Self(rest))?),
                _ => _ = kept.insert(key, fields.next_value()?),
            }
        }
        Ok(kept.into())
    }
}

#[test]
fn only_the_field_sets_are_dropped() {
    let object = |manager| serde_json::json!({"metadata": {"name": "a", "managedFields": [manager]}, "fieldsV1": 1});
    let trimmed: Trimmed = serde_json::from_value(object(serde_json::json!({"manager": "m", "fieldsV1": {}}))).unwrap();
    assert_eq!(trimmed.into_value(), object(serde_json::json!({"manager": "m"})));
}
