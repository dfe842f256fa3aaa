//! `scale`, `binding` and `eviction`.

use futures::future::join_all;
use serde_json::{Value, json};

use crate::server::*;

#[tokio::test]
async fn scale_changes_the_parent_and_takes_over_its_replicas() {
    const PATH: &str = "/apis/apps/v1/namespaces/default/deployments/web";
    let server = Server::start();
    let cluster = &server.cluster;
    let manifest = cluster.kubectl("create deployment web --image x --dry-run=client -o json");
    cluster.run_with_input("kubectl apply --server-side -f -", &manifest).succeeded();
    cluster.kubectl("scale deployment web --replicas 3");
    assert_eq!(cluster.kubectl("get deployment web -o jsonpath='{.spec.replicas} {.metadata.generation}'"), "3 2");
    let again =
        server.patch(&format!("{PATH}?fieldManager=kubectl"), APPLY, &serde_json::from_str(&manifest).unwrap()).await;
    again.refuses(409, r#"conflict with "kubectl" with subresource "scale" using apps/v1: .spec.replicas"#);

    let scale = |replicas: i64| json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "web"}, "spec": {"replicas": replicas}});
    server.put(&format!("{PATH}/scale"), &scale(-1)).await.refuses(422, "spec.replicas");
    server.patch(&format!("{PATH}/scale?fieldManager=other"), APPLY, &scale(0)).await.is(409);
    let applied = server.patch(&format!("{PATH}/scale?fieldManager=other&force=true"), APPLY, &scale(0)).await.is(200);
    let parent = server.get(PATH).await.is(200);
    assert_eq!((version(&applied), &parent["spec"]["replicas"]), (version(&parent), &json!(0)));
    assert!(cluster.kubectl("get deployment web --subresource scale").contains("DESIRED"));
}

#[tokio::test]
async fn a_pod_is_bound_once() {
    let server = Server::start();
    server.add_pod("a", json!({}), Value::Null).await;
    let mut on_node = server.watch("/api/v1/pods", "fieldSelector=spec.nodeName=n1").await;
    let binding = |metadata: Value| json!({"metadata": metadata, "target": {"name": "n1"}});
    server
        .post(&format!("{PODS}/a/binding"), &binding(json!({"uid": "other"})))
        .await
        .refuses(409, "Precondition failed");
    assert_eq!(server.get(&format!("{PODS}/a/log")).await.code, 204);
    server.get(&format!("{PODS}/a/log?container=mian")).await.refuses(400, r#"did you mean "main""#);
    server.post("/api/v1/namespaces/default/bindings", &binding(json!({"name": "a"}))).await.is(201);
    server.post(&format!("{PODS}/a/binding"), &binding(json!({}))).await.refuses(409, "already assigned");
    assert_eq!(on_node.next_line().await, "ADDED a");
}

#[tokio::test]
async fn racing_evictions_never_exceed_a_budget() {
    const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
    let server = Server::start();
    let pods: Vec<_> = (0..10).map(|index| format!("p{index}")).collect();
    for pod in &pods {
        let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        server.add_pod(pod, json!({"app": "web"}), ready).await;
    }
    server.add_pod("pending", json!({"app": "web"}), Value::Null).await;
    let spec = json!({"minAvailable": 7, "selector": {"matchLabels": {"app": "web"}}});
    server.post(BUDGETS, &json!({"metadata": {"name": "web"}, "spec": spec})).await.is(201);
    let evict =
        async |pod: &str, query: &str| server.post(&format!("{PODS}/{pod}/eviction?{query}"), &named(pod)).await;
    let early = evict("p0", "").await;
    assert!(early.is(429).to_string().contains("still being processed") && early.headers["retry-after"] == "10");

    let status = json!({"observedGeneration": 1, "disruptionsAllowed": 3, "currentHealthy": 10, "desiredHealthy": 7});
    server.patch(&format!("{BUDGETS}/web/status"), MERGE, &json!({"status": status})).await.is(200);
    evict("p0", "dryRun=All").await.is(201);
    let mut codes: Vec<_> =
        join_all(pods.iter().map(|pod| evict(pod, ""))).await.iter().map(|answer| answer.code).collect();
    codes.sort_unstable();
    assert_eq!(codes, [&[201; 3][..], &[429; 7]].concat());
    evict("pending", "").await.is(201);
    let status = &server.get(&format!("{BUDGETS}/web")).await.is(200)["status"];
    assert_eq!((&status["disruptionsAllowed"], status["disruptedPods"].as_object().unwrap().len()), (&json!(0), 3));
    assert_eq!(names(&server.get(PODS).await.is(200)).len(), 7);
}
