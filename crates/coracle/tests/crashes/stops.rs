//! Upgrades, reboots, and the grace that `down` and Ctrl-C give.

use coracle_testkit::{Cluster, Host, Image, Registry, Signal};
use serde_json::json;

use crate::{IDENTITY, SUPERVISOR, with_web};

#[test]
fn an_upgrade_restarts_no_pod() {
    let host = Host::sealed();
    let installed = host.sh("cp $CORACLE coracle; realpath coracle");
    let (mut cluster, _registry, service) = with_web(host.with_env("CORACLE", &installed), &[]);
    cluster.kubectl("run hello --image=coracle.local/hello");
    cluster.wait("--for=condition=Ready pod/hello");
    let state = format!("kubectl get pods -o jsonpath='{{..containerStatuses}}'; echo {SUPERVISOR}");
    let before = cluster.sh(&state);

    cluster.sh("cp coracle new; echo >>new; mv new coracle");
    cluster.stop(Signal::TERM);
    assert_eq!(cluster.sh(&format!("curl -s {service}")), "web");
    cluster.up();
    cluster.kubectl("run later --image=localhost:5000/busybox:1 --restart=Never --rm --attach -- true");
    assert_eq!(cluster.kubectl("exec web -- hostname"), "web");
    assert_eq!(cluster.sh(&state), before);
}

const KEEPER: &str = "---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
---
apiVersion: v1
kind: Pod
metadata: {name: keeper}
spec:
  volumes: [{name: claim, persistentVolumeClaim: {claimName: data}}, {name: scratch, emptyDir: {}}]
  containers:
  - name: app
    image: localhost:5000/busybox:1
    command: [sh, -c, 'echo run | tee -a /claim/runs >>/scratch/runs; cat /claim/runs /scratch/runs | wc -l; sleep 1d']
    volumeMounts: [{name: claim, mountPath: /claim}, {name: scratch, mountPath: /scratch}]";

#[test]
fn a_killed_supervisor_or_a_reboot_restarts_pods_with_their_volumes() {
    let (mut cluster, _registry, service) = with_web(Host::sealed(), &["--crash-backoff-first=10ms"]);
    cluster.apply(KEEPER);
    cluster.wait_for("kubectl logs keeper", "2");
    cluster.sh(&format!("kill -9 {SUPERVISOR}"));
    cluster.wait_for("kubectl logs keeper", "4");
    cluster.wait_until(&format!("kubectl {IDENTITY}"), |web| web.ends_with(" 1 true"));

    // All that the kernel held goes: processes, and with them namespaces and links, then cgroups and rules.
    cluster.stop(Signal::KILL);
    let cgroups = cluster
        .sh(r#"jq -r '.. | strings | select(test("/coracle-[^/]*$"))' data/runtime/cgroup.json | sort -u | xargs"#);
    cluster.sh(&format!(
        "kill -9 {SUPERVISOR} $(find {cgroups} -name cgroup.procs -exec cat {{}} +) || true; nft flush ruleset"
    ));
    cluster.wait_for(&format!("for top in {cgroups}; do [ ! -e $top ] || find $top -depth -type d -delete; done"), "");
    cluster.up();
    cluster.wait_for("kubectl logs keeper", "6");
    cluster.wait_for(&format!("curl -sm5 {service}"), "web");
}

/// Runs a pod that notes its stop signal in the file `NAME`, and then does `then`.
fn run_database(cluster: &Cluster, name: &str, grace: u32, then: &str) {
    let script = format!("trap 'echo flushed >>/host/{name}; {then}' QUIT; echo up; while :; do sleep 1 & wait; done");
    let container = json!({
        "name": name,
        "image": "localhost:5000/database:1",
        "command": ["sh", "-c", script],
        "volumeMounts": [{"name": "host", "mountPath": "/host"}],
    });
    let volumes = json!([{"name": "host", "hostPath": {"path": cluster.folder()}}]);
    let spec = json!({"terminationGracePeriodSeconds": grace, "containers": [container], "volumes": volumes});
    cluster.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}).to_string());
    cluster.wait_for(&format!("kubectl logs {name}"), "up");
}

#[test]
fn down_and_ctrl_c_give_pods_their_signal_and_a_grace_that_can_be_cut_short() {
    let mut cluster = Cluster::start(&["--crash-backoff-first=10ms"]);
    let registry = Registry::start(&cluster);
    registry.push("database:1", &Image::busybox().with("StopSignal", json!("SIGQUIT")));
    run_database(&cluster, "polite", 3600, "sleep 0.3; echo closed >>/host/polite; exit");
    cluster.stop(Signal::INT);
    assert_eq!(cluster.sh("cat polite; rm polite"), "flushed\nclosed");

    cluster.up();
    cluster.wait_for("kubectl logs polite", "up");
    run_database(&cluster, "brief", 1, "true");
    let said = cluster.sh("coracle down --data-dir data --grace 1h 2>&1");
    assert!(said.ends_with("had not stopped: brief"), "{said}");
    assert_eq!(cluster.sh("cat polite brief"), "flushed\nclosed\nflushed");

    cluster.down();
    cluster.up();
    run_database(&cluster, "stubborn", 3600, "true");
    let hurried = "$CORACLE down --data-dir data --grace 1h 2>said &
        until [ -e stubborn ] && grep -q 'Ctrl-C kills' said; do sleep 0.05; done
        kill -INT $!; wait $!; grep -c 'had not stopped:.*stubborn' said; ls data | grep -c runtime || true";
    assert_eq!(cluster.sh(hurried), "1\n0");
}

#[test]
fn a_large_cluster_ends_if_its_node_cannot_take_up_pods() {
    let mut cluster = Cluster::start(&[]);
    cluster.apply(
        "---\n{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: many}, spec: {replicas: 5000,
            selector: {matchLabels: {app: many}},
            template: {metadata: {labels: {app: many}}, spec: {schedulerName: none, containers: [{name: a, image: a}]}}}}",
    );
    cluster.wait_for_field("replicaset many", "{.status.replicas}", "5000");
    cluster.stop(Signal::TERM);
    let said =
        cluster.sh("timeout 120 $CORACLE up --data-dir data --static-pods=missing 2>&1 || echo \"ended with $?\"");
    assert!(said.contains("missing for --static-pods") && said.ends_with("ended with 1"), "{said}");
}
