//! The order in which containers start and stop, and changes to a running pod.

use serde_json::{Value, json};

use crate::pods::{IDLE, Pods, STATE, container, create, events_of, merged, pod, task};

/// Gives containers the test's own folder at `/out`, where they leave a trail.
fn sharing(pods: &Pods) -> (Value, Value) {
    let volumes = json!({"volumes": [{"name": "out", "hostPath": {"path": pods.folder().join("out"), "type": "DirectoryOrCreate"}}]});
    (json!({"volumeMounts": [{"name": "out", "mountPath": "/out"}]}), volumes)
}

fn hook(script: &str) -> Value {
    json!({"exec": {"command": ["sh", "-c", script]}})
}

#[test]
fn containers_start_and_stop_in_order() {
    let pods = Pods::start(&[]);
    let (mount, volumes) = sharing(&pods);
    let mounted = |more| merged(mount.clone(), more);
    let lasting = |name: &str| {
        format!("trap 'echo stop {name} >>/out/trail; exit 0' TERM; echo {name} >>/out/trail; sleep 9999 & wait")
    };
    let sidecar = |name: &str| {
        let started = hook(&format!("grep -x {name} /out/trail"));
        container(
            name,
            &lasting(name),
            mounted(
                json!({"restartPolicy": "Always", "startupProbe": merged(started, json!({"failureThreshold": 99}))}),
            ),
        )
    };
    let init = [container("init", "echo init >>/out/trail", mount.clone()), sidecar("first"), sidecar("second")];
    let hooks = json!({
        "postStart": hook("until grep -x app /out/trail; do sleep 0.05; done; echo postStart >>/out/trail"),
        "preStop": hook("echo preStop >>/out/trail"),
    });
    let message = json!({"terminationMessagePath": "/tmp/why", "securityContext": {"runAsUser": 1000}});
    create(
        &pods,
        &[
            pod(
                "ordered",
                &lasting("app"),
                mounted(json!({"lifecycle": hooks})),
                merged(volumes.clone(), json!({"initContainers": init})),
            ),
            task(
                "with-sidecar",
                "true",
                json!({}),
                json!({"initContainers": [container("side", IDLE, json!({"restartPolicy": "Always"}))]}),
            ),
            task(
                "retried",
                "test -e /out/tried || { touch /out/tried; exit 1; }",
                mount.clone(),
                merged(volumes, json!({"restartPolicy": "OnFailure"})),
            ),
            task("message", "echo -n out of cheese >/tmp/why", message, json!({})),
            task(
                "log-message",
                "echo -n last words; exit 4",
                json!({"terminationMessagePolicy": "FallbackToLogsOnError"}),
                json!({}),
            ),
            merged(
                pod("stubborn", "sleep 9999", json!({}), json!({"terminationGracePeriodSeconds": 1})),
                json!({"metadata": {"name": "stubborn", "finalizers": ["example.com/keep"]}}),
            ),
            pod("late", IDLE, json!({}), json!({"activeDeadlineSeconds": 1})),
        ],
    );

    pods.expect_ready("ordered", "True");
    let conditions = "PodReadyToStartContainers Initialized Ready ContainersReady PodScheduled";
    pods.expect("ordered", ".status.conditions[*].type", conditions);
    pods.kubectl("delete pod ordered");
    let trail = pods.sh("paste -sd, out/trail");
    assert_eq!(trail, "init,first,second,app,postStart,preStop,stop app,stop second,stop first");
    pods.expect_event("ordered", "Created: Created container: app");
    pods.expect_event("ordered", "Started: Started container app");
    pods.expect_event("ordered", "Killing: Stopping container app");
    assert!(!pods.sh(&events_of("ordered")).contains("Hook"));

    pods.expect("with-sidecar", ".status.phase", "Succeeded");
    pods.expect("retried", ".status.phase}{.status.containerStatuses[0].restartCount", "Succeeded1");
    pods.expect("message", &format!("{STATE}.terminated.message"), "out of cheese");
    pods.expect("log-message", &format!(".status.phase}} {{{STATE}.terminated.message"), "Failed last words");
    pods.expect("late", ".status.phase} {.status.reason", "Failed DeadlineExceeded");

    pods.expect_ready("stubborn", "True");
    pods.kubectl("delete pod stubborn --wait=false");
    pods.expect("stubborn", &format!("{STATE}.terminated.exitCode"), "137");
    pods.expect_ended_by("stubborn", "Deletion");
}

#[test]
fn a_running_pod_follows_its_spec() {
    let pods = Pods::start(&[]);
    let sized = json!({"resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "32Mi"}}});
    let restarts = json!({"resizePolicy": [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]});
    create(
        &pods,
        &[
            pod("gated", IDLE, json!({}), json!({"readinessGates": [{"conditionType": "example.com/go"}]})),
            pod("sized", IDLE, sized.clone(), json!({})),
            pod("restarted", IDLE, merged(sized, restarts), json!({})),
            pod("updated", IDLE, json!({}), json!({})),
        ],
    );

    pods.expect("gated", r#".status.conditions[?(@.type=="Ready")].reason"#, "ReadinessGatesNotReady");
    pods.kubectl(r#"patch pod gated --subresource status -p '{"status":{"conditions":[{"type":"example.com/go","status":"True"}]}}'"#);
    pods.expect_ready("gated", "True");

    let resize = |pod: &str, resources: Value| {
        let patch = json!({"spec": {"containers": [{"name": "app", "resources": resources}]}});
        pods.kubectl(&format!("patch pod {pod} --subresource resize -p '{patch}'"));
    };
    let limit_and_restarts =
        ".status.containerStatuses[0].resources.limits.memory} {.status.containerStatuses[0].restartCount";
    for (name, expected) in [("sized", "64Mi 0"), ("restarted", "64Mi 1")] {
        pods.expect_ready(name, "True");
        resize(name, json!({"limits": {"memory": "64Mi"}}));
        pods.expect(name, limit_and_restarts, expected);
        let limit = "cat /sys/fs/cgroup/memory.max 2>/dev/null || cat /sys/fs/cgroup/memory/memory.limit_in_bytes";
        assert_eq!(pods.kubectl(&format!("exec {name} -- sh -c '{limit}'")), (64 << 20).to_string());
    }
    let pending = r#".status.conditions[?(@.type=="PodResizePending")].reason"#;
    let all_cpus = pods.kubectl("get nodes -o jsonpath={.items[0].status.allocatable.cpu}");
    resize("sized", json!({"requests": {"cpu": "9999"}}));
    pods.expect("sized", pending, "Infeasible");
    resize("sized", json!({"requests": {"cpu": all_cpus}}));
    pods.expect("sized", pending, "Deferred");
    pods.kubectl("delete pod restarted");
    pods.expect("sized", &format!("{pending}}}{{.status.containerStatuses[0].resources.requests.cpu"), &all_cpus);

    pods.expect_ready("updated", "True");
    pods.kubectl("set image pod/updated app=localhost:5000/nginx:1.27");
    pods.expect(
        "updated",
        ".status.containerStatuses[0].image} {.status.containerStatuses[0].restartCount",
        "localhost:5000/nginx:1.27 1",
    );
}
