//! CronJobs, on the real clock.

use crate::kit::{Test, name_of};

cases![allow: Slow, forbid: Slow, replace: Slow, suspended: Slow];

/// Every minute, a Job that never ends.
fn start(t: &Test, spec: &str) {
    let job = "{spec: {template: {spec: {restartPolicy: Never, containers: [{}]}}}}";
    t.create("cronjobs", "tick", &format!("{{spec: {{schedule: '* * * * *', jobTemplate: {job}, {spec}}}}}"));
}

fn first_job(t: &Test) -> String {
    let name = name_of(&t.count("jobs", 1, "{}")[0]).to_owned();
    t.wait("cronjobs/tick", &format!("{{status: {{active: [{{name: {name}}}], lastScheduleTime: '*'}}}}"));
    name
}

fn allow(t: &Test) {
    start(t, "concurrencyPolicy: Allow");
    first_job(t);
    t.count("jobs", 2, "{status: {active: 1}}");
}

fn forbid(t: &Test) {
    start(t, "concurrencyPolicy: Forbid");
    let first = first_job(t);
    t.stays(&format!("jobs?fieldSelector=metadata.name!={first}"), 70, "{items: []}");
}

fn replace(t: &Test) {
    start(t, "concurrencyPolicy: Replace");
    t.gone(&format!("jobs/{}", first_job(t)));
    first_job(t);
}

fn suspended(t: &Test) {
    start(t, "suspend: true");
    t.stays("jobs", 70, "{items: []}");
}
