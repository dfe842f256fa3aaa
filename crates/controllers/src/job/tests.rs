//! A Job's plan, situation by situation.

use serde_json::{Value, json};

use super::plan::plan;
use super::tally::{FAILURES, INDEX};
use super::{TRACKING, expire, release_abandoned};
use crate::plan::Plan;
use crate::testing::{NOW, Object, ago, object, pod, views};
use crate::workload::history::testing::template;

fn job(completions: i32, parallelism: i32) -> Object {
    let spec =
        json!({"completions": completions, "parallelism": parallelism, "backoffLimit": 6, "template": template("a")});
    object("sum").with("spec", spec)
}

fn indexed(completions: i32) -> Object {
    job(completions, 2).with("spec.completionMode", "Indexed")
}

fn tracked(name: &str) -> Object {
    pod(name).with("metadata.finalizers", json!([TRACKING]))
}

fn exited(pod: Object, code: i32, seconds_ago: i64) -> Object {
    let terminated = json!({"exitCode": code, "finishedAt": ago(seconds_ago)});
    pod.phase(if code == 0 { "Succeeded" } else { "Failed" })
        .with("status.containerStatuses", json!([{"name": "main", "state": {"terminated": terminated}}]))
}

fn planned(job: Object, pods: &[Object]) -> Plan {
    plan(&job.view(), &views(pods), *NOW)
}

fn holding(kind: &str) -> Value {
    json!([{"type": kind, "status": "True", "reason": "Reason", "lastTransitionTime": ago(10)}])
}

#[test]
fn a_pod_is_listed_then_released_then_counted() {
    let listed = planned(job(1, 1), &[exited(tracked("a"), 0, 0)]);
    assert_eq!(
        (listed.has_writes(), &listed.status_patch()["uncountedTerminatedPods"]["succeeded"]),
        (false, &json!(["a"]))
    );
    let job = job(1, 1).with("status", listed.status_patch());
    assert_eq!(planned(job.clone(), &[exited(tracked("a"), 0, 0)]).summary(), ["patch pods a"]);
    let counted = planned(job, &[]);
    assert_eq!(
        (&counted.status_patch()["succeeded"], counted.condition("Complete")),
        (&json!(1), "True CompletionsReached".into())
    );
    assert_eq!(counted.reasons(), ["Completed"]);
}

#[test]
fn runs_no_more_pods_than_are_still_needed() {
    assert_eq!(planned(job(5, 3), &[]).summary(), ["create pods sum- x3"]);
    assert_eq!(planned(job(5, 3).with("status.succeeded", 3), &[tracked("a")]).summary(), ["create pods sum-"]);
    assert!(
        !planned(job(5, 3).with("spec.completions", Value::Null).with("status.succeeded", 1), &[tracked("a")])
            .has_writes()
    );
}

#[test]
fn failures_back_off_and_then_end_the_job() {
    let failures = [exited(pod("a"), 1, 30), exited(pod("b"), 1, 5)];
    let waiting = planned(job(1, 1), &failures);
    assert_eq!((waiting.has_writes(), waiting.wake), (false, Some(ago(-15))));
    assert_eq!(planned(job(1, 1).with("status.failed", 7), &failures).condition("Failed"), "True BackoffLimitExceeded");
}

#[test]
fn a_job_past_its_deadline_fails_once_its_pods_have_stopped() {
    let late = job(1, 1).with("spec.activeDeadlineSeconds", 60).with("status.startTime", json!(ago(60)));
    assert_eq!(planned(late.clone(), &[tracked("a")]).condition("FailureTarget"), "True DeadlineExceeded");
    let judged = late.with("status.conditions", holding("FailureTarget"));
    assert_eq!(planned(judged.clone(), &[tracked("a")]).summary(), ["delete pods a"]);
    assert_eq!(planned(judged.clone(), &[pod("a").deleting()]).condition("Failed"), "");
    assert_eq!(planned(judged, &[]).condition("Failed"), "True Reason");
}

#[test]
fn suspending_stops_pods_without_counting_them() {
    let suspended = planned(job(1, 1).with("spec.suspend", true), &[tracked("a")]);
    assert_eq!(suspended.summary(), ["patch pods a", "then", "delete pods a"]);
    let resumed = planned(job(1, 1).with("status.conditions", holding("Suspended")), &[]);
    assert_eq!(
        (resumed.condition("Suspended"), &resumed.status_patch()["startTime"]),
        ("False JobResumed".into(), &json!(*NOW))
    );
}

#[test]
fn the_failure_policy_ends_the_job_or_ignores_the_pod() {
    let rule = |action, code| json!({"action": action, "onExitCodes": {"operator": "In", "values": [code]}});
    let job = job(1, 1).with("spec.podFailurePolicy.rules", json!([rule("Ignore", 3), rule("FailJob", 42)]));
    assert_eq!(planned(job.clone(), &[exited(tracked("a"), 3, 0)]).summary(), ["patch pods a"]);
    let message = "Container main for pod ns/a failed with exit code 42 matching FailJob rule at index 1";
    assert_eq!(planned(job, &[exited(tracked("a"), 42, 0)]).status_patch()["conditions"][0]["message"], message);
}

#[test]
fn a_terminating_pod_is_replaced_by_the_replacement_policy() {
    let with =
        |policy| planned(job(1, 1).with("spec.podReplacementPolicy", policy), &[tracked("a").deleting()]).has_writes();
    assert_eq!((with("TerminatingOrFailed"), with("Failed")), (true, false));
}

#[test]
fn each_missing_index_gets_a_pod_that_knows_it() {
    let plan = planned(indexed(9).with("status.completedIndexes", "0,2"), &[tracked("a").annotated(INDEX, "1")]);
    assert_eq!(plan.summary(), ["create pods sum-3-"]);
    assert_eq!(plan.body(0)["spec"]["hostname"], "sum-3");
    assert_eq!(plan.body(0)["spec"]["containers"][0]["env"][0]["name"], "JOB_COMPLETION_INDEX");
}

#[test]
fn failures_are_passed_on_within_an_index_until_it_fails() {
    let job = || indexed(1).with("spec.backoffLimitPerIndex", 1);
    let failed = |earlier| exited(tracked("a").annotated(INDEX, "0").annotated(FAILURES, earlier), 1, 99);
    let retried = planned(job(), &[failed("0")]);
    assert_eq!(retried.summary(), ["create pods sum-0-"]);
    assert_eq!(retried.body(0)["metadata"]["annotations"][FAILURES], "1");
    let given_up = planned(job(), &[failed("1")]);
    assert_eq!(
        (&given_up.status_patch()["failedIndexes"], given_up.condition("FailureTarget")),
        (&json!("0"), "True FailedIndexes".into())
    );
}

#[test]
fn the_success_policy_ends_the_job_early() {
    let job = indexed(9).with("spec.successPolicy.rules", json!([{"succeededIndexes": "2-4", "succeededCount": 2}]));
    let with = |completed| planned(job.clone().with("status.completedIndexes", completed), &[]).condition("Complete");
    assert_eq!([with("0-2"), with("2,4")], ["", "True SuccessPolicy"]);
}

#[test]
fn a_pod_whose_job_is_gone_is_released() {
    let owner = json!([{"uid": "sum", "controller": true}]);
    let pod = tracked("a").with("metadata.ownerReferences", owner).build();
    assert!(!release_abandoned(&pod.metadata, Some(job(1, 1).view())).has_writes());
    assert_eq!(release_abandoned(&pod.metadata, None).summary(), ["patch pods a"]);
}

#[test]
fn a_finished_job_expires() {
    let with = |ttl: i32| {
        expire(
            &job(1, 1).with("spec.ttlSecondsAfterFinished", ttl).with("status.conditions", holding("Failed")).view(),
            *NOW,
        )
    };
    assert_eq!((with(11).wake, with(10).summary()), (Some(ago(-1)), vec!["delete jobs sum".into()]));
}
