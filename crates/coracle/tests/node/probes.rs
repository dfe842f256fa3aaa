//! Startup, liveness and readiness probes.

use serde_json::{Value, json};

use crate::pods::{IDLE, Pods, create, events_of, merged, pod};

const SERVE: &str = "mkdir /www; echo ok >/www/ready; httpd -p 80 -h /www; trap 'exit 0' TERM; sleep 9999 & wait";

/// nginx gives every call the framed gRPC message that means SERVING.
const SERVE_GRPC: &str = r"printf '\0\0\0\0\2\10\1' >/tmp/serving
    echo 'user root; daemon off; pid /tmp/pid; events {} http { server {
        listen 81 http2; root /tmp; error_page 404 405 =200 /serving; add_trailer grpc-status 0; } }' >/tmp/conf
    exec nginx -c /tmp/conf";

fn every_second(handler: Value) -> Value {
    merged(handler, json!({"periodSeconds": 1, "timeoutSeconds": 30, "failureThreshold": 1}))
}

#[test]
fn probes_decide_readiness_and_restarts() {
    let pods = Pods::start(&[]);
    let probed = |name, script, probes| pod(name, script, probes, json!({"terminationGracePeriodSeconds": 1}));
    let http = json!({"httpGet": {"port": "web", "path": "/ready"}});
    let closed = json!({"tcpSocket": {"port": 81}});
    // No regular probe comes within the test, so only the early ones can find it ready.
    let hourly = json!({"tcpSocket": {"port": 80}, "periodSeconds": 3600, "failureThreshold": 1});
    let api = json!({"httpGet": {"scheme": "HTTPS", "host": "127.0.0.1", "port": 6443, "path": "/livez"}});
    let slow = json!({"exec": {"command": ["sleep", "999"]}, "timeoutSeconds": 1});
    create(
        &pods,
        &[
            probed(
                "web",
                SERVE,
                json!({"readinessProbe": every_second(http), "ports": [{"name": "web", "containerPort": 80}]}),
            ),
            probed("early", &format!("sleep 1; {SERVE}"), json!({"startupProbe": hourly})),
            probed(
                "delayed",
                SERVE,
                json!({"readinessProbe": {"tcpSocket": {"port": 80}, "initialDelaySeconds": 3600}}),
            ),
            probed("secure", IDLE, json!({"readinessProbe": api})),
            probed(
                "dead",
                IDLE,
                json!({"livenessProbe": every_second(json!({"exec": {"command": ["sh", "-c", "echo sick; false"]}}))}),
            ),
            probed("never-starts", IDLE, json!({"startupProbe": every_second(closed.clone())})),
            probed(
                "grpc",
                SERVE_GRPC,
                json!({"image": "localhost:5000/nginx:1.27", "readinessProbe": {"grpc": {"port": 81}}}),
            ),
            probed("no-grpc", IDLE, json!({"readinessProbe": {"grpc": {"port": 81}}})),
            probed(
                "unrunnable",
                IDLE,
                json!({"livenessProbe": every_second(json!({"exec": {"command": ["/absent"]}}))}),
            ),
            probed("hangs", IDLE, json!({"readinessProbe": slow})),
        ],
    );

    pods.expect_ready("web", "True");
    pods.kubectl("exec web -- rm /www/ready");
    pods.expect_ready("web", "False");
    pods.expect_event("web", "Unhealthy: Readiness probe failed: HTTP probe failed with statuscode: 404");
    pods.kubectl("exec web -- touch /www/ready");
    pods.expect_ready("web", "True");

    pods.expect_ready("early", "True");
    pods.expect_ready("secure", "True");
    pods.expect_ready("grpc", "True");
    pods.expect_event("dead", "Unhealthy: Liveness probe failed: sick");
    pods.expect_event("dead", "Killing: Container app failed liveness probe, will be restarted");
    pods.expect_ended_by("dead", "LivenessProbe");
    pods.expect_event("never-starts", "Unhealthy: Startup probe failed: dial tcp ");
    pods.expect_ended_by("never-starts", "StartupProbe");
    pods.expect_event("no-grpc", "Unhealthy: Readiness probe failed: failed to connect service");
    pods.expect_event("hangs", "Unhealthy: Readiness probe failed: command timed out");

    pods.expect_event("unrunnable", "Unhealthy: Liveness probe errored");
    assert!(!pods.sh(&events_of("unrunnable")).contains("Killing"));
    pods.expect("delayed", ".status.phase} {..containerStatuses[0].ready", "Running false");
    pods.expect("early", "..restartCount", "0");
    assert!(!pods.sh(&events_of("early")).contains("Unhealthy"));
}
