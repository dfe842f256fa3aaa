//! Clusters of several machines, on hosts made of namespaces, and the CNI plug-ins.

mod cni;
mod failures;
mod joining;
mod traffic;

use coracle_testkit::{Cluster, Registry, Switch};
use serde_json::{Value, json};

const NGINX: &str = "localhost:5000/nginx:1.27";

/// A server `a` with a node of its own, and a worker `b`. Fields are dropped in this order.
struct Pair {
    worker: Cluster,
    server: Cluster,
    _registries: [Registry; 2],
    switch: Switch,
}

impl Pair {
    fn start(server_flags: &[&str]) -> Self {
        let switch = Switch::sealed();
        let hosts = ["a", "b"].map(|name| switch.host(name));
        let registries = hosts.each_ref().map(Registry::start);
        let [a, b] = hosts;
        let server = Cluster::start_on(a, &[&["--host-network"], server_flags].concat());
        Self { worker: Cluster::join(b, &server, &[]), server, _registries: registries, switch }
    }
}

/// An nginx with the label `app=NAME`, which answers with its name.
fn pod(name: &str, node: &str) -> Value {
    let container = json!({"name": "web", "image": NGINX, "ports": [{"name": "http", "containerPort": 80}]});
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}},
        "spec": {"nodeSelector": {"kubernetes.io/hostname": node}, "containers": [container]},
    })
}

/// Returns its address.
fn run(cluster: &Cluster, pod: &Value) -> String {
    let name = pod["metadata"]["name"].as_str().expect("a name");
    cluster.apply(&pod.to_string());
    cluster.wait(&format!("--for=condition=Ready pod/{name}"));
    cluster.kubectl(&format!("get pod {name} -o jsonpath={{.status.podIP}}"))
}

/// A command that prints the name of whoever answers the pod `from`, or `nobody`.
fn fetch_in(from: &str, address: &str) -> String {
    format!("kubectl exec {from} -- timeout 1 wget -qO- http://{address} || echo nobody")
}

/// The same for a host.
fn fetch(address: &str) -> String {
    format!("curl -sfm1 http://{address} || echo nobody")
}
