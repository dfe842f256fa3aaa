//! How a pod asks to be near or far from nodes and other pods.

use serde::Deserialize;

use crate::node::{NodeSelector, NodeSelectorTerm};
use crate::{Selector, Str};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    pub node_affinity: NodeAffinity,
    pub pod_affinity: PodAffinity,
    pub pod_anti_affinity: PodAffinity,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<NodeSelector>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Box<[PreferredNodeTerm]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct PreferredNodeTerm {
    pub weight: i32,
    pub preference: NodeSelectorTerm,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Box<[PodTerm]>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Box<[WeightedPodTerm]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WeightedPodTerm {
    pub weight: i32,
    pub pod_affinity_term: PodTerm,
}

/// The API server has already merged `matchLabelKeys` and `mismatchLabelKeys` into the selector.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTerm {
    pub label_selector: Option<Selector>,
    /// With no `namespace_selector` either, an empty list means the pod's own namespace.
    pub namespaces: Box<[Str]>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Str,
}

/// A topology spread constraint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spread {
    pub max_skew: i32,
    pub min_domains: Option<i32>,
    pub topology_key: Str,
    pub when_unsatisfiable: Str,
    pub label_selector: Option<Selector>,
    pub match_label_keys: Box<[Str]>,
    pub node_affinity_policy: Str,
    pub node_taints_policy: Str,
}
