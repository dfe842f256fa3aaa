//! DaemonSets.

use serde_json::Value;

use crate::kit::{READY, Read, Test, name_of};

cases![on_every_node: AcrossNodes, follows_labels, rolling_update, rollback: AcrossNodes];

const SET: &str = "daemonsets/agent";

fn start(t: &Test) -> Vec<Value> {
    t.workload("daemonsets", "agent", "{}");
    t.ready("agent", t.cluster.nodes.len())
}

fn on_every_node(t: &Test) {
    let pods = start(t);
    for node in &t.cluster.nodes {
        assert!(pods.iter().any(|pod| pod["spec"]["nodeName"] == name_of(node)));
    }
    t.wait(SET, &format!("{{status: {{desiredNumberScheduled: {0}, numberReady: {0}}}}}", pods.len()));
    t.remove(&format!("pods/{}", name_of(&pods[0])));
    let failing = format!("pods/{}", name_of(&t.ready("agent", pods.len())[0]));
    // The node may put the phase right before the loop has seen it.
    t.comes_to_refusal(&|| t.try_patch(&format!("{failing}/status"), "{status: {phase: Failed}}"), 404, "");
    t.ready("agent", pods.len());
    t.delete(SET);
    t.ready("agent", 0);
}

fn follows_labels(t: &Test) {
    t.workload("daemonsets", "agent", "{template: {spec: {nodeSelector: {<ns>: blue}}}}");
    t.wait(SET, "{status: {observedGeneration: 1, desiredNumberScheduled: 0}}");
    t.patch_at_end("nodes/<node>", "{metadata: {labels: {<ns>: null}}}");
    t.patch("nodes/<node>", "{metadata: {labels: {<ns>: blue}}}");
    t.check(&t.ready("agent", 1)[0], "{spec: {nodeName: <node>}}");
    t.patch("nodes/<node>", "{metadata: {labels: {<ns>: green}}}");
    t.ready("agent", 0);
    t.patch(SET, "{spec: {template: {spec: {nodeSelector: {<ns>: green}}}}}");
    t.ready("agent", 1);
}

fn rolling_update(t: &Test) {
    let count = start(t).len();
    t.count("controllerrevisions", 1, "{revision: 1, metadata: {ownerReferences: [{kind: DaemonSet}]}}");
    t.edit(SET, "<upgrade>");
    t.count("pods", count, "{spec: {containers: [{image: <image2>}]}}");
    let hash = t.ready("agent", count)[0]["metadata"]["labels"]["controller-revision-hash"].clone();
    t.count(&format!("controllerrevisions?labelSelector=controller-revision-hash={}", hash.text()), 1, "{revision: 2}");
}

fn rollback(t: &Test) {
    t.needs(t.cluster.nodes.len() > 1, "two nodes");
    let before = start(t);
    t.edit(SET, "{spec: {template: {spec: {containers: [{name: c0, command: [/missing]}]}}}}");
    t.wait("pods", "{items: [{spec: {containers: [{command: [/missing]}]}}]}");
    let untouched: Vec<_> = t.list("pods").into_iter().filter(|pod| t.matches(pod, READY).is_ok()).collect();
    assert_eq!(untouched.len(), before.len() - 1);
    t.edit(SET, "{spec: {template: {spec: {containers: [{name: c0, command: null}]}}}}");
    t.ready("agent", before.len());
    for pod in untouched {
        t.check(
            &t.get(&format!("pods/{}", name_of(&pod))),
            "{status: {containerStatuses: [{ready: true, restartCount: 0}]}}",
        );
    }
}
