//! Servers on one etcd are one cluster.

use std::collections::BTreeSet;

use coracle_testkit::{Cluster, Etcd, Host, Signal, Switch, until};
use serde_json::json;

use crate::{WIDGETS, key_flag, leader};

const CERTIFICATES: &str = r#"
new() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name \
    -keyout $name.key -out $name.crt "$@" 2>/dev/null; }
new ca; new stranger
leaf=(-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:false)
new etcd "${leaf[@]}" -addext subjectAltName=IP:10.200.0.2
new client "${leaf[@]}" -addext extendedKeyUsage=clientAuth
sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/' client.crt"#;

#[test]
fn etcd_is_reached_over_tls_and_holds_no_key_in_the_clear() {
    let host = Host::sealed();
    host.sh(CERTIFICATES);
    let serving = ["--cert-file", "etcd.crt", "--key-file", "etcd.key"];
    let etcd = Etcd::start(&host, &[&serving[..], &["--client-cert-auth", "--trusted-ca-file", "ca.crt"]].concat());
    let tls = ["--etcd-cafile=ca.crt", "--etcd-certfile=client.crt", "--etcd-keyfile=client.key"];
    let mut cluster = Cluster::start_on(host, &[&["--api-only", "--etcd", &etcd.url], &tls[..]].concat());
    cluster.kubectl("create configmap kept-in-etcd");
    cluster.restart_with(&["--api-only"]);
    cluster.kubectl("get configmap kept-in-etcd");
    cluster.sh("grep -rq kept-in-etcd etcd0.etcd");
    cluster.run(r#"grep -rqF -e "$(sed -n 2p data/pki/ca.key)" -e "$(cat data/pki/cluster.key)" etcd0.etcd"#).failed();

    let other = format!("coracle up --api-only --data-dir other --etcd {}", etcd.url);
    let trusted = tls.join(" ");
    cluster.sh("openssl rand -hex 32 >wrong; echo password >short");
    for (flags, words) in [
        (String::new(), "needs --etcd-cafile"),
        ("--etcd-cafile stranger.crt".into(), "invalid peer certificate"),
        (trusted.clone(), "copy pki/cluster.key"),
        (format!("{trusted} --cluster-key-file wrong"), "is not the key of the cluster"),
        (format!("{trusted} --cluster-key-file short"), "fewer than 32"),
        (
            format!("{trusted} --cluster-key-file data/pki/cluster.key --pod-cidr 10.9.0.0/16"),
            "--pod-cidr 10.244.0.0/16",
        ),
    ] {
        let refusal = cluster.run(&format!("{other} {flags}")).failed();
        assert!(refusal.contains(words), "{refusal}");
    }
    let with_node = format!("{} {trusted} --cluster-key-file data/pki/cluster.key", other.replace("--api-only", ""));
    assert!(cluster.run(&with_node).failed().contains("add --host-network"));
}

#[test]
fn servers_that_start_together_make_one_cluster() {
    let switch = Switch::sealed();
    let etcd = Etcd::start(&switch, &[]);
    let key = switch.write("key", "a key that the test has chosen for all servers\r\n");
    let flags = ["--api-only", "--etcd", &etcd.url, "--cluster-key-file", key.to_str().unwrap()];
    let servers = std::thread::scope(|scope| {
        let hosts = ["one", "two", "three"].map(|name| switch.host(name));
        hosts.map(|host| scope.spawn(|| Cluster::start_on(host, &flags))).map(|server| server.join().unwrap())
    });
    let trust = |server: &Cluster| server.sh("cat data/pki/{ca,front-proxy-ca}.crt; kubectl get --raw /openid/v1/jwks");
    assert_eq!(BTreeSet::from_iter(servers.iter().map(trust)).len(), 1);
}

#[test]
fn two_servers_share_kinds_addresses_quota_and_one_leader() {
    let switch = Switch::sealed();
    let etcd = Etcd::start(&switch, &[]);
    let flags = ["--no-local-node", "--etcd", &etcd.url, "--service-node-port-range=30000-30009"];
    let mut one = Cluster::start_on(switch.host("one"), &[&flags[..], &["--service-cidr=10.99.0.0/24"]].concat());
    let host = switch.host("two");
    let key = key_flag(&one, &host);
    let two = Cluster::start_on(host, &[&flags[..], &[&key]].concat());

    one.apply(WIDGETS);
    two.kubectl("get widgets");
    two.kubectl("delete crd --all");
    one.run("kubectl get --raw /apis/example.com/v1/widgets").failed();

    one.kubectl("create quota few --hard secrets=5");
    two.wait_for_field("quota few", "{.status.used.secrets}", "0");
    std::thread::scope(|scope| {
        for (name, server) in [("one", &one), ("two", &two)] {
            let items = (0..8).flat_map(|index| {
                let metadata = json!({"name": format!("{name}-{index}"), "labels": {"raced": "yes"}});
                let spec = json!({"type": "NodePort", "ports": [{"port": 80}]});
                let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec});
                [service, json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})]
            });
            let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)});
            scope.spawn(move || server.run_with_input("kubectl create -f -", &list.to_string()).failed());
        }
    });
    let services = two.get("services -l raced");
    let distinct = |pointer| {
        BTreeSet::from_iter(
            services["items"].as_array().unwrap().iter().map(|it| it.pointer(pointer).unwrap().to_string()),
        )
    };
    assert_eq!(["/metadata/name", "/spec/ports/0/nodePort", "/spec/clusterIP"].map(|it| distinct(it).len()), [10; 3]);
    assert!(distinct("/spec/clusterIP").iter().all(|address| address.contains("10.99.0.")));
    assert!((1..=5).contains(&one.kubectl("get secrets -l raced -o name").lines().count()));

    let leases = ["kube-controller-manager", "kube-scheduler"];
    until("leaders", || leases.iter().all(|lease| !leader(&two, lease).is_empty()));
    one.stop(Signal::TERM);
    until("the other server to lead", || leases.iter().all(|lease| leader(&two, lease) == "two"));
    two.kubectl("create deployment web --image nginx --replicas 2");
    two.wait_for(
        "kubectl get pods -o jsonpath='{.items[*].status.conditions[0].reason}'",
        "Unschedulable Unschedulable",
    );
}

#[test]
fn the_embedded_store_holds_no_election() {
    let cluster = Cluster::start(&["--no-local-node"]);
    assert_eq!(cluster.kubectl("get leases -A -o name"), "");
}

#[test]
fn the_largest_service_and_object_that_etcd_takes_can_be_deleted() {
    let host = Host::sealed();
    let etcd = Etcd::start(&host, &[]);
    let cluster = Cluster::start_on(host, &["--api-only", "--etcd", &etcd.url]);
    let service = |ports| format!("kubectl create service nodeport wide --tcp $(seq -s, {ports})");
    assert!(cluster.run(&service(121)).failed().contains("may have 120 node ports"));
    cluster.sh(&format!("{}; kubectl create serviceaccount default", service(120)));
    let pod = |kibibytes: usize| {
        let container = json!({"name": "a", "image": "a", "args": ["x".repeat(kibibytes << 10)]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "large"}, "spec": {"containers": [container]}});
        cluster.run_with_input("kubectl create -f -", &pod.to_string())
    };
    assert!(pod(1464).failed().contains("may not be more than"));
    pod(1461).succeeded();
    cluster.kubectl("delete service/wide pod/large");
}
