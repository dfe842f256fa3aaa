//! ReplicaSets and ReplicationControllers, and the `scale` subresource.

use crate::kit::{Test, name_of};

cases![each_serves, adopt_and_release, scale, over_quota];

const KINDS: [&str; 2] = ["replicasets", "replicationcontrollers"];

fn each_serves(t: &Test) {
    for kind in KINDS {
        t.workload(kind, kind, "{replicas: 2}");
        for pod in t.ready(kind, 2) {
            t.answers(&format!("pods/{}:8080/proxy/", name_of(&pod)), name_of(&pod));
        }
        let path = format!("{kind}/{kind}");
        t.wait(&path, "{status: {replicas: 2, readyReplicas: 2, availableReplicas: 2}}");
        t.edit(&path, "<upgrade>");
        t.update(&path, "{spec: {replicas: 3}}");
        t.wait(&path, "{status: {readyReplicas: 3, observedGeneration: 3}}");
        t.wait(&format!("pods?labelSelector=app={kind}"), "{items: [{spec: {containers: [{image: <image2>}]}}]}");
    }
}

fn adopt_and_release(t: &Test) {
    for kind in KINDS {
        t.set("kind", kind);
        t.running(kind, "{}");
        t.workload(kind, kind, "{replicas: 1}");
        t.wait("pods/<kind>", "{metadata: {ownerReferences: [{name: <kind>, controller: true}]}}");
        t.patch("pods/<kind>", "{metadata: {labels: {app: other}}}");
        t.wait("pods/<kind>", "{metadata: {ownerReferences: [], deletionTimestamp: null}}");
        t.ready(kind, 1);
    }
}

fn scale(t: &Test) {
    for kind in KINDS.into_iter().chain(["deployments", "statefulsets"]) {
        let (own, scale) = (format!("{kind}/{kind}"), format!("{kind}/{kind}/scale"));
        t.workload(kind, kind, "{replicas: 1}");
        t.wait(
            &scale,
            &format!("{{kind: Scale, spec: {{replicas: 1}}, status: {{replicas: 1, selector: app={kind}}}}}"),
        );
        t.update(&scale, "{spec: {replicas: 2}}");
        t.wait(&own, "{spec: {replicas: 2}, status: {readyReplicas: 2}}");
        t.patch(&scale, "{spec: {replicas: 0}}");
        t.ready(kind, 0);
    }
}

fn over_quota(t: &Test) {
    t.create("resourcequotas", "q", "{spec: {hard: {pods: '2'}}}");
    t.wait("resourcequotas/q", "{status: {used: {pods: '0'}}}");
    t.workload("replicationcontrollers", "web", "{replicas: 3}");
    t.condition("replicationcontrollers/web", "ReplicaFailure", "FailedCreate");
    t.update("replicationcontrollers/web", "{spec: {replicas: 2}}");
    t.wait("replicationcontrollers/web", "{status: {replicas: 2, conditions: []}}");
}
