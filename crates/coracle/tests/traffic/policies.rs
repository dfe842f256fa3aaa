//! NetworkPolicies, between pods on one node and with the outside.

use std::net::TcpStream;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use coracle_testkit::{Cluster, Host, Signal, eventually, patience, until};
use serde_json::{Value, json};

use crate::echo;
use crate::objects::{apply, pod, service, start};
use crate::place::{OUTSIDE, Place, SILENCE, address};

pub fn policy(name: &str, app: &str, mut spec: Value) -> Value {
    spec["podSelector"] = pods(app);
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": spec})
}

fn pods(app: &str) -> Value {
    json!({"matchLabels": {"app": app}})
}

#[test]
fn ingress_is_allowed_by_pod_namespace_and_port() {
    let mut cluster = Cluster::start(&[]);
    cluster.kubectl("create namespace other");
    cluster.wait_for("kubectl get serviceaccounts -n other -o name", "serviceaccount/default");
    let mut foreign = pod("foreign", "friend");
    foreign["metadata"]["namespace"] = json!("other");
    let [server, friend, stranger, foreign] =
        start(&cluster, [pod("server", "server"), pod("friend", "friend"), pod("stranger", "stranger"), foreign]);
    let rules = json!([
        {"from": [{"podSelector": pods("friend")}], "ports": [{"port": "echo"}]},
        {"from": [{"namespaceSelector": {"matchLabels": {"team": "a"}}}], "ports": [{"port": 7001, "endPort": 7002}]},
    ]);
    let guard = policy("guard", "server", json!({"ingress": rules}));
    apply(&cluster, &[guard, service("server", "server", json!({"clusterIP": "10.96.0.20"}))]);

    stranger.is_dropped(&server.port(7000));
    friend.reaches(&server.port(7000));
    friend.reaches("10.96.0.20:80");
    stranger.is_dropped("10.96.0.20:80");
    friend.is_dropped(&server.port(7001));
    assert!(friend.flow(&server.port(7000)).try_ask().is_err());
    foreign.is_dropped(&server.port(7000));
    foreign.is_dropped(&server.port(7001));
    Place::host().ask(&server.port(7001));
    server.ask(&stranger.port(7000));
    server.ask("10.96.0.20:80");

    cluster.kubectl("label namespace other team=a");
    foreign.reaches(&server.port(7001));
    foreign.reaches(&server.port(7002));
    foreign.is_dropped(&server.port(7000));
    cluster.sh("kubectl label pod friend app=former --overwrite; kubectl label pod stranger app=friend --overwrite");
    stranger.reaches(&server.port(7000));
    friend.is_dropped(&server.port(7000));

    cluster.stop(Signal::KILL);
    assert!(friend.connect(&server.port(7000), SILENCE).is_err());
    cluster.up();
    assert!(friend.connect(&server.port(7000), SILENCE).is_err());
    stranger.ask(&server.port(7000));

    cluster.kubectl("delete networkpolicy guard");
    friend.reaches(&server.port(7001));
}

#[test]
fn egress_is_allowed_by_block_and_to_the_built_in_dns() {
    let host = Host::sealed();
    let outside = Place::outside(&host);
    host.sh("for last in 1 9; do ip -n outside addr add 192.0.2.$last/32 dev lo; done");
    let _servers = echo::serve(&outside, "outside");
    let cluster = Cluster::start_on(host, &[]);
    let [client, server] = start(&cluster, [pod("client", "client"), pod("server", "server")]);
    let egress = |rules| policy("guard", "client", json!({"policyTypes": ["Egress"], "egress": rules}));
    apply(&cluster, &[service("server", "server", json!({"clusterIP": "10.96.0.20"})), egress(json!([]))]);
    client.is_dropped(&server.port(7000));
    for address in ["192.0.2.1:7000", "10.96.0.10:53", "10.96.0.1:443"] {
        client.is_dropped(address);
    }
    server.ask(&client.port(7000));

    let system = json!({"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}});
    let dns = json!({"namespaceSelector": system, "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}});
    let rules = json!([
        {"to": [{"ipBlock": {"cidr": "192.0.2.0/24", "except": ["192.0.2.8/29"]}}, {"podSelector": pods("server")}]},
        {"to": [dns], "ports": [{"port": 53, "protocol": "UDP"}]},
    ]);
    apply(&cluster, &[egress(rules)]);
    client.reaches("192.0.2.1:7000");
    client.reaches("10.96.0.20:80");
    client.is_dropped("192.0.2.9:7000");
    client.is_dropped(&format!("{OUTSIDE}:7000"));
    let dig = format!("{} dig @10.96.0.10 +short server.default.svc.cluster.local", client.prefix());
    cluster.wait_for(&dig, "10.96.0.20");
}

#[test]
fn a_new_pod_is_never_reachable_before_its_policy() {
    let cluster = Cluster::start(&[]);
    let [client] = start(&cluster, [pod("client", "client")]);
    apply(&cluster, &[policy("closed", "new", json!({"policyTypes": ["Ingress"]}))]);
    // Addresses are handed out in turn, and the pod's own server listens on 8080 as soon as it starts.
    let (target, is_done) = ("10.244.0.5:8080", AtomicBool::new(false));
    let knock = || {
        let deadline = Instant::now() + patience();
        while !is_done.load(Relaxed) && Instant::now() < deadline {
            assert!(TcpStream::connect_timeout(&address(target), Duration::from_millis(1)).is_err());
            std::thread::sleep(Duration::from_millis(1));
        }
    };
    let [new] = std::thread::scope(|scope| {
        scope.spawn(|| client.inside(knock));
        let new = start(&cluster, [pod("new", "new")]);
        until("the pod's server", || Place::host().connect(target, SILENCE).is_ok());
        is_done.store(true, Relaxed);
        new
    });
    assert_eq!(new.port(8080), target);
    cluster.kubectl("delete networkpolicy closed");
    eventually("the open pod", || client.connect(target, SILENCE).map_err(|error| error.to_string()));
}
