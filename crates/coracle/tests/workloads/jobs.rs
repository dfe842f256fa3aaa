//! Jobs and CronJobs.

use serde_json::json;

use crate::objects::{Drive, NAME, endless_job, job, object, reason_of, two_nodes, two_nodes_with};

#[test]
fn jobs_complete_or_fail_by_their_rules() {
    let cluster = two_nodes();
    let exiting = |name, code| job(name).simulating("exit-code", code);
    let indexed = |name, code| exiting(name, code).with("spec.completionMode", "Indexed").with("spec.completions", 3);
    let fatal = json!([{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}]);
    cluster.put(&[
        exiting("many", "0").with("spec.completions", 7).with("spec.parallelism", 3),
        indexed("indexed", "0"),
        indexed("enough", "0").with("spec.successPolicy.rules", json!([{"succeededIndexes": "0"}])),
        indexed("by-index", "1").with("spec.backoffLimitPerIndex", 0),
        exiting("failing", "1").with("spec.backoffLimit", 0),
        exiting("fatal", "42").with("spec.podFailurePolicy.rules", fatal),
        endless_job().with("spec.activeDeadlineSeconds", 1),
    ]);
    let outcome = format!("{NAME} {}{}", reason_of("Complete"), reason_of("Failed"));
    cluster.wait_for_each(
        "jobs",
        &outcome,
        &[
            "many CompletionsReached",
            "indexed CompletionsReached",
            "enough SuccessPolicy",
            "by-index FailedIndexes",
            "failing BackoffLimitExceeded",
            "fatal PodFailurePolicy",
            "endless DeadlineExceeded",
        ],
    );
    let counts = "{.status.succeeded}/{.status.failed}/{.status.completedIndexes}/{.status.failedIndexes}";
    cluster.wait_for_each("jobs many indexed by-index fatal", counts, &["7///", "3//0-2/", "/3//0-2", "/1//"]);
    cluster.wait_for_each("pods -l app=many", "{.status.phase}{.metadata.finalizers}", &["Succeeded"; 7]);
    cluster.wait_for_event("many", "Completed", "Job completed");
}

#[test]
fn a_job_is_suspended_resumed_deleted_or_expires() {
    let cluster = two_nodes();
    cluster.put(&[endless_job(), job("brief").simulating("exit-code", "0").with("spec.ttlSecondsAfterFinished", 0)]);
    cluster.wait_for_each("jobs", "{.metadata.name} {.status.ready}", &["endless 1"]);
    cluster.kubectl(r#"patch job endless -p '{"spec":{"suspend":true}}'"#);
    cluster.wait_for_none("pods");
    cluster.kubectl(r#"patch job endless -p '{"spec":{"suspend":false}}'"#);
    cluster.wait_for_field(
        "job endless",
        &format!("{{.status.ready}}{{.status.failed}} {}", reason_of("Suspended")),
        "1 JobResumed",
    );
    cluster.kubectl("delete job endless");
    cluster.wait_for_none("pods");
}

#[test]
fn finished_pods_past_the_threshold_go_and_stay_counted() {
    let cluster = two_nodes_with(&["--terminated-pod-gc-threshold=2"]);
    cluster.put(&[job("many").with("spec.completions", 5).with("spec.parallelism", 5)]);
    cluster.wait("--for condition=Complete job/many");
    cluster.wait_for_each("pods", "{.status.phase}", &["Succeeded"; 2]);
    assert_eq!(cluster.get("job many")["status"]["succeeded"], 5);
}

#[test]
fn a_cron_job_runs_and_a_bad_schedule_is_refused() {
    let cluster = two_nodes();
    let run = job("report").simulating("exit-code", "0").0["spec"].clone();
    let spec = json!({"schedule": "@every 1s", "timeZone": "UTC", "successfulJobsHistoryLimit": 0, "jobTemplate": {"spec": run}});
    let cron = object("batch/v1", "CronJob", "report").with("spec", spec);
    for (field, wrong) in [("spec.schedule", "61 * * * *"), ("spec.timeZone", "Mars/Olympus")] {
        assert!(cluster.try_apply(&cron.clone().with(field, wrong).0.to_string()).failed().contains(field));
    }
    cluster.put(&[cron]);
    cluster.wait("--for jsonpath={.status.lastSuccessfulTime} cronjob/report");
    cluster.wait_for_event("report", "SuccessfulCreate", "Created job report-");
    cluster.wait_for_none("jobs,pods");
}
