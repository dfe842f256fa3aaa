//! The pods and Services that these tests are made of.

use std::ops::Deref;

use coracle_testkit::Cluster;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::echo;
use crate::place::Place;

pub const IMAGE: &str = "coracle.local/hello";
pub const NODE: &str = "10.244.0.1";

/// A running pod, with the echo servers beside its own.
pub struct Pod {
    pub ip: String,
    place: Place,
    _servers: Runtime,
}

impl Deref for Pod {
    type Target = Place;

    fn deref(&self) -> &Place {
        &self.place
    }
}

impl Pod {
    pub fn port(&self, port: u16) -> String {
        format!("{}:{port}", self.ip)
    }
}

pub fn pod(name: &str, app: &str) -> Value {
    let ports = json!([
        {"name": "echo", "containerPort": 7000},
        {"name": "echo-udp", "containerPort": 7000, "protocol": "UDP"},
    ]);
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "labels": {"app": app}},
        "spec": {"containers": [{"name": "main", "image": IMAGE, "ports": ports}]},
    })
}

/// A Service of port 80 over TCP and UDP for the pods of `app`, which `spec` adds to.
pub fn service(name: &str, app: &str, spec: Value) -> Value {
    let ports = json!([
        {"name": "tcp", "port": 80, "targetPort": "echo"},
        {"name": "udp", "port": 80, "targetPort": "echo-udp", "protocol": "UDP"},
    ]);
    let mut all = json!({"selector": {"app": app}, "ports": ports});
    spec.as_object().expect("an object").iter().for_each(|(field, value)| all[field] = value.clone());
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": all})
}

pub fn slice(service: &str, endpoints: Value) -> Value {
    json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
        "metadata": {"name": service, "labels": {"kubernetes.io/service-name": service}},
        "addressType": "IPv4",
        "ports": [{"name": "tcp", "port": 7000}, {"name": "udp", "port": 7000, "protocol": "UDP"}],
        "endpoints": endpoints,
    })
}

pub fn apply(cluster: &Cluster, objects: &[Value]) {
    cluster.apply(&objects.iter().map(Value::to_string).collect::<Vec<_>>().join("\n"));
}

pub fn start<const N: usize>(cluster: &Cluster, mut pods: [Value; N]) -> [Pod; N] {
    // A variable tells each pod's process from all others on the machine.
    let mark = |pod: &Value| format!("{}/{}", cluster.folder().display(), name(pod));
    for pod in &mut pods {
        pod["spec"]["containers"][0]["env"] = json!([{"name": "MARK", "value": mark(pod)}]);
    }
    apply(cluster, &pods);
    let all = coracle_testkit::eventually("the pods", || {
        let all = cluster.get("pods -A")["items"].take().as_array().cloned().unwrap_or_default();
        let is_running =
            |pod: &Value| all.iter().any(|own| name(own) == name(pod) && own["status"]["phase"] == "Running");
        if pods.iter().all(is_running) { Ok(all) } else { Err("some are not running".into()) }
    });
    pods.map(|pod| {
        let search = format!("grep -slzxF 'MARK={}' /proc/[0-9]*/environ | head -n 1 || true", mark(&pod));
        let place = Place::at(&cluster.wait_until(&search, |found| !found.is_empty()).replace("environ", "ns/net"));
        let running = all.iter().find(|own| name(own) == name(&pod)).expect("the pod");
        let ip = running["status"]["podIP"].as_str().expect("an address").into();
        Pod { ip, _servers: echo::serve(&place, name(&pod)), place }
    })
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().expect("a name")
}

/// Waits for a warning about the named object whose message contains `text`.
#[track_caller]
pub fn warns(cluster: &Cluster, object: &str, reason: &str, text: &str) {
    let selector = format!("involvedObject.name={object},reason={reason},type=Warning");
    let list = format!("kubectl get events --field-selector {selector} -o jsonpath='{{.items[*].message}}'");
    cluster.wait_until(&list, |messages| messages.contains(text));
}

#[track_caller]
pub fn balancer_address(cluster: &Cluster, object: &str) -> String {
    let get = format!("kubectl get {object} -o jsonpath='{{.status.loadBalancer.ingress[0].ip}}'");
    cluster.wait_until(&get, |address| !address.is_empty())
}

/// A Deployment `web` of the built-in server, which answers HTTP on port 8080 and drains before it stops.
pub fn deployment() -> Value {
    let container = json!({
        "name": "main", "image": IMAGE,
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}},
        "lifecycle": {"preStop": {"sleep": {"seconds": 3}}},
    });
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": {"app": "web"}},
            "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
            "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}},
        },
    })
}

/// Goes before a command, to run it in the cluster's namespace, which the supervisor holds.
pub fn router(cluster: &Cluster) -> String {
    let mounts = std::fs::read_to_string(format!("/proc/{}/mounts", cluster.pid())).expect("the daemon's mounts");
    let file = mounts.split(' ').find(|word| word.ends_with("/live/network")).expect("the cluster's namespace");
    format!("nsenter --net=/proc/{}/root{file}", cluster.pid())
}
