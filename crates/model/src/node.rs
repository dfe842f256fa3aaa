//! The view of a Node that all loops share, with the taints and selectors by which pods choose one.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::resources::Resources;
use crate::{Condition, Meta, Requirement, Str, Time, null_as_default};

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
pub const REGION_LABEL: &str = "topology.kubernetes.io/region";
/// The label of every simulated node, and its taint when a real node is present.
pub const SIMULATED: &str = "coracle.local/simulated";
pub const UNSCHEDULABLE_TAINT: &str = "node.kubernetes.io/unschedulable";

/// This machine's, as Go names it.
pub const ARCHITECTURE: &str = match std::env::consts::ARCH.as_bytes() {
    b"x86_64" => "amd64",
    b"aarch64" => "arm64",
    b"powerpc64" => "ppc64le",
    _ => std::env::consts::ARCH,
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Meta,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    pub unschedulable: bool,
    pub taints: Box<[Taint]>,
    #[serde(rename = "podCIDR")]
    pub pod_cidr: Str,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    pub capacity: Resources,
    pub allocatable: Resources,
    pub conditions: Box<[Condition]>,
    pub addresses: Box<[NodeAddress]>,
    pub images: Box<[NodeImage]>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeAddress {
    #[serde(rename = "type")]
    pub kind: Str,
    pub address: Str,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeImage {
    #[serde(deserialize_with = "null_as_default")]
    pub names: Box<[Str]>,
    pub size_bytes: i64,
}

impl Node {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        Condition::find(&self.status.conditions, kind)
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(Condition::is_true)
    }

    pub fn zone(&self) -> Option<&str> {
        self.metadata.labels.get(ZONE_LABEL)
    }

    pub fn internal_ip(&self) -> Option<IpAddr> {
        self.status.addresses.iter().filter(|each| each.kind == "InternalIP").find_map(|each| each.address.parse().ok())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
    /// A toleration that names no effect tolerates them all.
    #[default]
    #[serde(rename = "")]
    Any,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Taint {
    pub key: Str,
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub value: Str,
    pub effect: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Time>,
}

impl Taint {
    pub fn new(key: &str, effect: Effect) -> Self {
        Self { key: key.into(), effect, ..Self::default() }
    }
}

/// Writes `key=value:Effect`, as `kubectl taint` reads it.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}:{:?}", self.key, if self.value.is_empty() { "" } else { "=" }, self.value, self.effect)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Toleration {
    pub key: Str,
    pub operator: Str,
    pub value: Str,
    pub effect: Effect,
    pub toleration_seconds: Option<i64>,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect == Effect::Any || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && (self.operator == "Exists" || self.value == taint.value)
    }
}

/// Terms of which one must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    #[serde(deserialize_with = "null_as_default")]
    pub node_selector_terms: Box<[NodeSelectorTerm]>,
}

impl NodeSelector {
    pub fn matches(&self, node: &Meta) -> bool {
        self.node_selector_terms.iter().any(|term| term.matches(node))
    }

    /// The only nodes that can match, if each term names its nodes, as those of a DaemonSet's pods do.
    pub fn named_nodes(&self) -> Option<Vec<&str>> {
        let mut names = Vec::new();
        for term in &self.node_selector_terms {
            let named = term.match_fields.iter().find(|field| field.operator == crate::Operator::In)?;
            names.extend(named.values.iter().map(Str::as_str));
        }
        Some(names)
    }
}

/// Requirements that must all hold. With none it matches no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelectorTerm {
    pub match_expressions: Box<[Requirement]>,
    /// The only field is `metadata.name`.
    pub match_fields: Box<[Requirement]>,
}

impl NodeSelectorTerm {
    pub fn matches(&self, node: &Meta) -> bool {
        !(self.match_expressions.is_empty() && self.match_fields.is_empty())
            && self.match_expressions.iter().all(|wanted| wanted.accepts(node.labels.get(&wanted.key)))
            && self.match_fields.iter().all(|wanted| wanted.accepts(Some(&node.name)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn a_toleration_leaves_out_what_it_does_not_care_about() {
        let taint: Taint = from_value(json!({"key": "gpu", "value": "a", "effect": "NoSchedule"})).unwrap();
        let tolerates = |toleration: Value| from_value::<Toleration>(toleration).unwrap().tolerates(&taint);
        assert!(tolerates(json!({"operator": "Exists"})));
        assert!(tolerates(json!({"key": "gpu", "value": "a"})));
        assert!(!tolerates(json!({"key": "gpu"})));
        assert!(!tolerates(json!({"key": "gpu", "operator": "Exists", "effect": "NoExecute"})));
        assert_eq!(taint.to_string(), "gpu=a:NoSchedule");
    }

    #[test]
    fn one_term_must_match_and_an_empty_one_never_does() {
        let node: Meta = from_value(json!({"name": "a", "labels": {"cores": "8"}})).unwrap();
        let matches =
            |terms: Value| from_value::<NodeSelector>(json!({"nodeSelectorTerms": terms})).unwrap().matches(&node);
        assert!(!matches(json!([{}])));
        assert!(matches(json!([{}, {"matchExpressions": [{"key": "cores", "operator": "Gt", "values": ["4"]}]}])));
        assert!(!matches(json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}]}])));
    }
}
