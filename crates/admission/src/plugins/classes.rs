//! What claims, Ingresses and pods get from their StorageClass, IngressClass and RuntimeClass.

use std::cmp::Reverse;
use std::sync::Arc;

use coracle_client::{Scope, Whole};
use coracle_model::json::{Edit, Read};
use coracle_model::resources::ResourceList;
use coracle_model::storage::{BETA_CLASS, StorageClass, class_of};
use coracle_model::{ObjectKey, Status, resource};
use serde_json::Value;

use super::simple::include;
use crate::review::{Review, Verdict};

const CANNOT_GROW: &str =
    "only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize";

pub(super) async fn default_storage(review: &Review<'_>, claim: &mut Value) -> Verdict {
    if claim.at("metadata.annotations")[BETA_CLASS].is_null() {
        let classes = review.cluster.storage_classes.read().await?.all();
        claim.fill(
            "spec.storageClassName",
            StorageClass::default_among(&classes).map(|class| class.metadata.name.as_str()),
        );
    }
    Ok(())
}

pub(super) async fn default_ingress(review: &Review<'_>, ingress: &mut Value) -> Verdict {
    if ingress.at("metadata.annotations")["kubernetes.io/ingress.class"].is_null() {
        let classes = review.cluster.ingress_classes.read().await?.all();
        let marked = classes.iter().filter(|class| {
            class.metadata.annotations.get("ingressclass.kubernetes.io/is-default-class") == Some("true")
        });
        let newest = marked.min_by_key(|class| Reverse(class.metadata.creation_timestamp));
        ingress.fill("spec.ingressClassName", newest.map(|class| class.metadata.name.as_str()));
    }
    Ok(())
}

pub(super) async fn allow_growth(review: &Review<'_>, claim: &Value) -> Verdict {
    let [size, was] = [claim, review.before()].map(|claim| claim.at("spec.resources.requests.storage").quantity());
    if size <= was {
        return Ok(());
    }
    // Not a get, since the name may be empty or malformed.
    let named = Scope::object(&ObjectKey::cluster(class_of(claim)));
    let classes: Vec<Value> = review.cluster.client().list(resource::STORAGE_CLASSES, &named).await?;
    let may_grow = classes.iter().any(|class| class["allowVolumeExpansion"].flag());
    if may_grow { Ok(()) } else { Err(review.forbid(claim, CANNOT_GROW)) }
}

async fn runtime_of(review: &Review<'_>, pod: &Value) -> Result<Option<Arc<Whole>>, Status> {
    let Some(name) = pod.at("spec.runtimeClassName").as_str() else { return Ok(None) };
    let class = review.cluster.runtime_classes.find("", name).await?;
    class.map(Some).ok_or_else(|| review.forbid(pod, format_args!("pod rejected: RuntimeClass {name:?} not found")))
}

pub(super) async fn apply_runtime(review: &Review<'_>, pod: &mut Value) -> Verdict {
    let Some(class) = runtime_of(review, pod).await? else { return Ok(()) };
    pod.fill("spec.overhead", class.value.at("overhead.podFixed").clone());
    for (key, wanted) in class.value.at("scheduling.nodeSelector").entries() {
        let own = pod.place("spec.nodeSelector").map_mut().entry(key).or_insert(wanted.clone()).clone();
        if own != *wanted {
            let conflict = format!(
                "conflict: runtimeClass.scheduling.nodeSelector[{key}] = {}; pod.spec.nodeSelector[{key}] = {}",
                wanted.text(),
                own.text()
            );
            return Err(review.forbid(pod, conflict));
        }
    }
    for toleration in class.value.at("scheduling.tolerations").items() {
        include(pod, "spec.tolerations", toleration.clone());
    }
    Ok(())
}

pub(super) async fn check_overhead(review: &Review<'_>, pod: &Value) -> Verdict {
    let class = runtime_of(review, pod).await?;
    let (own, defined) =
        (pod.at("spec.overhead"), class.as_ref().map_or(&Value::Null, |class| class.value.at("overhead.podFixed")));
    match (own.is_set(), defined.is_set()) {
        (true, false) => {
            Err(review
                .forbid(pod, "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead"))
        }
        (_, true) if ResourceList::from_value(own) != ResourceList::from_value(defined) => {
            Err(review.forbid(pod, "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead"))
        }
        _ => Ok(()),
    }
}
