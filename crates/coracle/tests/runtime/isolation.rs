//! What a container is kept from, and what its security context changes.

use coracle_testkit::{Cluster, EntryType, Image, Registry, Tar};
use serde_json::json;

use crate::pods::{BUSYBOX, Pod, create, expect_logs, expect_warnings};

const STATUS: &str = r"status() { awk -v key=$1: '$1 == key { print $2 }' /proc/self/status; };";
/// No driver has this number, so an open that the filter lets through finds nothing.
const OPEN_DEVICE: &str = "mknod /dev/spare c 60 0; head -c1 /dev/spare; head -c4 /dev/zero | wc -c";

fn status(name: &str, script: &str) -> Pod {
    Pod::busybox(name, &format!("{STATUS} {script}"))
}

#[test]
fn a_plain_container_is_confined() {
    let cluster = Cluster::start(&[]);
    let _registry = Registry::start(&cluster);
    let writable = "awk '$2 ~ \"^/(sys|proc/sys)\" && $4 !~ /^ro/' /proc/mounts | wc -l";
    expect_logs(
        &cluster,
        &[
            (
                status("rights", "id; status CapEff; status CapBnd"),
                "uid=0(root) gid=0(root) groups=0(root)\n00000000a80425fb\n00000000a80425fb",
            ),
            (
                Pod::busybox("alone", "echo $$; hostname; cat /etc/hostname; echo $HOME; umask"),
                "1\nalone\nalone\n/root\n0022",
            ),
            (Pod::busybox("inherited", "exec ls /proc/self/fd"), "0\n1\n2\n3"),
            (
                Pod::of("signals", BUSYBOX)
                    .container("command", json!(["grep", "-cE", "Sig(Ign|Blk):.0+$", "/proc/self/status"])),
                "2",
            ),
            (
                Pod::busybox(
                    "masked",
                    &format!("cat /proc/timer_list /proc/keys | wc -c; ls /sys/firmware | wc -l; {writable}"),
                ),
                "0\n0\n0",
            ),
            (Pod::busybox("devices", OPEN_DEVICE), "head: /dev/spare: Operation not permitted\n4"),
            (Pod::busybox("cgroup", "cut -d: -f3 /proc/self/cgroup | sort -u"), "/"),
        ],
    );
    let ourselves = Pod::of("ourselves", BUSYBOX).container("command", json!(["/proc/self/exe", "--version"]));
    expect_warnings(&cluster, &[(ourselves, "exec /proc/self/exe: permission denied")]);
}

#[test]
fn a_security_context_is_enforced() {
    let cluster = Cluster::start(&[]);
    let registry = Registry::start(&cluster);
    // Version 2 of a file's capabilities: NET_RAW, permitted and effective.
    let net_raw = [0x0200_0001u32, 1 << 13, 0, 0, 0].map(u32::to_le_bytes).concat();
    let busybox = std::fs::read("/bin/busybox").unwrap();
    let files = Tar::default().attribute("security.capability", &net_raw).entry(
        EntryType::Regular,
        "opt/grep",
        &busybox,
        |_| {},
    );
    registry.push("capable:1", &Image::busybox().with_layer(files).with("User", json!("nobody")));
    let capable =
        |name| Pod::of(name, "localhost:5000/capable:1").script("id -u; /opt/grep CapEff /proc/self/status | cut -f2");

    let deny_mkdir = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}]});
    cluster.sh("mkdir -p data/seccomp");
    cluster.write("data/seccomp/no-mkdir.json", deny_mkdir.to_string());
    let profile = |name: &str| json!({"seccompProfile": {"type": "Localhost", "localhostProfile": name}});
    let default_profile = || json!({"seccompProfile": {"type": "RuntimeDefault"}});
    let user = json!({"runAsUser": 1000, "runAsGroup": 2000, "supplementalGroups": [3000]});
    let capabilities = |add: &str| json!({"capabilities": {"drop": ["ALL"], "add": [add]}});
    expect_logs(
        &cluster,
        &[
            (
                status("user", "id; status CapEff >/dev/stdout").spec("securityContext", user),
                "uid=1000 gid=2000 groups=2000,3000\n0000000000000000",
            ),
            (status("capabilities", "status CapEff").security(capabilities("NET_ADMIN")), "0000000000001000"),
            (capable("gains").security(default_profile()), "65534\n0000000000002000"),
            (status("no-gain", "status NoNewPrivs").security(json!({"allowPrivilegeEscalation": false})), "1"),
            (
                Pod::busybox("read-only", "touch /tmp/a /dev/shm/a").security(json!({"readOnlyRootFilesystem": true})),
                "touch: /tmp/a: Read-only file system",
            ),
            (
                status("filtered", "status Seccomp; status CapPrm; unshare -U true || echo refused")
                    .security(default_profile()),
                "2\n00000000a80425fb\nunshare: unshare(0x10000000): Operation not permitted\nrefused",
            ),
            (
                Pod::busybox("own-profile", "mkdir /a").security(profile("no-mkdir.json")),
                "mkdir: can't create directory '/a': Operation not permitted",
            ),
            (
                Pod::busybox("privileged", OPEN_DEVICE).security(json!({"privileged": true})),
                "head: /dev/spare: No such device or address\n4",
            ),
        ],
    );
    expect_warnings(
        &cluster,
        &[
            (Pod::busybox("no-profile", "true").security(profile("absent.json")), "cannot load seccomp profile"),
            (
                Pod::busybox("misspelt", "true").security(capabilities("NET_ADMINN")),
                "unknown capability \"NET_ADMINN\"",
            ),
        ],
    );
}

#[test]
fn namespaces_and_limits_are_as_asked() {
    let cluster = Cluster::start(&[]);
    let _registry = Registry::start(&cluster);
    let namespaces = "for kind in net ipc pid; do readlink /proc/self/ns/$kind; done";
    let on_host = Pod::busybox("host", namespaces).spec("hostNetwork", json!(true)).spec("hostIPC", json!(true));
    let sysctls = json!({"sysctls": [{"name": "net.ipv4.ip_local_port_range", "value": "2000 3000"}, {"name": "kernel.shm_rmid_forced", "value": "1"}]});
    let limits = "cd /sys/fs/cgroup; cat memory.max cpu.max memory/memory.limit_in_bytes cpu/cpu.cfs_quota_us 2>/dev/null | cut -d' ' -f1";
    let limited = |name, script| {
        Pod::busybox(name, script).container("resources", json!({"limits": {"cpu": "500m", "memory": "32Mi"}}))
    };
    expect_logs(
        &cluster,
        &[
            (on_host.spec("hostPID", json!(true)), &cluster.sh(namespaces)),
            (
                Pod::busybox("shared", "cat /proc/1/comm; ls /proc/1/root").spec("shareProcessNamespace", json!(true)),
                "pause\nls: /proc/1/root: Permission denied",
            ),
            (
                Pod::busybox("sysctls", "sysctl -n net.ipv4.ip_local_port_range kernel.shm_rmid_forced")
                    .spec("securityContext", sysctls),
                "2000\t3000\n1",
            ),
            (limited("limits", limits), "33554432\n50000"),
            (limited("hungry", "exec dd if=/dev/zero of=/dev/null bs=128M count=1"), ""),
        ],
    );
    let ending = &cluster.get("pod hungry")["status"]["containerStatuses"][0]["state"]["terminated"];
    assert_eq!((&ending["reason"], &ending["exitCode"]), (&json!("OOMKilled"), &json!(137)));
    assert_ne!(cluster.sh("cat /proc/sys/net/ipv4/ip_local_port_range"), "2000\t3000");
}

#[test]
fn mounts_travel_and_are_sealed_as_asked() {
    let cluster = Cluster::start(&[]);
    let _registry = Registry::start(&cluster);
    let shared = cluster.sh("mkdir -p shared/{early,late}; mount -t tmpfs tmpfs shared/early; realpath shared");
    let mounts = json!([
        {"name": "host", "mountPath": "/follows", "mountPropagation": "HostToContainer"},
        {"name": "host", "mountPath": "/top", "readOnly": true},
        {"name": "host", "mountPath": "/all", "readOnly": true, "recursiveReadOnly": "Enabled"},
        {"name": "inner", "mountPath": "/outer/inner"},
        {"name": "outer", "mountPath": "/outer", "readOnly": true},
    ]);
    let volumes = json!([{"name": "host", "hostPath": {"path": shared}}, {"name": "outer", "emptyDir": {}}, {"name": "inner", "emptyDir": {}}]);
    create(
        &cluster,
        [&Pod::busybox("app", "echo up; exec sleep 900").spec("volumes", volumes).container("volumeMounts", mounts)],
    );
    cluster.wait_for("kubectl logs app", "up");
    cluster.sh("mount -t tmpfs tmpfs shared/late; touch shared/late/seen");
    let writable =
        "for place in /top /top/early /all/early /outer /outer/inner; do touch $place/x && echo $place; done";
    let seen = cluster.kubectl(&format!("exec app -- sh -c 'ls /*/late/seen; {writable}'"));
    cluster.sh("umount --lazy shared/early shared/late");
    assert_eq!(seen, "/follows/late/seen\n/top/early\n/outer/inner");
}

#[test]
fn a_container_with_cgroups_of_its_own_can_be_entered_and_removed() {
    let cluster = Cluster::start(&[]);
    let _registry = Registry::start(&cluster);
    let nest = "set -e; cd /sys/fs/cgroup; [ -e cgroup.procs ] || cd pids; mkdir inner; echo 1 >inner/cgroup.procs
        [ -e tasks ] || echo +memory >cgroup.subtree_control; echo nested; exec sleep 900";
    create(&cluster, [&Pod::busybox("nests", nest).security(json!({"privileged": true}))]);
    cluster.wait_for("kubectl logs nests", "nested");
    assert_eq!(cluster.kubectl("exec nests -- echo inside"), "inside");
    cluster.kubectl("delete pod nests");
    let left = "find $(jq -r .pids data/runtime/cgroup.json) data/runtime/{containers,sandboxes} -mindepth 1 -type d";
    cluster.wait_for(left, "");
}
