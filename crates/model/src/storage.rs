//! The views of volumes, claims and storage classes, and the rule by which a volume suits a claim.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use crate::json::Read;
use crate::node::NodeSelector;
use crate::resources::{Requirements, ResourceList};
use crate::{Labels, Meta, ObjectKey, ObjectRef, Quantity, Selector, Str};

/// On a claim: the node that the scheduler chose, for which a volume is to be made.
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// On a claim: it and its volume name each other.
pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
/// On a volume or claim: a loop, and not its author, chose the other side.
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
/// The provisioner of a class whose volumes are made by hand.
pub const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";
/// On a class: `true` if claims that name no class get this one.
pub const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
const BETA_DEFAULT_CLASS: &str = "storageclass.beta.kubernetes.io/is-default-class";
/// On a volume or claim: the older way to name its class, which wins over the field.
pub const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

/// The class of a whole volume or claim. Empty for no class.
pub fn class_of(object: &Value) -> &str {
    object.at("metadata.annotations")[BETA_CLASS].as_str().unwrap_or(object.at("spec.storageClassName").text())
}

/// Whether these annotations of a class mark it as a default.
pub fn marks_default(annotations: &Labels) -> bool {
    [DEFAULT_CLASS, BETA_DEFAULT_CLASS].iter().any(|mark| annotations.get(mark) == Some("true"))
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct VolumeClaim {
    pub metadata: Meta,
    pub spec: ClaimSpec,
    pub status: ClaimStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    pub access_modes: Box<[Str]>,
    pub data_source_ref: Option<Box<ObjectRef>>,
    pub resources: Requirements,
    pub selector: Option<Selector>,
    pub storage_class_name: Option<Str>,
    pub volume_attributes_class_name: Str,
    pub volume_mode: Str,
    pub volume_name: Str,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ClaimStatus {
    pub phase: Str,
}

impl VolumeClaim {
    /// Empty for no class.
    pub fn class(&self) -> &str {
        self.metadata.annotations.get(BETA_CLASS).or(self.spec.storage_class_name.as_deref()).unwrap_or_default()
    }

    pub fn size(&self) -> Quantity {
        self.spec.resources.requests.get("storage").unwrap_or_default()
    }

    pub fn is_bound(&self) -> bool {
        !self.spec.volume_name.is_empty() && self.metadata.annotations.contains_key(BIND_COMPLETED)
    }

    pub fn selected_node(&self) -> Option<&str> {
        self.metadata.annotations.get(SELECTED_NODE)
    }

    /// The volume that is reserved for this claim, or else the smallest free one that suits it.
    pub fn best_match<'a>(&self, volumes: impl IntoIterator<Item = &'a Volume>) -> Option<&'a Volume> {
        let suitable = volumes.into_iter().filter(|volume| volume.suits(self));
        suitable.min_by_key(|volume| (volume.spec.claim_ref.is_none(), volume.size(), volume.spec.access_modes.len()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Volume {
    pub metadata: Meta,
    pub spec: VolumeSpec,
    pub status: VolumeStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSpec {
    pub access_modes: Box<[Str]>,
    pub capacity: ResourceList,
    pub claim_ref: Option<ObjectRef>,
    pub csi: Option<Box<CsiSource>>,
    pub node_affinity: VolumeNodeAffinity,
    pub persistent_volume_reclaim_policy: Str,
    pub storage_class_name: Str,
    pub volume_attributes_class_name: Str,
    pub volume_mode: Str,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CsiSource {
    pub driver: Str,
    pub volume_handle: Str,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct VolumeNodeAffinity {
    pub required: Option<NodeSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct VolumeStatus {
    pub phase: Str,
}

impl Volume {
    /// Empty for no class.
    pub fn class(&self) -> &str {
        self.metadata.annotations.get(BETA_CLASS).unwrap_or(&self.spec.storage_class_name)
    }

    pub fn size(&self) -> Quantity {
        self.spec.capacity.get("storage").unwrap_or_default()
    }

    /// The claim that `claimRef` names.
    pub fn claim_key(&self) -> Option<ObjectKey> {
        self.spec.claim_ref.as_ref().map(|claim| ObjectKey::new(&claim.namespace, &claim.name))
    }

    pub fn is_reachable_from(&self, node: &Meta) -> bool {
        self.spec.node_affinity.required.as_ref().is_none_or(|required| required.matches(node))
    }

    /// Whether `claimRef` names this claim. One with no uid waits for any claim of that name.
    pub fn is_reserved_for(&self, claim: &Meta) -> bool {
        self.spec.claim_ref.as_ref().is_some_and(|named| {
            (&named.namespace, &named.name) == (&claim.namespace, &claim.name)
                && (named.uid.is_empty() || named.uid == claim.uid)
        })
    }

    /// Whether the claim may be bound to this volume. A reservation outweighs the class and the selector.
    pub fn suits(&self, claim: &VolumeClaim) -> bool {
        let is_free_match = || {
            self.spec.claim_ref.is_none()
                && self.status.phase == "Available"
                && self.class() == claim.class()
                && claim.spec.selector.as_ref().is_none_or(|selector| selector.matches(&self.metadata.labels))
        };
        !self.metadata.is_deleting()
            && self.size() >= claim.size()
            && (self.spec.volume_mode == "Block") == (claim.spec.volume_mode == "Block")
            && self.spec.volume_attributes_class_name == claim.spec.volume_attributes_class_name
            && claim.spec.access_modes.iter().all(|mode| self.spec.access_modes.contains(mode))
            && (self.is_reserved_for(&claim.metadata) || is_free_match())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageClass {
    pub metadata: Meta,
    pub provisioner: Str,
    pub reclaim_policy: Str,
    pub volume_binding_mode: Str,
    pub allowed_topologies: Box<[Topology]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Topology {
    pub match_label_expressions: Box<[TopologyLabel]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct TopologyLabel {
    pub key: Str,
    pub values: Box<[Str]>,
}

impl StorageClass {
    /// The newest of the classes that are marked as the default.
    pub fn default_among(classes: &[Arc<Self>]) -> Option<&Self> {
        let marked = classes.iter().map(|class| &**class).filter(|class| marks_default(&class.metadata.annotations));
        marked.min_by_key(|class| (Reverse(class.metadata.creation_timestamp), &class.metadata.name))
    }

    pub fn waits_for_consumer(&self) -> bool {
        self.volume_binding_mode == "WaitForFirstConsumer"
    }

    /// Whether a volume of this class can be made for a node with these labels.
    pub fn provisions_on(&self, node: &Labels) -> bool {
        let has = |label: &TopologyLabel| label.values.iter().any(|value| node.get(&label.key) == Some(value));
        let mut topologies = self.allowed_topologies.iter();
        self.provisioner != NO_PROVISIONER
            && (topologies.len() == 0 || topologies.any(|topology| topology.match_label_expressions.iter().all(has)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_reserved_volume_beats_the_smallest_that_is_large_enough() {
        let spec = json!({"storageClassName": "fast", "resources": {"requests": {"storage": "2Gi"}}});
        let claim: VolumeClaim = from_value(json!({"metadata": {"name": "data"}, "spec": spec})).unwrap();
        let volume = |size: &str, class: &str, claim: Value| -> Volume {
            let spec = json!({"capacity": {"storage": size}, "storageClassName": class, "claimRef": claim});
            from_value(json!({"spec": spec, "status": {"phase": "Available"}})).unwrap()
        };
        let mut volumes = vec![
            volume("1Gi", "fast", Value::Null),
            volume("2Gi", "slow", Value::Null),
            volume("2Gi", "fast", json!({"name": "other"})),
            volume("5Gi", "fast", Value::Null),
            volume("3Gi", "fast", Value::Null),
        ];
        assert_eq!(claim.best_match(&volumes).unwrap().size().to_string(), "3Gi");
        volumes.push(volume("9Gi", "slow", json!({"name": "data"})));
        assert_eq!(claim.best_match(&volumes).unwrap().size().to_string(), "9Gi");
    }
}
