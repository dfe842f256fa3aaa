//! Validation of a container's environment, and of the downward API that volumes also use.

use crate::prelude::*;

const ENV_FIELDS: &[&str] = &[
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];
pub(super) const FILE_FIELDS: &[&str] =
    &["metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid"];
/// Fields that a pod has, though neither variables nor files can hold them.
const OTHER_FIELDS: &[&str] = &["spec.restartPolicy", "spec.schedulerName", "status.phase"];
const RESOURCES: &[&str] = &[
    "limits.cpu",
    "limits.ephemeral-storage",
    "limits.memory",
    "requests.cpu",
    "requests.ephemeral-storage",
    "requests.memory",
];
const BYTE_DIVISORS: &[&str] = &["1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"];

pub(super) fn validate(container: Field) {
    let mut names = Seen::default();
    container.at("env").each(|variable| {
        let name = variable.at("name").required().is(EnvName);
        let extends_itself = || variable.at("value").text().contains(&format!("$({})", name.text()));
        if !names.insert(name.text()) && !extends_itself() {
            variable.warn(format_args!(
                "hides previous definition of {:?}, which may be dropped when using apply",
                name.text()
            ));
        }
        variable.at("valueFrom").then(|source| value_from(source, variable.has("value")));
    });
    let sources = container.at("envFrom");
    sources.each(|source| {
        source.at("prefix").is(EnvName);
        for kind in ["configMapRef", "secretRef"] {
            source.at(kind).then(|reference| _ = reference.at("name").required().is(Subdomain));
        }
        match source.count_of(&["configMapRef", "secretRef"]) {
            0 => sources.invalid_as("", "must specify one of: `configMapRef` or `secretRef`"),
            1 => {}
            _ => sources.invalid_as("", "may not have more than one field specified at a time"),
        }
    });
}

fn value_from(source: Field, has_value: bool) {
    source.at("fieldRef").then(|field| field_ref(field, ENV_FIELDS));
    source.at("resourceFieldRef").then(|field| resource_ref(field, false));
    for kind in ["configMapKeyRef", "secretKeyRef"] {
        source.at(kind).then(|reference| {
            reference.at("name").or_empty().is(Subdomain);
            reference.at("key").required().is(ConfigKey);
        });
    }
    match source.count() {
        0 => source
            .invalid_as("", "must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`"),
        _ if has_value => source.invalid_as("", "may not be specified when `value` is not empty"),
        1 => {}
        _ => source.invalid_as("", "may not have more than one field specified at a time"),
    }
}

pub(super) fn field_ref(reference: Field, supported: &[&str]) {
    let (path, version) = (reference.at("fieldPath").required(), reference.at("apiVersion").text());
    let text = if path.text() == "spec.host" { "spec.nodeName" } else { path.text() };
    let subscripted = text.strip_suffix("']").and_then(|rest| rest.split_once("['"));
    let fault = match subscripted {
        _ if !path.is_set() => return,
        _ if version != "v1" => format!("unsupported pod version: {version}"),
        Some(("metadata.labels", key)) => return reference.text_is(key, Qualified),
        Some(("metadata.annotations", key)) => return reference.text_is(&key.to_lowercase(), Qualified),
        Some(_) => format!("field label does not support subscript: {text}"),
        None if supported.contains(&text) => return,
        None if [ENV_FIELDS, FILE_FIELDS, OTHER_FIELDS].iter().any(|known| known.contains(&text)) => {
            return path.unsupported(supported);
        }
        None => format!("field label not supported: {text}"),
    };
    path.invalid(format_args!("error converting fieldPath: {fault}"));
}

pub(super) fn resource_ref(reference: Field, in_volume: bool) {
    let resource = reference.at("resource");
    let name =
        resource.text().strip_prefix("limits.").or(resource.text().strip_prefix("requests.")).unwrap_or_default();
    let is_huge = name.starts_with("hugepages-");
    if in_volume && !reference.has("containerName") {
        reference.at("containerName").missing("");
    } else if !is_huge {
        resource.required().one_of(RESOURCES);
    }
    let (allowed, subject) = match name {
        "cpu" => (&["1m", "1"][..], "cpu"),
        "memory" => (BYTE_DIVISORS, "memory"),
        "ephemeral-storage" => (BYTE_DIVISORS, "local ephemeral storage"),
        _ if is_huge => (BYTE_DIVISORS, "hugepages"),
        _ => return,
    };
    let divisor = reference.at("divisor");
    if divisor.is_set() && divisor.text() != "0" && !allowed.contains(&divisor.text()) {
        let listed = allowed.join(if name == "cpu" { " and " } else { ", " });
        divisor.invalid_as(
            resource.text(),
            format_args!("only divisor's values {listed} are supported with the {subject} resource"),
        );
    }
}
