//! The rules that also make a pod give up what few pods need.

use serde_json::Value;

use super::baseline::unconfined_seccomp;
use super::{Culprits, Rule, Subject, named, plural, quote};
use crate::json::Read;

const VOLUME_FIELDS: &[&str] = &[
    "name",
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

pub(super) const RULES: &[Rule] = &[
    Rule { since: 8, only_linux: true, ..Rule::new("allowPrivilegeEscalation != false", escalation) },
    Rule {
        since: 22,
        only_linux: true,
        replaces: "non-default capabilities",
        ..Rule::new("unrestricted capabilities", capabilities)
    },
    Rule { replaces: "hostPath volumes", ..Rule::new("restricted volume types", volumes) },
    Rule::new("runAsNonRoot != true", |pod| {
        let refused = pod
            .setting("runAsNonRoot", |setting| setting == false)
            .map(|who| format!("{who} must not set securityContext.runAsNonRoot=false"));
        refused.or_else(|| {
            unset(pod, "runAsNonRoot").map(|who| format!("pod or {who} must set securityContext.runAsNonRoot=true"))
        })
    }),
    Rule {
        since: 23,
        ..Rule::new("runAsUser=0", |pod| {
            pod.setting("runAsUser", |user| user == 0).map(|who| format!("{who} must not set runAsUser=0"))
        })
    },
    Rule { since: 19, only_linux: true, replaces: "seccompProfile", ..Rule::new("seccompProfile", seccomp) },
];

/// The containers that neither set `path` nor inherit it.
fn unset<'p>(pod: &Subject<'p>, path: &str) -> Option<Culprits<'p>> {
    pod.container_setting(path, Value::is_null).filter(|_| pod.spec["securityContext"].at(path).is_null())
}

fn escalation(pod: &Subject) -> Option<String> {
    let culprits = pod.container_setting("allowPrivilegeEscalation", |allowed| allowed != false);
    culprits.map(|who| format!("{who} must set securityContext.allowPrivilegeEscalation=false"))
}

fn capabilities(pod: &Subject) -> Option<String> {
    let keeping = pod.container_setting("capabilities.drop", |dropped| !dropped.texts().any(|name| name == "ALL"));
    let keeping = keeping.map(|who| format!("{who} must set securityContext.capabilities.drop=[\"ALL\"]"));
    keeping
        .into_iter()
        .chain(pod.added_capabilities(&["NET_BIND_SERVICE"]))
        .reduce(|first, second| format!("{first}; {second}"))
}

fn volumes(pod: &Subject) -> Option<String> {
    let (mut names, mut types) = (Vec::new(), Culprits::default());
    for volume in pod.volumes() {
        for (source, _) in volume.entries().filter(|(field, _)| !VOLUME_FIELDS.contains(field)) {
            names.push(volume["name"].text());
            types.values.insert(quote(source));
        }
    }
    let verb = if names.len() == 1 { "uses" } else { "use" };
    Some(format!(
        "{} {verb} restricted volume type{} {}",
        named("volume", &names)?,
        plural(types.values.len()),
        types.listed()
    ))
}

fn seccomp(pod: &Subject) -> Option<String> {
    let wanted = r#"must set securityContext.seccompProfile.type to "RuntimeDefault" or "Localhost""#;
    unconfined_seccomp(pod).or_else(|| unset(pod, "seccompProfile.type").map(|who| format!("pod or {who} {wanted}")))
}
