//! Wording that findings share: commands to paste, lists and amounts.

use std::borrow::Cow;
use std::time::Duration;

use coracle_model::human_duration;
use coracle_model::json::{Edit, Read};
use serde_json::{Value, json};

use crate::object::name;

/// One shell word, whatever the cluster put in it.
pub fn quoted(text: &str) -> Cow<'_, str> {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=@,+".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")).into() }
}

/// `deployment/web`.
pub(crate) fn title(object: &Value) -> String {
    format!("{}/{}", object["kind"].text().to_lowercase(), name(object))
}

/// A line of a fix that holds a command.
pub(crate) fn kubectl(namespace: &str, arguments: &[&str]) -> String {
    let scope = if namespace.is_empty() { &[][..] } else { &["-n", namespace] };
    let words: Vec<_> = scope.iter().chain(arguments).map(|word| quoted(word)).collect();
    format!("\n  kubectl {}", words.join(" "))
}

/// `kubectl VERB TYPE/NAME ARGUMENTS`.
pub(crate) fn kubectl_on(object: &Value, verb: &str, arguments: &[&str]) -> String {
    let title = title(object);
    let words: Vec<_> = verb.split(' ').chain([title.as_str()]).chain(arguments.iter().copied()).collect();
    kubectl(object.at("metadata.namespace").text(), &words)
}

/// A strategic merge patch that sets the field at a dotted path.
pub(crate) fn patch(object: &Value, path: &str, value: Value) -> String {
    let mut patch = Value::Null;
    *patch.place(path) = value;
    kubectl_on(object, "patch", &["-p", &patch.to_string()])
}

pub(crate) fn replace(object: &Value, pointer: &str, value: Value) -> String {
    let patch = json!([{"op": "replace", "path": pointer, "value": value}]);
    kubectl_on(object, "patch", &["--type=json", "-p", &patch.to_string()])
}

/// Where a workload keeps its pods' metadata and spec. Empty for a pod.
pub(crate) fn template_path(workload: &Value) -> &'static str {
    match workload["kind"].text() {
        "Pod" => "",
        "CronJob" => "spec.jobTemplate.spec.template",
        _ => "spec.template",
    }
}

pub(crate) fn template(workload: &Value) -> &Value {
    match template_path(workload) {
        "" => workload,
        path => workload.at(path),
    }
}

/// Changes the spec of a workload's pods: by a command where that is allowed, or else by an edit to make.
pub(crate) fn change_pods(workload: &Value, change: Value) -> String {
    let is_stored = workload.at("metadata.uid").is_set();
    if is_stored && !matches!(workload["kind"].text(), "Pod" | "Job") {
        return patch(workload, &format!("{}.spec", template_path(workload)), change);
    }
    let then = if is_stored { ", and create it again" } else { "" };
    format!("\nMerge {change} into the pod spec of {}{then}.", title(workload))
}

/// Like [`change_pods`], for fields of one container.
pub(crate) fn change_container(workload: &Value, container: &str, mut fields: Value) -> String {
    let is_init = template(workload).at("spec.initContainers").find("name", container).is_set();
    fields.put("name", container);
    change_pods(workload, json!({if is_init { "initContainers" } else { "containers" }: [fields]}))
}

/// `a, b, c and 4 more`.
pub fn some_of(items: impl IntoIterator<Item = impl Into<String>>) -> String {
    const SHOWN: usize = 4;
    let mut items: Vec<String> = items.into_iter().map(Into::into).collect();
    if items.len() > SHOWN + 1 {
        let more = items.drain(SHOWN..).count();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        None => "none".into(),
        Some((only, [])) => only.clone(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
    }
}

/// `1 pod`, `3 pods`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or_default();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn seconds(seconds: u64) -> String {
    human_duration(Duration::from_secs(seconds))
}

/// The text between two markers of a message, or up to its end.
pub(crate) fn between<'a>(message: &'a str, start: &str, end: &str) -> Option<&'a str> {
    message.split_once(start)?.1.split(end).next()
}

#[test]
fn text_from_a_cluster_stays_one_word_of_a_command() {
    assert_eq!(kubectl("shop", &["get", "a b", "it's;$(x)"]), "\n  kubectl -n shop get 'a b' 'it'\\''s;$(x)'");
}
