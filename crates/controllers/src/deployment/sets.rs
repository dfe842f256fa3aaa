//! The ReplicaSets of a Deployment: their revisions, and the writes that make, resize and remove them.

use std::sync::Arc;

use coracle_model::Labels;
use coracle_model::json::Edit;
use coracle_model::resource::{DEPLOYMENTS, REPLICA_SETS};
use itertools::Itertools;
use serde_json::json;

use super::Deployment;
use super::sizes::Size;
use crate::plan::Write;
use crate::replica_set::ReplicaSet;
use crate::workload::amount;

pub const HASH_LABEL: &str = "pod-template-hash";
pub const REVISION: &str = "deployment.kubernetes.io/revision";
const EARLIER_REVISIONS: &str = "deployment.kubernetes.io/revision-history";
const DESIRED: &str = "deployment.kubernetes.io/desired-replicas";
const MOST: &str = "deployment.kubernetes.io/max-replicas";
const EARLIER_REVISIONS_KEPT: usize = 200;

fn number(set: &ReplicaSet, annotation: &str) -> Option<i64> {
    set.metadata.annotations.get(annotation)?.parse().ok()
}

pub fn revision(set: &ReplicaSet) -> i64 {
    number(set, REVISION).unwrap_or(0)
}

pub fn size(set: &ReplicaSet) -> Size {
    Size {
        asked: set.spec.replicas.into(),
        present: set.status.replicas.into(),
        available: set.status.available_replicas.into(),
        is_stale: set.metadata.generation > set.status.observed_generation.max(1),
        share_of: number(set, MOST),
    }
}

/// Whether the set has pods and got them when the Deployment wanted another number.
pub fn needs_scaling(deployment: &Deployment, set: &ReplicaSet) -> bool {
    set.spec.replicas > 0 && number(set, DESIRED).is_some_and(|desired| desired != i64::from(deployment.spec.replicas))
}

fn size_annotations(deployment: &Deployment) -> [(&'static str, String); 2] {
    let bounds = deployment.spec.bounds();
    [(DESIRED, bounds.wanted.to_string()), (MOST, bounds.most.to_string())]
}

/// What the newest set carries: the Deployment's own annotations, and its revision.
fn inherited(deployment: &Deployment, revision: i64) -> Vec<(&str, String)> {
    let all = deployment.metadata.annotations.iter();
    let own = all.filter(|(key, _)| ![REVISION, EARLIER_REVISIONS, DESIRED, MOST].contains(key));
    own.map(|(key, value)| (key, value.to_string())).chain([(REVISION, revision.to_string())]).collect()
}

fn announced(write: Write, name: &str, from: i64, to: i64) -> Write {
    if from == to {
        return write;
    }
    let direction = if to > from { "up" } else { "down" };
    write.if_done("ScalingReplicaSet", format!("Scaled {direction} replica set {name} from {from} to {to}"))
}

pub fn create(deployment: &Deployment, name: &str, hash: &str, revision: i64, replicas: i64) -> Write {
    let Deployment { metadata, spec, .. } = deployment;
    let (mut template, mut selector) = (spec.template.clone(), spec.selector.written.clone());
    template.metadata.labels = template.metadata.labels.with(HASH_LABEL, hash);
    selector.match_labels = selector.match_labels.with(HASH_LABEL, hash);
    let annotations: Labels = inherited(deployment, revision).into_iter().chain(size_annotations(deployment)).collect();
    let set = json!({
        "metadata": {
            "name": name,
            "labels": template.metadata.labels,
            "annotations": annotations,
            "ownerReferences": [metadata.as_controller(DEPLOYMENTS)],
        },
        "spec": {
            "replicas": replicas,
            "minReadySeconds": spec.min_ready_seconds,
            "selector": selector,
            "template": template,
        },
    });
    announced(Write::create(REPLICA_SETS, &metadata.namespace, set), name, 0, replicas)
        .if_refused("ReplicaSetCreateError", format!("Failed to create new replica set {name:?}: "))
}

/// `replicas` is `None` to leave the size alone. `new_revision` is given for the set of the newest template.
pub fn update(
    deployment: &Deployment,
    set: &ReplicaSet,
    replicas: Option<i64>,
    new_revision: Option<i64>,
) -> Option<Write> {
    let asked = i64::from(set.spec.replicas);
    let mut annotations = new_revision.map(|revision| inherited(deployment, revision)).unwrap_or_default();
    if let Some(before) = number(set, REVISION).filter(|before| new_revision.is_some_and(|new| new != *before)) {
        let earlier = set.metadata.annotations.get(EARLIER_REVISIONS).into_iter().flat_map(|all| all.split(','));
        let kept = earlier.map(str::to_string).chain([before.to_string()]).tail(EARLIER_REVISIONS_KEPT).join(",");
        annotations.push((EARLIER_REVISIONS, kept));
    }
    if replicas.is_some_and(|replicas| replicas > 0 || asked > 0) {
        annotations.extend(size_annotations(deployment));
    }
    annotations.retain(|(key, value)| set.metadata.annotations.get(key) != Some(value));

    let mut patch = json!({});
    if !annotations.is_empty() {
        patch.put("metadata.annotations", json!(Labels::from_iter(annotations)));
    }
    let replicas = replicas.unwrap_or(asked);
    if replicas != asked {
        patch.put("spec.replicas", replicas);
    }
    if new_revision.is_some() && set.spec.min_ready_seconds != deployment.spec.min_ready_seconds {
        patch.put("spec.minReadySeconds", deployment.spec.min_ready_seconds);
    }
    (patch != json!({}))
        .then(|| announced(Write::patch(REPLICA_SETS, &set.metadata, patch), &set.metadata.name, asked, replicas))
}

/// Deletes the empty sets that are past the history limit.
pub fn prune<'a>(deployment: &Deployment, old: impl Iterator<Item = &'a Arc<ReplicaSet>>) -> Vec<Write> {
    let kept = deployment.spec.revision_history_limit.map_or(usize::MAX, amount);
    let newest_first = old.filter(|set| !set.metadata.is_deleting()).sorted_by_key(|set| revision(set)).rev();
    newest_first
        .skip(kept)
        .filter(|set| matches!(size(set), Size { asked: 0, present: 0, is_stale: false, .. }))
        .map(|set| Write::delete_if_unchanged(REPLICA_SETS, &set.metadata))
        .collect()
}
