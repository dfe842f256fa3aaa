//! Addresses and node ports are never handed out twice, and never leak.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::{Value, json};

use crate::server::*;

fn service(name: &str, mut spec: Value) -> Value {
    spec["ports"] = spec.get("ports").cloned().unwrap_or(json!([{"port": 80}]));
    json!({"metadata": {"name": name}, "spec": spec})
}

#[tokio::test]
async fn racing_creates_fill_a_range_exactly_once() {
    let server = Server::with_flags(&["--service-node-port-range", "31000-31039"]);
    for _ in 0..2 {
        let create =
            async |index| server.post(SERVICES, &service(&format!("s{index}"), json!({"type": "NodePort"}))).await;
        let (created, refused): (Vec<_>, Vec<_>) =
            join_all((0..45).map(create)).await.into_iter().partition(|answer| answer.code == 201);
        refused.iter().for_each(|answer| answer.refuses(500, "range is full"));
        let distinct = |pointer| {
            created.iter().map(|answer| answer.is(201).pointer(pointer).map(Value::to_string)).collect::<BTreeSet<_>>()
        };
        assert_eq!(
            [created.len(), distinct("/spec/clusterIP").len(), distinct("/spec/ports/0/nodePort").len()],
            [40; 3]
        );
        assert_eq!(names(&server.get("/apis/networking.k8s.io/v1/ipaddresses").await.is(200)).len(), 41);
        server.delete(&format!("{SERVICES}?fieldSelector=spec.type=NodePort")).await.is(200);
    }
}

#[tokio::test]
async fn what_is_asked_for_by_name_is_checked_kept_and_released() {
    let server = Server::start();
    let ports = json!([{"name": "t", "port": 53, "nodePort": 30053}, {"name": "u", "port": 53, "protocol": "UDP"}]);
    let first = service("first", json!({"type": "NodePort", "clusterIP": "10.96.0.53", "ports": ports}));
    assert_eq!(server.post(SERVICES, &first).await.is(201)["spec"]["ports"][1]["nodePort"], 30053);
    server.post(SERVICES, &first).await.refuses(409, "already exists");
    let same_address = service("address", json!({"clusterIP": "10.96.0.53"}));
    let same_port = service("port", json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": 30053}]}));
    server.delete("/apis/networking.k8s.io/v1/ipaddresses/10.96.0.53").await.is(200);
    server.post(SERVICES, &same_address).await.refuses(422, "provided IP is already allocated");
    server.post(SERVICES, &same_port).await.refuses(422, "provided port is already allocated");
    for dry_run in [&same_address, &same_port] {
        server.post(&format!("{SERVICES}?dryRun=All"), dry_run).await.is(201);
    }
    for (spec, words) in [
        (json!({"clusterIP": "192.0.2.1"}), "The range of valid IPs is 10.96.0.0/16"),
        (
            json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": 80}]}),
            "The range of valid ports is 30000-32767",
        ),
        (json!({"ipFamilies": ["IPv6"]}), "not configured on this cluster"),
        (json!({"ipFamilyPolicy": "RequireDualStack"}), "not configured for dual-stack"),
    ] {
        server.post(SERVICES, &service("wrong", spec)).await.refuses(422, words);
    }

    let path = format!("{SERVICES}/first");
    assert_eq!(server.put(&path, &service("first", json!({}))).await.is(200)["spec"]["clusterIP"], "10.96.0.53");
    server.post(SERVICES, &same_port).await.is(201);
    server.put(&path, &service("first", json!({"type": "ExternalName", "externalName": "a.test"}))).await.is(200);
    server.post(SERVICES, &same_address).await.is(201);
    let local = service("local", json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local"}));
    assert!(server.post(SERVICES, &local).await.is(201)["spec"]["healthCheckNodePort"].is_u64());
}
