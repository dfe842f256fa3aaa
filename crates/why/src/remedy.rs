//! The commands to paste that fixes offer.

use std::borrow::Cow;

use coracle_model::json::{Edit, Read};
use serde_json::{Value, json};

use crate::object::{namespace, template, template_path, title};

/// One shell word, whatever the cluster put in it.
pub fn quoted(text: &str) -> Cow<'_, str> {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=@,+".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")).into() }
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
    kubectl(namespace(object), &words)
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

#[test]
fn text_from_a_cluster_stays_one_word_of_a_command() {
    assert_eq!(kubectl("shop", &["get", "a b", "it's;$(x)"]), "\n  kubectl -n shop get 'a b' 'it'\\''s;$(x)'");
}
