//! Traffic through Services.

use serde_json::{Value, json};

use super::traffic::node_address;
use crate::kit::{Read, Test};

cases![follows_pods, several_ports, two_protocols, node_port: AcrossNodes, type_changes, affinity, hand_written_slices];

/// Starts a client, and makes `<ip>` the Service's address and `<outside>` its first node port.
fn start(t: &Test, spec: &str) {
    t.running("client", "{}");
    addresses(t, &t.service("web", spec));
}

fn addresses(t: &Test, service: &Value) {
    t.set("ip", service.at("spec.clusterIP").text());
    t.set("outside", format!("{}:{}", node_address(&t.cluster.nodes[0]), service["spec"]["ports"][0]["nodePort"]));
}

fn backend(t: &Test, name: &str, container: &str) -> Value {
    t.running(name, &format!("{{containers: [{container}]}}"));
    t.patch(&format!("pods/{name}"), "{metadata: {labels: {app: web}}}")
}

/// Waits until exactly these pods answer twenty connections.
#[track_caller]
fn reaches(t: &Test, address: &str, pods: &str) {
    t.prints(
        "client",
        &format!("for i in $(seq 20); do timeout 3 wget -qO- {address} || {{ echo none; break; }}; done | sort -u"),
        pods,
    );
}

fn follows_pods(t: &Test) {
    start(t, "{}");
    backend(t, "a", "{}");
    reaches(t, "<ip>", "a");
    backend(t, "b", "{}");
    reaches(t, "<ip>", "a b");
    t.delete("pods/a");
    reaches(t, "<ip>", "b");
    t.delete("pods/b");
    reaches(t, "<ip>", "none");
}

fn several_ports(t: &Test) {
    start(t, "{ports: [{name: one, port: 80, targetPort: first}, {name: two, port: 81, targetPort: second}]}");
    backend(t, "a", "{args: [serve, '100'], ports: [{name: first, containerPort: 100}]}");
    backend(t, "b", "{args: [serve, '101'], ports: [{name: second, containerPort: 101}]}");
    reaches(t, "<ip>:80", "a");
    reaches(t, "<ip>:81", "b");
}

fn two_protocols(t: &Test) {
    t.set("tcp", "{name: tcp, port: 80, targetPort: 8080, protocol: TCP}");
    t.set("udp", "{name: udp, port: 80, targetPort: 8080, protocol: UDP}");
    start(t, "{ports: [<tcp>, <udp>]}");
    backend(t, "a", "{}");
    let both = "timeout 3 wget -qO- <ip> || echo none; agent udp <ip>:80 || echo none";
    t.prints("client", both, "a a");
    for (ports, answers) in [("<tcp>", "a none"), ("<udp>", "none a")] {
        t.patch("services/web", &format!("{{spec: {{ports: [{ports}]}}}}"));
        t.prints("client", both, answers);
    }
}

fn node_port(t: &Test) {
    start(t, "{type: NodePort}");
    backend(t, "a", "{}");
    reaches(t, "<ip>", "a");
    let port = &t.get("services/web")["spec"]["ports"][0]["nodePort"];
    for node in &t.cluster.nodes {
        reaches(t, &format!("{}:{port}", node_address(node)), "a");
    }
}

fn type_changes(t: &Test) {
    start(t, "{type: ExternalName, externalName: other.example.com}");
    backend(t, "a", "{}");
    for (kind, address) in [("ClusterIP", "<ip>"), ("NodePort", "<outside>")] {
        addresses(t, &t.update("services/web", &json!({"spec": {"type": kind, "externalName": null}})));
        reaches(t, address, "a");
        let changed = t.update("services/web", "{spec: {type: ExternalName, externalName: other.example.com}}");
        t.check(&changed, "{spec: {clusterIP: null, ports: [{nodePort: null}]}}");
        reaches(t, address, "none");
    }
}

fn affinity(t: &Test) {
    start(t, "{type: NodePort}");
    for name in ["a", "b", "c"] {
        backend(t, name, "{}");
    }
    for _ in 0..2 {
        for address in ["<ip>", "<outside>"] {
            reaches(t, address, "a b c");
        }
        t.update("services/web", "{spec: {sessionAffinity: ClientIP}}");
        for address in ["<ip>", "<outside>"] {
            let tally =
                format!("for i in $(seq 20); do timeout 3 wget -qO- {address}; done | uniq -c | awk '{{print $1}}'");
            t.prints("client", &tally, "20");
        }
        t.update("services/web", "{spec: {sessionAffinity: None, sessionAffinityConfig: null}}");
    }
}

fn hand_written_slices(t: &Test) {
    start(t, "{selector: null, ports: [{name: one, port: 80}, {name: two, port: 81}]}");
    let [a, b] = ["a", "b"].map(|name| backend(t, name, "{args: [serve, '8080', '8081']}").at("status.podIP").clone());
    let slice = |name: &str, address: &Value, port: &str, number: u16| {
        let metadata =
            json!({"labels": {"kubernetes.io/service-name": "web", "endpointslice.kubernetes.io/managed-by": "test"}});
        let (endpoints, ports) = (json!([{"addresses": [address]}]), json!([{"name": port, "port": number}]));
        t.create(
            "endpointslices",
            name,
            &json!({"metadata": metadata, "addressType": "IPv4", "endpoints": endpoints, "ports": ports}),
        );
    };
    slice("a-one", &a, "one", 8080);
    slice("a-two", &a, "two", 8081);
    t.prints("client", "timeout 3 wget -qO- <ip>:80/echo; timeout 3 wget -qO- <ip>:81/echo", "GET 8080 GET 8081");
    slice("b-two", &b, "two", 8081);
    reaches(t, "<ip>:81", "a b");
    reaches(t, "<ip>:80", "a");
}
