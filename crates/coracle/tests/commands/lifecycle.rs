//! Starting and stopping a cluster.

use std::net::TcpListener;

use coracle_testkit::{Cluster, Host, Signal, Switch};

pub const HOST_STATE: &str =
    "ip -o link | cut -d: -f2; ip route show table all | grep -v -e ^local -e fe80 -e ^multicast; nft list ruleset";

const PROCESSES: &str = "grep -ls MARK=$PWD /proc/[0-9]*/environ || true";

#[track_caller]
fn assert_one_line(error: &str, says: &[&str]) {
    assert_eq!(error.lines().count(), 1, "{error}");
    assert!(says.iter().all(|words| error.contains(words)), "{error}");
}

/// Runs a pod whose environment names the scratch folder, and returns the name of the cluster's cgroup.
fn run_hello(cluster: &Cluster) -> String {
    cluster.kubectl("run hello --image=coracle.local/hello --env=MARK=$PWD");
    cluster.wait("--for=condition=Ready pod/hello");
    cluster.sh(&format!("grep -om1 'coracle-[0-9a-f-]*' $(dirname $({PROCESSES}))/cgroup"))
}

/// The pod's processes, and the cluster's cgroups and mounts.
fn traces(host: &Host, cgroup: &str) -> String {
    host.sh(&format!(
        "{PROCESSES}; find /sys/fs/cgroup -name {cgroup} 2>/dev/null || true; grep $PWD/data /proc/self/mounts || true"
    ))
}

#[test]
fn the_kubeconfig_appears_private_and_only_when_the_cluster_is_ready() {
    let cluster = Cluster::start(&[]);
    assert_eq!(cluster.sh("stat -c %a $KUBECONFIG"), "600");
    assert_eq!(cluster.kubectl("get nodes --no-headers | awk '{print $1, $2}'"), "testhost Ready");
    assert_eq!(cluster.kubectl("get serviceaccount default -o name"), "serviceaccount/default");
    assert_eq!(cluster.kubectl("auth whoami -o jsonpath={.status.userInfo.username}"), "kubernetes-admin");
    assert_eq!(cluster.kubectl("get --raw /readyz"), "ok");

    let anonymous =
        |path: &str| cluster.sh(&format!("curl -sk -o /dev/null -w '%{{http_code}}' https://127.0.0.1:6443{path}"));
    assert_eq!(["/version", "/livez", "/healthz"].map(anonymous), ["200"; 3]);
    assert!(["401", "403"].contains(&anonymous("/api/v1/pods").as_str()));
    let listening = cluster.sh("ss -Hltn sport = 6443 | awk '{print $4}' | sort | xargs");
    assert_eq!(listening, "10.244.0.1:6443 127.0.0.1:6443");
}

#[test]
fn a_second_start_keeps_the_data_the_credentials_and_the_address() {
    let mut cluster = Cluster::start(&["--api-only", "--port=0"]);
    cluster.kubectl("create configmap kept --from-literal=a=b");
    cluster.sh("cp $KUBECONFIG first");
    cluster.stop(Signal::KILL);
    cluster.sh("rm $KUBECONFIG; $CORACLE up --api-only --data-dir data &");
    cluster.wait_for("cmp first $KUBECONFIG", "");
    assert_eq!(cluster.kubectl("get configmap kept -o jsonpath={.data.a}"), "b");
}

#[test]
fn down_and_ctrl_c_leave_the_host_as_it_was_and_keep_the_data() {
    let host = Host::sealed();
    let before = host.sh(HOST_STATE);
    let mut cluster = Cluster::start_on(host, &[]);
    let cgroup = run_hello(&cluster);

    let kill_then_down = |cluster: &mut Cluster| {
        cluster.stop(Signal::KILL);
        cluster.down();
    };
    let ways: [fn(&mut Cluster); 3] = [Cluster::down, |cluster| cluster.stop(Signal::INT), kill_then_down];
    for stop in ways {
        assert_ne!(traces(&cluster, &cgroup), "");
        stop(&mut cluster);
        assert_eq!((cluster.sh(HOST_STATE), traces(&cluster, &cgroup)), (before.clone(), String::new()));
        cluster.up();
        cluster.wait_until("curl -sm1 $(kubectl get pod hello -o jsonpath={.status.podIP}):8080", |answer| {
            answer.contains("hello")
        });
    }

    cluster.sh("echo mine >data/notes; coracle down --data-dir data --purge");
    assert_eq!(cluster.sh("ls -A data"), "notes");
}

#[test]
fn a_busy_folder_or_port_or_a_missing_privilege_gets_one_line() {
    let cluster = Cluster::start(&["--api-only"]);
    assert_one_line(&cluster.run("coracle up --api-only --data-dir data").failed(), &["is in use", "coracle down"]);

    let _taken = TcpListener::bind("127.0.0.1:7443").unwrap();
    assert_one_line(&cluster.run("coracle up --data-dir other --port 7443").failed(), &["7443 is in use", "--port"]);

    let without_user_namespaces = "unshare -Ur sh -c 'echo 1 >/proc/sys/user/max_user_namespaces
        unshare --map-user=1 --map-group=1 $CORACLE up --data-dir theirs --port 0'";
    assert_one_line(&cluster.run(without_user_namespaces).failed(), &["user.max_user_namespaces", "root"]);
}

#[test]
fn a_worker_in_the_background_gives_up_on_a_server_that_is_away() {
    let switch = Switch::sealed();
    let mut server = Cluster::start_on(switch.host("a"), &["--host-network", "--no-local-node"]);
    let mut worker = Cluster::join(switch.host("b"), &server, &[]);
    worker.down();
    server.stop(Signal::TERM);
    assert_one_line(&worker.run("coracle join --detach --data-dir data").failed(), &["found no server", "--detach"]);
    assert!(worker.run("coracle status --data-dir data").stdout.contains("stopped"));
}

#[test]
fn a_folder_of_the_users_own_is_never_taken_over() {
    let host = Host::sealed();
    for names in ["images/photo", "runtime/main.rs", "settings.json", "kubeconfig", "lock", "pki/key store/cart"] {
        host.sh(&format!(
            "rm -rf project; echo mine >text; for name in {names}; do install -D text project/$name; done"
        ));
        assert_one_line(&host.run("coracle up --api-only --data-dir project").failed(), &["is not Coracle's"]);
        let left =
            host.sh("coracle down --purge --data-dir project; find project -type f -printf '%P\\n' | sort | xargs");
        assert_eq!(left, names);
    }
}

#[test]
fn a_failed_restore_never_lets_new_keys_serve_the_old_objects() {
    let mut cluster = Cluster::start(&["--api-only"]);
    cluster.sh("coracle run --api-only -- sh -ec 'kubectl create configmap theirs; $CORACLE snapshot save other'");
    cluster.sh("kubectl create configmap ours; cp data/pki/ca.key old.key");
    cluster.stop(Signal::TERM);
    let restore = "coracle snapshot restore --data-dir data --replace other";
    let look = "kubectl get configmap ours theirs --ignore-not-found -o name";

    // There is room for the keys, and not for the objects.
    assert!(cluster.run(&format!("trap '' XFSZ; ulimit -f 8; {restore}")).failed().contains("File too large"));
    cluster.sh("cmp old.key data/pki/ca.key");
    cluster.up();
    assert_eq!(cluster.sh(look), "configmap/ours");
    cluster.stop(Signal::TERM);

    // The last of the keys cannot be replaced.
    cluster.run(&format!("mkdir data/pki/cluster.key; {restore}")).failed();
    cluster.sh("rmdir data/pki/cluster.key");
    for command in ["up --api-only", "snapshot save mixed"] {
        assert_one_line(&cluster.run(&format!("coracle {command} --data-dir data")).failed(), &["did not finish"]);
    }
    cluster.sh(restore);
    cluster.up();
    assert_eq!(cluster.sh(look), "configmap/theirs");
}

#[test]
fn a_purge_spares_a_volume_that_was_left_mounted() {
    let mut cluster = Cluster::start(&["--api-only"]);
    cluster.down();
    cluster.sh("install -D /dev/null disk/precious; mkdir data/node/volume; mount --bind disk data/node/volume");
    assert_eq!(cluster.sh("coracle down --purge --data-dir data; ls disk; [ ! -e data ]"), "precious");
}

#[test]
fn the_data_folder_may_be_a_link_to_an_odd_name_in_memory() {
    let host = Host::sealed();
    host.sh("mkdir '/run/a b,c:d'; ln -s '/run/a b,c:d' data");
    let mut cluster = Cluster::start_on(host, &[]);
    for _ in 0..2 {
        run_hello(&cluster);
        cluster.down();
        assert_eq!(cluster.sh("coracle down --purge --data-dir data/; ls -A data/"), "");
        cluster.up();
    }
}

#[test]
fn the_demo_serves_a_request_and_leaves_nothing() {
    let host = Host::sealed();
    let look = format!("{HOST_STATE}; ls -A");
    let before = host.sh(&look);
    let output = host.sh("PATH= TMPDIR=$PWD coracle demo");
    for hop in ["api", "controller", "scheduler", "node", "readiness", "service", "request"] {
        assert!(output.contains(&format!(" ms  {hop} ")), "{output}");
    }
    assert!(output.contains("Hello from hello-"), "{output}");
    assert!(output.contains("probably means 64Mi; 3 old pods still answer"), "{output}");
    host.sh("TMPDIR=$PWD coracle demo | true");
    assert_eq!(host.sh(&look), before);
}
