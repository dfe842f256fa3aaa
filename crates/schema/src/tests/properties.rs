//! Laws that hold for objects of every built-in kind, made at random from fixed seeds.

use fastrand::Rng;
use serde_json::{Value, json};

use super::apply::{Stored, WRITER};
use crate::managed::{Writer, item_identity};
use crate::patch::{PatchType, apply};
use crate::schema::{Identity, Schema, Shape};
use crate::{Error, Format, decode, json, normalize, protobuf, table, yaml};

const WORDS: [&str; 12] = ["a", "b", "c", "", "yes", "0644", "null", "é\u{2028}\u{85}", "\"\\\n", "- x: #", "<<", "😀"];

fn word(rng: &mut Rng) -> String {
    WORDS[rng.usize(..WORDS.len())].to_owned()
}

fn arbitrary(rng: &mut Rng, schema: &Schema, levels: usize) -> Value {
    let below = levels.saturating_sub(1);
    let count = rng.usize(..=levels.min(2));
    match schema.shape() {
        Shape::Bool => rng.bool().into(),
        Shape::Int32 => [0, 1, 2, -1, i32::MAX][rng.usize(..5)].into(),
        Shape::Int64 => [0, 1, i64::MIN][rng.usize(..3)].into(),
        Shape::Number => (f64::from(rng.i8(..)) + 0.25).into(),
        Shape::IntOrString if rng.bool() => rng.i32(..).into(),
        Shape::String | Shape::IntOrString => word(rng).into(),
        Shape::Bytes => ["AA==", "/+8="][rng.usize(..2)].into(),
        Shape::Quantity => ["0", "250m", "3Gi", "12e6"][rng.usize(..4)].into(),
        Shape::Time => format!("19{}-01-02T03:04:05Z", rng.u8(10..99)).into(),
        Shape::MicroTime => format!("2024-01-02T03:04:05.{:06}Z", rng.u32(..1_000_000)).into(),
        Shape::Any | Shape::Raw => json!({word(rng): [word(rng), 1.5, null]}),
        Shape::Either(choices) => {
            let mut shapes = choices.iter().filter(|choice| !matches!(choice.shape(), Shape::List(_)));
            arbitrary(rng, shapes.next_back().unwrap(), below)
        }
        Shape::List(list) => {
            let mut items: Vec<Value> = (0..=count).map(|_| arbitrary(rng, &list.items, below)).collect();
            // Both a strategic merge and an apply need the keys.
            if let Identity::Keys(keys) = &list.identity {
                for (item, key) in (0..items.len()).flat_map(|at| keys.iter().map(move |key| (at, key))) {
                    let is_text = matches!(list.items.child(key).shape(), Shape::String);
                    items[item][&**key] = if is_text { format!("k{item}").into() } else { (item + 1).into() };
                }
            }
            items.sort_by_key(|item| item_identity(item, list));
            items.dedup();
            rng.shuffle(&mut items);
            items.into()
        }
        Shape::Object(object) => match &object.others {
            Some(values) => (0..count).map(|_| (word(rng), arbitrary(rng, values, below))).collect(),
            None => {
                let fields =
                    object.fields.iter().filter(|field| !field.numbers.is_empty() && &*field.name != "managedFields");
                let chosen: Vec<_> = fields.filter(|_| levels > 0 && rng.usize(..object.fields.len()) < 4).collect();
                chosen.into_iter().map(|field| (&*field.name, arbitrary(rng, &field.schema, below))).collect()
            }
        },
    }
}

/// Calls `law` a few times for each kind, with a way to make objects of it.
fn for_each_kind(law: impl Fn(&Schema, &mut dyn FnMut() -> Value, &mut Rng)) {
    let kinds = table::ENTRIES.iter().filter(|entry| !entry.kind().ends_with("List") && entry.name.contains(".v"));
    let kinds = kinds.filter(|entry| entry.api_version.is_some_and(|version| !version.starts_with("meta")));
    for (seed, entry) in kinds.flat_map(|entry| [entry; 4]).enumerate() {
        let (schema, mut rng) = (Schema::from_table(entry), Rng::with_seed(seed as u64));
        let mut law_rng = rng.fork();
        let mut make = || {
            let mut object = arbitrary(&mut rng, &schema, 8);
            (object["apiVersion"], object["kind"]) = (entry.api_version.into(), entry.kind().into());
            object
        };
        law(&schema, &mut make, &mut law_rng);
    }
}

fn normalized(mut object: Value, schema: &Schema) -> Value {
    assert_eq!(normalize(&mut object, schema), Ok(vec![]));
    object
}

#[test]
fn every_format_gives_back_what_it_took() {
    for_each_kind(|schema, make, _| {
        let object = normalized(make(), schema);
        for (format, body) in [
            (Format::Json, json::encode(&object)),
            (Format::Yaml, yaml::encode(&object)),
            (Format::Protobuf, protobuf::encode(&object).unwrap()),
        ] {
            assert_eq!(decode(format, &body, schema).unwrap().value, object, "{format:?}");
        }
    });
}

#[test]
fn damaged_bytes_are_refused_or_give_a_normal_object() {
    for_each_kind(|schema, make, rng| {
        let object = make();
        let bodies = [json::encode(&object), yaml::encode(&object), protobuf::encode(&object).unwrap()];
        for (format, mut body) in [Format::Json, Format::Yaml, Format::Protobuf].into_iter().zip(bodies) {
            for _ in 0..4 {
                let at = rng.usize(..body.len());
                body[at] = rng.u8(..);
                if let Ok(decoded) = decode(format, &body, schema) {
                    assert_eq!(normalized(decoded.value.clone(), schema), decoded.value);
                }
            }
        }
    });
}

#[test]
fn a_patch_changes_nothing_the_second_time() {
    for_each_kind(|schema, make, _| {
        for kind in [PatchType::Strategic, PatchType::Merge] {
            let (mut object, patch) = (normalized(make(), schema), make());
            apply(kind, &mut object, patch.clone(), schema).unwrap();
            let once = object.clone();
            apply(kind, &mut object, patch, schema).unwrap();
            assert_eq!(object, once, "{kind:?}");
        }
    });
}

#[test]
fn an_apply_settles_and_force_ends_its_conflicts() {
    for_each_kind(|schema, make, _| {
        let (first, second) = (make(), make());
        let api_version = first["apiVersion"].as_str().unwrap();
        let writer = |manager| Writer { manager, api_version, reset: &[], ..WRITER };
        let mut stored = Stored::new(schema.clone());
        stored.apply_as(writer("one"), first.clone(), false).unwrap();
        assert_eq!(stored.object, normalized(first.clone(), schema));

        match stored.apply_as(writer("two"), second.clone(), false) {
            Err(Error::Conflict { .. }) => stored.apply_as(writer("two"), second.clone(), true).unwrap(),
            outcome => outcome.unwrap(),
        }
        let (object, owners) = (stored.object.clone(), stored.owners());
        stored.apply_as(writer("two"), second, true).unwrap();
        assert_eq!((&stored.object, &stored.owners()["two"]), (&object, &owners["two"]));

        for manager in ["one", "two"] {
            stored.apply_as(writer(manager), json!({}), false).unwrap();
        }
        assert!(stored.managed.is_empty());
        assert_eq!(stored.object.get("spec"), normalized(json!({}), schema).get("spec"));
    });
}
