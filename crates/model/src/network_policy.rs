//! What NetworkPolicies allow. The node's packet filter is built from these same matches.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use ipnet::Ipv4Net;
use serde::Deserialize;

use crate::pod::Spec;
use crate::{IntOrString, Labels, Meta, Selector, Str};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
pub enum Direction {
    Ingress,
    Egress,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NetworkPolicy {
    pub metadata: Meta,
    pub spec: PolicySpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicySpec {
    pub pod_selector: Selector,
    pub policy_types: Box<[Direction]>,
    pub ingress: Box<[PolicyRule]>,
    pub egress: Box<[PolicyRule]>,
}

/// Allows a connection that matches one of its peers and one of its ports. An empty list matches everything.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PolicyRule {
    #[serde(rename = "from", alias = "to")]
    pub peers: Box<[Peer]>,
    pub ports: Box<[PolicyPort]>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Peer {
    pub pod_selector: Option<Selector>,
    pub namespace_selector: Option<Selector>,
    pub ip_block: Option<IpBlock>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct IpBlock {
    pub cidr: Str,
    pub except: Box<[Str]>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyPort {
    pub protocol: Str,
    pub port: Option<IntOrString>,
    pub end_port: Option<u16>,
}

/// What a policy can ask about a pod.
#[derive(Clone, Copy)]
pub struct PodFacts<'a> {
    pub meta: &'a Meta,
    pub spec: &'a Spec,
    pub namespace_labels: &'a Labels,
}

/// One end of a connection. `pod` is `None` outside the cluster, and for a pod on its host's network.
#[derive(Clone, Copy)]
pub struct Party<'a> {
    pub address: Ipv4Addr,
    pub pod: Option<PodFacts<'a>>,
}

/// A connection, after any Service has picked its endpoint. One from a pod's own node is always let in.
#[derive(Clone, Copy)]
pub struct Connection<'a> {
    pub from: Party<'a>,
    pub to: Party<'a>,
    pub protocol: &'a str,
    pub port: u16,
}

impl NetworkPolicy {
    pub fn selects(&self, pod: &Meta) -> bool {
        pod.namespace == self.metadata.namespace && self.spec.pod_selector.matches(&pod.labels)
    }

    /// Each direction in which the policy isolates its pods, with what it allows there.
    pub fn directions(&self) -> impl Iterator<Item = (Direction, &[PolicyRule])> {
        let both = [(Direction::Ingress, &*self.spec.ingress), (Direction::Egress, &*self.spec.egress)];
        both.into_iter().filter(|(direction, _)| self.spec.policy_types.contains(direction))
    }
}

impl Peer {
    pub fn selects(&self, policy_namespace: &str, pod: PodFacts) -> bool {
        let in_namespace = match &self.namespace_selector {
            Some(selector) => selector.matches(pod.namespace_labels),
            None => self.pod_selector.is_some() && pod.meta.namespace == policy_namespace,
        };
        in_namespace && self.pod_selector.as_ref().is_none_or(|selector| selector.matches(&pod.meta.labels))
    }

    /// The `ipBlock` and its exceptions. A block that is not IPv4 throughout allows nothing.
    pub fn block(&self) -> Option<(Ipv4Net, Vec<Ipv4Net>)> {
        let block = self.ip_block.as_ref()?;
        let except = block.except.iter().map(|range| range.parse().ok()).collect::<Option<_>>()?;
        Some((block.cidr.parse().ok()?, except))
    }

    fn matches(&self, policy_namespace: &str, party: Party) -> bool {
        let holds = |range: &Ipv4Net| range.contains(&party.address);
        party.pod.is_some_and(|pod| self.selects(policy_namespace, pod))
            || self.block().is_some_and(|(range, except)| holds(&range) && !except.iter().any(holds))
    }
}

impl PolicyPort {
    /// The port numbers that it allows on any destination. `None` if it gives a name.
    pub fn numbers(&self) -> Option<RangeInclusive<u16>> {
        match &self.port {
            None => Some(0..=u16::MAX),
            Some(IntOrString::Int(first)) => {
                let first = u16::try_from(*first).ok()?;
                Some(first..=self.end_port.unwrap_or(first))
            }
            Some(IntOrString::String(_)) => None,
        }
    }

    /// The number that its name stands for on this destination.
    pub fn named_on(&self, destination: &Spec) -> Option<u16> {
        let Some(IntOrString::String(name)) = &self.port else { return None };
        destination.named_port(name, &self.protocol)
    }

    fn matches(&self, connection: &Connection) -> bool {
        self.protocol == connection.protocol
            && (self.numbers().is_some_and(|numbers| numbers.contains(&connection.port))
                || connection.to.pod.and_then(|pod| self.named_on(pod.spec)) == Some(connection.port))
    }
}

impl Connection<'_> {
    /// The policies that isolate one end in `direction`, if none of them allows the connection. Empty if it passes.
    pub fn blocked_by<'p>(
        &self,
        policies: impl IntoIterator<Item = &'p NetworkPolicy>,
        direction: Direction,
    ) -> Vec<&'p NetworkPolicy> {
        let (subject, peer) = match direction {
            Direction::Ingress => (self.to, self.from),
            Direction::Egress => (self.from, self.to),
        };
        let Some(pod) = subject.pod.filter(|_| subject.address != peer.address) else { return Vec::new() };
        let mut isolating = Vec::new();
        for policy in policies.into_iter().filter(|policy| policy.selects(pod.meta)) {
            let Some((_, rules)) = policy.directions().find(|(own, _)| *own == direction) else { continue };
            let allows = |rule: &PolicyRule| {
                (rule.peers.is_empty() || rule.peers.iter().any(|own| own.matches(&policy.metadata.namespace, peer)))
                    && (rule.ports.is_empty() || rule.ports.iter().any(|port| port.matches(self)))
            };
            if rules.iter().any(allows) {
                return Vec::new();
            }
            isolating.push(policy);
        }
        isolating
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// Whether `app=client` in namespace `from`, at 10.0.0.1, reaches `shop`'s pod on a TCP port.
    fn reaches(rule: Value, from: &str, port: u16) -> bool {
        let spec = json!({"podSelector": {}, "policyTypes": ["Ingress"], "ingress": [rule]});
        let policy: NetworkPolicy = from_value(json!({"metadata": {"namespace": "shop"}, "spec": spec})).unwrap();
        let ports = json!([{"name": "http", "containerPort": 8080, "protocol": "TCP"}]);
        let spec: Spec = from_value(json!({"containers": [{"name": "a", "ports": ports}]})).unwrap();
        let client: Meta = from_value(json!({"namespace": from, "labels": {"app": "client"}})).unwrap();
        let namespace_labels = &Labels::from_iter([("team", from)]);
        let party = |last, meta| Party {
            address: Ipv4Addr::new(10, 0, 0, last),
            pod: Some(PodFacts { meta, spec: &spec, namespace_labels }),
        };
        let connection = Connection { from: party(1, &client), to: party(2, &policy.metadata), protocol: "TCP", port };
        assert!(connection.blocked_by([&policy], Direction::Egress).is_empty());
        connection.blocked_by([&policy], Direction::Ingress).is_empty()
    }

    #[test]
    fn peers_match_by_pod_namespace_or_block() {
        let pods = json!({"matchLabels": {"app": "client"}});
        let namespaces = json!({"matchLabels": {"team": "other"}});
        for (peer, from_shop, from_other) in [
            (json!({"podSelector": pods}), true, false),
            (json!({"namespaceSelector": namespaces}), false, true),
            (json!({"namespaceSelector": {}, "podSelector": pods}), true, true),
            (json!({"namespaceSelector": {}, "podSelector": namespaces}), false, false),
            (json!({"ipBlock": {"cidr": "10.0.0.0/8"}}), true, true),
            (json!({"ipBlock": {"cidr": "10.0.0.0/8", "except": ["10.0.0.0/30"]}}), false, false),
            (json!({"ipBlock": {"cidr": "::/0"}}), false, false),
        ] {
            let reached = ["shop", "other"].map(|from| reaches(json!({"from": [peer]}), from, 80));
            assert_eq!(reached, [from_shop, from_other], "{peer}");
        }
    }

    #[test]
    fn ports_match_by_number_range_or_name() {
        for (port, expected) in [
            (json!({"protocol": "TCP"}), [true, true, true]),
            (json!({"protocol": "UDP", "port": 80}), [false, false, false]),
            (json!({"protocol": "TCP", "port": 80, "endPort": 90}), [true, true, false]),
            (json!({"protocol": "TCP", "port": "http"}), [false, false, true]),
        ] {
            assert_eq!(
                [80, 90, 8080].map(|number| reaches(json!({"ports": [port]}), "shop", number)),
                expected,
                "{port}"
            );
        }
    }
}
