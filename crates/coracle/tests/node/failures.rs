//! Each way that a pod fails has the state and the Event that people know.

use serde_json::json;

use crate::pods::{IDLE, Pods, STATE, container, create, pod, task};

const LAST: &str = ".status.containerStatuses[0].lastState.terminated";

#[test]
fn a_container_that_cannot_start_says_why() {
    let pods = Pods::start(&[]);
    let plain = |name, container_fields| pod(name, IDLE, container_fields, json!({}));
    let from_secret = json!({"env": [{"name": "P", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}]});
    let mount = json!({"volumeMounts": [{"name": "settings", "mountPath": "/settings"}]});
    create(
        &pods,
        &[
            plain("no-tag", json!({"image": "localhost:5000/busybox:none"})),
            plain("bad-name", json!({"image": "Busy Box"})),
            plain("never-pull", json!({"image": "localhost:5000/absent:1", "imagePullPolicy": "Never"})),
            plain("no-secret", from_secret),
            plain("root", json!({"securityContext": {"runAsNonRoot": true}})),
            plain("millibytes", json!({"resources": {"limits": {"memory": "128m"}}})),
            plain("app-armor", json!({"securityContext": {"appArmorProfile": {"type": "RuntimeDefault"}}})),
            pod(
                "no-volume",
                IDLE,
                mount.clone(),
                json!({"volumes": [{"name": "settings", "configMap": {"name": "settings"}}]}),
            ),
            pod(
                "nfs",
                IDLE,
                mount,
                json!({"volumes": [{"name": "settings", "nfs": {"server": "localhost", "path": "/"}}]}),
            ),
            pod(
                "no-login",
                IDLE,
                json!({"imagePullPolicy": "Always"}),
                json!({"imagePullSecrets": [{"name": "gone"}]}),
            ),
            pod(
                "no-pull",
                IDLE,
                json!({"image": "localhost:5000/absent:1", "imagePullPolicy": "Never"}),
                json!({"imagePullSecrets": [{"name": "gone"}]}),
            ),
            pod(
                "sysctl",
                IDLE,
                json!({}),
                json!({"securityContext": {"sysctls": [{"name": "kernel.msgmax", "value": "9000"}]}}),
            ),
            pod("too-big", IDLE, json!({"resources": {"requests": {"cpu": "9999"}}}), json!({"nodeName": "testhost"})),
            pod("misplaced", IDLE, json!({}), json!({"nodeName": "testhost", "nodeSelector": {"disk": "ssd"}})),
        ],
    );

    pods.expect_waiting("no-tag", "ImagePullBackOff");
    pods.expect_event("no-tag", r#"Failed: Failed to pull image "localhost:5000/busybox:none": "#);
    pods.expect_event("no-tag", "Failed: Error: ErrImagePull");
    pods.expect_event("no-tag", "BackOff: Back-off pulling image");
    assert!(pods.run("kubectl logs no-tag").failed().contains("is waiting to start"));
    pods.expect_waiting("bad-name", "InvalidImageName");
    pods.expect_waiting("never-pull", "ErrImageNeverPull");
    pods.expect_event("no-login", "FailedToRetrieveImagePullSecret: Unable to retrieve some image pull secrets (gone)");
    pods.expect_event("no-pull", "FailedToRetrieveImagePullSecret");
    pods.expect_event("no-login", "Pulled: Successfully pulled image");
    pods.expect_event("root", "Failed: Error: container has runAsNonRoot and image will run as root");
    pods.expect_within("millibytes", &format!("{STATE}.waiting.message"), "did you mean 128Mi?");
    pods.expect_event("nfs", r#"FailedMount: MountVolume.SetUp failed for volume "settings" : this node has only"#);
    for (name, reason) in [
        ("app-armor", "AppArmor"),
        ("sysctl", "SysctlForbidden"),
        ("too-big", "OutOfcpu"),
        ("misplaced", "NodeAffinity"),
    ] {
        pods.expect(name, ".status.phase} {.status.reason", &format!("Failed {reason}"));
    }

    pods.expect_waiting("no-volume", "ContainerCreating");
    pods.expect_event(
        "no-volume",
        r#"FailedMount: MountVolume.SetUp failed for volume "settings" : configmap "settings" not found"#,
    );
    pods.expect_waiting("no-secret", "CreateContainerConfigError");
    pods.expect_event("no-secret", r#"Failed: Error: secret "db" not found"#);
    pods.sh("kubectl create configmap settings; kubectl create secret generic db --from-literal=other=x");
    pods.expect_ready("no-volume", "True");
    pods.expect_event("no-secret", "Failed: Error: couldn't find key password in Secret default/db");
    pods.kubectl(r#"patch secret db -p '{"stringData":{"password":"x"}}'"#);
    pods.expect_ready("no-secret", "True");
}

#[test]
fn a_container_that_does_not_stay_up_says_who_ended_it() {
    let pods = Pods::start(&["--crash-backoff-first=200ms", "--crash-backoff-longest=1h"]);
    let failing_hook = json!({"lifecycle": {"postStart": {"exec": {"command": ["false"]}}}});
    let hog = json!({"command": ["dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=50"], "resources": {"limits": {"memory": "24Mi"}}});
    create(
        &pods,
        &[
            pod("crash", "echo broken; exit 3", json!({}), json!({})),
            pod("no-command", "", json!({"command": ["/absent"]}), json!({})),
            pod("init-fails", IDLE, json!({}), json!({"initContainers": [container("migrate", "exit 3", json!({}))]})),
            task("hook-fails", IDLE, failing_hook, json!({"terminationGracePeriodSeconds": 1})),
            task("hog", "", hog, json!({})),
        ],
    );

    pods.expect(
        "crash",
        &format!("{STATE}.waiting.reason}} {{{LAST}.reason}} {{{LAST}.exitCode"),
        "CrashLoopBackOff Error 3",
    );
    pods.expect_event("crash", "BackOff: Back-off restarting failed container app in pod crash_default(");
    pods.wait_until("kubectl get pod crash -o jsonpath={..restartCount}", |count| {
        count.parse::<u32>().is_ok_and(|count| count >= 3)
    });
    pods.wait_for("kubectl logs crash --previous", "broken");
    pods.expect("no-command", &format!("{LAST}.reason}} {{{LAST}.exitCode"), "StartError 128");
    pods.wait_until("kubectl get pod init-fails --no-headers", |row| row.contains("Init:CrashLoopBackOff"));
    pods.expect_waiting("init-fails", "PodInitializing");
    pods.expect_event("hook-fails", "FailedPostStartHook: ");
    pods.expect_ended_by("hook-fails", "PostStartHook");
    pods.expect("hog", &format!("{STATE}.terminated.reason}} {{{STATE}.terminated.exitCode"), "OOMKilled 137");
    pods.expect_ended_by("hog", "OutOfMemory");
    pods.expect_within("hog", ".metadata.annotations", "peakMemoryBytes");
}
