//! Simulated nodes.

use coracle_testkit::Cluster;
use serde_json::{Value, json};

use crate::pods::{container, create, merged, pod};

fn annotated(name: &str, annotation: &str, value: &str) -> Value {
    let metadata = json!({"name": name, "annotations": {format!("coracle.local/simulate-{annotation}"): value}});
    merged(pod(name, "", json!({}), json!({})), json!({"metadata": metadata}))
}

#[test]
fn pods_go_through_their_states_with_no_container() {
    let mut cluster =
        Cluster::start(&["--no-local-node", "--simulated-nodes=2", "--simulated-node-size=cpu=2,memory=4Gi"]);
    let nodes = "get nodes -l coracle.local/simulated -o jsonpath='{.items[*].metadata.name} {..allocatable.cpu}'";
    assert_eq!(cluster.kubectl(nodes), "sim-1 sim-2 2 2");
    let probed = json!({"readinessProbe": {"httpGet": {"port": 80}}, "livenessProbe": {"tcpSocket": {"port": 80}}});
    create(
        &cluster,
        &[
            pod("healthy", "", probed, json!({"initContainers": [container("init", "", json!({}))]})),
            pod("unconfigured", "", json!({"envFrom": [{"configMapRef": {"name": "settings"}}]}), json!({})),
            annotated("crashes", "exit-code", "1"),
            annotated("unpullable", "pull-error", "unauthorized"),
            annotated("hog", "oom", "true"),
        ],
    );
    let states = "kubectl get pods --no-headers | awk '{print $1, $2, $3}'";
    let expected = [
        "crashes 0/1 CrashLoopBackOff",
        "healthy 1/1 Running",
        "hog 0/1 CrashLoopBackOff",
        "unconfigured 0/1 CreateContainerConfigError",
        "unpullable 0/1 ImagePullBackOff",
    ];
    cluster.wait_for(states, &expected.join("\n"));
    cluster.wait_for_field("pod hog", "{..lastState.terminated.reason}", "OOMKilled");
    assert!(cluster.run("kubectl exec healthy -c app -- ls").failed().contains("simulated node"));
    cluster.kubectl("create configmap settings");
    cluster.wait("--for condition=Ready pod/unconfigured");
    assert_eq!(cluster.sh("find data -path 'data/node/*' -o -path 'data/runtime/*'"), "");

    cluster.restart();
    cluster.kubectl("delete pods crashes hog unpullable unconfigured");
    cluster.wait_for(states, "healthy 1/1 Running");
    cluster.kubectl("delete pod healthy");

    cluster.restart_with(&["--simulated-nodes=1"]);
    let tainted = "kubectl get nodes -o jsonpath='{range .items[*]}{.metadata.name}={.spec.taints[*].key} {end}'";
    cluster.wait_for(tainted, "sim-1=coracle.local/simulated testhost=");
}
