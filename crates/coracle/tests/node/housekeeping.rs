//! The Node itself, static pods, restarts of the daemon, and leaving nothing behind.

use coracle_testkit::{Host, Signal};
use serde_json::json;

use crate::pods::{IDLE, Pods, STATE, create, pod, task};

#[test]
fn the_node_keeps_itself_registered_and_runs_static_pods() {
    let host = Host::sealed();
    host.sh("mkdir manifests");
    let manifest = |word: &str| pod("static", &format!("echo {word}; {IDLE}"), json!({}), json!({}));
    host.write("manifests/pod.json", format!("\u{feff}{:#}", manifest("one")).replace('\n', "\r\n"));
    let pods = Pods::start_on(host, &["--static-pods=manifests", "--node-labels=disk=ssd", "--max-pods=7"]);

    let ready = r#"{.metadata.labels.disk} {.status.allocatable.pods} {.status.conditions[?(@.type=="Ready")].status}"#;
    assert_eq!(pods.kubectl(&format!("get node testhost -o jsonpath='{ready}'")), "ssd 7 True");
    pods.wait_for_field("lease testhost -n kube-node-lease", "{.spec.holderIdentity}", "testhost");
    pods.kubectl(r#"patch node testhost --subresource status -p '{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}'"#);
    pods.wait_for_field("node testhost", ready, "ssd 7 True");

    pods.wait_for("kubectl logs static-testhost", "one");
    pods.write("manifests/pod.json", "kind: [");
    pods.expect_event("testhost", "InvalidStaticPod: manifests/pod.json:1: ");
    pods.write("manifests/pod.json", format!("\n{}", manifest("one").to_string().replace("command", "comand")));
    pods.expect_event("testhost", "InvalidStaticPod: manifests/pod.json:2: ");
    pods.expect("static-testhost", ".status.phase}{.metadata.deletionTimestamp", "Running");
    pods.write("manifests/pod.json", manifest("two").to_string());
    pods.wait_for("kubectl logs static-testhost", "two");
    let uid = "kubectl get pod static-testhost -o jsonpath={.metadata.uid}";
    let running = "{.status.containerStatuses[0].containerID} {.status.containerStatuses[0].ready} {.status.podIP}";
    pods.wait("--for=condition=Ready pod/static-testhost");
    let before = pods.kubectl(&format!("get pod static-testhost -o jsonpath='{running}'"));
    for how in ["", "--force"] {
        let deleted = pods.sh(uid);
        pods.kubectl(&format!("delete pod static-testhost {how}"));
        pods.wait_until(uid, |successor| successor != deleted);
        pods.wait_for_field("pod static-testhost", running, &before);
        assert_eq!(pods.kubectl("logs static-testhost"), "two");
    }
    pods.write("pod.json", manifest("three").to_string());
    pods.sh("mkdir next; mv pod.json next; mv manifests old; mv next manifests");
    pods.wait_for("kubectl logs static-testhost", "three");
    pods.sh("rm manifests/pod.json");
    pods.wait_for("kubectl get pods -o name", "");

    pods.kubectl("delete node testhost --wait=false");
    pods.wait_until("kubectl get node testhost -o jsonpath={..images[*].names}", |names| names.contains("busybox"));
}

#[test]
fn pods_are_adopted_after_a_crash_and_restarted_after_a_stop() {
    let mut pods = Pods::start(&[]);
    let volumes =
        json!({"volumes": [{"name": "kept", "emptyDir": {}}, {"name": "host", "hostPath": {"path": pods.folder()}}]});
    let mounts =
        json!({"volumeMounts": [{"name": "kept", "mountPath": "/kept"}, {"name": "host", "mountPath": "/host"}]});
    create(
        &pods,
        &[
            pod("steady", &format!("echo run >>/kept/runs; cat /kept/runs; {IDLE}"), mounts.clone(), volumes.clone()),
            task(
                "ends",
                "until test -e /host/go; do sleep 0.1; done; echo in the gap; touch /host/gone; exit 5",
                mounts,
                volumes,
            ),
            task("done", "echo finished", json!({}), json!({})),
        ],
    );
    pods.wait("--for condition=Ready pod/steady pod/ends");
    pods.output("done");
    let identity = "get pod steady -o jsonpath='{.status.podIP} {.status.containerStatuses} {.status.conditions}'";
    let before = pods.kubectl(identity);

    pods.cluster.stop(Signal::KILL);
    pods.wait_for("touch go; ls gone", "gone");
    pods.cluster.up();
    pods.expect("ends", &format!("{STATE}.terminated.exitCode"), "5");
    assert_eq!([pods.kubectl("logs ends"), pods.kubectl("logs done")], ["in the gap", "finished"]);
    assert_eq!(pods.kubectl("exec steady -- cat /kept/runs"), "run");
    assert_eq!(pods.kubectl(identity), before);

    pods.cluster.down();
    pods.cluster.up();
    pods.wait_for("kubectl logs steady", "run\nrun");
    pods.expect("steady", "..restartCount", "1");
    pods.expect("done", ".status.phase", "Succeeded");
}

#[test]
fn five_hundred_pods_leave_nothing_behind() {
    let pods = Pods::start(&[]);
    let volumes = json!({"volumes": [{"name": "ram", "emptyDir": {"medium": "Memory"}}]});
    let mount = json!({"volumeMounts": [{"name": "ram", "mountPath": "/ram", "subPath": "part"}]});
    let round = |count: usize| {
        let make = |number| match number % 10 {
            0 => pod(&format!("p{number}"), IDLE, mount.clone(), volumes.clone()),
            _ => pod(&format!("p{number}"), IDLE, json!({}), json!({})),
        };
        create(&pods, &(0..count).map(make).collect::<Vec<_>>());
        pods.wait_for("kubectl get pods --no-headers | grep -c 1/1", &count.to_string());
        let busiest = pods.sh(&inventory(&pods));
        pods.kubectl("delete --raw '/api/v1/namespaces/default/pods?gracePeriodSeconds=2'");
        pods.wait_for("kubectl get pods -o name", "");
        busiest
    };
    let idle = pods.sh(&inventory(&pods));
    let busy = round(1);
    assert!(busy.lines().zip(idle.lines()).all(|(busy, idle)| busy != idle), "the inventory misses a pod:\n{busy}");
    for _ in 0..5 {
        round(100);
    }
    pods.wait_for(&inventory(&pods), &idle);
}

/// Counts what the cluster holds for pods.
fn inventory(pods: &Pods) -> String {
    let counts = r#"
        for process in $(pgrep -x coracle-super); do
            if [ /proc/$process/ns/mnt -ef /proc/$daemon/ns/mnt ]; then supervisor=$process; fi
        done
        echo mounts $(wc -l </proc/$daemon/mountinfo)
        echo cgroups $(find $(jq -r '.. | objects | .cpu, .memory, .pids | strings' data/runtime/cgroup.json) -type d | wc -l)
        echo links $(nsenter --net=/proc/$daemon/root/$PWD/data/runtime/live/network ip -o link | wc -l)
        echo processes $(wc -w </proc/$supervisor/task/$supervisor/children)
        echo files $(cd /proc/$daemon/root/$PWD/data; find node runtime | wc -l)"#;
    format!("daemon={}; {counts}", pods.pid())
}
