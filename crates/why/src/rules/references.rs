//! The node hop: what a pod refers to, and why its node has not started it.

use coracle_model::json::Read;
use coracle_model::resource::{CONFIG_MAPS, SECRETS};
use coracle_model::{Resource, nearest};
use serde_json::{Value, json};

use super::{image, plug_ins};
use crate::case::Case;
use crate::container::Container;
use crate::facts::Question;
use crate::object::{name, title};
use crate::remedy::{change_container, kubectl};
use crate::words::{between, some_of};
use crate::{Cause, Finding, Hop};

/// The node's other complaints: Event reasons, their cause, and what fails.
const COMPLAINTS: [(&[&str], Cause, &str); 2] = [
    (&["FailedMount", "FailedAttachVolume", "FailedMapVolume"], Cause::MountFailed, "mount a volume"),
    (
        &["FailedCreatePodSandBox", "FailedCreatePodContainer", "NetworkNotReady"],
        Cause::SandboxFailed,
        "make the pod's sandbox",
    ),
];

/// A ConfigMap or Secret that a pod cannot start without.
struct Need<'a> {
    resource: &'static Resource,
    name: &'a str,
    keys: Vec<&'a str>,
    /// `volume config`, or `variable PASSWORD of container web`.
    user: String,
    /// For an `env` entry: its container, its name and its field in `valueFrom`.
    variable: Option<(&'a str, &'a str, &'static str)>,
}

impl<'a> Need<'a> {
    /// `source` is the part of a pod that names the object. An optional one is not needed.
    fn of(resource: &'static Resource, source: &'a Value, user: String) -> Option<Self> {
        let name = source["name"].as_str().or(source["secretName"].as_str()).filter(|_| !source["optional"].flag())?;
        let keys = source["items"].items().iter().chain([source]).filter_map(|item| item["key"].as_str()).collect();
        Some(Self { resource, name, keys, user, variable: None })
    }
}

fn needs(pod: &Value) -> Vec<Need<'_>> {
    let mut needs = Vec::new();
    let kinds = [
        (CONFIG_MAPS, "configMap", "configMapRef", "configMapKeyRef"),
        (SECRETS, "secret", "secretRef", "secretKeyRef"),
    ];
    for (resource, as_volume, as_whole, by_key) in kinds {
        for volume in pod.at("spec.volumes").items() {
            let sources = volume.at("projected.sources").items().iter().chain([volume]);
            needs.extend(sources.filter_map(|source| {
                Need::of(resource, &source[as_volume], format!("volume {}", volume["name"].text()))
            }));
        }
        for container in Container::all(pod) {
            let user = || format!("container {}", container.name());
            needs.extend(
                container.spec["envFrom"]
                    .items()
                    .iter()
                    .filter_map(|source| Need::of(resource, &source[as_whole], user())),
            );
            for entry in container.spec["env"].items() {
                let variable = entry["name"].text();
                let need =
                    Need::of(resource, &entry["valueFrom"][by_key], format!("variable {variable} of {}", user()));
                needs.extend(need.map(|need| Need { variable: Some((container.name(), variable, by_key)), ..need }));
            }
        }
    }
    needs
}

/// The first ConfigMap, Secret or key that the pod needs and that is not there.
pub(super) fn missing<'a>(case: &mut Case<'a>, workload: &Value, pod: &'a Value) -> Option<Finding> {
    let needs = needs(pod);
    let found: Vec<_> = needs.iter().map(|need| case.get_if_allowed(need.resource, need.name)).collect();
    needs.iter().zip(found).find_map(|(need, found)| match found? {
        None => Some(missing_object(case, need.resource, need.name, &need.user)),
        Some(object) => missing_key(workload, need, object),
    })
}

/// Offers the nearest name, or the namespace where the name exists.
pub(super) fn missing_object(case: &mut Case, resource: &'static Resource, wanted: &str, user: &str) -> Finding {
    let (kind, namespace) = (&resource.kind, case.namespace);
    let here = case.list_if_allowed(resource);
    let elsewhere = case.if_allowed(|case| case.stored(Question::namesakes(resource, wanted))).unwrap_or_default();
    let create = match kind.as_str() {
        "ConfigMap" => format!(":{}", kubectl(namespace, &["create", "configmap", wanted, "--from-literal=KEY=VALUE"])),
        "Secret" => {
            format!(":{}", kubectl(namespace, &["create", "secret", "generic", wanted, "--from-literal=KEY=VALUE"]))
        }
        _ => ".".into(),
    };
    let fix = match nearest(wanted, here.into_iter().map(name)) {
        Some(meant) => format!("Did you mean {meant}, which exists? Correct the name, or create {wanted}."),
        None if elsewhere.is_empty() => format!("Create it{create}"),
        None => {
            let places = some_of(elsewhere.iter().map(|object| object.at("metadata.namespace").text()));
            format!(
                "There is one in namespace {places}, but only those in {namespace} can be used. Create it here{create}"
            )
        }
    };
    Finding::new(
        Cause::ReferenceMissing,
        format!("The {kind} {wanted}, which {user} needs, does not exist in namespace {namespace}."),
        fix,
    )
}

fn missing_key(workload: &Value, need: &Need, object: &Value) -> Option<Finding> {
    let keys = || {
        ["data", "binaryData", "stringData"].into_iter().flat_map(|field| object[field].entries()).map(|(key, _)| key)
    };
    let wanted = need.keys.iter().find(|wanted| !keys().any(|key| key == **wanted))?;
    let letters = |key: &str| key.to_lowercase().replace(['-', '_', '.'], "");
    let meant = (keys().find(|key| letters(key) == letters(wanted)))
        .or_else(|| nearest(wanted, keys()))
        .or_else(|| keys().find(|key| letters(key).contains(&letters(wanted))));
    let fix = match (meant, need.variable) {
        (Some(key), Some((container, variable, field))) => {
            let change = json!({"env": [{"name": variable, "valueFrom": {field: {"key": key}}}]});
            format!("Use its key {key}:{}", change_container(workload, container, change))
        }
        (Some(key), None) => format!("Use its key {key} in the volume's items."),
        (None, _) => format!("Add {wanted} to {}, or use one of its keys: {}.", title(object), some_of(keys())),
    };
    let summary = format!("The {} {} has no key {wanted}, which {} needs.", need.resource.kind, need.name, need.user);
    Some(Finding::new(Cause::KeyMissing, summary, fix).shown_by([format!("Its keys: {}", some_of(keys()))]))
}

/// For a container that waits with a reason such as CreateContainerConfigError.
pub(super) fn explain_refusal<'a>(case: &mut Case<'a>, workload: &Value, container: Container<'a>) -> Option<Finding> {
    let (message, title) = (container.status.at("state.waiting.message").text(), container.title());
    if message.contains("runAsNonRoot") {
        let reason = between(message, "runAsNonRoot and ", " (pod").unwrap_or(message);
        let change = change_container(workload, container.name(), json!({"securityContext": {"runAsUser": 65534}}));
        let fix = format!("Give it a user id that the image can run as:{change}");
        return Some(
            Finding::new(Cause::RunsAsRoot, format!("{title} has runAsNonRoot, but the {reason}."), fix)
                .shown_by([message]),
        );
    }
    let other = || {
        Finding::new(
            Cause::ContainerConfig,
            format!("{title} cannot be created: {message}"),
            "Correct what the node reports.",
        )
    };
    Some(missing(case, workload, container.pod).map_or_else(other, |finding| finding.shown_by([message])))
}

/// For a pod on a node, none of whose containers has begun.
pub(super) fn explain_delay<'a>(case: &mut Case<'a>, workload: &Value, pod: &'a Value) -> Option<Finding> {
    let complaint = COMPLAINTS
        .into_iter()
        .find_map(|(reasons, cause, what)| Some((cause, what, case.event(pod, reasons, |_| true)?)));
    if let Some(finding) = missing(case, workload, pod) {
        return Some(finding.shown_by(complaint.map(|(.., message)| message)));
    }
    if let Some(pulling) = case.event(pod, &["Pulling", "Pulled"], |_| true) {
        case.waiting(Hop::Node, pulling);
        return None;
    }
    if let Some(finding) = complaint.and_then(|(.., message)| plug_ins::driver_missing(case, pod, message)) {
        return Some(finding);
    }
    if let Some(attachment) = plug_ins::awaited_attachment(case, pod) {
        return plug_ins::explain_attachment(case, attachment);
    }
    let (cause, what, message) = complaint?;
    let fix = match cause {
        _ if message.contains("no runtime for") => {
            "Configure that handler in the node's container runtime, or give the pod another RuntimeClass."
        }
        _ if message.contains("hostPath") => {
            "Create that path on the node, or set the volume's type to DirectoryOrCreate."
        }
        _ if message.contains("Multi-Attach") => {
            "One node at a time can use this volume: run one replica, with the Recreate strategy."
        }
        Cause::MountFailed => "Mend the volume or its driver on that node.",
        _ => "Mend the setting that it names, or the network plug-in and the runtime on that node.",
    };
    let summary = format!("Node {} cannot {what}: {message}", pod.at("spec.nodeName").text());
    Some(Finding::new(cause, summary, fix).about(what))
}

pub(super) fn note_unused_pull_secrets<'a>(case: &mut Case<'a>, pod: &'a Value) {
    for secret in image::missing_pull_secrets(case, pod) {
        case.note(format!("The pull secret {secret} does not exist. The images did not need it."));
    }
}
