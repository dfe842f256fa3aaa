//! Reads the field table, which `cargo xtask fields` generates, one type at a time.
//!
//! A type is a line `NAME [kind=API_VERSION] [map=atomic]`, then an indented line `NAME NUMBERS TYPE FACTS…` for each
//! field. A `TYPE` is spelt as in Go, with `{}` for a map. A `~` in a fact is a space. Types are sorted by name.

use std::sync::{LazyLock, OnceLock};

use crate::schema::{Facts, Field, Identity, List, Node, Object, Presence, Schema, Shape};

const TABLE: &str = include_str!("fields.txt");
const META_VERSION: &str = "meta.k8s.io/v1";

/// Types with a codec of their own, which the table spells in lower case.
const SPECIAL: [&str; 10] = [
    "apiextensions-apiserver.pkg.apis.apiextensions.v1.JSON",
    "apiextensions-apiserver.pkg.apis.apiextensions.v1.JSONSchemaPropsOrArray",
    "apiextensions-apiserver.pkg.apis.apiextensions.v1.JSONSchemaPropsOrBool",
    "apiextensions-apiserver.pkg.apis.apiextensions.v1.JSONSchemaPropsOrStringArray",
    "apimachinery.pkg.api.resource.Quantity",
    "apimachinery.pkg.apis.meta.v1.FieldsV1",
    "apimachinery.pkg.apis.meta.v1.MicroTime",
    "apimachinery.pkg.apis.meta.v1.Time",
    "apimachinery.pkg.runtime.RawExtension",
    "apimachinery.pkg.util.intstr.IntOrString",
];

fn last_word(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or_default()
}

pub(crate) struct Entry {
    pub name: &'static str,
    /// The `apiVersion` of a type that is a kind.
    pub api_version: Option<&'static str>,
    facts: Facts,
    fields: &'static str,
    node: OnceLock<Node>,
}

pub(crate) static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let line_ends = memchr::memchr_iter(b'\n', TABLE.as_bytes()).map(|at| at + 1);
    let ends = line_ends.filter(|end| !TABLE[*end..].starts_with(' '));
    let mut start = 0;
    ends.map(|end| Entry::new(&TABLE[std::mem::replace(&mut start, end)..end])).collect()
});

pub(crate) fn named(name: &str) -> Option<&'static Entry> {
    ENTRIES.get(ENTRIES.binary_search_by(|entry| entry.name.cmp(name)).ok()?)
}

pub(crate) fn kind(api_version: &str, kind: &str) -> Option<&'static Entry> {
    static KINDS: LazyLock<foldhash::HashMap<(&str, &str), &Entry>> = LazyLock::new(|| {
        ENTRIES.iter().filter_map(|entry| Some(((entry.api_version?, entry.kind()), entry))).collect()
    });
    let kinds: &foldhash::HashMap<(&str, &str), &'static Entry> = &KINDS;
    kinds.get(&(api_version, kind)).or_else(|| kinds.get(&(META_VERSION, kind))).copied()
}

pub(crate) fn meta(name: &str) -> Schema {
    schema(&format!("apimachinery.pkg.apis.meta.v1.{name}"))
}

/// A type that the table is known to hold; its own test checks that.
fn schema(name: &str) -> Schema {
    Schema::from_table(named(name).unwrap_or_else(|| panic!("the field table lacks {name}")))
}

impl Entry {
    fn new(text: &'static str) -> Self {
        let (header, fields) = text.split_once('\n').unwrap_or((text, ""));
        let (name, facts) = header.split_once(' ').unwrap_or((header, ""));
        Self { name, api_version: Facts(facts).get("kind"), facts: Facts(facts), fields, node: OnceLock::new() }
    }

    pub fn kind(&self) -> &'static str {
        last_word(self.name)
    }

    pub fn node(&self) -> &Node {
        self.node.get_or_init(|| {
            let fields = self.fields.lines().map(|line| self.field(line.trim_start())).collect();
            let object = Object::new(fields, None, self.facts.has("map=atomic"));
            Node { shape: Shape::Object(object), name: Some(self.name), ..Node::default() }
        })
    }

    fn field(&self, line: &'static str) -> Field {
        let mut words = line.splitn(4, ' ');
        let [name, numbers, spelling, facts] = std::array::from_fn(|_| words.next().unwrap_or_default());
        let facts = Facts(facts);
        let has_null = spelling.starts_with(['[', '{']) || matches!(spelling, "bytes" | "strings");
        let presence = match (spelling.starts_with('*'), facts.has("omit")) {
            (true, true) => Presence::Optional,
            (false, true) => Presence::OmitZero,
            (false, false) if !has_null => Presence::Always,
            (_, false) => Presence::Nullable,
        };
        Field {
            name: name.into(),
            schema: self.schema(spelling.trim_start_matches('*'), facts),
            presence,
            numbers: numbers.split('.').filter_map(|number| number.parse().ok()).collect(),
            facts,
        }
    }

    fn schema(&self, spelling: &str, facts: Facts) -> Schema {
        let plain = |spelling| self.schema(spelling, Facts::default());
        let either = |first, second| Shape::Either(Box::new([plain(first), plain(second)]));
        let shape = match spelling {
            "any" => Shape::Any,
            "bool" => Shape::Bool,
            "int32" => Shape::Int32,
            "int64" => Shape::Int64,
            "number" => Shape::Number,
            "string" => Shape::String,
            "bytes" => Shape::Bytes,
            "quantity" => Shape::Quantity,
            "time" => Shape::Time,
            "microtime" => Shape::MicroTime,
            "intorstring" => Shape::IntOrString,
            "rawextension" | "fieldsv1" | "json" => Shape::Raw,
            "jsonschemapropsorarray" => either("JSONSchemaProps", "[]JSONSchemaProps"),
            "jsonschemapropsorbool" => either("bool", "JSONSchemaProps"),
            "jsonschemapropsorstringarray" => either("JSONSchemaProps", "[]string"),
            "strings" => Shape::List(List { items: plain("string"), identity: Identity::Atomic, wrapped: true }),
            _ => match spelling.split_at_checked(2) {
                Some(("[]", item)) => {
                    Shape::List(List { items: plain(item), identity: identity(facts), wrapped: false })
                }
                Some(("{}", value)) => Shape::Object(Object::new(vec![], Some(plain(value)), facts.has("map=atomic"))),
                _ => return self.reference(spelling, facts),
            },
        };
        let name = SPECIAL.into_iter().find(|name| last_word(name).eq_ignore_ascii_case(spelling));
        Schema::new(Node { shape, name, ..Node::default() })
    }

    fn reference(&self, name: &str, facts: Facts) -> Schema {
        let package = self.name.strip_suffix(self.kind()).filter(|_| !name.contains('.')).unwrap_or_default();
        let target = schema(&format!("{package}{name}"));
        // A field may overrule whether its type is owned whole.
        if let Some(map) = facts.get("map")
            && let Shape::Object(object) = target.shape()
        {
            let shape = Shape::Object(Object { atomic: map == "atomic", ..object.clone() });
            return Schema::new(Node { shape, name: target.node().name, ..Node::default() });
        }
        target
    }
}

fn identity(facts: Facts) -> Identity {
    let keys = |keys: &str| Identity::keys(keys.split(','));
    match facts.get("list") {
        Some("map") => keys(facts.get("keys").unwrap_or_default()),
        Some("set") => Identity::Value,
        None if facts.patches_by("merge") => facts.get("by").map_or(Identity::Value, keys),
        _ => Identity::Atomic,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_resolves() {
        assert!(ENTRIES.is_sorted_by_key(|entry| entry.name));
        for entry in ENTRIES.iter() {
            assert_eq!(entry.node().name, Some(entry.name));
            assert!(entry.fields.lines().count() <= crate::protobuf::MOST_FIELDS);
        }
        assert_eq!(kind("apps/v1", "Deployment").unwrap().name, "api.apps.v1.Deployment");
        assert_eq!(kind("apps/v1", "DeleteOptions").unwrap().api_version, Some(META_VERSION));
        assert!(kind("v1", "Deployment").is_none());
    }
}
