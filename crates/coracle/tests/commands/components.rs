//! `--disable` leaves room for upstream's programs. `cargo xtask components` runs those themselves.

use coracle_testkit::{Cluster, Host, Registry};

#[test]
fn the_controllers_and_the_node_are_turned_off_by_one_name_each() {
    let cluster = Cluster::start(&["--disable=controllers,node"]);
    let checks = cluster.kubectl("get --raw '/readyz?verbose'");
    let is_off = |name| checks.lines().find(|line| line.contains(&format!("]{name} "))).unwrap().contains("disabled");
    let names = ["deployment", "garbagecollector", "csrsigning", "scheduler", "local-storage"];
    assert_eq!(names.map(is_off), [true, true, true, false, false], "{checks}");
    assert_eq!(cluster.kubectl("get nodes,serviceaccounts -o name"), "");

    cluster.sh("coracle kubeconfig --data-dir data --user system:kube-scheduler >scheduler");
    let may = |what| cluster.run(&format!("kubectl --kubeconfig scheduler auth can-i {what}")).stdout;
    assert_eq!(["update leases/kube-scheduler -n kube-system", "get secrets"].map(may), ["yes", "no"]);
}

#[test]
fn pods_reach_services_through_a_proxy_on_the_host() {
    let host = Host::sealed();
    let _registry = Registry::start(&host);
    let cluster = Cluster::start_on(host, &["--disable=service-proxy"]);
    cluster.kubectl("run server --image=coracle.local/hello");
    cluster.kubectl("run client --image=localhost:5000/busybox:1 -- sleep 600");
    cluster.wait("--for=condition=Ready pod/server pod/client");
    let server = cluster.kubectl("get pod server -o jsonpath={.status.podIP}");
    let chain = "type nat hook prerouting priority dstnat";
    cluster.sh(&format!("nft 'table ip proxy {{ chain services {{ {chain}; ip daddr 10.96.0.50 tcp dport 80 dnat to {server}:8080; }}; }}'"));
    cluster.wait_until("kubectl exec client -- timeout 2 wget -qO- 10.96.0.50", |answer| answer.contains("server"));
}
