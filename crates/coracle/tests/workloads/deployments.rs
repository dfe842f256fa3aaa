//! Deployments, ReplicaSets, ReplicationControllers and autoscaling.

use serde_json::json;

use crate::objects::{
    Drive, IMAGE, NAME, deployment, object, reason_of, template, two_nodes, two_nodes_with, workload,
};

const REVISION: &str = r"{.metadata.annotations.deployment\.kubernetes\.io/revision}";

#[test]
fn rolls_out_pauses_undoes_and_forgets() {
    let cluster = two_nodes();
    cluster.put(&[deployment("web", 3).with("spec.revisionHistoryLimit", 1)]);
    cluster.rolled_out("deploy/web");
    cluster.wait_for_event("web", "ScalingReplicaSet", "from 0 to 3");
    cluster.wait_for_field("deploy web", &format!("{{.metadata.generation}} {REVISION}"), "1 1");

    cluster.sh("kubectl rollout pause deploy/web; kubectl set image deploy/web main=app:2; kubectl scale deploy/web --replicas 4");
    cluster.wait_for_field(
        "deploy web",
        &format!("{{.status.readyReplicas}} {}", reason_of("Progressing")),
        "4 DeploymentPaused",
    );
    cluster.wait_for_each("pods", IMAGE, &["app:1"; 4]);
    cluster.kubectl("rollout resume deploy/web");
    cluster.wait_for_each("pods", IMAGE, &["app:2"; 4]);

    cluster.kubectl("rollout undo deploy/web");
    cluster.wait_for_each("pods", IMAGE, &["app:1"; 4]);
    cluster.wait_for_each("rs", REVISION, &["2", "3"]);
    cluster.kubectl("set image deploy/web main=app:3");
    cluster.wait_for_each("rs", REVISION, &["3", "4"]);
    cluster.wait_for_field("deploy web", &reason_of("Progressing"), "NewReplicaSetAvailable");
}

#[test]
fn a_stuck_rollout_keeps_serving_scales_in_proportion_and_times_out() {
    let cluster = two_nodes();
    let strategy = json!({"rollingUpdate": {"maxSurge": 3, "maxUnavailable": 2}});
    let web = deployment("web", 10).with("spec.strategy", strategy).with("spec.progressDeadlineSeconds", 1);
    cluster.put(std::slice::from_ref(&web));
    cluster.wait_for_field("deploy web", &reason_of("Progressing"), "NewReplicaSetAvailable");
    cluster.put(&[web.simulating("pull-error", "not-found")]);
    cluster.wait_for_each("rs", "{.spec.replicas} {.status.replicas}", &["5 5", "8 8"]);
    cluster.kubectl("scale deploy/web --replicas 30");
    cluster.wait_for_each("rs", "{.spec.replicas} {.status.readyReplicas}", &["13", "20 20"]);
    cluster.wait_for_field("deploy web", &reason_of("Progressing"), "ProgressDeadlineExceeded");
}

#[test]
fn a_deployment_whose_pods_are_refused_says_so_and_delays_no_other() {
    let cluster = two_nodes();
    let refused = deployment("refused", 2).with("spec.template.spec.serviceAccountName", "missing");
    cluster.put(&[refused, deployment("web", 2).with("spec.minReadySeconds", 1)]);
    cluster.rolled_out("deploy/web");
    cluster.wait_for_field("deploy refused", &reason_of("ReplicaFailure"), "FailedCreate");
    let set = cluster.kubectl("get rs -l app=refused -o jsonpath={.items[0].metadata.name}");
    cluster.wait_for_event(&set, "FailedCreate", r#"serviceaccount "missing" not found"#);
    cluster.kubectl("create serviceaccount missing");
    cluster.wait_for_field("deploy refused", "{.status.conditions[*].status}", "True True");
}

#[test]
fn sets_adopt_release_and_replace_pods() {
    let cluster = two_nodes();
    cluster.kubectl("run stray --image app:1 -l app=web");
    cluster.wait("--for condition=Ready pod/stray");
    let controller =
        object("v1", "ReplicationController", "old").with("spec", json!({"replicas": 2, "template": template("old")}));
    cluster.put(&[workload("ReplicaSet", "web").with("spec.replicas", 2), controller]);
    let owner = "by {.metadata.ownerReferences[*].name}";
    cluster.wait_for_field("pod stray", owner, "by web");
    cluster.wait_for_each("rs,rc", "{.status.readyReplicas}", &["2", "2"]);

    cluster.sh("kubectl label pod stray app=debug --overwrite; kubectl delete pods -l app=old");
    cluster.wait_for_each("pods", owner, &["by", "by old", "by old", "by web", "by web"]);
    cluster.kubectl("scale rs/web rc/old --replicas 0");
    cluster.wait_for_each("pods", NAME, &["stray"]);
}

#[test]
fn an_autoscaler_follows_the_load_up_and_down() {
    let flags =
        ["--horizontal-pod-autoscaler-sync-period=200ms", "--horizontal-pod-autoscaler-downscale-stabilization=1s"];
    let cluster = two_nodes_with(&flags);
    let web = deployment("web", 1).with_container("resources.requests.cpu", "100m").simulating("cpu-millis", "90");
    let aiming_at = |percent: i32| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let spec = json!({"scaleTargetRef": target, "maxReplicas": 3, "targetCPUUtilizationPercentage": percent});
        object("autoscaling/v1", "HorizontalPodAutoscaler", "web").with("spec", spec)
    };
    cluster.put(&[web, aiming_at(50)]);
    cluster.wait_for_field("deploy web", "{.status.readyReplicas}", "3");
    cluster.wait_for_event("web", "SuccessfulRescale", "cpu resource utilization (percentage of request) above target");
    cluster.put(&[aiming_at(900)]);
    cluster.wait_for_field("deploy web", "{.status.replicas}", "1");
}
