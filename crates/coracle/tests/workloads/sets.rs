//! StatefulSets and DaemonSets.

use serde_json::json;

use crate::objects::{Drive, IMAGE, NAME, claim_spec, two_nodes, workload};

#[test]
fn a_stateful_set_updates_by_partition_and_keeps_claims_by_its_policy() {
    let cluster = two_nodes();
    let db = workload("StatefulSet", "db")
        .with("spec.replicas", 3)
        .with("spec.updateStrategy", json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 2}}))
        .with("spec.volumeClaimTemplates", json!([{"metadata": {"name": "data"}, "spec": claim_spec()}]));
    cluster.put(std::slice::from_ref(&db));
    cluster.wait_for_field("sts db", "{.status.readyReplicas}", "3");
    cluster.wait_for_event("db", "SuccessfulCreate", "create Claim data-db-0 Pod db-0 in StatefulSet db success");

    let images = format!("{NAME} {IMAGE}");
    cluster.sh("kubectl set image sts/db main=app:2; kubectl delete pod db-0 --wait=false");
    cluster.wait_for_each("pods", &images, &["db-0 app:1", "db-1 app:1", "db-2 app:2"]);
    cluster.kubectl("rollout undo sts/db");
    cluster.wait_for_each("pods", IMAGE, &["app:1"; 3]);
    cluster.wait_for_each("controllerrevisions", "{.revision}", &["2", "3"]);

    cluster.kubectl("scale sts/db --replicas 2");
    cluster.wait_for_each("pods", NAME, &["db-0", "db-1"]);
    let policy = json!({"whenScaled": "Delete", "whenDeleted": "Delete"});
    cluster.put(&[db.with("spec.replicas", 1).with("spec.persistentVolumeClaimRetentionPolicy", policy)]);
    cluster.wait_for_each("pvc", NAME, &["data-db-0", "data-db-2"]);
    cluster.kubectl("delete sts db");
    cluster.wait_for_each("pvc,pods,controllerrevisions", NAME, &["data-db-2"]);
}

#[test]
fn a_daemon_set_follows_nodes_and_rolls_both_ways() {
    let cluster = two_nodes();
    cluster.kubectl("cordon sim-1");
    let agent = workload("DaemonSet", "agent");
    cluster.put(std::slice::from_ref(&agent));
    let placed = format!("{{.spec.nodeName}} {IMAGE}");
    cluster.wait_for_each("pods", &placed, &["sim-1 app:1", "sim-2 app:1"]);

    cluster.kubectl("set image ds/agent main=app:2");
    cluster.rolled_out("ds/agent");
    cluster.wait_for_each("pods", &placed, &["sim-1 app:2", "sim-2 app:2"]);
    let surge = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    cluster.put(&[agent.with("spec.updateStrategy", surge).with_container("image", "app:3")]);
    cluster.wait_for_each("pods", &placed, &["sim-1 app:3", "sim-2 app:3"]);

    cluster.sh("kubectl rollout undo ds/agent; kubectl taint node sim-2 reserved:NoExecute");
    cluster.wait_for_each("pods", &placed, &["sim-1 app:2"]);
    cluster.wait_for_field("ds agent", "{.status.desiredNumberScheduled} {.status.numberAvailable}", "1 1");
}
