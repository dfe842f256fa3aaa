//! The parts of a pod's spec that replicas have in common.

use serde::Deserialize;

use super::{Affinity, Spread};
use crate::node::{Effect, Node, NodeSelector, Taint, Toleration};
use crate::resources::Resources;
use crate::{Labels, Meta, Str};

/// Deserializes from the `spec` of a pod or of a pod template.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "super::decode::WireSpec")]
pub struct Spec {
    /// Init containers, then the others. Ephemeral ones are left out.
    pub containers: Box<[Container]>,
    /// The pod-level `resources.requests`.
    pub pod_requests: Resources,
    pub restart_policy: Str,
    pub active_deadline_seconds: Option<i64>,
    pub termination_grace_period_seconds: Option<i64>,
    pub subdomain: Str,
    pub host_network: bool,

    pub scheduler_name: Str,
    pub scheduling_gates: Box<[Str]>,
    pub priority: i32,
    pub never_preempts: bool,
    pub node_selector: Labels,
    pub affinity: Option<Box<Affinity>>,
    pub tolerations: Box<[Toleration]>,
    pub spread: Box<[Spread]>,

    pub service_account: Str,
    pub claims: Box<[Claim]>,
    /// The names, within the pod, of its entries in `resourceClaims`.
    pub resource_claims: Box<[Str]>,
    /// Every Secret that the pod names, sorted.
    pub secrets: Box<[Str]>,
    /// Every ConfigMap that the pod names, sorted.
    pub config_maps: Box<[Str]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Init,
    Sidecar,
    Main,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Container {
    pub name: Str,
    pub image: Str,
    pub role: Role,
    pub requests: Resources,
    pub ports: Box<[Port]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub name: Str,
    pub protocol: Str,
    pub container_port: i32,
    /// Zero for none.
    pub host_port: i32,
    #[serde(rename = "hostIP")]
    pub host_ip: Str,
}

impl Port {
    /// Whether both need the same port of the host.
    pub fn collides_with(&self, other: &Port) -> bool {
        let everywhere = |port: &Port| matches!(port.host_ip.as_str(), "" | "0.0.0.0");
        self.host_port != 0
            && (self.host_port, &self.protocol) == (other.host_port, &other.protocol)
            && (self.host_ip == other.host_ip || everywhere(self) || everywhere(other))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Claim {
    Named(Str),
    /// The name of an ephemeral volume, whose claim is made for the pod.
    Ephemeral(Str),
}

impl Claim {
    pub fn name(&self, pod: &str) -> Str {
        match self {
            Self::Named(name) => name.clone(),
            Self::Ephemeral(volume) => compact_str::format_compact!("{pod}-{volume}"),
        }
    }
}

impl Spec {
    /// The ports of the containers that run for the pod's whole life, with those of sidecars last.
    pub fn ports(&self) -> impl Iterator<Item = &Port> {
        let with = |role| self.containers.iter().filter(move |container| container.role == role);
        with(Role::Main).chain(with(Role::Sidecar)).flat_map(|container| &container.ports)
    }

    pub fn host_ports(&self) -> impl Iterator<Item = &Port> {
        self.ports().filter(|port| port.host_port != 0)
    }

    pub fn named_port(&self, name: &str, protocol: &str) -> Option<u16> {
        self.ports().find(|port| port.name == name && port.protocol == protocol)?.container_port.try_into().ok()
    }

    pub fn required_node_affinity(&self) -> Option<&NodeSelector> {
        self.affinity.as_ref()?.node_affinity.required.as_ref()
    }

    /// Whether the node meets `nodeSelector` and the required node affinity.
    pub fn selects(&self, node: &Meta) -> bool {
        node.labels.contains_all(&self.node_selector)
            && self.required_node_affinity().is_none_or(|required| required.matches(node))
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// The NoSchedule and NoExecute taints that keep the pod off the node.
    pub fn untolerated<'a>(&self, node: &'a Node) -> impl Iterator<Item = &'a Taint> {
        node.spec.taints.iter().filter(|taint| taint.effect != Effect::PreferNoSchedule && !self.tolerates(taint))
    }
}
