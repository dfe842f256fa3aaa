//! Restarts, `down`, `image` and the demo without root.

use coracle_testkit::{Host, Signal};

use crate::{run_web, start};

/// The real user ids of the supervisor's children and grandchildren.
const CONTAINERS: &str =
    "supervisor=$(cat supervisor); ps -o uid= --ppid $supervisor,$(pgrep -d, -P $supervisor) | sort -nu | xargs";
const FIND_SUPERVISOR: &str = r#"pgrep -fx "coracle-supervisor $(realpath data)" >supervisor"#;
const IDENTITY: &str = "get pod web -o jsonpath='{.status.podIP} {..containerID} {..restartCount}'";

#[test]
fn pods_outlive_the_daemon_but_not_the_supervisor_or_down() {
    let (mut cluster, _registry) = start();
    let served = format!("curl -sm5 localhost:{}", run_web(&cluster));
    cluster.sh(FIND_SUPERVISOR);
    // The user, nginx's workers, and the process that holds the pod's PID namespace.
    assert_eq!(cluster.sh(CONTAINERS), format!("{} 100100 165534", Host::USER_ID));
    let before = cluster.kubectl(IDENTITY);
    for signal in [Signal::KILL, Signal::TERM] {
        cluster.stop(signal);
        cluster.up();
        cluster.wait_for(&served, "served");
        assert_eq!(cluster.kubectl("exec web -- wget -qO- web"), "served");
        assert_eq!(cluster.kubectl(IDENTITY), before);
    }

    let ways: [fn(&mut coracle_testkit::Cluster); 3] = [
        |cluster| _ = cluster.sh("kill -9 $(cat supervisor)"),
        |cluster| {
            cluster.down();
            cluster.up();
        },
        |cluster| {
            cluster.stop(Signal::INT);
            cluster.up();
        },
    ];
    for (restarts, end) in (1..).zip(ways) {
        let processes = cluster.sh(&format!("{FIND_SUPERVISOR}; pgrep -d, -P $(cat supervisor)"));
        end(&mut cluster);
        cluster.wait_for(&format!("ps -o pid= -p {processes} --ppid {processes} || true"), "");
        cluster.wait_for_field("pod web", "{..restartCount} {..ready}", &format!("{restarts} true"));
        cluster.wait_for(&served, "served");
    }

    cluster.sh("skopeo copy -q --src-tls-verify=false docker://localhost:5000/web:1 docker-archive:web.tar:mine:1
        coracle image import --data-dir data <web.tar");
    cluster.kubectl("run mine --image=mine:1");
    cluster.wait_for("kubectl exec mine -- wget -qO- localhost", "served");
    cluster.down();
    let left = cluster.sh("coracle image remove --data-dir data mine:1 localhost:5000/web:1
        coracle image list --data-dir data | wc -l; ls data/images/layers
        coracle image import --data-dir data <web.tar >/dev/null; coracle down --purge --data-dir data; ls -d data* || true");
    assert_eq!(left, "1");
}

#[test]
fn the_demo_serves_a_request_and_leaves_nothing() {
    let host = Host::sealed().for_user();
    let output = host.sh("TMPDIR=$PWD coracle demo");
    assert!(output.contains("Hello from hello-") && output.contains("probably means 64Mi"), "{output}");
    assert_eq!(host.sh("ls -A"), "");
}
