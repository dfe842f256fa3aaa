//! A Deployment's plan, situation by situation.

use serde_json::{Value, json};

use super::plan::{Observed, plan};
use super::sets::REVISION;
use crate::plan::Plan;
use crate::testing::{NOW, Object, ago, object, views};
use crate::workload::history::testing::template;

fn deployment(image: &str) -> Object {
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    let spec =
        json!({"replicas": 3, "strategy": strategy, "progressDeadlineSeconds": 600, "template": template(image)});
    object("web").with("spec", spec)
}

/// Named after its image.
fn set(image: &str, revision: i32, asked: i32, available: i32) -> Object {
    object(image)
        .annotated(REVISION, &revision.to_string())
        .annotated("deployment.kubernetes.io/desired-replicas", "3")
        .annotated("deployment.kubernetes.io/max-replicas", "4")
        .with("spec", json!({"replicas": asked, "template": template(image)}))
        .with("spec.template.metadata.labels.pod-template-hash", image)
        .with("status", json!({"replicas": asked, "availableReplicas": available}))
}

fn planned_where(deployment: Object, sets: &[Object], pods_run: bool, name_is_taken: bool) -> Plan {
    let (deployment, sets) = (&deployment.view(), views(sets));
    plan(Observed { deployment, sets, has_running_pods: &|_| pods_run, is_taken: &|_| name_is_taken }, *NOW)
}

fn planned(deployment: Object, sets: &[Object]) -> Plan {
    planned_where(deployment, sets, false, false)
}

fn progressing(reason: &str, seconds_ago: i64) -> Value {
    json!([{"type": "Progressing", "status": "True", "reason": reason, "lastUpdateTime": ago(seconds_ago)}])
}

#[test]
fn the_first_set_gets_all_pods_and_the_annotations() {
    let plan = planned(deployment("a").annotated("team", "shop"), &[]);
    let set = plan.body(0);
    assert_eq!(set["spec"]["replicas"], 3);
    assert_eq!(set["metadata"]["annotations"]["team"], "shop");
    assert_eq!(set["metadata"]["annotations"][REVISION], "1");
    assert_eq!(
        set["spec"]["selector"]["matchLabels"]["pod-template-hash"],
        set["metadata"]["labels"]["pod-template-hash"]
    );
    assert_eq!(plan.condition("Progressing"), "True NewReplicaSetCreated");
    assert_eq!(plan.condition("Available"), "False MinimumReplicasUnavailable");
    assert_eq!(plan.reasons(), ["ScalingReplicaSet"]);
}

#[test]
fn a_new_template_surges_by_one() {
    let plan = planned(deployment("b"), &[set("a", 1, 3, 3)]);
    assert_eq!((plan.summary().len(), &plan.body(0)["spec"]["replicas"]), (1, &json!(1)));
    assert_eq!(plan.body(0)["metadata"]["annotations"][REVISION], "2");
}

#[test]
fn an_undo_renumbers_the_old_set() {
    let plan = planned(deployment("a"), &[set("a", 1, 0, 0), set("b", 2, 3, 3)]);
    assert_eq!(plan.summary(), ["patch replicasets a"]);
    let annotations = json!({REVISION: "3", "deployment.kubernetes.io/revision-history": "1"});
    assert_eq!(plan.body(0)["metadata"]["annotations"], annotations);
    assert_eq!(plan.body(0)["spec"]["replicas"], 1);
}

#[test]
fn recreate_starts_no_pod_while_an_old_one_runs() {
    let recreating = || deployment("b").with("spec.strategy", json!({"type": "Recreate"}));
    assert_eq!(planned(recreating(), &[set("a", 1, 3, 3)]).summary(), ["patch replicasets a"]);
    assert!(!planned_where(recreating(), &[set("a", 1, 0, 0)], true, false).has_writes());
    assert_eq!(planned(recreating(), &[set("a", 1, 0, 0)]).body(0)["spec"]["replicas"], 3);
}

#[test]
fn a_paused_deployment_scales_but_does_not_roll() {
    let plan = planned(deployment("b").with("spec.paused", true).with("spec.replicas", 5), &[set("a", 1, 3, 3)]);
    assert_eq!(plan.summary(), ["patch replicasets a"]);
    assert_eq!(plan.body(0)["spec"]["replicas"], 5);
    assert_eq!(plan.condition("Progressing"), "Unknown DeploymentPaused");
}

#[test]
fn a_stuck_rollout_times_out() {
    let stuck = |seconds| {
        let status = json!({"replicas": 4, "updatedReplicas": 1, "availableReplicas": 3});
        let deployment = deployment("b").with("status", status);
        let conditions = progressing("ReplicaSetUpdated", seconds);
        planned(deployment.with("status.conditions", conditions), &[set("a", 1, 3, 3), set("b", 2, 1, 0)])
    };
    assert_eq!(stuck(100).wake, Some(ago(-501)));
    assert_eq!(stuck(601).condition("Progressing"), "False ProgressDeadlineExceeded");
}

#[test]
fn a_crash_after_the_rollout_does_not_time_out() {
    let finished = deployment("a").with("status.conditions", progressing("NewReplicaSetAvailable", 9999));
    assert_eq!(planned(finished, &[set("a", 1, 3, 0)]).condition("Progressing"), "True NewReplicaSetAvailable");
}

#[test]
fn history_is_cut_once_the_rollout_is_complete() {
    let with = |available| {
        let sets = [set("a", 2, 0, 0), set("b", 1, 0, 0), set("c", 3, 3, available)];
        planned(deployment("c").with("spec.revisionHistoryLimit", 1), &sets)
    };
    assert_eq!(with(3).summary(), ["delete replicasets b"]);
    assert!(!with(2).has_writes());
}

#[test]
fn a_taken_name_raises_the_collision_count() {
    let plan = planned_where(deployment("a"), &[], false, true);
    assert_eq!((plan.has_writes(), plan.status_patch()), (false, json!({"collisionCount": 1})));
}

#[test]
fn a_failure_of_a_set_shows_on_the_deployment() {
    let failure = json!([{"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate"}]);
    let plan = planned(deployment("a"), &[set("a", 1, 3, 0).with("status.conditions", failure)]);
    assert_eq!(plan.condition("ReplicaFailure"), "True FailedCreate");
}
