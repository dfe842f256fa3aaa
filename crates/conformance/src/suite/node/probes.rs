//! Liveness and readiness probes.

use serde_json::json;

use crate::kit::{Read, Test};

cases![restart_count_rises: Long, liveness: Long, readiness_delay: Long, never_ready];

const OFTEN: &str = "periodSeconds: 1, timeoutSeconds: 30";

/// The startup probe keeps a slow start from counting as a failure.
fn probed(t: &Test, name: &str, action: &str) {
    let startup = format!("startupProbe: {{tcpSocket: {{port: 8080}}, failureThreshold: 300, {OFTEN}}}");
    t.pod(name, &format!("{{containers: [{{{startup}, livenessProbe: {{{action}, failureThreshold: 1, {OFTEN}}}}}]}}"));
}

#[track_caller]
fn has_restarted(t: &Test, name: &str, times: u8) {
    t.wait(
        &format!("pods/{name}"),
        &json!({"status": {"containerStatuses": [{"ready": true, "restartCount": times}]}}),
    );
}

/// The container may be stopped before the command reports back.
fn sicken(t: &Test, name: &str) {
    t.try_sh(name, "touch /tmp/sick").ok();
}

fn liveness(t: &Test) {
    let probes = [
        ("exec", "exec: {command: [test, '!', -e, /tmp/sick]}"),
        ("http", "httpGet: {path: /healthz, port: 8080}"),
        ("grpc", "grpc: {port: 8080}"),
        ("tcp", "tcpSocket: {port: 8080}"),
    ];
    probes.iter().for_each(|(name, action)| probed(t, name, action));
    probes.iter().for_each(|(name, _)| has_restarted(t, name, 0));
    t.logged("http", "GET /healthz");
    t.logged("grpc", "Health/Check");
    t.stays("events?fieldSelector=reason=Killing", 5, "{items: []}");
    probes.iter().for_each(|(name, _)| has_restarted(t, name, 0));
    probes.iter().for_each(|(name, _)| sicken(t, name));
    probes.iter().for_each(|(name, _)| has_restarted(t, name, u8::from(*name != "tcp")));
}

fn restart_count_rises(t: &Test) {
    let mut watch = t.watch("pods");
    probed(t, "subject", "httpGet: {path: /healthz, port: 8080}");
    for times in 0..2 {
        has_restarted(t, "subject", times);
        sicken(t, "subject");
    }
    let mut highest = 0;
    while highest < 2 {
        let count = watch.event().at("object.status.containerStatuses")[0]["restartCount"].int();
        assert!(count >= highest, "the count fell from {highest} to {count}");
        highest = count;
    }
}

fn readiness_delay(t: &Test) {
    let probe = format!("{{httpGet: {{port: 8080}}, initialDelaySeconds: 5, {OFTEN}}}");
    let pod = t.running("subject", &format!("{{containers: [{{readinessProbe: {probe}}}]}}"));
    let time = |value: &serde_json::Value| value.text().parse::<jiff::Timestamp>().expect("a time").as_second();
    let ready = time(&pod.at("status.conditions").find("type", "Ready")["lastTransitionTime"]);
    assert!(
        ready - time(pod.at("status.containerStatuses")[0].at("state.running.startedAt")) >= 5,
        "{}",
        pod["status"]
    );
    has_restarted(t, "subject", 0);
}

fn never_ready(t: &Test) {
    t.pod("subject", &format!("{{containers: [{{readinessProbe: {{exec: {{command: ['false']}}, {OFTEN}}}}}]}}"));
    t.wait("events", "{items: [{reason: Unhealthy, message: '~Readiness probe failed'}]}");
    let unready = "{status: {phase: Running, conditions: [{type: Ready, status: 'False'}],
        containerStatuses: [{restartCount: 0}]}}";
    t.wait("pods/subject", unready);
    t.stays("pods/subject", 4, unready);
}
