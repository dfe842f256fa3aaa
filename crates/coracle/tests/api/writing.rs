//! What the pipeline does for every write: names, options, managers and writes that change nothing.

use serde_json::json;

use crate::server::*;

#[tokio::test]
async fn the_server_owns_names_and_identity() {
    let server = Server::start();
    let sent = json!({"metadata": {"generateName": "x".repeat(100), "uid": "mine", "deletionTimestamp": "2020-01-01T00:00:00Z"}});
    let created = server.post(CONFIG_MAPS, &sent).await.is(201);
    assert_eq!(name(&created).len(), 63);
    assert!(created["metadata"]["uid"] != "mine" && created["metadata"]["deletionTimestamp"].is_null());

    let path = format!("{CONFIG_MAPS}/{}", name(&created));
    let with = |field: &str, value: &str| json!({"metadata": {"name": name(&created), field: value}});
    server.put(&path, &named("other")).await.refuses(400, "does not match the name on the URL");
    server.put(&path, &with("namespace", "kube-system")).await.refuses(400, "does not match the namespace");
    server.put(&path, &with("uid", "other")).await.refuses(409, "Precondition failed");
    server.patch(&path, MERGE, &with("resourceVersion", "1")).await.refuses(409, "has been modified");
    server.patch(&path, MERGE, &with("uid", "other")).await.refuses(422, "immutable");
    server.post(CONFIG_MAPS, &with("resourceVersion", "1")).await.refuses(400, "should not be set");
    server.put(&format!("{CONFIG_MAPS}/other"), &named("other")).await.is(404);
    server.put("/apis/coordination.k8s.io/v1/namespaces/default/leases/new", &named("new")).await.is(201);
    assert_eq!(server.put(&path, &created).await.is(200), created);
}

#[tokio::test]
async fn unknown_fields_are_ignored_warned_of_or_refused() {
    let server = Server::start();
    let body = r#"{"metadata": {"name": "a"}, "date": {}, "immutable": false, "immutable": false}"#;
    let post = async |mode: &str| {
        server.send("POST", &format!("{CONFIG_MAPS}?dryRun=All&fieldValidation={mode}"), &[], body).await
    };
    post("Strict").await.refuses(400, r#"unknown field "date" (did you mean "data"?)"#);
    post("Loose").await.refuses(422, "fieldValidation");
    for (mode, count) in [("", 2), ("Warn", 2), ("Ignore", 0)] {
        let answer = post(mode).await;
        assert_eq!((answer.code, answer.headers.get_all("warning").iter().count()), (201, count), "{mode}");
    }
    server.post(CONFIG_MAPS, &named("a")).await.is(201);
    let strict = format!("{CONFIG_MAPS}/a?fieldValidation=Strict");
    server.patch(&strict, MERGE, &json!({"date": {}})).await.refuses(422, r#"unknown field "date""#);
}

#[tokio::test]
async fn applies_conflict_and_managers_can_be_reset() {
    let server = Server::start();
    let path = format!("{CONFIG_MAPS}/a");
    let apply = async |query: &str, value: &str| {
        let config =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"key": value}});
        server.patch(&format!("{path}?{query}"), APPLY, &config).await
    };
    apply("", "1").await.refuses(422, "is required for apply patch");
    let created = apply("fieldManager=one", "1").await.is(201);
    assert_eq!(apply("fieldManager=one", "1").await.is(200), created);
    apply("fieldManager=two", "2").await.refuses(409, r#"conflict with "one": .data.key"#);
    assert_eq!(apply("fieldManager=two&force=true&dryRun=All", "2").await.is(200)["data"]["key"], "2");
    assert_eq!(server.get(&path).await.is(200), created);
    assert_eq!(
        apply("fieldManager=two&force=true", "2").await.is(200)["metadata"]["managedFields"][0]["manager"],
        "two"
    );
    let reset = server.patch(&path, MERGE, &json!({"metadata": {"managedFields": [{}]}})).await.is(200);
    assert!(reset["metadata"]["managedFields"].is_null());
}

#[tokio::test]
async fn an_apply_that_creates_needs_the_right_to_create() {
    let server = Server::start();
    server.cluster.kubectl("create role patcher --verb=patch --resource=configmaps");
    server.cluster.kubectl("create rolebinding patcher --role=patcher --user=pat");
    server.cluster.wait_for("kubectl auth can-i patch configmaps --as pat", "yes");
    let config = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}).to_string();
    let headers = [("content-type", APPLY), ("impersonate-user", "pat")];
    server
        .send("PATCH", &format!("{CONFIG_MAPS}/a?fieldManager=pat"), &headers, config)
        .await
        .refuses(403, "cannot create");
}
