//! Builds the objects that the tests of decisions and of the queue share.

mod filters;
mod preemption;
mod random;
mod scores;
mod storage;
mod waiting;

use std::sync::Arc;

use coracle_model::node::{HOSTNAME_LABEL as HOST, ZONE_LABEL as ZONE};
use coracle_model::pod::Pod;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Decision, NAME, Object, Reason, Snapshot};

fn view<T: DeserializeOwned>(object: Value) -> Arc<T> {
    Arc::new(serde_json::from_value(object).unwrap())
}

/// A node of 2 CPUs and 4 GiB, with `spec`. Its zone is the first letter of its name.
fn node_with(name: &str, spec: Value) -> Object {
    let allocatable = json!({"cpu": "2", "memory": "4Gi", "pods": "110"});
    let metadata = json!({"name": name, "labels": {HOST: name, ZONE: &name[..1]}});
    Object::Node(view(json!({"metadata": metadata, "spec": spec, "status": {"allocatable": allocatable}})))
}

fn node(name: &str) -> Object {
    node_with(name, json!({}))
}

/// A pod that asks for `cpu`. Its label `app` is its name up to the first dash.
fn pod(name: &str, cpu: &str, mut spec: Value) -> Arc<Pod> {
    spec["schedulerName"] = json!(NAME);
    if spec["containers"].is_null() {
        spec["containers"] = json!([{"resources": {"requests": {"cpu": cpu}}}]);
    }
    let metadata =
        json!({"name": name, "uid": name, "namespace": "default", "labels": {"app": name.split('-').next()}});
    view(json!({"metadata": metadata, "spec": spec}))
}

fn edited(pod: &Pod, edit: impl FnOnce(&mut Pod)) -> Arc<Pod> {
    let mut pod = pod.clone();
    edit(&mut pod);
    pod.into()
}

fn on(node: &str, pod: Arc<Pod>) -> Object {
    Object::Pod(edited(&pod, |pod| pod.node_name = node.into()))
}

fn cluster(objects: impl IntoIterator<Item = Object>) -> Snapshot {
    let mut snapshot = Snapshot::default();
    snapshot.extend(objects);
    snapshot
}

fn term(app: &str, topology: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology})
}

/// `kind` is `podAffinity` or `podAntiAffinity`.
fn requiring(kind: &str, term: Value) -> Value {
    json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

fn spreading(app: &str, topology: &str, when: &str) -> Value {
    let mut constraint = term(app, topology);
    (constraint["maxSkew"], constraint["whenUnsatisfiable"]) = (json!(1), json!(when));
    json!({"topologySpreadConstraints": [constraint]})
}

impl Snapshot {
    fn fitting(&mut self, pod: &Pod) -> String {
        let nodes = self.explain(pod).nodes.into_iter().filter(|(_, reasons)| reasons.is_empty());
        nodes.map(|(node, _)| node.metadata.name.clone()).collect::<Vec<_>>().join(" ")
    }

    fn reasons(&mut self, pod: &Pod) -> Vec<Reason> {
        self.explain(pod).nodes.remove(0).1
    }

    #[track_caller]
    fn refusal(&mut self, pod: &Pod) -> String {
        match self.decide(pod) {
            Decision::Wait(refusal) => refusal.message,
            other => panic!("expected a refusal, got {other:?}"),
        }
    }

    #[track_caller]
    fn schedule(&mut self, pod: &Arc<Pod>) -> String {
        let decision = self.decide(pod);
        let Decision::Bind { node } = decision else { panic!("expected a bind, got {decision:?}") };
        self.assume(pod, &node);
        node.into()
    }
}
