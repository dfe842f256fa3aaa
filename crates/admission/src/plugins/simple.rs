//! The plugins that read nothing of the cluster.

use coracle_model::json::{Edit, Read};
use coracle_model::resource::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS, VOLUME_ATTRIBUTES_CLASSES};
use coracle_model::{FieldError, Resource};
use serde_json::{Value, json};

use super::{CONTAINER_LISTS, containers};
use crate::review::{Review, Verdict};
use crate::{Attributes, Operation, Settings};

const NOT_READY: &str = "node.kubernetes.io/not-ready";
const PROTECTED: [(&Resource, &str); 3] = [
    (PERSISTENT_VOLUME_CLAIMS, "kubernetes.io/pvc-protection"),
    (PERSISTENT_VOLUMES, "kubernetes.io/pv-protection"),
    (VOLUME_ATTRIBUTES_CLASSES, "kubernetes.io/vac-protection"),
];

/// Adds an item to a list, unless it is there.
pub(super) fn include(object: &mut Value, list: &str, item: Value) {
    if !object.at(list).items().contains(&item) {
        object.append(list, item);
    }
}

pub(super) fn taint_until_ready(node: &mut Value) {
    if !node.at("spec.taints").items().iter().any(|taint| taint["key"] == NOT_READY && taint["effect"] == "NoSchedule")
    {
        node.append("spec.taints", json!({"key": NOT_READY, "effect": "NoSchedule"}));
    }
}

pub(super) fn tolerate_outages(review: &Review, pod: &mut Value) {
    let Settings { not_ready_seconds, unreachable_seconds, .. } = review.cluster.settings;
    for (key, seconds) in [(NOT_READY, not_ready_seconds), ("node.kubernetes.io/unreachable", unreachable_seconds)] {
        let covers = |toleration: &Value| {
            ["", key].contains(&toleration["key"].text()) && ["", "NoExecute"].contains(&toleration["effect"].text())
        };
        if !pod.at("spec.tolerations").items().iter().any(covers) {
            pod.append(
                "spec.tolerations",
                json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}),
            );
        }
    }
}

pub(super) fn tolerate_own_resources(pod: &mut Value) {
    let names =
        containers(pod).flat_map(|container| container.at("resources.requests").entries()).map(|(name, _)| name);
    let extended: Vec<_> =
        names.filter(|name| name.contains('/') && !name.contains("kubernetes.io/")).map(String::from).collect();
    for name in extended {
        include(pod, "spec.tolerations", json!({"key": name, "operator": "Exists", "effect": "NoSchedule"}));
    }
}

pub(super) fn protect_storage(review: &Review, object: &mut Value) {
    if let Some((_, finalizer)) = PROTECTED.iter().find(|(resource, _)| review.is(Operation::Create, resource)) {
        include(object, "metadata.finalizers", (*finalizer).into());
    }
}

pub(super) fn may_add_images(request: &Attributes) -> bool {
    request.resource.is(PODS)
        && matches!(request.operation, Operation::Create | Operation::Update)
        && matches!(request.subresource, "" | "ephemeralcontainers")
}

/// A container that is already in the pod cannot change its policy.
fn is_new(review: &Review, list: &str, container: &Value) -> bool {
    review.before().at(list).find("name", container["name"].text()).is_null()
}

pub(super) fn always_pull(review: &Review, pod: &mut Value) {
    for list in CONTAINER_LISTS {
        let added = pod.items_mut(list).iter_mut().filter(|container| is_new(review, list, container));
        added.for_each(|container| container.put("imagePullPolicy", "Always"));
    }
}

pub(super) fn require_pull(review: &Review, pod: &Value) -> Verdict {
    for list in CONTAINER_LISTS {
        for (index, container) in pod.at(list).items().iter().enumerate() {
            let (policy, was) =
                (&container["imagePullPolicy"], review.before().at(list).find("name", container["name"].text()));
            if policy != "Always" && was["image"] != container["image"] {
                return Err(review.forbid(
                    pod,
                    FieldError::not_supported(format!("{list}[{index}].imagePullPolicy"), policy.clone(), &["Always"]),
                ));
            }
        }
    }
    Ok(())
}
