//! The view of a Pod that all loops share. It takes under 1 KB, since replicas share one [`Spec`].

mod affinity;
mod decode;
mod spec;
mod status;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

pub use affinity::{Affinity, NodeAffinity, PodAffinity, PodTerm, PreferredNodeTerm, Spread, WeightedPodTerm};
pub use spec::{Claim, Container, Port, Role, Spec};
pub use status::{ContainerStatus, Phase, PodCondition, Terminated};

use crate::resources::Resources;
use crate::{Meta, Str, Time};

/// How long after a pod has gone its name is left unused. `kubectl delete pod` lists the pod and looks at that list
/// 100 ms later, and waits for ever if a successor has appeared by then.
pub const NAME_STAYS_FREE: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "decode::WirePod")]
pub struct Pod {
    pub metadata: Meta,
    /// Pods with equal specs share one, so `Arc::ptr_eq` tells that two are alike.
    pub spec: Arc<Spec>,
    /// Empty until the pod is bound.
    pub node_name: Str,
    pub hostname: Str,
    /// What the pod holds of its node. During a resize, that is the larger of what it asks and what it has.
    pub requests: Resources,
    pub phase: Phase,
    /// `status.reason`, such as `Evicted`.
    pub reason: Str,
    pub nominated_node_name: Str,
    pub start_time: Option<Time>,
    /// The primary address comes first.
    pub ips: Box<[IpAddr]>,
    pub conditions: Box<[PodCondition]>,
    /// Of init containers, then of the others.
    pub container_statuses: Box<[ContainerStatus]>,
}

/// Marks the API's copy of a static pod. It cannot be added or removed later.
pub const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
/// A number that the mirrors of a static pod share for as long as it keeps running.
pub const STATIC_RUN_ANNOTATION: &str = "coracle.local/static-run";
/// Fits in the name of a file and the alias of a link.
const LONGEST_LOCAL_UID: usize = 240;

impl Pod {
    /// What its node knows the pod by: its uid, or for a static pod something that outlasts each mirror. That holds
    /// the pod's name, so that no other pod can claim it.
    pub fn local_uid(&self) -> Str {
        let Meta { namespace, name, uid, annotations, .. } = &self.metadata;
        let run = annotations.get(STATIC_RUN_ANNOTATION).filter(|_| self.is_mirror());
        let run = run.and_then(|run| run.parse::<u64>().ok());
        let lasting = run.map(|run| format!("{namespace}_{name}_{run}")).filter(|id| id.len() <= LONGEST_LOCAL_UID);
        lasting.map_or_else(|| uid.clone(), Str::from)
    }

    pub fn is_mirror(&self) -> bool {
        self.metadata.annotations.contains_key(MIRROR_ANNOTATION)
    }

    pub fn is_bound(&self) -> bool {
        !self.node_name.is_empty()
    }

    /// Succeeded or Failed: it holds nothing of its node any more.
    pub fn is_finished(&self) -> bool {
        self.phase.is_terminal()
    }

    /// Neither finished nor being deleted, so it counts as a replica.
    pub fn is_active(&self) -> bool {
        !self.is_finished() && !self.metadata.is_deleting()
    }

    pub fn condition(&self, kind: &str) -> Option<&PodCondition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn is_ready(&self) -> bool {
        self.ready_since().is_some()
    }

    pub fn ready_since(&self) -> Option<Time> {
        self.condition("Ready").filter(|ready| ready.is_true()).map(|ready| ready.since)
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.ips.first().copied()
    }

    /// The name of each PersistentVolumeClaim that the pod mounts, those of ephemeral volumes included.
    pub fn claim_names(&self) -> impl Iterator<Item = Str> {
        self.spec.claims.iter().map(|claim| claim.name(&self.metadata.name))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(spec: Value, status: Value) -> Pod {
        serde_json::from_str(&json!({"metadata": {"name": "web"}, "spec": spec, "status": status}).to_string()).unwrap()
    }

    #[test]
    fn replicas_share_a_spec_wherever_they_run() {
        let replica = |node: &str| {
            let token = json!({"name": node, "projected": {"sources": [{"configMap": {"name": "ca"}}]}});
            pod(
                json!({"nodeName": node, "hostname": node, "containers": [{"name": "a"}], "volumes": [token]}),
                json!({}),
            )
        };
        assert!(Arc::ptr_eq(&replica("a").spec, &replica("b").spec));
        assert!(size_of::<Pod>() <= 400, "{}", size_of::<Pod>());
    }

    #[test]
    fn reads_references_ports_and_state() {
        let spec = json!({
            "imagePullSecrets": [{"name": "pull"}],
            "initContainers": [{"name": "init", "ports": [{"name": "http", "containerPort": 1}]}],
            "containers": [{
                "name": "main",
                "ports": [{"name": "http", "containerPort": 80, "protocol": "TCP"}],
                "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "env", "key": "a"}}}],
                "envFrom": [{"configMapRef": {"name": "settings"}}],
            }],
            "volumes": [
                {"name": "a", "secret": {"secretName": "tls"}},
                {"name": "b", "persistentVolumeClaim": {"claimName": "data"}},
                {"name": "scratch", "ephemeral": {}},
            ],
        });
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "1970-01-01T00:00:09Z"});
        let pod = pod(spec, json!({"phase": "Running", "podIP": "10.0.0.1", "conditions": [ready]}));
        assert_eq!(*pod.spec.secrets, ["env", "pull", "tls"]);
        assert_eq!(*pod.spec.config_maps, ["settings"]);
        assert_eq!(pod.claim_names().collect::<Vec<_>>(), ["data", "web-scratch"]);
        assert_eq!(pod.spec.named_port("http", "TCP"), Some(80));
        assert_eq!((pod.ready_since(), pod.ip()), (Some(Time::from_unix(9)), "10.0.0.1".parse().ok()));
    }

    #[test]
    fn only_a_mirror_goes_by_its_static_run() {
        let local_uid = |annotations: Value| {
            let metadata = json!({"namespace": "a", "name": "web", "uid": "u", "annotations": annotations});
            serde_json::from_str::<Pod>(&json!({"metadata": metadata, "spec": {}}).to_string()).unwrap().local_uid()
        };
        assert_eq!(local_uid(json!({STATIC_RUN_ANNOTATION: "7", MIRROR_ANNOTATION: "hash"})), "a_web_7");
        assert_eq!(local_uid(json!({STATIC_RUN_ANNOTATION: "7"})), "u");
    }

    #[test]
    fn a_pod_being_resized_holds_the_larger_amount() {
        let held = |asked: &str, conditions: Value| {
            let spec = json!({"containers": [{"name": "a", "resources": {"requests": {"cpu": asked}}}]});
            let has = json!({"name": "a", "resources": {"requests": {"cpu": "2"}}, "allocatedResources": {"cpu": "2"}});
            pod(spec, json!({"containerStatuses": [has], "conditions": conditions})).requests.cpu
        };
        assert_eq!(held("1", json!([])), 2000);
        assert_eq!(held("3", json!([])), 3000);
        assert_eq!(held("99", json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}])), 2000);
    }
}
