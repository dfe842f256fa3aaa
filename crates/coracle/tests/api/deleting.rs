//! Preconditions, finalizers, propagation policies and grace periods.

use serde_json::{Value, json};

use crate::server::*;

#[tokio::test]
async fn finalizers_hold_an_object_until_the_last_goes() {
    let server = Server::start();
    let path = format!("{CONFIG_MAPS}/a");
    let finalizers = |names: Value| json!({"metadata": {"name": "a", "finalizers": names}});
    let delete = async |options: Value| server.send("DELETE", &path, &[], options.to_string()).await;
    let created = server.post(CONFIG_MAPS, &finalizers(json!(["a.test/hold"]))).await.is(201);
    delete(json!({"preconditions": {"uid": "other"}})).await.refuses(409, "the UID in the precondition");
    delete(json!({"preconditions": {"resourceVersion": "1"}})).await.refuses(409, "ResourceVersion");
    server.delete(&format!("{path}?uid=other")).await.refuses(409, "the UID in the precondition");
    server.delete(&format!("{path}?resourceVersion=1")).await.refuses(409, "ResourceVersion");
    delete(json!({"propagationPolicy": "Sideways"})).await.refuses(422, "propagationPolicy");
    delete(json!({"dryRun": ["All"]})).await.is(200);
    assert_eq!(server.get(&path).await.is(200), created);

    for (policy, expected) in [
        ("Foreground", json!(["a.test/hold", "foregroundDeletion"])),
        ("Orphan", json!(["a.test/hold", "orphan"])),
        ("Background", json!(["a.test/hold"])),
    ] {
        let held = server.delete(&format!("{path}?propagationPolicy={policy}")).await.is(200);
        assert!(held["metadata"]["deletionTimestamp"].is_string());
        assert_eq!(held["metadata"]["finalizers"], expected);
    }
    server.post(CONFIG_MAPS, &named("a")).await.refuses(409, "object is being deleted: configmaps");
    server.patch(&path, MERGE, &finalizers(json!(["a.test/late"]))).await.refuses(422, "no new finalizers");
    server.patch(&path, MERGE, &finalizers(Value::Null)).await.is(200);
    server.get(&path).await.is(404);

    let uid = &server.post(CONFIG_MAPS, &named("a")).await.is(201)["metadata"]["uid"];
    let gone = server.delete(&path).await.is(200);
    assert_eq!((gone["status"].text(), &gone["details"]["uid"]), ("Success", uid));
    const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";
    server.post(ACCOUNTS, &named("a")).await.is(201);
    let gone = server.delete(&format!("{ACCOUNTS}/a")).await.is(200);
    assert_eq!((name(&gone), &gone["metadata"]["deletionTimestamp"]), ("a", &Value::Null));
    let jobs = server.delete("/apis/batch/v1/namespaces/default/jobs").await;
    assert!(jobs.headers["warning"].to_str().unwrap().contains("child pods are preserved"));
}

#[tokio::test]
async fn a_grace_period_can_only_be_shortened() {
    let server = Server::start();
    server.add_pod("a", json!({}), Value::Null).await;
    let path = format!("{PODS}/a");
    server.post(&format!("{path}/binding"), &json!({"target": {"name": "n1"}})).await.is(201);
    for (query, expected) in
        [("", 30), ("gracePeriodSeconds=60", 30), ("gracePeriodSeconds=5", 5), ("gracePeriodSeconds=-9", 1)]
    {
        let pod = server.delete(&format!("{path}?{query}")).await.is(200);
        assert_eq!(
            (&pod["metadata"]["deletionGracePeriodSeconds"], &pod["metadata"]["generation"]),
            (&json!(expected), &json!(2))
        );
    }
    server.delete(&format!("{path}?gracePeriodSeconds=0")).await.is(200);
    server.get(&path).await.is(404);
}

#[tokio::test]
async fn a_namespace_terminates_until_it_is_finalized() {
    const PATH: &str = "/api/v1/namespaces/brief";
    let server = Server::start();
    server.post("/api/v1/namespaces", &named("brief")).await.is(201);
    assert_eq!(server.delete(PATH).await.is(200)["status"]["phase"], "Terminating");
    server.delete(PATH).await.is(200);
    server.put(&format!("{PATH}/finalize"), &named("brief")).await.is(200);
    server.get(PATH).await.is(404);
}
