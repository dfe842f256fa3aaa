//! Checks the schema in a definition: it must be structural, and its defaults and rules must make sense.

mod lists;
mod rules;

use coracle_model::FieldError;
use coracle_model::json::Read;
use serde_json::Value;

use super::validate::{self, MAX_FAULTS};
use super::{Limit, build};
use crate::codec::normalize_part;
use crate::extension::{EMBEDDED, INT_OR_STRING, PRESERVES};
use crate::path::Path;
use crate::pattern::Pattern;
use crate::schema::{ANY, Identity, Schema, Shape};

const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];
const UNSUPPORTED: [&str; 6] = ["$ref", "additionalItems", "definitions", "dependencies", "id", "patternProperties"];

/// The faults in a normalized `openAPIV3Schema`, which is at `path` in its definition.
pub fn check_definition(open_api: &Value, path: &str) -> Vec<FieldError> {
    let mut review = Review { faults: Vec::new(), total_cost: 0 };
    let place = Place { path, role: "at the root", occurrences: Some(1), is_correlated: true };
    review.root(open_api, path);
    review.node(open_api, &Schema::new(build::root(open_api)), place);
    review.total_cost(path);
    review.faults
}

struct Review {
    faults: Vec<FieldError>,
    total_cost: u64,
}

#[derive(Clone, Copy)]
struct Place<'a> {
    path: &'a str,
    role: &'static str,
    /// How many values it can describe in one object, if that is bounded.
    occurrences: Option<u64>,
    /// Whether each of those can be matched with an old one.
    is_correlated: bool,
}

impl Review {
    fn forbid(&mut self, path: &str, keyword: &str, detail: &str) {
        self.faults.push(FieldError::forbidden(format!("{path}.{keyword}"), detail));
    }

    fn require(&mut self, path: &str, keyword: &str, detail: &str) {
        self.faults.push(FieldError::required(format!("{path}.{keyword}"), detail));
    }

    /// Refuses the value of a keyword, or its absence.
    fn refuse(&mut self, schema: &Value, path: &str, keyword: &str, detail: &str) {
        match schema.get(keyword) {
            Some(value) => self.faults.push(FieldError::invalid(format!("{path}.{keyword}"), value.clone(), detail)),
            None => self.require(path, keyword, detail),
        }
    }

    fn one_of(&mut self, schema: &Value, path: &str, keyword: &str, choices: &[&str]) {
        if let Some(given) = schema[keyword].as_str().filter(|given| !choices.contains(given)) {
            self.faults.push(FieldError::not_supported(format!("{path}.{keyword}"), given, choices));
        }
    }

    fn root(&mut self, schema: &Value, path: &str) {
        if schema.get("type").is_some_and(|given| given != "object") {
            self.refuse(schema, path, "type", "must be object at the root");
        }
        if schema["nullable"] == true {
            self.forbid(path, "nullable", "nullable cannot be true at the root");
        }
        if schema.get("additionalProperties").is_some() {
            self.forbid(path, "additionalProperties", "must not be used at the root");
        }
        let metadata = &schema["properties"]["metadata"];
        if metadata.entries().any(|(keyword, _)| !matches!(keyword, "type" | "properties" | "default"))
            || metadata["properties"].entries().any(|(name, _)| name != "name" && name != "generateName")
        {
            let detail =
                "must not specify anything other than name and generateName, but metadata is implicitly specified";
            self.forbid(path, "properties[metadata]", detail);
        }
        self.resource(schema, path);
    }

    fn resource(&mut self, schema: &Value, path: &str) {
        for (name, wanted) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
            if let Some(property) = schema["properties"].get(name).filter(|property| property["type"] != wanted) {
                self.refuse(property, &format!("{path}.properties[{name}]"), "type", &format!("must be {wanted}"));
            }
        }
    }

    fn node(&mut self, source: &Value, schema: &Schema, place: Place) {
        if self.faults.len() >= MAX_FAULTS {
            return;
        }
        let (path, before) = (place.path, self.faults.len());
        self.keywords(source, path, source[INT_OR_STRING] == true);
        self.structure(source, place);
        self.topology(source, path);

        for (name, property) in source["properties"].entries() {
            let path = &format!("{path}.properties[{name}]");
            self.node(
                property,
                schema.declared(name).unwrap_or(&ANY),
                Place { path, role: "for specified object fields", ..place },
            );
        }
        let repeated = |limit| place.occurrences?.checked_mul(schema.definition()?.limit(limit)?);
        match schema.shape() {
            Shape::Object(object)
                if let Some(values) = &object.others
                    && source["additionalProperties"].is_object() =>
            {
                let (path, occurrences) = (&format!("{path}.additionalProperties"), repeated(Limit::MaxProperties));
                let place = Place { path, role: "for specified object fields", occurrences, ..place };
                self.node(&source["additionalProperties"], values, place);
            }
            Shape::List(list) if source["items"].is_object() => {
                let (path, occurrences) = (&format!("{path}.items"), repeated(Limit::MaxItems));
                let is_correlated = place.is_correlated && matches!(list.identity, Identity::Keys(_));
                let place = Place { path, role: "for specified array items", occurrences, is_correlated };
                self.node(&source["items"], &list.items, place);
            }
            _ => {}
        }
        // These need a sound schema to be judged by.
        if self.faults.len() == before {
            self.rules(source, schema, place);
            self.default(source, schema, path);
        }
    }

    /// What holds for every schema, those under `allOf` and its like included.
    fn keywords(&mut self, source: &Value, path: &str, may_name_types: bool) {
        for (keyword, value) in source.entries() {
            match (keyword, value) {
                (keyword, _) if UNSUPPORTED.contains(&keyword) => {
                    self.forbid(path, keyword, &format!("{keyword} is not supported"));
                }
                ("uniqueItems", _) => {
                    let detail = "uniqueItems cannot be set to true since the runtime complexity becomes quadratic";
                    self.forbid(path, keyword, detail);
                }
                ("items", Value::Array(_)) => {
                    self.forbid(path, keyword, "items must be a schema object and not an array")
                }
                ("type", _) => self.one_of(source, path, keyword, &TYPES),
                (PRESERVES, Value::Bool(false)) => self.refuse(source, path, keyword, "must be true or undefined"),
                ("pattern", Value::String(pattern)) if let Err(cause) = Pattern::check(pattern) => {
                    self.refuse(
                        source,
                        path,
                        keyword,
                        &format!("must be a valid regular expression, but isn't: {cause}"),
                    );
                }
                ("allOf" | "anyOf" | "oneOf", _) => {
                    for (at, choice) in value.items().iter().enumerate() {
                        self.choice(choice, &format!("{path}.{keyword}[{at}]"), may_name_types);
                    }
                }
                ("not", _) => self.choice(value, &format!("{path}.not"), false),
                _ => {}
            }
        }
    }

    /// A schema under `allOf` and its like may only restrict values.
    fn choice(&mut self, source: &Value, path: &str, may_name_types: bool) {
        if self.faults.len() >= MAX_FAULTS {
            return;
        }
        self.keywords(source, path, may_name_types);
        for (keyword, _) in source.entries() {
            let is_structure =
                ["additionalProperties", "default", "description", "nullable", "title"].contains(&keyword);
            if is_structure || keyword.starts_with("x-kubernetes-") || keyword == "type" && !may_name_types {
                self.forbid(path, keyword, "must be empty to be structural");
            }
        }
        for (name, property) in source["properties"].entries() {
            self.choice(property, &format!("{path}.properties[{name}]"), false);
        }
        if let Some(item) = source.get("items") {
            self.choice(item, &format!("{path}.items"), false);
        }
    }

    fn structure(&mut self, source: &Value, Place { path, role, .. }: Place) {
        let is_embedded = source[EMBEDDED] == true;
        let is_open = source[PRESERVES] == true;
        if is_embedded && source["type"] != "object" {
            self.refuse(source, path, "type", "must be object if x-kubernetes-embedded-resource is true");
        } else if source.get("type").is_none() && !is_open && source[INT_OR_STRING] != true {
            self.require(path, "type", &format!("must not be empty {role}"));
        }
        if is_embedded {
            self.resource(source, path);
            if !is_open && source.get("properties").is_none() {
                let detail = format!("must not be empty if x-kubernetes-embedded-resource is true without {PRESERVES}");
                self.require(path, "properties", &detail);
            }
        }
        if source["type"] == "array" && source.get("items").is_none() {
            self.require(path, "items", "must be specified");
        }
        if source.get("properties").is_some() && source.get("additionalProperties").is_some_and(|others| others != true)
        {
            self.forbid(path, "additionalProperties", "additionalProperties and properties are mutual exclusive");
        }
    }

    fn default(&mut self, source: &Value, schema: &Schema, path: &str) {
        let Some(mut default) = source.get("default").cloned() else { return };
        match normalize_part(&mut default, schema) {
            Ok(unknown) if unknown.is_empty() => {}
            Ok(_) => return self.refuse(source, path, "default", "must not have unknown fields"),
            Err(cause) => return self.refuse(source, path, "default", &cause.to_string()),
        }
        let place = format!("{path}.default");
        let (root, before) = (Path::Key(&Path::Root, &place), self.faults.len());
        validate::check(&default, None, schema, &root, &mut self.faults);
        if self.faults.len() == before {
            super::rules::enforce(schema, &default, None, &root, &mut self.faults);
        }
    }
}
