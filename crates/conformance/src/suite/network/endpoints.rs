//! Endpoints, EndpointSlices and the Service range.

use std::time::Instant;

use serde_json::json;

use crate::kit::{Read, Test};

cases![follow_a_service, follow_pods, of_the_api, mirrored, come_promptly: Slow, service_range];

const SLICES: &str = "endpointslices?labelSelector=kubernetes.io/service-name=web";

fn follow_a_service(t: &Test) {
    t.service("web", "{}");
    t.wait("endpoints/web", "{subsets: []}");
    t.set("manager", "endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io");
    t.count(SLICES, 1, "{metadata: {labels: {<manager>}}, endpoints: []}");
    t.delete("services/web");
    t.gone("endpoints/web");
    t.count(SLICES, 0, "{}");
}

fn follow_pods(t: &Test) {
    t.service("web", "{ports: [{name: http, port: 80, targetPort: named}]}");
    for (name, port) in [("a", 3000), ("b", 3001)] {
        let spec = json!({"containers": [{"ports": [{"name": "named", "containerPort": port}]}]});
        let address = t.running(name, &spec).at("status.podIP").clone();
        t.patch(&format!("pods/{name}"), "{metadata: {labels: {app: web}}}");
        let (ports, target) = (json!([{"name": "http", "port": port}]), json!({"kind": "Pod", "name": name}));
        let endpoint =
            json!({"addresses": [address], "targetRef": target, "nodeName": "*", "conditions": {"ready": true}});
        t.wait(SLICES, &json!({"items": [{"ports": ports, "endpoints": [endpoint]}]}));
        t.wait(
            "endpoints/web",
            &json!({"subsets": [{"ports": ports, "addresses": [{"ip": address, "targetRef": target}]}]}),
        );
    }
    t.delete(SLICES);
    t.count(SLICES, 2, "{endpoints: [{conditions: {ready: true}}]}");
    t.delete("pods");
    t.wait("endpoints/web", "{subsets: []}");
}

fn of_the_api(t: &Test) {
    t.check(&t.get("/api/v1/namespaces/default/services/kubernetes"), "{spec: {ports: [{name: https, port: 443}]}}");
    let endpoints = t.get("/api/v1/namespaces/default/endpoints/kubernetes");
    let slice = t.get("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes");
    let mut old: Vec<_> = endpoints["subsets"][0]["addresses"].items().iter().map(|entry| entry["ip"].text()).collect();
    let mut new: Vec<_> = slice["endpoints"].items().iter().flat_map(|entry| entry["addresses"].texts()).collect();
    old.sort_unstable();
    new.sort_unstable();
    assert!(!old.is_empty() && old == new, "{old:?} and {new:?}");
}

fn mirrored(t: &Test) {
    t.service("web", "{selector: null}");
    t.create("endpoints", "web", "{subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]}");
    t.count(SLICES, 1, "{endpoints: [{addresses: [192.0.2.1]}], ports: [{port: 80}]}");
    t.update("endpoints/web", "{subsets: [{addresses: [{ip: 192.0.2.2}], ports: [{port: 80}]}]}");
    t.count(SLICES, 1, "{endpoints: [{addresses: [192.0.2.2]}]}");
    t.delete("endpoints/web");
    t.count(SLICES, 0, "{}");
}

/// The limits are upstream's.
fn come_promptly(t: &Test) {
    t.running("web", "{}");
    let mut watch = t.watch("endpoints");
    let seconds = (0..50).map(|number| {
        let began = Instant::now();
        t.service(&format!("web-{number}"), "{selector: {app: web}}");
        let filled = format!("{{metadata: {{name: web-{number}}}, subsets: [{{addresses: [{{ip: '*'}}]}}]}}");
        while t.matches(&watch.event()["object"], &filled).is_err() {}
        began.elapsed().as_secs()
    });
    let mut seconds: Vec<_> = seconds.collect();
    seconds.sort_unstable();
    assert!(seconds[25] < 20 && seconds[49] < 50, "{seconds:?}");
}

fn service_range(t: &Test) {
    let path = "servicecidrs/kubernetes";
    t.check(&t.condition(&format!("{path}/status"), "Ready", ""), "{spec: {cidrs: ['~/']}}");
    t.check(&t.get("servicecidrs"), "{items: [{metadata: {name: kubernetes}}]}");
    let mut watch = t.watch("servicecidrs");
    t.patch_at_end(path, "{metadata: {annotations: {<ns>: null}}}");
    t.patch(path, "{metadata: {annotations: {<ns>: patched}}}");
    t.update(path, "{metadata: {annotations: {<ns>: updated}}}");
    watch.sees("MODIFIED", "{metadata: {annotations: {<ns>: patched}}}");
    watch.sees("MODIFIED", "{metadata: {annotations: {<ns>: updated}}}");
}
