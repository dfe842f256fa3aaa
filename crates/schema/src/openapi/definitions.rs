//! The definitions of the built-in types that a document refers to.

use std::io::Read;

use coracle_model::json::Edit;
use flate2::bufread::DeflateDecoder;
use foldhash::HashMap;
use serde_json::{Value, json};

use super::{Dialect, Encode, Encoded, group_version_kind};
use crate::extension::{KINDS, LIST_KEYS, LIST_TYPE, MAP_TYPE};
use crate::schema::{Field, Node, Object, Schema, Shape};
use crate::table;

const DESCRIPTIONS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptions.deflate"));

/// A field's facts in the table, and their names in OpenAPI.
const EXTENSIONS: [(&str, &str); 4] = [
    ("list", LIST_TYPE),
    ("map", MAP_TYPE),
    ("patch", "x-kubernetes-patch-strategy"),
    ("by", "x-kubernetes-patch-merge-key"),
];

pub(super) struct Definitions<'a> {
    pub dialect: Dialect,
    encode: Encode,
    done: Encoded,
    wanted: Vec<Schema>,
    descriptions: HashMap<&'a str, &'a str>,
}

pub(super) fn unpack_descriptions() -> String {
    // Prose packs to about a fifth.
    let mut text = String::with_capacity(5 * DESCRIPTIONS.len());
    DeflateDecoder::new(DESCRIPTIONS).read_to_string(&mut text).expect("the build script packed valid descriptions");
    text
}

impl<'a> Definitions<'a> {
    pub fn new(dialect: Dialect, encode: Encode, descriptions: &'a str) -> Self {
        let descriptions = descriptions.split('\0').filter_map(|entry| entry.split_once(' ')).collect();
        Self { dialect, encode, done: Encoded::new(), wanted: Vec::new(), descriptions }
    }

    /// Adds a definition, and gives a reference to it.
    pub fn define(&mut self, name: String, definition: &Value) -> Value {
        let reference = self.reference(&name);
        self.done.insert(name, (self.encode)(definition));
        reference
    }

    fn reference(&self, name: &str) -> Value {
        let folder = if self.dialect == Dialect::V2 { "definitions" } else { "components/schemas" };
        json!({"$ref": format!("#/{folder}/{name}")})
    }

    /// A reference if the type has a name, and else the type itself.
    pub fn mention(&mut self, schema: &Schema) -> Value {
        let Some(name) = schema.node().name else { return self.spell(schema.node()) };
        self.wanted.push(schema.clone());
        self.reference(&format!("io.k8s.{name}"))
    }

    /// The text for `TYPE` or `TYPE.FIELD`.
    pub fn description(&self, name: &str) -> Option<&str> {
        self.descriptions.get(name).copied()
    }

    /// Version 3 ignores whatever stands beside a reference, unless that is wrapped.
    pub fn annotate(&self, mut mention: Value, notes: Vec<(String, Value)>) -> Value {
        if self.dialect == Dialect::V3 && mention.get("$ref").is_some() && !notes.is_empty() {
            mention = Value::from_iter([("allOf", vec![mention])]);
        }
        mention.map_mut().extend(notes);
        mention
    }

    pub fn finish(mut self) -> Encoded {
        while let Some(schema) = self.wanted.pop() {
            let short_name = schema.node().name.unwrap_or_default();
            let name = format!("io.k8s.{short_name}");
            if self.done.contains_key(&name) {
                continue;
            }
            // The table's own entry, since a field may have overruled part of it.
            let entry = table::named(short_name);
            let mut definition = self.spell(entry.map_or(schema.node(), |entry| entry.node()));
            if let Some(text) = self.description(&name) {
                definition["description"] = text.into();
            }
            if let Some((api_version, kind)) = entry.and_then(|entry| Some((entry.api_version?, entry.kind()))) {
                let api_version = api_version.trim_start_matches("meta.k8s.io/");
                definition[KINDS] = json!([group_version_kind(api_version, kind)]);
            }
            self.done.insert(name, (self.encode)(&definition));
        }
        self.done
    }

    fn spell(&mut self, node: &Node) -> Value {
        let typed = |kind: &str, format: &str| json!({"type": kind, "format": format});
        match (&node.shape, self.dialect) {
            (Shape::Raw, _) if node.name.is_some_and(|name| !name.ends_with(".JSON")) => json!({"type": "object"}),
            (Shape::Any | Shape::Raw | Shape::Either(_), _) => json!({}),
            (Shape::Bool, _) => json!({"type": "boolean"}),
            (Shape::Int32, _) => typed("integer", "int32"),
            (Shape::Int64, _) => typed("integer", "int64"),
            (Shape::Number, _) => typed("number", "double"),
            (Shape::String, _) | (Shape::Quantity, Dialect::V2) => json!({"type": "string"}),
            (Shape::Bytes, _) => typed("string", "byte"),
            (Shape::Time | Shape::MicroTime, _) => typed("string", "date-time"),
            (Shape::Quantity, Dialect::V3) => json!({"oneOf": [{"type": "string"}, {"type": "number"}]}),
            (Shape::IntOrString, Dialect::V2) => typed("string", "int-or-string"),
            (Shape::IntOrString, Dialect::V3) => {
                json!({"format": "int-or-string", "oneOf": [{"type": "integer"}, {"type": "string"}]})
            }
            (Shape::List(list), _) => json!({"type": "array", "items": self.member(&list.items)}),
            (Shape::Object(Object { others: Some(values), .. }), _) => {
                json!({"type": "object", "additionalProperties": self.member(values)})
            }
            (Shape::Object(object), _) => self.structure(object, node.name.unwrap_or_default()),
        }
    }

    /// A list's item or a map's value.
    fn member(&mut self, schema: &Schema) -> Value {
        let mention = self.mention(schema);
        let default = schema.shape().published_zero().filter(|_| self.dialect == Dialect::V3);
        self.annotate(mention, default.into_iter().map(|zero| ("default".to_owned(), zero)).collect())
    }

    fn structure(&mut self, object: &Object, name: &str) -> Value {
        let mut definition = json!({"type": "object"});
        for field in &object.fields {
            definition["properties"][&*field.name] = self.property(field, name);
        }
        let required = object.fields.iter().filter(|field| field.facts.has("required"));
        let required: Vec<&str> = required.map(|field| &*field.name).collect();
        if !required.is_empty() {
            definition["required"] = required.into();
        }
        if object.atomic {
            definition[MAP_TYPE] = "atomic".into();
        }
        definition
    }

    fn property(&mut self, field: &Field, owner: &str) -> Value {
        let mut mention = self.mention(&field.schema);
        let words = |key| field.facts.get(key).map(|words| Value::from_iter(words.replace('~', " ").split(',')));
        let default = field.default().filter(|_| self.dialect == Dialect::V3);
        if let Some(choices) = words("enum") {
            let members = ["items", "additionalProperties"].into_iter().find(|key| mention.get(key).is_some());
            (if let Some(key) = members { &mut mention[key] } else { &mut mention })["enum"] = choices;
        }
        let notes = [
            ("description", self.description(&format!("io.k8s.{owner}.{}", field.name)).map(Value::from)),
            ("default", default),
            (LIST_KEYS, words("keys")),
        ];
        let extensions = EXTENSIONS.map(|(fact, key)| (key, field.facts.get(fact).map(Value::from)));
        let notes = notes.into_iter().chain(extensions).filter_map(|(key, note)| Some((key.to_owned(), note?)));
        self.annotate(mention, notes.collect())
    }
}
