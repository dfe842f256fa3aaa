//! Storage limits and node pressure. Thresholds are raised until they are met; nothing is exhausted.

use serde_json::json;

use crate::pods::{IDLE, Pods, create, pod};

const OFTEN: &str = "--housekeeping-interval=200ms";
const KEEP_IMAGES: &str = "--image-gc-below=0";
const OUTCOME: &str = ".status.phase} {.status.reason";

fn fill(path: &str) -> String {
    format!("dd if=/dev/zero of={path} bs=1M count=8; {IDLE}")
}

#[test]
fn a_pod_over_its_storage_is_evicted_alone() {
    let pods = Pods::start(&[OFTEN]);
    let limit = |amount| json!({"resources": {"limits": {"ephemeral-storage": amount}}});
    let mount = json!({"volumeMounts": [{"name": "cache", "mountPath": "/cache"}]});
    create(
        &pods,
        &[
            pod("within", &fill("/tmp/file"), limit("100Mi"), json!({})),
            pod("over", &fill("/tmp/file"), limit("5Mi"), json!({})),
            pod(
                "cache",
                &fill("/cache/file"),
                mount,
                json!({"volumes": [{"name": "cache", "emptyDir": {"sizeLimit": "1Mi"}}]}),
            ),
        ],
    );
    pods.expect("over", OUTCOME, "Failed Evicted");
    pods.expect_within(
        "over",
        ".status.message",
        "Pod ephemeral local storage usage exceeds the total limit of containers 5Mi.",
    );
    pods.expect_ended_by("over", "Eviction");
    pods.expect_event("cache", r#"Evicted: Usage of EmptyDir volume "cache" exceeds the limit "1Mi"."#);
    pods.expect_ready("within", "True");
    pods.wait_for("find data -name file -size +1M | wc -l", "1");
}

#[test]
fn pressure_taints_the_node_and_evicts_in_order() {
    let mut pods = Pods::start(&[KEEP_IMAGES]);
    pods.kubectl("create priorityclass important --value 100");
    let named = |name, request: &str, class: &str| {
        pod(name, IDLE, json!({"resources": {"requests": {"memory": request}}}), json!({"priorityClassName": class}))
    };
    create(
        &pods,
        &[
            named("modest", "64Mi", ""),
            named("important", "1Ki", "important"),
            named("greedy", "1Ki", ""),
            named("critical", "1Ki", "system-node-critical"),
            pod("passing", IDLE, json!({"image": "localhost:5000/nginx:1.27"}), json!({})),
        ],
    );
    pods.wait("--for condition=Ready pods --all");
    pods.kubectl("delete pod passing");
    let taints = "kubectl get node testhost -o jsonpath={.spec.taints[*].key}";

    pods.cluster.restart_with(&[OFTEN, KEEP_IMAGES, "--eviction-hard=memory.available<100%"]);
    pods.wait_for(taints, "node.kubernetes.io/memory-pressure");
    let evicted = "kubectl get events --field-selector reason=Evicted -o json | jq -r '.items | sort_by(.metadata.name | split(\".\")[1]) | map(.involvedObject.name) | join(\" \")'";
    pods.wait_for(evicted, "greedy important modest");
    pods.expect("greedy", r#".status.conditions[?(@.type=="DisruptionTarget")].reason"#, "TerminationByKubelet");
    pods.expect_within("greedy", ".status.message", "The node was low on resource: memory.");
    create(&pods, &[pod("newcomer", IDLE, json!({}), json!({"nodeName": "testhost"}))]);
    pods.expect_within("newcomer", ".status.message", "The node had condition: [MemoryPressure]");

    let images = "coracle image list --data-dir data";
    assert!(pods.sh(images).contains("nginx"));
    pods.cluster.restart_with(&[OFTEN, "--eviction-hard=nodefs.available<100%,pid.available<100%"]);
    let sorted = format!("{taints} | xargs -n1 | sort");
    pods.wait_for(&sorted, "node.kubernetes.io/disk-pressure\nnode.kubernetes.io/pid-pressure");
    pods.wait_until(images, |images| !images.contains("nginx") && images.contains("busybox"));

    pods.cluster.restart_with(&[]);
    pods.wait_for(taints, "");
    pods.expect("critical", ".status.phase} {..restartCount", "Running 0");
}
