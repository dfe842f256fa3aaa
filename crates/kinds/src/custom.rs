//! The kind that one version of a CustomResourceDefinition describes.

use std::cmp::Reverse;

use coracle_model::{Resource, Str, human_duration};
use coracle_schema::custom::{JsonPath, validate};
use coracle_schema::{Schema, normalize};

use crate::prelude::*;
use crate::{Column, Findings, Kind, Rules, ScalePaths};

/// Sorts versions as discovery lists them: `v2`, `v1`, `v2beta1`, `v1alpha1`, and then any others.
pub fn version_rank(name: &str) -> impl Ord + use<> {
    let numbers = name.strip_prefix('v').and_then(|rest| {
        let staged =
            [("beta", 1), ("alpha", 0)].into_iter().find_map(|(word, stage)| Some((stage, rest.split_once(word)?)));
        let (stage, (major, minor)) = staged.unwrap_or((2, (rest, "0")));
        Some((stage, major.parse::<u64>().ok()?, minor.parse::<u64>().ok()?))
    });
    (Reverse(numbers), Str::from(name))
}

impl Kind {
    /// `version` is an item of the definition's `spec.versions`, and `names` are those that were accepted.
    pub fn custom(spec: &Value, version: &Value, names: &Value, schema: Schema) -> Self {
        let resource = Resource {
            group: spec["group"].plain_text(),
            version: version["name"].plain_text(),
            plural: names["plural"].plain_text(),
            kind: names["kind"].plain_text(),
            namespaced: spec["scope"] == "Namespaced",
        };
        let dotted = |path: &Value| Str::from(path.text().trim_start_matches('.'));
        let scale = Some(version.at("subresources.scale")).filter(|scale| scale.is_set()).map(|scale| ScalePaths {
            spec_replicas: dotted(&scale["specReplicasPath"]),
            status_replicas: dotted(&scale["statusReplicasPath"]),
            selector: Some(dotted(&scale["labelSelectorPath"])).filter(|path| !path.is_empty()),
        });
        let has_status = version.at("subresources.status").is_set();
        let subresources = [(has_status, Subresource::STATUS), (scale.is_some(), Subresource::SCALE)];

        let age = [json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"})];
        let printed =
            Some(version["additionalPrinterColumns"].items()).filter(|given| !given.is_empty()).unwrap_or(&age);
        let cell = |column: &Value| (JsonPath::parse(column["jsonPath"].text()).ok(), column["type"].plain_text());
        let mut blank = json!({});
        let first_status = normalize(&mut blank, &schema).ok().and_then(|_| blank.get("status").cloned());
        let rules = CustomRules {
            schema,
            has_status,
            first_status,
            scale: scale.clone(),
            cells: printed.iter().map(cell).collect(),
        };
        Self {
            singular: names["singular"].plain_text(),
            short_names: names["shortNames"].texts().map(Str::from).collect(),
            categories: names["categories"].texts().map(Str::from).collect(),
            subresources: subresources
                .into_iter()
                .filter_map(|(has, subresource)| has.then_some(subresource))
                .collect(),
            scale,
            columns: [NAME.column()].into_iter().chain(printed.iter().map(column)).collect(),
            selectable_fields: version["selectableFields"]
                .items()
                .iter()
                .map(|field| dotted(&field["jsonPath"]))
                .collect(),
            deprecation: version["deprecated"].flag().then(|| deprecation(&resource, spec, version)),
            ..Self::new(resource, Box::new(rules))
        }
    }
}

fn column(given: &Value) -> Column {
    Column {
        name: given["name"].plain_text(),
        cell_type: given["type"].plain_text(),
        format: given["format"].plain_text(),
        description: given["description"].plain_text(),
        priority: given["priority"].int().try_into().unwrap_or_default(),
    }
}

fn deprecation(resource: &Resource, spec: &Value, version: &Value) -> Str {
    if let Some(warning) = version["deprecationWarning"].as_str() {
        return warning.into();
    }
    let current = spec["versions"].items().iter().filter(|other| other["served"].flag() && !other["deprecated"].flag());
    let best = current.map(|other| other["name"].text()).min_by_key(|name| version_rank(name));
    let Resource { group, version, kind, .. } = resource;
    let advice = best
        .filter(|best| version_rank(best) < version_rank(version))
        .map(|best| format!("; use {group}/{best} {kind}"));
    format!("{group}/{version} {kind} is deprecated{}", advice.unwrap_or_default()).into()
}

struct CustomRules {
    schema: Schema,
    has_status: bool,
    /// The schema's default for `status`, which stands in for one that is discarded.
    first_status: Option<Value>,
    scale: Option<ScalePaths>,
    /// Each column's path and type.
    cells: Vec<(Option<JsonPath>, Str)>,
}

impl Rules for CustomRules {
    fn prepare(&self, object: &mut Value, write: &Write) {
        match write.old {
            // The object may have other fields than `spec` at its top.
            Some(old) if write.part == Part::Status => {
                let members = object.map_mut();
                members.retain(|name, _| name == "status" || name == "metadata");
                let kept = old.entries().filter(|(name, _)| !matches!(*name, "status" | "metadata"));
                members.extend(kept.map(|(name, value)| (name.to_owned(), value.clone())));
            }
            None if self.has_status => _ = object.remove("status"),
            _ => {}
        }
        if let Some(status) = self.first_status.as_ref().filter(|_| object.get("status").is_none()) {
            object.put("status", status.clone());
        }
    }

    fn validate(&self, object: &Value, write: &Write, findings: &mut Findings) {
        findings.errors.extend(validate(&self.schema, object, write.old));
        let Some(scale) = &self.scale else { return };
        for path in [&scale.spec_replicas, &scale.status_replicas] {
            let replicas = object.at(path);
            if replicas.is_set() && replicas.as_u64().is_none_or(|count| i32::try_from(count).is_err()) {
                let detail = "should be a non-negative integer";
                findings.errors.push(coracle_model::FieldError::invalid(format!(".{path}"), replicas.clone(), detail));
            }
        }
    }

    fn cells(&self, object: &Value, now: Time) -> Vec<Value> {
        let read = |(path, kind): &(Option<JsonPath>, Str)| cell(path.as_ref()?.first(object)?, kind, now);
        let cells = self.cells.iter().map(|column| read(column).unwrap_or_default());
        [NAME.read(object, now)].into_iter().chain(cells).collect()
    }

    fn cell_paths(&self) -> Vec<String> {
        let paths = self.cells.iter().filter_map(|(path, _)| path.as_ref());
        let holders =
            paths.map(|path| Vec::from_iter(path.leading_names().take_while(|name| !name.contains(['.', '[']))));
        holders.map(|names| names.join(".")).chain(NAME.paths()).collect()
    }
}

/// Nothing, if the value does not suit the column's type.
fn cell(value: &Value, kind: &str, now: Time) -> Option<Value> {
    match (kind, value) {
        ("string", Value::String(_)) | ("number", Value::Number(_)) | ("boolean", Value::Bool(_)) => {
            Some(value.clone())
        }
        ("string", _) if value.is_set() => Some(value.to_string().into()),
        ("integer", Value::Number(number)) => Some(number.as_i64().unwrap_or(number.as_f64()? as i64).into()),
        ("date", Value::String(_)) => {
            Some(value.time().map_or("<invalid>".into(), |time| human_duration(now - time)).into())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_sort_by_maturity_and_then_by_number() {
        let sorted = ["v10", "v2", "v1", "v11beta2", "v10beta3", "v3beta1", "v12alpha1", "v11alpha2", "foo1", "foo10"];
        assert!(sorted.is_sorted_by_key(|name| version_rank(name)));
    }
}
