//! Where pods go, what they preempt, and when taints evict them.

use serde_json::json;

use crate::kit::{READY, Read, Test, name_of};

cases![
    taint_eviction: Long,
    two_nodes: AcrossNodes,
    node_selector,
    host_port_conflict,
    preemption,
    preemption_among_replica_sets,
    priority_is_fixed,
    runtime_classes,
    cpu_requests: Alone,
];

#[track_caller]
fn is_unschedulable(t: &Test, pod: &str, why: &str) {
    let condition = format!("{{type: PodScheduled, status: 'False', reason: Unschedulable, message: '~{why}'}}");
    t.wait(&format!("pods/{pod}"), &format!("{{spec: {{nodeName: null}}, status: {{conditions: [{condition}]}}}}"));
    t.wait(
        &format!("events?fieldSelector=involvedObject.name={pod}"),
        "{items: [{type: Warning, reason: FailedScheduling}]}",
    );
}

/// Makes `<here>` a selector for one node.
fn label_node(t: &Test) {
    t.set("here", "nodeSelector: {<ns>: here}");
    t.patch_at_end("nodes/<node>", "{metadata: {labels: {<ns>: null}}}");
    t.patch("nodes/<node>", "{metadata: {labels: {<ns>: here}}}");
}

fn two_nodes(t: &Test) {
    t.needs(t.cluster.nodes.len() > 1, "two nodes");
    let apart =
        "{replicas: 2, template: {spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
        [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}}}}";
    t.workload("replicasets", "web", apart);
    let pods = t.ready("web", 2);
    assert_ne!(pods[0]["spec"]["nodeName"], pods[1]["spec"]["nodeName"]);
}

fn node_selector(t: &Test) {
    t.pod("picky", "{nodeSelector: {<ns>: here}}");
    is_unschedulable(t, "picky", "node affinity/selector");
    label_node(t);
    t.check(&t.wait("pods/picky", READY), "{spec: {nodeName: <node>}}");
}

fn host_port_conflict(t: &Test) {
    label_node(t);
    t.running("anywhere", "{<here>, containers: [{ports: [{containerPort: 8080, hostPort: 21018, hostIP: 0.0.0.0}]}]}");
    t.pod("second", "{<here>, containers: [{ports: [{containerPort: 8080, hostPort: 21018, hostIP: 127.0.0.1}]}]}");
    is_unschedulable(t, "second", "free ports");
}

fn cpu_requests(t: &Test) {
    label_node(t);
    let millis = |amount: &serde_json::Value| amount.quantity().map_or(0, |amount| amount.milli());
    let others = || t.list("*pods?fieldSelector=spec.nodeName=<node>,status.phase!=Succeeded,status.phase!=Failed");
    let containers = others().into_iter().flat_map(|pod| pod.at("spec.containers").items().to_vec());
    let taken: i64 = containers.map(|container| millis(container.at("resources.requests.cpu"))).sum();
    let free = millis(t.cluster.nodes[0].at("status.allocatable.cpu")) - taken;
    let asking = |share: i64| format!("{{<here>, containers: [{{resources: {{requests: {{cpu: {share}m}}}}}}]}}");
    t.running("filler", &asking(free * 7 / 10));
    t.pod("extra", &asking(free * 6 / 10 + taken));
    is_unschedulable(t, "extra", "Insufficient cpu");
}

/// Gives one node ten slots that only this test asks for, and makes the classes `<ns>-1` to `<ns>-4`.
fn offer_slots(t: &Test) {
    t.patch_at_end(
        "nodes/<node>/status",
        "{status: {capacity: {<group>/slot: null}, allocatable: {<group>/slot: null}}}",
    );
    t.patch("nodes/<node>/status", "{status: {capacity: {<group>/slot: '10'}}}");
    t.wait("nodes/<node>", "{status: {allocatable: {<group>/slot: '10'}}}");
    for priority in 1..=4 {
        t.create("priorityclasses", &format!("<ns>-{priority}"), &json!({"value": priority}));
        t.comes_to(
            &|| {
                t.try_create(
                    "pods?dryRun=All",
                    "probe",
                    &format!("{{spec: {}}}", taking(0, &format!("<ns>-{priority}"))),
                )
            },
            "{}",
        );
    }
}

fn taking(slots: u8, class: &str) -> String {
    format!("{{priorityClassName: {class}, containers: [{{resources: {{limits: {{<group>/slot: {slots}}}}}}}]}}")
}

fn preemption(t: &Test) {
    offer_slots(t);
    t.running("low", &taking(4, "<ns>-1"));
    t.running("middle", &taking(4, "<ns>-2"));
    t.patch("pods/low", "{metadata: {finalizers: [example.com/held]}}");
    t.patch_at_end("pods/low", "{metadata: {finalizers: null}}");
    t.pod("high", &taking(4, "<ns>-3"));
    t.condition("pods/low", "DisruptionTarget", "PreemptionByScheduler");
    t.wait("pods/low", "{metadata: {deletionTimestamp: '*'}}");
    t.patch("pods/low", "{metadata: {finalizers: null}}");
    t.wait("pods/high", READY);
    t.check(&t.get("pods/middle"), READY);
    t.running("critical", &taking(4, "system-cluster-critical"));
    t.gone("pods/middle");
    t.check(&t.get("pods/high"), READY);
}

fn preemption_among_replica_sets(t: &Test) {
    offer_slots(t);
    for (name, slots, class) in [("first", 2, "<ns>-1"), ("second", 3, "<ns>-2"), ("third", 4, "<ns>-3")] {
        t.workload("replicasets", name, &format!("{{template: {{spec: {}}}}}", taking(slots, class)));
        t.ready(name, 1);
    }
    let spared = t.ready("third", 1).remove(0);
    t.running("top", &taking(5, "<ns>-4"));
    for name in ["first", "second"] {
        t.count(&format!("pods?labelSelector=app={name}"), 1, "{spec: {nodeName: null}}");
    }
    t.check(&t.get(&format!("pods/{}", name_of(&spared))), READY);
}

fn priority_is_fixed(t: &Test) {
    t.create("priorityclasses", "<ns>", "{value: 1}");
    t.try_patch("priorityclasses/<ns>", "{value: 2}").refused(422, "may not be changed");
    t.try_update("priorityclasses/<ns>", "{value: 2}").refused(422, "may not be changed");
}

/// The node is only an object, so that the taint evicts nobody else's pods.
fn taint_eviction(t: &Test) {
    let unreal = "{key: example.com/unreal, effect: NoSchedule}";
    let taints = |more: &str| t.patch("nodes/<ns>", &format!("{{spec: {{taints: [{unreal}, {more}]}}}}"));
    t.create("nodes", "<ns>", &format!("{{spec: {{taints: [{unreal}]}}}}"));
    let tolerating = |name: &str, seconds: u16| {
        let toleration = format!("{{key: leave, operator: Exists, effect: NoExecute, tolerationSeconds: {seconds}}}");
        t.pod(name, &format!("{{nodeName: <ns>, terminationGracePeriodSeconds: 0, tolerations: [{toleration}]}}"));
    };
    for (name, seconds) in [("brief", 1), ("longer", 3), ("spared", 40)] {
        tolerating(name, seconds);
    }
    let (mut watch, tainted) = (t.watch("pods"), std::time::Instant::now());
    taints("{key: leave, effect: NoExecute}");
    watch.sees("DELETED", "{metadata: {name: longer}, status: {conditions: [{reason: DeletionByTaintManager}]}}");
    assert!(tainted.elapsed().as_secs() >= 2, "a pod was evicted before its time");
    taints("");
    t.gone("pods/brief");
    t.stays("pods/spared", 42_u64.saturating_sub(tainted.elapsed().as_secs()), "{metadata: {deletionTimestamp: null}}");
}

fn runtime_classes(t: &Test) {
    let using = |class: &str| {
        t.try_create(
            "pods?dryRun=All",
            "probe",
            &format!("{{spec: {{runtimeClassName: {class}, containers: [{{}}]}}}}"),
        )
    };
    using("<ns>").refused(403, "not found");
    t.create("runtimeclasses", "<ns>", "{handler: runc}");
    t.create("runtimeclasses", "<ns>-heavy", "{handler: runc, overhead: {podFixed: {cpu: 10m, memory: 1Mi}}}");
    for (class, overhead) in [("<ns>", "null"), ("<ns>-heavy", "{cpu: 10m, memory: 1Mi}")] {
        t.comes_to(&|| using(class), "{}");
        t.pod(class, &format!("{{runtimeClassName: {class}}}"));
        t.check(
            &t.condition(&format!("pods/{class}"), "PodScheduled", ""),
            &format!("{{spec: {{overhead: {overhead}}}}}"),
        );
    }
    t.delete("runtimeclasses/<ns>");
    t.comes_to_refusal(&|| using("<ns>"), 403, "not found");
}
