//! The supervisor: what outlives the daemon, and what is left after each way of ending.

use std::path::Path;

use coracle_testkit::{Cluster, Host, Registry, Signal};
use serde_json::json;

use crate::pods::{Pod, create, expect_logs, expect_warnings};

const SUPERVISOR: &str = r#"pgrep -fx "coracle-supervisor $(realpath data)""#;
const CGROUP: &str = "jq -r .pids data/runtime/cgroup.json";

fn restarts(cluster: &Cluster, pod: &str, count: u32) {
    let status = "{.status.containerStatuses[0].restartCount} {.status.containerStatuses[0].ready}";
    cluster.wait_for_field(&format!("pod {pod}"), status, &format!("{count} true"));
}

#[test]
fn containers_outlive_the_daemon_and_a_killed_supervisor_leaves_nothing() {
    let mut cluster = Cluster::start(&["--crash-backoff-first=10ms"]);
    let _registry = Registry::start(&cluster);
    let signals = cluster.sh("mkdir signals; realpath signals");
    let waits = Pod::busybox("waits", "echo before; until [ -e /signals/go ]; do sleep 0.1; done; echo after; exit 7")
        .spec("volumes", json!([{"name": "signals", "hostPath": {"path": signals}}]))
        .container("volumeMounts", json!([{"name": "signals", "mountPath": "/signals"}]));
    let stays = Pod::of("stays", "coracle.local/hello").spec("restartPolicy", json!("Always"));
    create(&cluster, [&waits, &stays.spec("shareProcessNamespace", json!(true))]);
    cluster.wait_for("kubectl logs waits", "before");
    restarts(&cluster, "stays", 0);
    let cgroup = cluster.sh(CGROUP);
    let processes = format!("find {cgroup} -name cgroup.procs -exec cat {{}} + | wc -l");

    cluster.stop(Signal::KILL);
    cluster.sh("touch signals/go");
    cluster.wait_for(&processes, "2");
    cluster.up();
    cluster.wait_for_field("pod waits", "{.status.containerStatuses[0].state.terminated.exitCode}", "7");
    assert_eq!(cluster.kubectl("logs waits"), "before\nafter");
    restarts(&cluster, "stays", 0);

    cluster.sh(&format!("kill -9 $({SUPERVISOR})"));
    restarts(&cluster, "stays", 1);
    cluster.wait_for(&processes, "2");

    cluster.stop(Signal::KILL);
    cluster.sh(&format!("kill -9 $({SUPERVISOR})"));
    cluster.up();
    restarts(&cluster, "stays", 2);
    cluster.wait_for(&processes, "2");
    assert_eq!(cluster.kubectl("logs waits"), "before\nafter");

    cluster.stop(Signal::KILL);
    cluster.sh(&format!("kill -9 $({SUPERVISOR})"));
    let cgroups = cluster.sh(r#"jq -r '.. | strings | select(test("/coracle-[^/]*$"))' data/runtime/cgroup.json"#);
    let exist = || cgroups.lines().map(|folder| Path::new(folder).exists()).collect::<Vec<_>>();
    assert!(exist().len() >= 4 && !exist().contains(&false), "{cgroups}");
    cluster.down();
    assert!(!exist().contains(&true) && !cluster.data_dir().join("runtime").exists());
}

#[test]
fn a_container_that_cannot_start_says_why() {
    let cluster = Cluster::start(&[]);
    let _registry = Registry::start(&cluster);
    let runs = |name, command: &str| Pod::busybox(name, "").container("command", json!([command]));
    let tiny = Pod::busybox("tiny", "true").container("resources", json!({"limits": {"memory": "128m"}}));
    expect_warnings(
        &cluster,
        &[
            (runs("no-file", "/absent"), r#"exec: "/absent": stat /absent: no such file or directory"#),
            (runs("no-command", "absent"), "executable file not found in $PATH"),
            (runs("no-program", "/etc/group"), "exec format error"),
            (tiny, "too small to start"),
        ],
    );
    expect_logs(&cluster, &[(Pod::busybox("unharmed", "echo fine"), "fine")]);
}

#[test]
fn a_missing_privilege_or_an_unfit_folder_gets_one_line() {
    let host = Host::sealed();
    host.sh("mkdir lower upper work merged; mount -t overlay -o volatile,lowerdir=lower,upperdir=upper,workdir=work overlay merged");
    for (script, advice) in [
        (r#"setpriv --bounding-set=-sys_admin "$CORACLE" up --data-dir data"#, "run as root"),
        ("coracle up --data-dir merged/data", "choose a --data-dir on a local disk"),
    ] {
        let error = host.run(script).failed();
        assert!(error.contains(advice) && error.lines().count() == 1, "{error}");
    }
    host.sh("umount merged");
}
