//! Joins Go's types with the OpenAPI definitions into the lines of the field table.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::go_types::{Binary, Kind, StructField};

/// Packages that OpenAPI gives no version of their own.
const MORE_PACKAGES: [(&str, &str); 3] = [
    ("api.admission.v1", "admission.k8s.io/v1"),
    ("api.apidiscovery.v2", "apidiscovery.k8s.io/v2"),
    ("apimachinery.pkg.apis.meta.v1", "meta.k8s.io/v1"),
];

/// Types with a codec of their own, which the table names in lower case.
const SPECIAL: [&str; 12] = [
    "ExtraValue",
    "FieldsV1",
    "IntOrString",
    "JSON",
    "JSONSchemaPropsOrArray",
    "JSONSchemaPropsOrBool",
    "JSONSchemaPropsOrStringArray",
    "MicroTime",
    "Quantity",
    "RawExtension",
    "Time",
    "Verbs",
];

struct Builder<'a> {
    binary: &'a Binary,
    wanted: Vec<u64>,
}

pub fn build(binary: &Binary, definitions: &Map<String, Value>) -> Result<String> {
    let versions = versions_by_package(definitions);
    let mut builder = Builder { binary, wanted: Vec::new() };
    let mut kinds = BTreeMap::new();
    for at in binary.structs()? {
        if let Some(version) = versions.get(builder.package(at)?.as_str())
            && builder.is_kind(at)?
        {
            kinds.insert(at, version);
            builder.wanted.push(at);
        }
    }
    let mut types = BTreeMap::new();
    while let Some(at) = builder.wanted.pop() {
        let package = builder.package(at)?;
        let name = format!("{package}.{}", binary.name(at)?);
        if types.contains_key(&name) {
            continue;
        }
        let definition = definitions.get(&format!("io.k8s.{name}")).unwrap_or(&Value::Null);
        let mut header = vec![name.clone()];
        header.extend(kinds.get(&at).map(|version| format!("kind={version}")));
        header.extend(definition["x-kubernetes-map-type"].as_str().map(|kind| format!("map={kind}")));
        let mut lines = builder.fields(at, &package, definition, "")?;
        lines.sort();
        lines.insert(0, header.join(" "));
        types.insert(name, lines.join("\n ") + "\n");
    }
    Ok(types.into_values().collect())
}

fn versions_by_package(definitions: &Map<String, Value>) -> BTreeMap<&str, String> {
    let served = definitions.iter().filter_map(|(name, definition)| {
        let (package, _) = name.strip_prefix("io.k8s.")?.rsplit_once('.')?;
        let kind = &definition["x-kubernetes-group-version-kind"][0];
        let version = format!("{}/{}", kind["group"].as_str()?, kind["version"].as_str()?);
        Some((package, version.trim_start_matches('/').to_owned()))
    });
    served.chain(MORE_PACKAGES.map(|(package, version)| (package, version.to_owned()))).collect()
}

fn joined(list: &Value) -> Option<String> {
    Some(list.as_array()?.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(","))
}

impl Builder<'_> {
    fn package(&self, at: u64) -> Result<String> {
        Ok(self.binary.package(at)?.trim_start_matches("k8s.io/").replace('/', "."))
    }

    fn is_kind(&self, at: u64) -> Result<bool> {
        let Some(first) = self.binary.fields(at)?.into_iter().next() else { return Ok(false) };
        Ok(self.binary.name(first.type_at)? == "TypeMeta" || self.binary.name(at)? == "WatchEvent")
    }

    fn spelling(&mut self, at: u64, package: &str) -> Result<String> {
        let (name, kind) = (self.binary.name(at)?, self.binary.kind(at)?);
        let is_wrapped_list = matches!(name, "ExtraValue" | "Verbs");
        Ok(match kind {
            Kind::Struct if SPECIAL.contains(&name) => name.to_lowercase(),
            Kind::Slice(item) if is_wrapped_list && matches!(self.binary.kind(item)?, Kind::Scalar(_)) => {
                "strings".to_owned()
            }
            Kind::Scalar(name) => name.to_owned(),
            Kind::Slice(item) if matches!(self.binary.kind(item)?, Kind::Byte) => "bytes".to_owned(),
            Kind::Slice(item) => format!("[]{}", self.spelling(item, package)?),
            Kind::Map(value) => format!("{{}}{}", self.spelling(value, package)?),
            Kind::Pointer(target) => format!("*{}", self.spelling(target, package)?),
            Kind::Struct => {
                self.wanted.push(at);
                let home = self.package(at)?;
                if home == package { name.to_owned() } else { format!("{home}.{name}") }
            }
            Kind::Byte | Kind::Other => bail!("the type {name} in {package} has no spelling in the table"),
        })
    }

    /// One line per JSON field. `outer` holds the protobuf numbers of the messages that it was inlined from.
    fn fields(&mut self, at: u64, package: &str, definition: &Value, outer: &str) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for field in self.binary.fields(at)? {
            let number = field.tag("protobuf").get(1).filter(|_| outer != "-").map(|number| format!("{outer}{number}"));
            match field.tag("json").first() {
                None | Some(&"-") => {}
                Some(&"") => {
                    let outer = number.map_or("-".to_owned(), |number| number + ".");
                    lines.extend(self.fields(field.type_at, package, definition, &outer)?);
                }
                Some(name) => {
                    let spelling = self.spelling(field.type_at, package)?;
                    let facts = self.facts(&field, name, &spelling, definition)?;
                    let line = format!("{name} {} {spelling} {}", number.as_deref().unwrap_or("-"), facts.join(" "));
                    lines.push(line.trim_end().to_owned());
                }
            }
        }
        Ok(lines)
    }

    fn facts(&self, field: &StructField, name: &str, spelling: &str, definition: &Value) -> Result<Vec<String>> {
        let property = &definition["properties"][name];
        let options = field.tag("json");
        // `omitempty` does nothing to a struct.
        let is_struct = matches!(self.binary.kind(field.type_at)?, Kind::Struct);
        let omitted = options.contains(&"omitzero") || options.contains(&"omitempty") && !is_struct;
        let required = definition["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        let zero = [json!(""), json!(0), json!(false)];
        let implied = |value: &Value| !omitted && !spelling.starts_with('*') && zero.contains(value);
        let default = property.get("default").filter(|value| !value.is_object() && !implied(value));
        let tag = |key| Some(field.tag(key).join(",")).filter(|text| !text.is_empty());
        let text = |key: &str| property[key].as_str().map(str::to_owned);
        let holders = [property, &property["items"], &property["additionalProperties"]];
        let choices = holders.into_iter().find_map(|holder| joined(&holder["enum"]));
        let valued = [
            ("list", text("x-kubernetes-list-type")),
            ("keys", joined(&property["x-kubernetes-list-map-keys"])),
            ("map", text("x-kubernetes-map-type")),
            ("patch", tag("patchStrategy")),
            ("by", tag("patchMergeKey")),
            ("default", default.map(Value::to_string)),
            ("enum", choices.map(|choices| choices.replace(' ', "~"))),
        ];
        let flags = [(omitted, "omit"), (required, "required")].into_iter().filter(|(set, _)| *set);
        let valued = valued.into_iter().filter_map(|(key, value)| Some(format!("{key}={}", value?)));
        Ok(flags.map(|(_, flag)| flag.to_owned()).chain(valued).collect())
    }
}
