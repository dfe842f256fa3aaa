//! What an update may change in a pod.

use coracle_model::resources::PodResources;

use super::placement::REQUIRED;
use super::security::APPARMOR_PREFIX;
use super::{DECLARED_LISTS, MIRROR};
use crate::prelude::*;

const ONLY_THESE_CHANGE: &str = "pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations),`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)";

pub(super) fn validate(pod: Field, old: &Value, part: Part) {
    fixed_annotations(pod.at("metadata.annotations"), old.at("metadata.annotations"));
    let spec = pod.at("spec");
    match part {
        Part::EphemeralContainers => ephemeral_containers(spec.at("ephemeralContainers"), old),
        Part::Resize => resize(spec, old),
        _ if *spec.value != old["spec"] => changed_spec(spec, &old["spec"]),
        _ => {}
    }
}

pub(super) fn fixed_annotations(annotations: Field, old: &Value) {
    let subject = |key: &str| match key {
        MIRROR => Some("mirror pod annotation"),
        _ => key.starts_with(APPARMOR_PREFIX).then_some("AppArmor annotations"),
    };
    for (key, _) in old.entries().filter(|(key, value)| annotations.value[key] != **value) {
        subject(key)
            .inspect(|subject| annotations.key(key).forbidden(format_args!("may not remove or update {subject}")));
    }
    for (key, annotation) in annotations.entries().filter(|(key, _)| old[key].is_null()) {
        subject(key).inspect(|subject| annotation.forbidden(format_args!("may not add {subject}")));
    }
}

fn changed_spec(spec: Field, old: &Value) {
    // Whatever is left to differ, once the allowed changes are undone, is refused.
    let mut undone = spec.value.clone();
    for list in DECLARED_LISTS {
        if spec.at(list).count() != old[list].items().len() {
            return spec.at(list).forbidden("pod updates may not add or remove containers");
        }
        undone
            .items_mut(list)
            .iter_mut()
            .zip(old[list].items())
            .for_each(|(container, was)| container.copy_from(was, "image"));
    }
    if let Some(was) = old["activeDeadlineSeconds"].as_i64() {
        let deadline = spec.at("activeDeadlineSeconds");
        deadline.must(deadline.int() <= was, "must be less than or equal to previous value");
        if !deadline.is_set() {
            deadline.invalid("must not update from a positive integer to nil value");
        }
    }
    fn identity(toleration: &Value) -> [&str; 4] {
        ["key", "operator", "value", "effect"].map(|field| toleration[field].text())
    }
    let kept: Seen<_> = spec.value["tolerations"].items().iter().map(identity).collect();
    if !old["tolerations"].items().iter().all(|was| kept.contains(&identity(was))) {
        spec.at("tolerations").forbidden("existing toleration can not be modified except its tolerationSeconds");
    }
    let gates: Seen<_> = old["schedulingGates"].items().iter().map(|gate| gate["name"].text()).collect();
    spec.at("schedulingGates").each(|gate| {
        let name = gate.at("name");
        if !gates.contains(name.text()) {
            name.forbidden(format_args!("only deletion is allowed, but found new scheduling gate '{}'", name.text()));
        }
    });
    ["activeDeadlineSeconds", "tolerations", "schedulingGates"].iter().for_each(|field| undone.copy_from(old, field));
    if !gates.is_empty() {
        narrower_placement(spec, old);
        undone.copy_from(old, "nodeSelector");
        undone.copy_from(old, "affinity.nodeAffinity");
        if undone["affinity"].is_blank() && old["affinity"].is_null() {
            undone.remove("affinity");
        }
    }
    if undone != *old {
        spec.forbidden(format_args!("{ONLY_THESE_CHANGE}; this update changes spec{}", first_difference(&undone, old)));
    }
}

/// The path to the first place where two values differ.
fn first_difference(new: &Value, old: &Value) -> String {
    let found = match (new, old) {
        (Value::Object(these), Value::Object(those)) => {
            let key = these.keys().chain(those.keys()).find(|key| new[key] != old[key]);
            key.map(|key| format!(".{key}{}", first_difference(&new[key], &old[key])))
        }
        (Value::Array(these), Value::Array(those)) if these.len() == those.len() => {
            let index = (0..these.len()).find(|index| new[index] != old[index]);
            index.map(|index| format!("[{index}]{}", first_difference(&new[index], &old[index])))
        }
        _ => None,
    };
    found.unwrap_or_default()
}

/// A gated pod may only narrow its choice of nodes.
fn narrower_placement(spec: Field, old: &Value) {
    let selector = spec.at("nodeSelector");
    if old["nodeSelector"].entries().any(|(key, value)| selector.value[key] != *value) {
        selector.invalid("only additions to spec.nodeSelector are allowed (no mutations or deletions)");
    }
    let path = format!("affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms");
    let (terms, were) = (spec.at(&path), old.at(&path).items());
    if !were.is_empty() && terms.count() != were.len() {
        return terms.invalid("no additions/deletions to non-empty NodeSelectorTerms list are allowed");
    }
    for (term, was) in terms.items().zip(were) {
        let extends = ["matchExpressions", "matchFields"]
            .iter()
            .all(|list| term.value[list].items().starts_with(was[list].items()));
        term.must(extends, "only additions are allowed (no mutations or deletions)");
    }
}

fn ephemeral_containers(containers: Field, old: &Value) {
    if old.at("metadata.annotations")[MIRROR].is_set() {
        return containers.rooted("").forbidden("static pods do not support ephemeral containers");
    }
    let sent = by_name(containers.value);
    for was in old.at("spec.ephemeralContainers").items() {
        let now = sent(was["name"].text());
        if now != was {
            let fate = if now.is_set() { "changed" } else { "removed" };
            containers.forbidden(format_args!("existing ephemeral containers {} may not be {fate}", was["name"]));
        }
    }
}

fn resize(spec: Field, old_pod: &Value) {
    let old = &old_pod["spec"];
    if old_pod.at("metadata.annotations")[MIRROR].is_set() {
        return spec.rooted("").forbidden("static pods cannot be resized");
    }
    if spec.has("resources") || old["resources"].is_set() {
        return spec.rooted("").forbidden("pods with pod-level resources cannot be resized");
    }
    if PodResources::from_spec(spec.value).qos() != PodResources::from_spec(old).qos() {
        spec.invalid_as(old_pod.at("status.qosClass").clone(), "Pod QOS Class may not change as a result of resizing");
    }
    for list in DECLARED_LISTS {
        let containers = spec.at(list);
        if containers.count() != old[list].items().len() {
            containers.forbidden(format_args!("{list} may not be added or removed on resize"));
            continue;
        }
        for (container, was) in containers.items().zip(old[list].items()) {
            container.changed(was, &["name"], |name| {
                name.forbidden(format_args!("{list} may not be renamed or reordered on resize"))
            });
            let (resources, had) = (container.at("resources"), &was["resources"]);
            if list == "initContainers" && was["restartPolicy"] != "Always" && resources.value != had {
                spec.forbidden("resources for non-sidecar init containers are immutable");
            }
            let mut undone = resources.value.clone();
            for side in ["requests", "limits"] {
                if had[side].entries().any(|(name, _)| resources.value[side][name].is_null()) {
                    resources.at(side).forbidden(format_args!("resource {side} cannot be removed"));
                }
                ["cpu", "memory"].iter().for_each(|name| undone.place(side).copy_from(&had[side], name));
            }
            let same = |part: &str| undone[part] == had[part] || (undone[part].is_blank() && had[part].is_blank());
            if !["requests", "limits", "claims"].into_iter().all(same) {
                spec.forbidden("only cpu and memory resources are mutable");
            }
        }
    }
}
