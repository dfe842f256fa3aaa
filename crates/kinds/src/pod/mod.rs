//! Pod, and the pod template that workloads hold.

mod binding;
mod container;
mod defaults;
mod env;
mod placement;
mod prepare;
mod probe;
mod resources;
mod security;
mod spec;
mod status;
mod table;
mod update;
mod volume;
mod volume_source;

pub use binding::bind;
use coracle_model::Str;
use coracle_model::pod::MIRROR_ANNOTATION as MIRROR;
pub(crate) use defaults::{round_amounts, source_defaults};
pub(crate) use placement::tolerations;
pub(crate) use resources::{amount, container_resource_name, is_native, is_standard, overhead, resource_name};
pub(crate) use volume_source::shared_source;

use crate::prelude::*;

const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];
/// Those that a pod is created with.
const DECLARED_LISTS: [&str; 2] = ["containers", "initContainers"];
const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];

const fn action(
    name: &'static str,
    verbs: &'static [&'static str],
    group: &'static str,
    kind: &'static str,
) -> Subresource {
    Subresource { name, verbs, body: Some((group, if group.is_empty() { "" } else { "v1" }, kind)) }
}

pub(crate) const fn proxy(options: &'static str) -> Subresource {
    action("proxy", &["create", "delete", "get", "patch", "update"], "", options)
}

pub(crate) static PODS: Row = Row {
    short_names: &["po"],
    categories: &["all"],
    subresources: &[
        action("attach", &["create", "get"], "", "PodAttachOptions"),
        action("binding", &["create"], "", "Binding"),
        Subresource::part("ephemeralcontainers"),
        action("eviction", &["create"], "policy", "Eviction"),
        action("exec", &["create", "get"], "", "PodExecOptions"),
        Subresource { name: "log", verbs: &["get"], body: None },
        action("portforward", &["create", "get"], "", "PodPortForwardOptions"),
        proxy("PodProxyOptions"),
        Subresource::part("resize"),
        Subresource::STATUS,
    ],
    habits: Habits {
        generation: Generation::Content,
        status_ignores: &["spec", "metadata.deletionTimestamp", "metadata.ownerReferences"],
        delete_returns_object: true,
        ..Habits::USUAL
    },
    defaults: defaults::pod,
    prepare: prepare::pod,
    validate,
    validate_status: status::validate,
    grace_period,
    cells: table::CELLS,
    fields: &[
        "spec.nodeName",
        "spec.restartPolicy",
        "spec.schedulerName",
        "spec.serviceAccountName",
        "spec.hostNetwork",
        "status.phase",
        "status.podIP",
        "status.nominatedNodeName",
    ],
    field_value: |pod, field| {
        (field == "spec.hostNetwork").then(|| Str::const_new(if pod.at(field).flag() { "true" } else { "false" }))
    },
    ..Row::of(resource::PODS)
};

pub(crate) static BINDINGS: Row =
    Row { verbs: &["create"], validate: |binding, _| binding::validate(binding), ..Row::of(resource::BINDINGS) };

pub(crate) static POD_TEMPLATES: Row = Row {
    habits: Habits { generation: Generation::Content, delete_returns_object: true, ..Habits::USUAL },
    defaults: |object| template_defaults(object.place("template")),
    prepare: |object, _| prepare_template(object.place("template")),
    validate: |object, _| validate_template(object.at("template")),
    cells: &[
        NAME,
        Cell::new("Containers", Each("template.spec.containers", "name")),
        Cell::new("Images", Each("template.spec.containers", "image")),
        Cell::new("Pod Labels", LabelsAt("template.metadata.labels")),
    ],
    ..Row::of(resource::POD_TEMPLATES)
};

pub(crate) fn template_defaults(template: &mut Value) {
    defaults::spec(template.place("spec"));
}

pub(crate) fn prepare_template(template: &mut Value) {
    prepare::drop_unreleased_fields(template.place("spec"));
}

pub(crate) fn validate_template(template: Field) {
    let metadata = template.holding(&template.value["metadata"]);
    metadata.labels_and_annotations();
    spec::annotations(metadata.at("annotations"), template);
    spec::validate(template.at("spec"));
    template.at("spec.ephemeralContainers").absent("ephemeral containers not allowed in pod template");
    spec::warn_of_annotations(template);
}

fn validate(pod: Field, write: &Write) {
    let spec = pod.at("spec");
    spec::annotations(pod.at("metadata.annotations"), pod);
    spec::validate(spec);
    for list in DECLARED_LISTS {
        spec.at(list).each(|container| {
            let image = container.at("image");
            image.must(image.text().trim() == image.text(), "must not have leading or trailing whitespace");
        });
    }
    if !spec.has("serviceAccountName") {
        volume::refuse_tokens(spec.at("volumes"));
    }
    if let Some(old) = write.old {
        pod.forget_warnings();
        return update::validate(pod, old, write.part);
    }
    spec.at("ephemeralContainers").absent("cannot be set on create");
    if spec.has("schedulingGates") {
        spec.at("nodeName").absent("cannot be set until all schedulingGates have been cleared");
    }
    warn_of_host_name(pod);
    spec::warn_of_annotations(pod);
}

/// A pod's name, which a workload's name begins, is also its host name.
pub(crate) fn warn_of_host_name(object: Field) {
    let name = object.at("metadata.name");
    if !Label.accepts(name.text()) {
        let mut faults = Vec::new();
        Label.faults(name.text(), &mut |fault| faults.push(fault.to_string()));
        let usage = if object.value["kind"] == "Pod" { "the Pod's hostname" } else { "Pod names and hostnames" };
        name.warn(format_args!(
            "this is used in {usage}, which can result in surprising behavior; a DNS label is recommended: [{}]",
            faults.join(" ")
        ));
    }
}

fn grace_period(pod: &Value, requested: Option<i64>) -> Option<i64> {
    let running = pod.at("spec.nodeName").is_set() && !matches!(pod.at("status.phase").text(), "Succeeded" | "Failed");
    let seconds = if running { requested.unwrap_or(pod.at("spec.terminationGracePeriodSeconds").int()) } else { 0 };
    Some(if seconds < 0 { 1 } else { seconds })
}

/// Calls `visit` for the containers of all three lists.
fn each_container<'v>(spec: Field<'v, '_>, mut visit: impl FnMut(Field<'v, '_>)) {
    for list in CONTAINER_LISTS {
        spec.at(list).each(&mut visit);
    }
}
