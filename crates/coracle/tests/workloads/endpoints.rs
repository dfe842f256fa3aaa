//! The EndpointSlices and Endpoints of Services.

use serde_json::json;

use crate::objects::{Drive, deployment, object, two_nodes};

#[test]
fn both_forms_follow_the_pods_and_go_with_the_service() {
    let cluster = two_nodes();
    cluster.put(&[deployment("web", 2)]);
    cluster.kubectl("expose deploy/web --port 80 --target-port http");
    let slices = "endpointslices -l kubernetes.io/service-name=web";
    cluster.wait_for_each(slices, "{.ports[*].port} {.endpoints[*].conditions.ready}", &["8080 true true"]);
    cluster.kubectl("scale deploy/web --replicas 1");
    cluster.wait_for_each("pods", "{.status.phase}", &["Running"]);
    let address = cluster.kubectl("get pods -o jsonpath={.items[0].status.podIP}");
    cluster.wait_for_each(slices, "{.endpoints[*].addresses[0]}", &[&address]);
    cluster.wait_for_field("endpoints web", "{..addresses[*].ip}:{..ports[*].port}", &format!("{address}:8080"));
    cluster.kubectl("delete service web");
    cluster.wait_for_none(slices);
    cluster.wait_for_none("endpoints web");
}

#[test]
fn hand_written_endpoints_are_mirrored() {
    let cluster = two_nodes();
    let listing = |ip| {
        object("v1", "Endpoints", "db").with("subsets", json!([{"addresses": [{"ip": ip}], "ports": [{"port": 5432}]}]))
    };
    let slices = "endpointslices -l kubernetes.io/service-name=db";
    cluster.put(&[object("v1", "Service", "db").with("spec.ports", json!([{"port": 5432}]))]);
    for ip in ["192.0.2.1", "192.0.2.2"] {
        cluster.put(&[listing(ip)]);
        cluster.wait_for_each(slices, "{.endpoints[*].addresses[0]}:{.ports[*].port}", &[&format!("{ip}:5432")]);
    }
    cluster.kubectl("delete endpoints db");
    cluster.wait_for_none(slices);
    cluster.put(&[listing("192.0.2.3")]);
    cluster.kubectl("delete service db");
    assert_eq!(cluster.kubectl("get endpoints db --ignore-not-found -o name"), "");
}
