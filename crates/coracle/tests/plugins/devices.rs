//! Devices of the provided device plug-in.

use serde_json::{Value, json};

use crate::containerd::OnContainerd;
use crate::pods::{IDLE, Pods, container, create, pod, task};
use crate::provided::daemon_set;
use crate::{drill, expect_finding, start_for_drill};

const COUNTS: &str = r"{.status.capacity.nvidia\.com/gpu} {.status.allocatable.nvidia\.com/gpu}";
/// No driver has these devices' number, so opening one fails either for that or for lack of permission.
const PROBE: &str = "try() { (eval \"$1\") 2>&1 | grep -o -e 'No such device' -e 'not permitted'; }
    echo $GPUS; cat /opt/library; try ': </dev/gpu2'; try ': >/dev/gpu2'; mknod /dev/other c 60 0; try ': </dev/other'";

fn asking(count: u8) -> Value {
    json!({"resources": {"limits": {"nvidia.com/gpu": count}}})
}

/// Leaves the pod `holder` running with `gpu2`.
fn a_pod_gets_its_device_and_no_other(pods: &Pods, root_dir: &str) {
    pods.sh("mkdir /run/gpus; cd /run/gpus; for n in 0 1 2; do mknod gpu$n c 60 $n; done; echo cuda >library");
    let (folder, inside) = (&format!("{root_dir}/device-plugins"), "/var/lib/kubelet/device-plugins");
    create(
        pods,
        &[daemon_set("device-plugin", &[[folder, "", inside, "None"], ["/run/gpus", "", "/run/gpus", "None"]])],
    );
    pods.wait_for_field("node testhost", COUNTS, "3 3");
    create(pods, &[pod("holder", &format!("{PROBE}; {IDLE}"), asking(1), json!({}))]);
    pods.wait_for("kubectl logs holder", "gpu2\ncuda\nNo such device\nnot permitted\nnot permitted");
    assert!(pods.kubectl("logs ds/device-plugin").contains("pre-start gpu2"));
}

#[test]
fn devices_reach_pods_on_containerd() {
    a_pod_gets_its_device_and_no_other(&OnContainerd::start(), "/var/lib/kubelet");
}

#[test]
fn a_chosen_folder_is_served_through_a_dead_socket_and_a_panic() {
    let loops = ["device-registry", "device-list", "plug-in-status"];
    let pods = start_for_drill(&loops, &["--root-dir", "/run/kubelet"]);
    drop(std::os::unix::net::UnixListener::bind("/run/kubelet/plugins_registry/dead.sock").expect("a socket"));
    a_pod_gets_its_device_and_no_other(&pods, "/run/kubelet");
    pods.expect_event(
        "testhost",
        "FailedRegisterPlugin: Failed to register the plug-in at /run/kubelet/plugins_registry/dead",
    );

    drill(&pods, &loops);
    pods.sh("touch /run/gpus/broken-gpu1");
    pods.wait_for_field("node testhost", COUNTS, "3 2");
    // Only a plug-in that has registered anew can bring the count back up.
    pods.sh("kubectl delete pod -l app=device-plugin; rm /run/gpus/broken-gpu1");
    pods.wait_for_field("node testhost", COUNTS, "3 3");
}

#[test]
fn devices_are_counted_kept_across_restarts_and_given_back() {
    let mut pods = Pods::start(&[]);
    a_pod_gets_its_device_and_no_other(&pods, "/var/lib/kubelet");

    pods.cluster.restart();
    pods.sh("touch /run/gpus/broken-gpu1");
    pods.wait_for_field("node testhost", COUNTS, "3 2");
    let with_init = json!({"initContainers": [container("init", "echo $GPUS", asking(1))]});
    create(&pods, &[task("second", "echo $GPUS", asking(1), with_init)]);
    assert_eq!([pods.output("second"), pods.kubectl("logs second -c init")], ["gpu0", "gpu0"]);
    create(&pods, &[task("both", "echo $GPUS", asking(2), json!({}))]);
    pods.expect_event("both", "FailedScheduling: 0/1 nodes are available: 1 Insufficient nvidia.com/gpu");
    pods.kubectl("delete pod holder");
    assert_eq!(pods.output("both"), "gpu2,gpu0");

    for (trouble, says) in [("cdi", "CDI device nvidia.com/gpu=0"), ("fail", "the card fell off the bus")] {
        pods.sh(&format!("touch /run/gpus/{trouble}"));
        create(&pods, &[task(trouble, "true", asking(1), json!({}))]);
        pods.expect(trouble, ".status.reason", "UnexpectedAdmissionError");
        pods.expect_event(trouble, "UnexpectedAdmissionError: Allocate failed due to ");
        expect_finding(&pods, &format!("pod/{trouble}"), "device-allocation-failed", says);
    }
    pods.kubectl("delete daemonset device-plugin");
    pods.wait_for_field("node testhost", COUNTS, "3 0");
}
