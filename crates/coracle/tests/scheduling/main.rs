//! The scheduler in a running cluster, on simulated nodes and on nodes that a client made.

use coracle_testkit::{Cluster, Signal};
use serde_json::{Value, json};

const REFUSAL: &str = "{.status.conditions[?(@.type==\"PodScheduled\")].message}";

fn cluster_of(nodes: u32) -> Cluster {
    Cluster::start(&[
        "--no-local-node",
        &format!("--simulated-nodes={nodes}"),
        "--simulated-node-size=cpu=2,memory=4Gi",
    ])
}

fn pod(name: &str, cpu: &str, mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "main", "image": "nginx", "resources": {"requests": {"cpu": cpu}}}]);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
}

fn deployment(name: &str, replicas: u32, cpu: &str, spec: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod(name, cpu, spec)["spec"]});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

fn node(name: &str, zone: &str) -> Value {
    let labels = json!({"kubernetes.io/hostname": name, "zone": zone});
    let status = json!({"capacity": {"cpu": "2", "memory": "4Gi", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status})
}

fn create(cluster: &Cluster, objects: impl IntoIterator<Item = Value>) {
    let documents: Vec<_> = objects.into_iter().map(|object| object.to_string()).collect();
    cluster.run_with_input("kubectl create -f -", &documents.join("\n")).succeeded();
}

/// Prints how many of the selected pods each node has, sorted by node.
fn counts(selector: &str) -> String {
    format!(
        "kubectl get pods -l {selector} -o json | jq -c '[.items[].spec.nodeName | values] | group_by(.) | map(length)'"
    )
}

#[test]
fn a_waiting_pod_says_why_and_goes_when_the_cause_does() {
    let cluster = cluster_of(2);
    let gate = json!({"schedulingGates": [{"name": "example.com/quota"}]});
    create(
        &cluster,
        [
            pod("foreign", "0", json!({"schedulerName": "other"})),
            pod("gated", "0", gate),
            deployment("web", 2, "1500m", json!({})),
        ],
    );
    cluster.wait_for(&counts("app=web"), "[1,1]");
    create(&cluster, [pod("third", "1500m", json!({})), pod("picky", "0", json!({"nodeSelector": {"disk": "ssd"}}))]);
    let shortage = "0/2 nodes are available: 2 Insufficient cpu. no new claims to deallocate, \
        preemption: 0/2 nodes are available: 2 No preemption victims found for incoming pod.";
    cluster.wait_for_field("pod third", REFUSAL, shortage);
    let events = "events --field-selector involvedObject.name=third";
    cluster.wait_for_field(
        events,
        "{.items[0].reason} {.items[0].source.component} {.items[0].message}",
        &format!("FailedScheduling default-scheduler {shortage}"),
    );
    assert_eq!(cluster.kubectl("get pod foreign gated picky -o jsonpath='{.items[*].spec.nodeName}'"), "");

    cluster.sh(r#"kubectl scale deployment web --replicas=1
        kubectl label nodes --all disk=ssd
        kubectl patch pod gated -p '{"spec": {"schedulingGates": null}}'"#);
    cluster.wait("--for=condition=Ready pod third picky gated");
    assert_eq!(cluster.kubectl(&format!("get pod third -o jsonpath='{REFUSAL}'")), "");
    assert_eq!(cluster.get("pod foreign")["status"]["conditions"], Value::Null);
}

#[test]
fn nodes_made_by_a_client_take_pods_by_spread_and_anti_affinity() {
    let cluster = cluster_of(0);
    let by = |app: &str, key: &str| json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [by("db", "kubernetes.io/hostname")]}}});
    create(&cluster, [deployment("db", 4, "0", apart), node("a1", "a"), node("a2", "a"), node("b1", "b")]);
    cluster.wait_for(&counts("app=db"), "[1,1,1]");
    let mut spread = by("web", "zone");
    (spread["maxSkew"], spread["whenUnsatisfiable"]) = (json!(1), json!("DoNotSchedule"));
    create(&cluster, [deployment("web", 8, "100m", json!({"topologySpreadConstraints": [spread]}))]);
    cluster.wait_for(&counts("app=web"), "[2,2,4]");
    create(&cluster, [node("c1", "c")]);
    cluster.wait_for(&counts("app=db"), "[1,1,1,1]");
}

#[test]
fn a_higher_priority_preempts_the_pod_that_no_budget_protects() {
    let cluster = cluster_of(2);
    create(&cluster, [pod("batch", "2", json!({})), pod("db", "2", json!({}))]);
    cluster.wait("--for=condition=Ready pod batch db");
    cluster.sh(
        "kubectl create priorityclass urgent --value=100; kubectl create pdb db --selector=app=db --min-available=1",
    );
    cluster.wait_for_field("pdb db", "{.status.currentHealthy}", "1");
    create(&cluster, [pod("urgent", "2", json!({"priorityClassName": "urgent"}))]);
    cluster.wait("--for=condition=Ready pod urgent");
    cluster.wait_for("kubectl get pods -o name", "pod/db\npod/urgent");
    cluster.wait_for_field("events --field-selector reason=Preempted", "{.items[*].involvedObject.name}", "batch");
}

#[test]
fn no_node_is_overcommitted_by_a_burst_or_across_a_crash() {
    let mut cluster = cluster_of(5);
    create(&cluster, (0..6).map(|n| deployment(&format!("web{n}"), 20, "100m", json!({}))));
    cluster.stop(Signal::KILL);
    cluster.up();
    let waiting = "kubectl get pods -o json | jq '[.items[].status.conditions[]? | select(.reason == \"Unschedulable\")] | length'";
    cluster.wait_for(waiting, "20");
    cluster.wait_for(&counts("app"), "[20,20,20,20,20]");
}
