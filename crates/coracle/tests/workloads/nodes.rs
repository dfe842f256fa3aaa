//! Placing pods on nodes, draining a node, and a node that fails.

use coracle_testkit::Cluster;
use serde_json::json;

use crate::objects::{Drive, NAME, budget, deployment, object, reason_of, two_nodes, workload};

#[test]
fn a_pod_that_fits_nowhere_waits_until_it_asks_for_less() {
    let cluster = two_nodes();
    cluster.put(&[deployment("web", 3).with_container("resources.requests.cpu", "1500m")]);
    cluster.wait_for_each("pods", "{.status.phase}", &["Pending", "Running", "Running"]);
    let pending =
        cluster.kubectl("get pods --field-selector status.phase=Pending -o jsonpath={.items[0].metadata.name}");
    cluster.wait_for_event(&pending, "FailedScheduling", "0/2 nodes are available: 2 Insufficient cpu.");
    assert!(cluster.kubectl("describe node sim-1").contains("1500m (75%)"));
    cluster.kubectl("set resources deploy/web --requests cpu=500m");
    cluster.rolled_out("deploy/web");
    cluster.wait_for_each("pods", "{.status.phase} {.spec.containers[0].resources.requests.cpu}", &["Running 500m"; 3]);
}

#[test]
fn a_drain_moves_pods_as_far_as_their_budget_allows() {
    let cluster = two_nodes();
    cluster.kubectl("cordon sim-2");
    cluster.put(&[deployment("web", 3), budget("web", 3), workload("DaemonSet", "agent")]);
    cluster.wait_for_field("pdb web", "{.status.currentHealthy} {.status.disruptionsAllowed}", "3 0");
    cluster.wait_for_field("node sim-2", "{.spec.taints[*].key}", "node.kubernetes.io/unschedulable");
    cluster.kubectl("uncordon sim-2");

    let pod = cluster.kubectl("get pods -l app=web -o jsonpath={.items[0].metadata.name}");
    let eviction = object("policy/v1", "Eviction", &pod).0.to_string();
    let refused = cluster.run_with_input(
        &format!("kubectl create --raw /api/v1/namespaces/default/pods/{pod}/eviction -f -"),
        &eviction,
    );
    assert!(refused.failed().contains("disruption budget"));

    cluster.put(&[budget("web", 1).with("spec.minAvailable", "30%")]);
    cluster.wait_for_field("pdb web", "{.status.expectedPods} {.status.disruptionsAllowed}", "3 2");
    cluster.kubectl("drain sim-1 --ignore-daemonsets --timeout 80s");
    let placed = "{.metadata.labels.app} {.spec.nodeName}";
    cluster.wait_for_each("pods", placed, &["agent sim-1", "agent sim-2", "web sim-2", "web sim-2", "web sim-2"]);
}

#[test]
fn pods_leave_a_node_that_is_not_ready_when_their_toleration_ends() {
    let cluster = two_nodes();
    let pod = |name, seconds: i32| {
        let tolerations = json!([{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]);
        let spec =
            json!({"nodeName": "far", "tolerations": tolerations, "containers": [{"name": "main", "image": "app:1"}]});
        object("v1", "Pod", name).with("spec", spec)
    };
    cluster.put(&[object("v1", "Node", "far"), pod("hasty", 1), pod("patient", 3600)]);
    let set_ready = |what: &str, status: &str| {
        let patch = json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
        cluster.kubectl(&format!("patch {what} --subresource status -p '{patch}'"));
    };
    set_ready("pod patient", "True");
    set_ready("node far", "False");
    cluster.wait_for_field("pod patient", "{.status.conditions[*].status}", "False");
    cluster.wait_for_event("hasty", "TaintManagerEviction", "Marking for deletion Pod default/hasty");
    cluster.wait_for_field("pod hasty", &reason_of("DisruptionTarget"), "DeletionByTaintManager");
    assert_eq!(cluster.kubectl("get pod patient -o jsonpath={.metadata.deletionTimestamp}"), "");

    cluster.kubectl("taint node far node.kubernetes.io/out-of-service:NoSchedule");
    cluster.wait_for_each("pods", NAME, &["patient"]);
    set_ready("node far", "True");
    cluster.wait_for_field("node far", "{.spec.taints[*].key}", "node.kubernetes.io/out-of-service");
}

#[test]
fn a_silent_node_becomes_unreachable_and_a_disabled_loop_does_nothing() {
    let cluster = Cluster::start(&["--no-local-node", "--node-monitor-grace-period=1s", "--disable=replicaset"]);
    cluster.put(&[object("v1", "Node", "far"), deployment("web", 1)]);
    cluster.wait_for_field("node far", &reason_of("Ready"), "NodeStatusNeverUpdated");
    cluster.wait_for_field("node far", "{.spec.taints[*].key}", "node.kubernetes.io/unreachable");
    cluster.wait_for_each("rs,pods", "{.kind}", &["ReplicaSet"]);
    let loops = cluster.kubectl("get --raw /readyz?verbose");
    assert!(loops.contains("[+]replicaset disabled") && loops.contains("[+]deployment ok"), "{loops}");
}
