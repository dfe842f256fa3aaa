//! A worker that is cut off, one whose Node is deleted, and one whose server goes.

use coracle_testkit::{Cluster, Etcd, Registry, Signal, Switch};
use serde_json::json;

use crate::{NGINX, Pair, fetch, fetch_in, pod, run};

const READY: &str = r#"{.status.conditions[?(@.type=="Ready")].status}"#;

#[test]
fn a_node_that_is_cut_off_loses_its_pods_and_rejoins() {
    let flags = ["--node-monitor-grace-period=14s", "--default-unreachable-toleration-seconds=0"];
    let Pair { server, worker, switch, .. } = &Pair::start(&flags);
    server.sh(&format!("kubectl cordon a; kubectl create deployment web --image {NGINX}"));
    server.wait_for_field("pods", "{.items[*].spec.nodeName} {.items[*].status.phase}", "b Running");
    server.kubectl("uncordon a");
    let stranded = server.kubectl("get pods -o jsonpath={..podIP}");

    switch.cut(worker);
    server.wait_for_field("node b", READY, "Unknown");
    let on_a = "pods --field-selector spec.nodeName=a";
    server.wait_until(&format!("kubectl get {on_a}"), |pods| pods.contains("Running"));
    worker.wait_until(&fetch(&stranded), |name| name.starts_with("web-"));

    switch.heal();
    server.wait_for_field("node b", READY, "True");
    server.wait_for_field("pods", "{.items[*].spec.nodeName}", "a");
    worker.wait_for(&fetch(&stranded), "nobody");
    let mut later = pod("later", "b");
    later["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    server.wait_for(&fetch(&run(server, &later)), "later");

    let uid = server.kubectl("get node b -o jsonpath={.metadata.uid}");
    server.kubectl("delete node b --wait=false");
    server.wait_until("kubectl get node b -o jsonpath='{.spec.podCIDR} {.metadata.uid}'", |now| {
        now.starts_with("10.244.1.0/24") && !now.ends_with(&uid)
    });
    server.wait_for(&fetch(&run(server, &pod("last", "b"))), "last");
}

#[test]
fn a_worker_moves_to_another_server_and_remembers_it() {
    let switch = Switch::sealed();
    let etcd = Etcd::start(&switch, &[]);
    let (store, [first, second, host]) =
        (format!("--etcd={}", etcd.url), ["s1", "s2", "b"].map(|name| switch.host(name)));
    let _registry = Registry::start(&host);
    let mut first = Cluster::start_on(first, &["--host-network", "--no-local-node", &store]);
    let key = format!("--cluster-key-file={}", first.data_dir().join("pki/cluster.key").display());
    let mut worker = Cluster::join(host, &first, &[]);
    let second = Cluster::start_on(second, &["--host-network", "--no-local-node", &store, &key]);
    worker.wait_until("jq .servers data/pki/worker.json", |servers| servers.contains(&second.url()));

    first.stop(Signal::TERM);
    run(&second, &pod("before", "b"));
    worker.restart();
    run(&second, &pod("after", "b"));
    second.kubectl("expose pod before");
    second.wait_for(&fetch_in("after", "before"), "before");
}
