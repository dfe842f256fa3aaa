//! Users, layers, volumes and limits without root.

use std::path::Path;

use coracle_testkit::{Host, Image, Tar};
use serde_json::json;

use crate::pods::{Pod, create, expect_logs, expect_warnings};
use crate::{start, start_on};

#[test]
fn containers_have_their_users_layers_and_volumes() {
    let (cluster, registry) = start();
    let lower = Tar::default().file("d/gone", "").file("d/emptied/old", "");
    let upper = Tar::default().file("d/.wh.gone", "").file("d/emptied/new", "").file("d/emptied/.wh..wh..opq", "");
    registry.push("layers:1", &Image::busybox().with_layer(lower).with_layer(upper));
    let grouped = Pod::busybox("grouped", "touch /v/file; stat -c '%u %g' /v/file; id -G")
        .spec("securityContext", json!({"runAsUser": 1000, "runAsGroup": 3000, "fsGroup": 2000}))
        .spec("volumes", json!([{"name": "v", "emptyDir": {"medium": "Memory"}}]))
        .container("volumeMounts", json!([{"name": "v", "mountPath": "/v", "subPath": "part"}]));
    let confined = json!({"seccompProfile": {"type": "RuntimeDefault"}, "readOnlyRootFilesystem": true});
    expect_logs(
        &cluster,
        &[
            (Pod::of("layers", "localhost:5000/layers:1").script("find /d -type f"), "/d/emptied/new"),
            (Pod::of("owners", "localhost:5000/web:1").script("stat -c '%u %a' /www; id -G"), "101 700\n0 10"),
            (grouped, "1000 2000\n3000 2000"),
            (Pod::busybox("devices", "head -c3 /dev/zero | wc -c; cat /proc/keys >/dev/null"), "3"),
            (
                Pod::busybox("privileged", "mount -t tmpfs x /tmp && echo mounted")
                    .security(json!({"privileged": true})),
                "mounted",
            ),
            (Pod::busybox("confined", "touch /a").security(confined), "touch: /a: Read-only file system"),
        ],
    );
    expect_warnings(
        &cluster,
        &[
            (Pod::busybox("high", "true").security(json!({"runAsUser": 70_000})), "ids end at 65536"),
            (Pod::busybox("pids", "true").spec("hostPID", json!(true)), "need a Coracle that runs as root"),
        ],
    );
}

#[test]
fn a_limit_is_enforced_in_a_delegated_cgroup_and_otherwise_reported() {
    let (cluster, _registry) = start();
    let limited = |name, script| {
        Pod::busybox(name, script).container("resources", json!({"limits": {"cpu": "500m", "memory": "16Mi"}}))
    };
    if !Path::new("/sys/fs/cgroup/cgroup.controllers").exists() {
        let says = "The limit on cpu and memory has no effect, since cgroup v1 cannot be used without root";
        expect_warnings(&cluster, &[(limited("limited", "true"), says)]);
        return cluster.wait_for_field("pod limited", "{.status.phase}", "Succeeded");
    }
    expect_logs(
        &cluster,
        &[(limited("limited", "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/memory.max"), "50000 100000\n16777216")],
    );
    create(&cluster, [&limited("greedy", "dd if=/dev/zero of=/dev/null bs=64M count=1")]);
    cluster.wait_for_field("pod greedy", "{.status.containerStatuses[0].state.terminated.reason}", "OOMKilled");
    assert_eq!(cluster.kubectl("get events --field-selector reason=LimitNotEnforced -o name"), "");
}

#[test]
fn without_newuidmap_only_root_runs_and_the_rest_is_told_why() {
    let host = Host::sealed().for_user();
    host.sh("mount --bind /dev/null $(command -v newuidmap)");
    let (cluster, _registry) = start_on(host);
    assert!(cluster.log().contains("newuidmap is missing: containers can run only as root"));
    assert!(cluster.log().contains("apt install uidmap"));
    let owners =
        Pod::of("owners", "localhost:5000/web:1").script("stat -c %u /www").spec("shareProcessNamespace", json!(true));
    expect_logs(&cluster, &[(owners, "0")]);
    expect_warnings(
        &cluster,
        &[
            (Pod::busybox("user", "true").security(json!({"runAsUser": 1000})), "cannot use the user 1000"),
            (Pod::busybox("group", "true").spec("securityContext", json!({"fsGroup": 7})), "id 0 is the only one"),
        ],
    );
}
