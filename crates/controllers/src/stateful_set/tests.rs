//! A StatefulSet's plan, situation by situation.

use serde_json::json;

use super::plan::{Observed, plan};
use crate::plan::Plan;
use crate::testing::{NOW, Object, object, pod, views};
use crate::workload::history::REVISION_LABEL;
use crate::workload::history::testing::{revision, template};

/// Goes from revision `old` to revision `new`.
fn set(replicas: i32) -> Object {
    object("db")
        .with("spec", json!({"replicas": replicas, "template": template("new")}))
        .with("status.currentRevision", "old")
}

fn with_claims(set: Object) -> Object {
    set.with("spec.volumeClaimTemplates", json!([{"metadata": {"name": "data"}, "spec": {}}]))
}

fn member(ordinal: i32, revision: &str) -> Object {
    let name = format!("db-{ordinal}");
    pod(&name)
        .labelled(REVISION_LABEL, revision)
        .labelled("statefulset.kubernetes.io/pod-name", &name)
        .labelled("apps.kubernetes.io/pod-index", &ordinal.to_string())
}

fn ready(revisions: &[&str]) -> Vec<Object> {
    (0..).zip(revisions).map(|(ordinal, revision)| member(ordinal, revision).ready(9)).collect()
}

fn planned_with(set: Object, pods: &[Object], claims: &[Object]) -> Plan {
    let pods = views(pods);
    let claim = |name: &str| claims.iter().find(|claim| claim.0["metadata"]["name"] == name).cloned().map(Object::view);
    let revisions = [revision("old", 1), revision("new", 2)];
    plan(&Observed { set: &set.view(), pods: &pods, revisions: &revisions, is_taken: &|_| false, claim: &claim }, *NOW)
}

fn planned(set: Object, pods: &[Object]) -> Plan {
    planned_with(set, pods, &[])
}

#[test]
fn pods_start_in_order_each_after_its_claims() {
    let first = planned(with_claims(set(3)), &[]);
    assert_eq!(first.summary(), ["create persistentvolumeclaims data-db-0", "then", "create pods db-0"]);
    assert_eq!(first.body(1)["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"], "data-db-0");
    assert!(!planned(set(3), &[member(0, "new")]).has_writes());
    assert_eq!(planned(set(3), &ready(&["new"])).summary(), ["create pods db-1"]);
}

#[test]
fn a_long_row_of_pods_is_not_slowed_as_it_grows() {
    let [before, after] = [999, 1000].map(|pods| planned(set(2000), &ready(&vec!["new"; pods])));
    assert!(after.progress > before.progress);
    assert_eq!(after.weight, 20);
}

#[test]
fn parallel_pods_start_together_from_the_first_ordinal() {
    let parallel = |replicas| set(replicas).with("spec.podManagementPolicy", "Parallel").with("spec.ordinals.start", 5);
    assert_eq!(planned(parallel(2), &[]).summary(), ["create pods db-5", "create pods db-6"]);
    assert_eq!(planned(parallel(i32::MAX), &[]).summary().len(), 500);
}

#[test]
fn an_unhealthy_pod_stops_only_above_healthy_ones() {
    assert!(!planned(set(0), &[member(0, "new"), member(1, "new")]).has_writes());
    assert_eq!(planned(set(0), &[member(0, "new").ready(9), member(1, "new")]).summary(), ["delete pods db-1"]);
    assert_eq!(planned(set(0), &[member(0, "new"), member(1, "new").ready(9)]).summary(), ["delete pods db-1"]);
}

#[test]
fn pods_stop_from_the_top_one_at_a_time() {
    let mut pods = ready(&["new"; 3]);
    assert_eq!(planned(set(1), &pods).summary(), ["delete pods db-2"]);
    pods[2] = pods[2].clone().deleting();
    assert!(!planned(set(1), &pods).has_writes());
}

#[test]
fn an_update_goes_down_to_the_partition() {
    let partitioned = || set(3).with("spec.updateStrategy.rollingUpdate.partition", 1);
    assert_eq!(planned(partitioned(), &ready(&["old", "old", "new"])).summary(), ["delete pods db-1"]);
    assert!(!planned(partitioned(), &ready(&["old", "new", "new"])).has_writes());
    let replaced = planned(partitioned(), &ready(&["old", "new", "new"])[1..]);
    assert_eq!(replaced.body(0)["spec"]["containers"][0]["image"], "old");
    assert!(!planned(set(1).with("spec.updateStrategy.type", "OnDelete"), &ready(&["old"])).has_writes());
}

#[test]
fn a_finished_update_becomes_the_current_revision() {
    let status = planned(set(2), &ready(&["new"; 2])).status_patch();
    assert_eq!((&status["currentRevision"], &status["currentReplicas"]), (&json!("new"), &json!(2)));
}

#[test]
fn the_name_of_a_pod_that_has_just_gone_stays_free_for_a_moment() {
    let plan = planned(set(1).with("status.replicas", 1), &[]);
    assert_eq!((plan.has_writes(), plan.pause.is_zero(), &plan.status_patch()["replicas"]), (false, false, &json!(0)));
}

#[test]
fn a_failed_pod_is_replaced() {
    let plan = planned(set(1), &[member(0, "new").phase("Failed")]);
    assert_eq!(plan.reasons(), ["SuccessfulDelete", "RecreatingFailedPod"]);
}

#[test]
fn a_claim_that_goes_with_its_pod_is_not_given_to_the_next() {
    let set =
        |replicas| with_claims(set(replicas)).with("spec.persistentVolumeClaimRetentionPolicy.whenScaled", "Delete");
    let shrinking = planned_with(set(0), &ready(&["new"]), &[object("data-db-0")]);
    assert_eq!(shrinking.summary(), ["patch persistentvolumeclaims data-db-0", "then", "delete pods db-0"]);
    let doomed =
        object("data-db-0").with("metadata.ownerReferences", shrinking.body(0)["metadata"]["ownerReferences"].clone());
    assert!(!planned_with(set(1), &[], &[doomed]).has_writes());
}
