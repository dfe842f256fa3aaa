//! Traffic straight to pods.

use serde_json::Value;

use crate::kit::{Read, Test, name_of};

cases![between_pods: AcrossNodes, from_nodes: AcrossNodes, host_ports];

pub fn node_address(node: &Value) -> &str {
    node.at("status.addresses").find("type", "InternalIP")["address"].text()
}

/// A client like this on each node reaches a pod on each node, over TCP and UDP.
fn all_reach_all(t: &Test, client: &str) {
    t.workload("daemonsets", "server", "{}");
    t.workload(
        "daemonsets",
        "client",
        &format!("{{template: {{spec: {{{client}, containers: [{{sh: sleep 3600}}]}}}}}}"),
    );
    let [servers, clients] = ["server", "client"].map(|app| t.ready(app, t.cluster.nodes.len()));
    for server in &servers {
        t.set("server", format!("{}:8080", server.at("status.podIP").text()));
        for client in &clients {
            t.prints(
                name_of(client),
                "timeout 3 wget -qO- <server>; agent udp <server>",
                &format!("{0} {0}", name_of(server)),
            );
        }
    }
}

fn between_pods(t: &Test) {
    all_reach_all(t, "hostNetwork: false");
}

fn from_nodes(t: &Test) {
    all_reach_all(t, "hostNetwork: true");
}

fn host_ports(t: &Test) {
    t.set("host", node_address(&t.cluster.nodes[0]));
    t.set(
        "here",
        format!(
            "nodeSelector: {{kubernetes.io/hostname: {}}}",
            t.cluster.nodes[0]["metadata"]["labels"]["kubernetes.io/hostname"]
        ),
    );
    for (name, address, protocol) in [("a", "127.0.0.1", "TCP"), ("b", "<host>", "TCP"), ("c", "<host>", "UDP")] {
        let port = format!("{{containerPort: 8080, hostPort: 21019, hostIP: {address}, protocol: {protocol}}}");
        t.running(name, &format!("{{<here>, containers: [{{ports: [{port}]}}]}}"));
    }
    t.running("client", "{<here>, hostNetwork: true, containers: [{sh: sleep 3600}]}");
    t.prints(
        "client",
        "timeout 3 wget -qO- 127.0.0.1:21019; timeout 3 wget -qO- <host>:21019; agent udp <host>:21019",
        "a b c",
    );
}
