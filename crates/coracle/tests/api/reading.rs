//! Selectors, the `resourceVersion` rules and the kinds of watch.

use serde_json::{Value, json};

use crate::server::*;

#[tokio::test]
async fn lists_follow_selectors_limits_and_versions() {
    let server = Server::start();
    for (name, app, phase) in [("a", "web", "Running"), ("b", "db", "Failed"), ("c", "web", "Pending")] {
        server.add_pod(name, json!({"app": app}), json!({"phase": phase})).await;
    }
    let before = server.get(PODS).await.is(200);
    server.post(&format!("{PODS}/a/binding"), &json!({"target": {"name": "n1"}})).await.is(201);
    for (query, expected) in [
        ("labelSelector=app+in+(web)", vec!["a", "c"]),
        ("fieldSelector=status.phase!=Failed,spec.nodeName=", vec!["c"]),
        ("fieldSelector=spec.nodeName=n1", vec!["a"]),
        ("fieldSelector=spec.nodeName=n1,metadata.namespace=other", vec![]),
        ("fieldSelector=metadata.name=b", vec!["b"]),
        ("labelSelector=app=web&limit=1", vec!["a"]),
    ] {
        for path in [PODS, "/api/v1/pods"] {
            assert_eq!(names(&server.get(&format!("{path}?{query}")).await.is(200)), expected, "{path}?{query}");
        }
    }
    let elsewhere = "/api/v1/namespaces/kube-system/pods?fieldSelector=spec.nodeName=n1";
    assert!(names(&server.get(elsewhere).await.is(200)).is_empty());
    assert_eq!(server.get(&format!("{PODS}?limit=1")).await.is(200)["metadata"]["remainingItemCount"], 2);

    let at = |matching: &str| format!("{PODS}?resourceVersion={}&resourceVersionMatch={matching}", version(&before));
    assert_eq!(server.get(&at("Exact")).await.is(200), before);
    assert!(version(&server.get(&at("NotOlderThan")).await.is(200)) > version(&before));
    for (query, code, words) in [
        ("resourceVersion=99999999", 504, "Too large resource version"),
        ("resourceVersion=abc", 400, "invalid resourceVersion"),
        ("resourceVersionMatch=Exact", 422, "unless resourceVersion is provided"),
        ("watch=1&sendInitialEvents=true", 422, "NotOlderThan"),
        ("continue=x", 400, "invalid continue token"),
        ("labelSelector=a+b", 400, "unable to parse requirement"),
        ("fieldSelector=spec.nodename=a", 400, r#"did you mean "spec.nodeName""#),
    ] {
        server.get(&format!("{PODS}?{query}")).await.refuses(code, words);
    }
}

#[tokio::test]
async fn a_watch_list_ends_with_a_bookmark_and_follows_labels() {
    let server = Server::start();
    let label = |value: Value| json!({"metadata": {"name": "a", "labels": {"app": value}}});
    server.post(CONFIG_MAPS, &label(json!("web"))).await.is(201);
    let query =
        "labelSelector=app=web&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
    let mut watch = server.watch(CONFIG_MAPS, query).await;
    assert_eq!(watch.next_line().await, "ADDED a");
    assert_eq!(watch.next().await["object"]["metadata"]["annotations"]["k8s.io/initial-events-end"], "true");

    let path = format!("{CONFIG_MAPS}/a");
    let relabelled = server.patch(&path, MERGE, &label(json!("db"))).await.is(200);
    let left = watch.next().await;
    assert_eq!((left["type"].text(), version(&left["object"])), ("DELETED", version(&relabelled)));
    assert_eq!(left["object"]["metadata"]["labels"]["app"], "web");
    server.patch(&path, MERGE, &label(Value::Null)).await.is(200);
    server.patch(&path, MERGE, &label(json!("web"))).await.is(200);
    assert_eq!(watch.next_line().await, "ADDED a");
}

#[tokio::test]
async fn a_watch_times_out_with_a_bookmark_to_resume_from() {
    let server = Server::start();
    let start = version(&server.get(PODS).await.is(200));
    let elsewhere = version(&server.post(CONFIG_MAPS, &named("a")).await.is(201));
    let mut watch =
        server.watch(PODS, &format!("resourceVersion={start}&timeoutSeconds=1&allowWatchBookmarks=true")).await;
    let bookmark = watch.next().await;
    assert_eq!((bookmark["type"].text(), bookmark["object"]["kind"].text()), ("BOOKMARK", "Pod"));
    assert!(version(&bookmark["object"]) >= elsewhere);
    assert!(watch.next().await.is_null());
}

#[tokio::test]
async fn both_event_apis_show_the_same_objects_until_they_expire() {
    const CORE: &str = "/api/v1/namespaces/default/events";
    let event =
        json!({"metadata": {"name": "e"}, "message": "hello", "involvedObject": {"namespace": "default", "name": "a"}});
    let server = Server::with_flags(&["--event-ttl", "1s"]);
    let start = version(&server.get(CORE).await.is(200));
    server.post(CORE, &event).await.is(201);
    let query = format!("resourceVersion={start}&fieldSelector=regarding.name=a");
    let mut watch = server.watch("/apis/events.k8s.io/v1/events", &query).await;
    assert_eq!(watch.next().await["object"]["note"], "hello");
    assert_eq!(watch.next_line().await, "DELETED e");
    server.get(&format!("{CORE}/e")).await.is(404);
}
