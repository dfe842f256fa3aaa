//! Pod templates, kept as JSON text until a pod is made from one.

use coracle_model::names::SAFE_ALPHABET;
use coracle_model::{Labels, Meta, Resource, Str};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

/// Also serves for the Job of a CronJob and the claims of a StatefulSet.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Template {
    pub metadata: TemplateMeta,
    pub spec: Box<RawValue>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TemplateMeta {
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub name: Str,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub annotations: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<Str>,
    /// Never used, but clients compare whole templates.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Template {
    /// An object made from this template and managed by `owner`, a `resource`. It has no name yet.
    pub fn instance(&self, owner: &Meta, resource: &Resource) -> Value {
        let TemplateMeta { labels, annotations, finalizers, .. } = &self.metadata;
        let metadata = json!({
            "labels": labels,
            "annotations": annotations,
            "finalizers": finalizers,
            "ownerReferences": [owner.as_controller(resource)],
        });
        json!({"metadata": metadata, "spec": self.spec})
    }

    pub fn equals_but_for(&self, other: &Template, label: &str) -> bool {
        let unlabelled = |template: &Template| TemplateMeta {
            labels: template.metadata.labels.without(label),
            ..template.metadata.clone()
        };
        self.spec.get() == other.spec.get() && unlabelled(self) == unlabelled(other)
    }

    /// Ten characters that name this version of the template. They stay the same from release to release.
    pub fn hash(&self, collisions: Option<i32>) -> String {
        const FNV_OFFSET: u64 = 0xcbf2_9ce4_8422_2325;
        const FNV_PRIME: u64 = 0x0100_0000_01b3;
        let text = format!("{}{}{}", collisions.unwrap_or_default(), json!(self.metadata), self.spec);
        let hash = text.bytes().fold(FNV_OFFSET, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(FNV_PRIME));
        let base = SAFE_ALPHABET.len() as u64;
        (0..10).map(|place| char::from(SAFE_ALPHABET[(hash / base.pow(place) % base) as usize])).collect()
    }
}

/// `name-suffix`, with `name` cut short if both would not fit in `longest` bytes.
pub fn suffixed(name: &str, suffix: &str, longest: usize) -> String {
    let name = &name[..name.floor_char_boundary(longest.saturating_sub(suffix.len() + 1))];
    format!("{}-{suffix}", name.trim_end_matches('.'))
}

pub const LONGEST_NAME: usize = 253;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parse;

    #[test]
    fn the_hash_follows_the_template_and_the_collisions() {
        let template = |image| parse::<Template>(json!({"metadata": {"labels": {"a": "b"}}, "spec": {"image": image}}));
        assert_eq!(template("a").hash(None), template("a").hash(Some(0)));
        assert_ne!(template("a").hash(None), template("b").hash(None));
        assert_ne!(template("a").hash(None), template("a").hash(Some(1)));
    }

    #[test]
    fn a_long_name_gives_way_to_its_suffix() {
        assert_eq!(suffixed("web", "abc", 63), "web-abc");
        assert_eq!(suffixed("web.shop", "abc", 8), "web-abc");
    }
}
