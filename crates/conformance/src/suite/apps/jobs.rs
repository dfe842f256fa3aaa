//! Jobs.

use crate::kit::{Read, Test, name_of};

cases![
    restarts_in_place: Long,
    disruption_is_ignored: Long,
    backoff_per_index: Long,
    indexed,
    adopt_and_release,
    deletion,
    exit_code_fails_the_job,
    exit_code_fails_an_index,
    too_many_failed_indexes,
    success_policies,
];

const JOB: &str = "jobs/work";

fn start(t: &Test, spec: &str, script: &str) {
    t.workload("jobs", "work", &format!("{{{spec}, template: {{spec: {{containers: [{{sh: '{script}'}}]}}}}}}"));
}

#[track_caller]
fn ends(t: &Test, condition: &str, reason: &str, status: &str) {
    t.check(
        &t.condition(JOB, condition, reason)["status"],
        &format!("{{active: 0, ready: 0, terminating: 0, {status}}}"),
    );
}

fn restarts_in_place(t: &Test) {
    let spec = "{completions: 4, parallelism: 2,
        template: {spec: {restartPolicy: OnFailure, volumes: [{name: v, emptyDir: {}}],
        containers: [{sh: 'test -e /v/tried || { touch /v/tried; exit 1; }',
        volumeMounts: [{name: v, mountPath: /v}]}]}}}";
    t.workload("jobs", "work", spec);
    ends(t, "Complete", "", "succeeded: 4, failed: 0");
    t.count("pods", 4, "{status: {containerStatuses: [{restartCount: 1}]}}");
}

fn indexed(t: &Test) {
    start(t, "completionMode: Indexed, completions: 4, parallelism: 2", "echo $JOB_COMPLETION_INDEX on $(hostname)");
    ends(t, "Complete", "", "succeeded: 4, completedIndexes: 0-3");
    for index in 0..4 {
        let pod = t.count(&format!("pods?labelSelector=batch.kubernetes.io/job-completion-index={index}"), 1, "{}");
        t.logged(name_of(&pod[0]), &format!("{index} on work-{index}"));
    }
}

fn adopt_and_release(t: &Test) {
    start(t, "parallelism: 1", "exec agent serve");
    let pod = format!("pods/{}", name_of(&t.ready("work", 1)[0]));
    t.patch(&pod, "{metadata: {ownerReferences: null}}");
    t.wait(&pod, "{metadata: {ownerReferences: [{kind: Job, controller: true}]}}");
    t.patch(&pod, "{metadata: {labels: null}}");
    t.wait(&pod, "{metadata: {ownerReferences: []}}");
}

fn deletion(t: &Test) {
    start(t, "parallelism: 2, suspend: true", "exec agent serve");
    t.condition(JOB, "Suspended", "");
    t.patch(JOB, "{spec: {suspend: false}}");
    t.wait(JOB, "{status: {active: 2, ready: 2}}");
    t.delete("jobs/work?propagationPolicy=Foreground");
    t.gone(JOB);
    t.count("pods", 0, "{}");
}

fn disruption_is_ignored(t: &Test) {
    let spec =
        "backoffLimit: 0, podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}";
    start(t, spec, "until test -e /tmp/done; do sleep 0.2; done");
    let first = t.ready("work", 1).remove(0);
    t.evict(name_of(&first)).ok();
    t.gone(&format!("pods/{}", name_of(&first)));
    // The container may end before the command reports back.
    t.try_sh(name_of(&t.ready("work", 1)[0]), "touch /tmp/done").ok();
    ends(t, "Complete", "", "succeeded: 1, failed: 0");
}

fn exit_code_fails_the_job(t: &Test) {
    start(
        t,
        "backoffLimit: 6, podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [42]}}]}",
        "exit 42",
    );
    ends(t, "Failed", "PodFailurePolicy", "failed: 1");
}

fn backoff_per_index(t: &Test) {
    start(
        t,
        "completionMode: Indexed, completions: 3, parallelism: 3, backoffLimitPerIndex: 1",
        "test $JOB_COMPLETION_INDEX != 1",
    );
    ends(t, "Failed", "FailedIndexes", "failedIndexes: '1', completedIndexes: '0,2', failed: 2, succeeded: 2");
}

fn exit_code_fails_an_index(t: &Test) {
    let spec = "completionMode: Indexed, completions: 2, parallelism: 2, backoffLimitPerIndex: 1,
        podFailurePolicy: {rules: [{action: FailIndex, onExitCodes: {operator: In, values: [1]}}]}";
    start(t, spec, "test $JOB_COMPLETION_INDEX != 0");
    ends(t, "Failed", "FailedIndexes", "failedIndexes: '0', completedIndexes: '1', failed: 1, succeeded: 1");
}

fn too_many_failed_indexes(t: &Test) {
    start(
        t,
        "completionMode: Indexed, completions: 3, parallelism: 1, backoffLimitPerIndex: 0, maxFailedIndexes: 0",
        "exit 1",
    );
    ends(t, "Failed", "MaxFailedIndexesExceeded", "failedIndexes: '0', failed: 1");
}

fn success_policies(t: &Test) {
    // A pod that exits with 0 when it is stopped may count as completed.
    let only_the_first = r#"test $JOB_COMPLETION_INDEX = 0 || { trap "exit 1" TERM; sleep 600 & wait; exit 1; }"#;
    let cases = [
        ("succeededCount: 3", "true", "0-2"),
        ("succeededCount: 1", only_the_first, "0"),
        ("succeededIndexes: '0'", only_the_first, "0"),
    ];
    for (rule, script, completed) in cases {
        start(
            t,
            &format!("completionMode: Indexed, completions: 3, parallelism: 3, successPolicy: {{rules: [{{{rule}}}]}}"),
            script,
        );
        t.condition(JOB, "SuccessCriteriaMet", "SuccessPolicy");
        ends(t, "Complete", "SuccessPolicy", "completionTime: '*'");
        assert_eq!(t.get(JOB).at("status.completedIndexes").text(), completed);
        t.delete("jobs/work?propagationPolicy=Foreground");
        t.gone(JOB);
    }
}
