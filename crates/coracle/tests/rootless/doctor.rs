//! `coracle doctor`.

use std::net::TcpListener;

use coracle_testkit::{Cluster, Host};

#[track_caller]
fn assert_says(output: &str, lines: &[&str]) {
    let words = output.split_whitespace().collect::<Vec<_>>().join(" ");
    lines.iter().for_each(|line| assert!(words.contains(line), "{line:?} is not in:\n{output}"));
}

#[test]
fn doctor_passes_a_fit_machine_and_changes_nothing() {
    let host = Host::sealed();
    let look = "ip -o link | cut -d: -f2; nft list ruleset; ls -A";
    let before = host.sh(look);
    let fine =
        ["kernel", "privileges", "storage", "network", "API port", "web ports", "ranges"].map(|it| format!("ok {it}"));
    assert_says(&host.sh("coracle doctor"), &fine.each_ref().map(String::as_str));
    assert_eq!(host.sh(look), before);
    let cluster = Cluster::start_on(host.for_user(), &[]);
    assert_says(&cluster.sh("coracle doctor --data-dir data"), &["ok user ids 65536", "ok ports held by this cluster"]);
}

#[test]
fn doctor_gives_the_fix_for_each_lack() {
    let host = Host::sealed();
    let _taken = ["127.0.0.1:7443", "127.0.0.1:443"].map(|address| TcpListener::bind(address).unwrap());
    let ran = host.run("coracle doctor --port 7443 --pod-cidr 10.200.0.0/16");
    assert_eq!(ran.code, 1);
    assert_says(
        &ran.stdout,
        &["FAIL API port port 7443", "with --port", "warn web ports port 443", "FAIL ranges", "with --pod-cidr"],
    );

    let forbidden = "unshare -Ur sh -c 'echo 1 >/proc/sys/user/max_user_namespaces; unshare --map-user=1 --map-group=1 $CORACLE doctor'";
    assert_says(&host.run(forbidden).stdout, &["FAIL privileges", "Fix: sudo sysctl user.max_user_namespaces"]);
    let read_only = "unshare -m sh -c 'findmnt -rn -t cgroup,cgroup2 -o TARGET | xargs -n1 mount -o remount,bind,ro; $CORACLE doctor'";
    assert_says(&host.run(read_only).stdout, &["FAIL cgroups", "Fix: /sys/fs/cgroup must be writable"]);

    let host = host.for_user();
    host.sh("echo other:100000:65536 >/run/subids; mount --bind /dev/null $(command -v pasta)");
    let fixes = [
        "usermod --add-subuids 165536-231071 --add-subgids 165536-231071 tester",
        "pasta is missing",
        "apt install passt",
    ];
    assert_says(&host.sh("coracle doctor"), &fixes);
}
