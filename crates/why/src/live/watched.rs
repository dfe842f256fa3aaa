//! An object as a watch keeps it: whole, but for the bulk of its `managedFields`.

use std::fmt;
use std::sync::{Arc, OnceLock};

use coracle_model::Meta;
use coracle_model::json::Edit;
use coracle_model::pod::Pod;
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::object::view;

pub(super) struct Watched {
    pub metadata: Meta,
    pub value: Arc<Value>,
    as_pod: OnceLock<Option<Arc<Pod>>>,
}

coracle_client::view!(Watched);

impl Watched {
    /// As the scheduler sees it.
    pub fn as_pod(&self) -> Option<Arc<Pod>> {
        self.as_pod.get_or_init(|| view(&self.value)).clone()
    }
}

impl<'de> Deserialize<'de> for Watched {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut value = Without(&["metadata", "managedFields", "fieldsV1"]).deserialize(input)?;
        // The rules read who changed a workload and when, but never a pod.
        if value["kind"] == "Pod" {
            value.remove("metadata.managedFields");
        }
        let metadata = Meta::deserialize(&value["metadata"]).map_err(D::Error::custom)?;
        Ok(Self { metadata, value: Arc::new(value), as_pod: OnceLock::new() })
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
    let watched: Watched = serde_json::from_value(object(serde_json::json!({"manager": "m", "fieldsV1": {}}))).unwrap();
    assert_eq!(*watched.value, object(serde_json::json!({"manager": "m"})));
}
