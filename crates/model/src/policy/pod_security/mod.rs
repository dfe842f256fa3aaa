//! The Pod Security Standards, and the labels by which a namespace asks for them.

mod baseline;
mod restricted;

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

pub use baseline::is_safe_sysctl;

use crate::json::Read;
use crate::{FieldError, Labels};

pub const LABEL_PREFIX: &str = "pod-security.kubernetes.io/";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    #[default]
    Privileged,
    Baseline,
    Restricted,
}

const LEVELS: [(&str, Level); 3] =
    [("privileged", Level::Privileged), ("baseline", Level::Baseline), ("restricted", Level::Restricted)];

/// A level as one release defined it. Displays as `restricted:latest`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Standard {
    pub level: Level,
    /// The 30 of `v1.30`, or `None` for the latest.
    pub minor: Option<u32>,
}

/// One rule that a pod breaks. Displays as `reason (detail)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub reason: &'static str,
    pub detail: String,
}

impl Standard {
    /// What a namespace asks for in `mode`: `enforce`, `warn` or `audit`. A label that makes no sense asks for the most.
    pub fn of(namespace: &Labels, mode: &str) -> Self {
        let label = |suffix| {
            namespace
                .iter()
                .find(|(key, _)| {
                    key.strip_prefix(LABEL_PREFIX).and_then(|rest| rest.strip_prefix(mode)) == Some(suffix)
                })
                .map(|(_, value)| value)
        };
        let Some(level) = label("") else {
            return if mode == "warn" { Self::of(namespace, "enforce") } else { Self::default() };
        };
        Self { level: parse_level(level).unwrap_or(Level::Restricted), minor: label("-version").and_then(parse_minor) }
    }

    /// `pod` may also be a pod template.
    pub fn judge(self, pod: &Value) -> Vec<Violation> {
        if self.level == Level::Privileged {
            return Vec::new();
        }
        let pod = Subject { metadata: &pod["metadata"], spec: &pod["spec"], minor: self.minor.unwrap_or(u32::MAX) };
        let applies = |rule: &&Rule| {
            rule.since <= pod.minor && !(rule.only_linux && pod.minor >= 25 && pod.spec.at("os.name") == "windows")
        };
        let stricter: Vec<_> =
            restricted::RULES.iter().filter(|_| self.level == Level::Restricted).filter(applies).collect();
        let basic = baseline::RULES
            .iter()
            .filter(applies)
            .filter(|rule| stricter.iter().all(|other| other.replaces != rule.reason));
        basic
            .chain(stricter.clone())
            .filter_map(|rule| Some(Violation { reason: rule.reason, detail: (rule.check)(&pod)? }))
            .collect()
    }
}

fn parse_level(text: &str) -> Option<Level> {
    LEVELS.iter().find(|(name, _)| *name == text).map(|(_, level)| *level)
}

fn parse_minor(text: &str) -> Option<u32> {
    text.strip_prefix("v1.")?.parse().ok().filter(|minor| text == format!("v1.{minor}"))
}

/// The faults in a namespace's Pod Security labels.
pub fn label_errors(namespace: &Labels) -> Vec<FieldError> {
    let faults = namespace.iter().filter_map(|(key, value)| {
        let detail = match key.strip_prefix(LABEL_PREFIX)? {
            "enforce" | "warn" | "audit" if parse_level(value).is_none() => {
                "must be one of privileged, baseline, restricted"
            }
            "enforce-version" | "warn-version" | "audit-version"
                if value != "latest" && parse_minor(value).is_none() =>
            {
                r#"must be "latest" or "v1.x""#
            }
            _ => return None,
        };
        Some(FieldError::invalid(format!("metadata.labels[{key}]"), value, detail))
    });
    faults.collect()
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = LEVELS[self.level as usize].0;
        match self.minor {
            Some(minor) => write!(f, "{level}:v1.{minor}"),
            None => write!(f, "{level}:latest"),
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.reason, self.detail)
    }
}

struct Rule {
    reason: &'static str,
    /// The minor release that brought it.
    since: u32,
    only_linux: bool,
    /// The reason of the baseline rule that this one makes needless.
    replaces: &'static str,
    check: fn(&Subject) -> Option<String>,
}

impl Rule {
    const fn new(reason: &'static str, check: fn(&Subject) -> Option<String>) -> Self {
        Self { reason, since: 0, only_linux: false, replaces: "", check }
    }
}

struct Subject<'p> {
    metadata: &'p Value,
    spec: &'p Value,
    minor: u32,
}

/// Who breaks a rule, and with which values.
#[derive(Default)]
struct Culprits<'p> {
    pod: bool,
    containers: Vec<&'p str>,
    values: BTreeSet<String>,
}

impl<'p> Subject<'p> {
    /// The containers for which `faults` gives any value.
    fn containers(&self, faults: impl Fn(&'p Value) -> Vec<String>) -> Option<Culprits<'p>> {
        let mut culprits = Culprits::default();
        for container in
            ["initContainers", "containers", "ephemeralContainers"].iter().flat_map(|list| self.spec[list].items())
        {
            let values = faults(container);
            culprits.containers.extend((!values.is_empty()).then(|| container["name"].text()));
            culprits.values.extend(values);
        }
        (!culprits.containers.is_empty()).then_some(culprits)
    }

    /// The containers whose security context holds, at `path`, a value that is `forbidden`.
    fn container_setting(&self, path: &str, forbidden: impl Fn(&Value) -> bool) -> Option<Culprits<'p>> {
        self.containers(|container| {
            Some(container["securityContext"].at(path))
                .filter(|value| forbidden(value))
                .map(Value::to_string)
                .into_iter()
                .collect()
        })
    }

    /// The same, with the pod's own security context too.
    fn setting(&self, path: &str, forbidden: impl Fn(&Value) -> bool) -> Option<Culprits<'p>> {
        let (own, culprits) = (self.spec["securityContext"].at(path), self.container_setting(path, &forbidden));
        if !forbidden(own) {
            return culprits;
        }
        let mut culprits = Culprits { pod: true, ..culprits.unwrap_or_default() };
        culprits.values.insert(own.to_string());
        Some(culprits)
    }

    fn added_capabilities(&self, allowed: &[&str]) -> Option<String> {
        let added = |container: &Value| {
            container
                .at("securityContext.capabilities.add")
                .texts()
                .filter(|name| !allowed.contains(name))
                .map(quote)
                .collect()
        };
        self.containers(added)
            .map(|who| format!("{who} must not include {} in securityContext.capabilities.add", who.listed()))
    }

    fn volumes(&self) -> impl Iterator<Item = &'p Value> {
        self.spec["volumes"].items().iter()
    }
}

impl Culprits<'_> {
    fn listed(&self) -> String {
        self.values.iter().map(String::as_str).collect::<Vec<_>>().join(", ")
    }

    /// As in `containers "a", "b" use hostPorts 80, 81`.
    fn using(&self, thing: &str) -> String {
        let verb = if self.containers.len() == 1 { "uses" } else { "use" };
        format!("{self} {verb} {thing}{} {}", plural(self.values.len()), self.listed())
    }
}

impl fmt::Display for Culprits<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.pod, named("container", &self.containers)) {
            (true, Some(containers)) => write!(f, "pod and {containers}"),
            (_, containers) => f.write_str(containers.as_deref().unwrap_or("pod")),
        }
    }
}

fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}

fn quote(text: &str) -> String {
    format!("{text:?}")
}

/// As in `volumes "a", "b"`.
fn named(noun: &str, names: &[&str]) -> Option<String> {
    let quoted: Vec<_> = names.iter().copied().map(quote).collect();
    (!names.is_empty()).then(|| format!("{noun}{} {}", plural(names.len()), quoted.join(", ")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reasons(level: Level, minor: Option<u32>, spec: &Value) -> Vec<&'static str> {
        Standard { level, minor }.judge(&json!({"spec": spec})).iter().map(|violation| violation.reason).collect()
    }

    #[test]
    fn each_level_and_release_has_its_own_rules() {
        let spec =
            json!({"hostPID": true, "containers": [{"name": "web"}], "volumes": [{"name": "root", "hostPath": {}}]});
        assert!(reasons(Level::Privileged, None, &spec).is_empty());
        assert_eq!(reasons(Level::Baseline, None, &spec), ["host namespaces", "hostPath volumes"]);
        assert_eq!(
            reasons(Level::Restricted, Some(7), &spec),
            ["host namespaces", "restricted volume types", "runAsNonRoot != true"]
        );
        assert_eq!(reasons(Level::Restricted, None, &spec).len(), 6);
    }

    #[test]
    fn a_hardened_pod_is_restricted() {
        let context =
            json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}});
        let spec = json!({
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{"name": "web", "securityContext": context}],
        });
        assert_eq!(reasons(Level::Restricted, None, &spec), [""; 0]);
    }
}
