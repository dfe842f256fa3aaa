//! The pod that a DaemonSet puts on a node, and the nodes that suit it.

use coracle_model::json::{Edit, Read};
use coracle_model::node::{Effect, Node};
use coracle_model::pod::{Pod, Spec};
use coracle_model::resource::DAEMON_SETS;
use serde::Deserialize;
use serde_json::{Value, json};

use super::DaemonSet;
use crate::plan::Write;
use crate::workload::history::REVISION_LABEL;
use crate::workload::pods;

/// A daemon is part of its node, so it stays through the node's troubles.
const TOLERATED: [(&str, &str); 6] = [
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    Runs,
    /// A NoSchedule taint keeps new pods off, but does not remove one.
    MayStay,
    Leaves,
}

pub struct Daemon<'a> {
    set: &'a DaemonSet,
    pod: Value,
    spec: Spec,
}

impl<'a> Daemon<'a> {
    pub fn new(set: &'a DaemonSet, hash: &str) -> serde_json::Result<Self> {
        let mut pod = set.spec.template.instance(&set.metadata, DAEMON_SETS);
        let on_host_network = pod.at("spec.hostNetwork").flag().then_some(("network-unavailable", "NoSchedule"));
        let mut tolerations = pod.at("spec.tolerations").items().to_vec();
        for (taint, effect) in TOLERATED.into_iter().chain(on_host_network) {
            let toleration =
                json!({"key": format!("node.kubernetes.io/{taint}"), "operator": "Exists", "effect": effect});
            tolerations.retain(|own| ["key", "operator", "effect"].iter().any(|field| own[field] != toleration[field]));
            tolerations.push(toleration);
        }
        pod.put("spec.tolerations", tolerations);
        pod.put(&format!("metadata.labels.{REVISION_LABEL}"), hash);
        let generation = set.metadata.annotations.get("deprecated.daemonset.template.generation");
        pod.put("metadata.labels.pod-template-generation", json!(generation));
        Ok(Self { set, spec: Spec::deserialize(pod.at("spec"))?, pod })
    }

    pub fn fit(&self, node: &Node) -> Fit {
        let only = self.pod["spec"]["nodeName"].text();
        let is_selected = self.spec.selects(&node.metadata) && (only.is_empty() || only == node.metadata.name);
        if !is_selected || self.spec.untolerated(node).any(|taint| taint.effect == Effect::NoExecute) {
            Fit::Leaves
        } else if self.spec.untolerated(node).next().is_some() {
            Fit::MayStay
        } else {
            Fit::Runs
        }
    }

    /// The scheduler binds the pod, so that it gets room on its node as any other does.
    pub fn create_on(&self, node: &str) -> Write {
        let named = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]);
        let terms = "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";
        pods::create(&self.set.metadata, &self.set.metadata.name, self.pod.clone()).with(terms, named)
    }
}

/// The node that a daemon's pod is on or was made for.
pub fn node_of(pod: &Pod) -> &str {
    let named = || pod.spec.required_node_affinity()?.named_nodes()?.first().copied();
    if pod.is_bound() { &pod.node_name } else { named().unwrap_or_default() }
}
