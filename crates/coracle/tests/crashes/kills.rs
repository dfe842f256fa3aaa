//! `kill -9` at any moment.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::{Duration, Instant};

use coracle_client::{Https, Kubeconfig};
use coracle_testkit::{Cluster, Host, Signal, binary};

use crate::load::Load;
use crate::{IDENTITY, SUPERVISOR, with_web};

const KILLS: usize = 100;
const FLAGS: &[&str] = &["--port=0"];
const FIRST_STARTS: u32 = 12;
const HOST_STATE: &str = "ip -o link | cut -d: -f2; ip -4 route show table all; nft list ruleset";

/// The cluster's links, routes, addresses in rules, mounts, cgroups, folders and processes.
fn traces() -> String {
    format!(
        r#"supervisor={SUPERVISOR}
        nsenter -t $supervisor -m nsenter --net=$PWD/data/runtime/live/network \
            sh -c 'ip -o link | cut -d: -f2; ip route; nft list set coracle-router hairpins'
        cut -d' ' -f5 /proc/$supervisor/mountinfo | grep $PWD/data | sort
        find $(jq -r '.pids, .memory' data/runtime/cgroup.json) -type d | sort
        cd /proc/$supervisor/root$PWD/data
        ls -A . runtime/{{live,sandboxes,containers}} node/{{disk,memory}} images/leases
        ls images/layers | grep -c - || true
        pgrep -P $supervisor"#
    )
}

fn up_to(longest: Duration) -> Duration {
    longest.mul_f64(fastrand::f64())
}

fn kill_while_starting(host: &Host, flags: &[&str], after: Duration) {
    let mut daemon = host.command(binary());
    daemon.arg("up").arg("--data-dir").arg(host.data_dir()).args(flags).stdout(Stdio::null());
    let mut daemon = daemon.spawn().expect("starting the daemon");
    sleep(after);
    daemon.kill().expect("killing it");
    assert_eq!(daemon.wait().expect("reaping it").code(), None, "it ended by itself");
}

/// One in three falls while the daemon starts.
fn kill_often(cluster: &mut Cluster) {
    let mut start_takes = Duration::ZERO;
    cluster.stop(Signal::KILL);
    for kill in 1..KILLS {
        if kill % 3 == 0 {
            kill_while_starting(cluster, FLAGS, up_to(start_takes));
            continue;
        }
        let began = Instant::now();
        cluster.up();
        start_takes = began.elapsed();
        sleep(up_to(start_takes.min(Duration::from_millis(400))));
        cluster.stop(Signal::KILL);
    }
    cluster.up();
}

/// Ends the load even if the test fails.
struct Ending<'a>(&'a Load);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::Relaxed);
    }
}

#[test]
fn a_hundred_kills_under_load_lose_nothing_and_leak_nothing() {
    let (mut cluster, _registry, service) = with_web(Host::sealed(), FLAGS);
    let runs = cluster.write("runs", "").display().to_string();
    let (web, before) = (cluster.kubectl(IDENTITY), cluster.sh(&traces()));
    let access = Kubeconfig::load(Some(&cluster.kubeconfig())).unwrap().access(None, None, None).unwrap();
    let load = Load { client: Https::new(&access).unwrap().client(), is_over: false.into() };

    let ((first, second, succeeded), answered) = std::thread::scope(|scope| {
        let clients = scope.spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async { tokio::join!(load.write("first"), load.write("second"), load.churn(&runs)) })
        });
        let requests = scope.spawn(|| load.ask(format!("{service}:80").parse().unwrap()));
        let ending = Ending(&load);
        kill_often(&mut cluster);
        drop(ending);
        (clients.join().unwrap(), requests.join().unwrap().expect("the Service answers throughout"))
    });
    eprintln!("{} writes, {succeeded} pods and {answered} requests", first.len() + second.len());
    assert!(!first.is_empty() && succeeded > 0 && answered > 0);

    let stored = cluster.kubectl(
        r#"get configmaps -o jsonpath='{range .items[*]}{.data.name} {.metadata.resourceVersion}{"\n"}{end}'"#,
    );
    let stored: BTreeMap<_, _> = stored.lines().filter_map(|line| line.split_once(' ')).collect();
    for acknowledged in [first, second] {
        assert!(acknowledged.is_sorted_by(|earlier, later| earlier.1 < later.1), "a revision went back");
        for (name, revision) in acknowledged {
            assert_eq!(stored.get(name.as_str()), Some(&revision.to_string().as_str()), "{name}");
        }
    }
    cluster.kubectl("delete pods -l churn");
    cluster.wait_for(&traces(), &before);
    assert_eq!(cluster.sh("sort runs | uniq -d"), "", "these ran twice");
    assert_eq!(cluster.kubectl(IDENTITY), web);
    cluster.wait_for("curl -sm5 localhost:8000", "web");
}

#[test]
fn a_kill_in_the_very_first_start_is_mended_by_up_or_down() {
    let host = Host::sealed();
    let before = host.sh(HOST_STATE);
    let began = Instant::now();
    let mut cluster = Cluster::start_on(host, &[]);
    let start_takes = began.elapsed();
    let cgroup = cluster.sh("jq -r .pids data/runtime/cgroup.json");
    let any_cgroup = format!("{}-*", cgroup.rsplitn(3, '-').last().unwrap());
    let left = format!("{HOST_STATE}; ls -d {any_cgroup} || true; echo {SUPERVISOR}; ls -A data/* || true");
    for round in 0..FIRST_STARTS {
        cluster.sh("coracle down --purge --data-dir data");
        cluster.stop(Signal::KILL);
        cluster.wait_for(&left, &before);

        // The host is changed early on.
        let share = ((f64::from(round) + fastrand::f64()) / f64::from(FIRST_STARTS)).powi(2);
        kill_while_starting(&cluster, &[], start_takes.mul_f64(share));
        if round % 3 == 2 {
            cluster.sh("coracle down --purge --data-dir data");
            cluster.wait_for(&left, &before);
        }
        cluster.up();
        assert_eq!(cluster.sh("curl -sk https://10.96.0.1/readyz --retry 30 --retry-all-errors --retry-delay 1"), "ok");
        assert_eq!(cluster.sh(&format!("echo {SUPERVISOR} | wc -w")), "1");
    }
}
