//! A DaemonSet's plan, situation by situation.

use serde_json::{Value, json};

use super::daemon::node_of;
use super::plan::{Observed, plan};
use crate::plan::Plan;
use crate::testing::{NOW, Object, object, pod, views};
use crate::workload::history::REVISION_LABEL;
use crate::workload::history::testing::{revision, template};

fn set(rolling_update: Value) -> Object {
    object("agent").with("spec.template", template("new")).with("spec.updateStrategy.rollingUpdate", rolling_update)
}

fn daemon(revision: &str, node: &str) -> Object {
    pod(&format!("{revision}-{node}")).labelled(REVISION_LABEL, revision).on(node)
}

fn planned_on(set: Object, nodes: &[Object], pods: &[Object]) -> Plan {
    let (nodes, pods) = (views(nodes), views(pods));
    let revisions = [revision("old", 1), revision("new", 2)];
    plan(&Observed { set: &set.view(), nodes: &nodes, pods: &pods, revisions: &revisions, is_taken: &|_| false }, *NOW)
}

fn planned(set: Object, pods: &[Object]) -> Plan {
    planned_on(set, &[object("a"), object("b")], pods)
}

fn tainted(name: &str, key: &str, effect: &str) -> Object {
    object(name).with("spec.taints", json!([{"key": key, "effect": effect}]))
}

#[test]
fn taints_keep_a_daemon_off_or_remove_it_but_a_cordon_does_not() {
    let nodes = [
        tainted("cordoned", "node.kubernetes.io/unschedulable", "NoSchedule"),
        tainted("closed", "gpu", "NoSchedule"),
        tainted("kept", "gpu", "NoSchedule"),
        tainted("cleared", "gpu", "NoExecute"),
    ];
    let plan = planned_on(set(json!({})), &nodes, &[daemon("new", "kept"), daemon("new", "cleared")]);
    assert_eq!(plan.summary(), ["delete pods new-cleared", "create pods agent-"]);
    assert_eq!(node_of(&Object(plan.body(1).clone()).build()), "cordoned");
    assert_eq!(
        (&plan.status_patch()["desiredNumberScheduled"], &plan.status_patch()["numberMisscheduled"]),
        (&json!(1), &json!(2))
    );
}

#[test]
fn an_update_takes_one_node_at_a_time() {
    let with =
        |on_a: Object| planned(set(json!({"maxUnavailable": 1})), &[on_a, daemon("old", "b").ready(9)]).summary();
    assert_eq!(with(daemon("old", "a").ready(9)), ["delete pods old-a"]);
    assert_eq!(with(daemon("old", "a").ready(9).deleting()), [""; 0]);
    assert_eq!(with(daemon("new", "a")), [""; 0]);
    assert_eq!(with(daemon("new", "a").ready(9)), ["delete pods old-b"]);
}

#[test]
fn a_surge_keeps_the_old_pod_until_the_new_one_is_available() {
    let with = |new: &[Object]| {
        let old = [daemon("old", "a").ready(9), daemon("old", "b").ready(9)];
        planned(set(json!({"maxSurge": 1})), &[&old, new].concat()).summary()
    };
    assert_eq!(with(&[]), ["create pods agent-"]);
    assert_eq!(with(&[daemon("new", "a")]), [""; 0]);
    assert_eq!(with(&[daemon("new", "a").ready(9)]), ["delete pods old-a"]);
}

#[test]
fn on_delete_leaves_old_pods_but_not_doubles_or_failed_ones() {
    let pods = [daemon("old", "a").created(99), daemon("new", "a").created(9), daemon("old", "b").phase("Failed")];
    let plan = planned(set(json!({})).with("spec.updateStrategy.type", "OnDelete"), &pods);
    assert_eq!(plan.summary(), ["delete pods new-a", "delete pods old-b"]);
}
