//! A PodSecurityConfiguration: the standards of namespaces that ask for none, and who is held to none.

use std::collections::BTreeMap;

use coracle_model::json::Read;
use coracle_model::policy::pod_security::{LABEL_PREFIX, Standard, label_errors};
use coracle_model::{Labels, Str};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::Attributes;

const MODES: [&str; 3] = ["enforce", "warn", "audit"];

#[derive(Default, Deserialize)]
#[serde(try_from = "File")]
pub(crate) struct PodSecurity {
    /// As a namespace's labels would give them.
    defaults: Labels,
    exemptions: Exemptions,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "apiVersion")]
    _version: IgnoredAny,
    kind: String,
    defaults: Option<BTreeMap<String, String>>,
    exemptions: Option<Exemptions>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Exemptions {
    usernames: Vec<Str>,
    namespaces: Vec<Str>,
    runtime_classes: Vec<Str>,
}

impl TryFrom<File> for PodSecurity {
    type Error = String;

    fn try_from(File { kind, defaults, exemptions, .. }: File) -> Result<Self, String> {
        if kind != "PodSecurityConfiguration" {
            return Err(format!("its kind is {kind}, not PodSecurityConfiguration"));
        }
        let mut given = defaults.unwrap_or_default();
        if let Some(key) = given.keys().find(|key| !MODES.contains(&key.strip_suffix("-version").unwrap_or(key))) {
            return Err(format!("unknown field defaults.{key}"));
        }
        given.retain(|_, value| !value.is_empty());
        for mode in MODES {
            given.entry(mode.into()).or_insert_with(|| "privileged".into());
        }
        let defaults: Labels = given.into_iter().map(|(key, value)| (format!("{LABEL_PREFIX}{key}"), value)).collect();
        match label_errors(&defaults).first() {
            Some(error) => Err(error.to_string().replace(&format!("metadata.labels[{LABEL_PREFIX}"), "defaults[")),
            None => Ok(Self { defaults, exemptions: exemptions.unwrap_or_default() }),
        }
    }
}

impl PodSecurity {
    /// What a namespace with these labels gets in `mode`.
    pub fn standard(&self, labels: &Labels, mode: &str) -> Standard {
        let own = Standard::of(labels, mode);
        if self.defaults.is_empty() {
            return own;
        }
        let inherited = self.defaults.iter().filter(|(key, _)| !labels.contains_key(key));
        let merged = Standard::of(&inherited.chain(labels.iter()).collect(), mode);
        // A namespace is warned of at least what its own label enforces.
        if own.level > merged.level { own } else { merged }
    }

    pub fn exempts_namespace(&self, name: &str) -> bool {
        self.exemptions.namespaces.iter().any(|exempt| exempt == name)
    }

    /// `pod` may also be a pod template.
    pub fn exempts_runtime_of(&self, pod: &Value) -> bool {
        self.exemptions.runtime_classes.iter().any(|class| class == pod.at("spec.runtimeClassName").text())
    }

    pub fn exempts(&self, request: &Attributes, pod: &Value) -> bool {
        self.exempts_namespace(request.namespace)
            || self.exemptions.usernames.contains(&request.user.name)
            || self.exempts_runtime_of(pod)
    }
}
