//! Each verb on every kind that discovery lists.

use serde_json::{Value, json};

use crate::server::*;

const TABLE: &str = "application/json;as=Table;v=v1;g=meta.k8s.io";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

#[tokio::test]
async fn every_stored_kind_takes_every_verb() {
    let server = Server::start();
    server.add_pod("bystander", json!({}), Value::Null).await;
    let samples: Value = serde_json::from_str(include_str!("samples.json")).unwrap();
    let groups = server.get("/apis").await.is(200);
    let versions = groups["groups"].items().iter().flat_map(|group| group["versions"].items());
    let roots = versions.map(|version| format!("/apis/{}", version["groupVersion"].text()));
    let mut tried = 0;
    for root in ["/api/v1".to_owned()].into_iter().chain(roots) {
        let list = server.get(&root).await.is(200);
        let (api_version, resources) = (list["groupVersion"].text(), list["resources"].items());
        for resource in resources.iter().filter(|resource| resource["verbs"].items().contains(&json!("watch"))) {
            let (plural, kind) = (resource["name"].text(), resource["kind"].text());
            let sample = samples.get(format!("{api_version} {kind}")).or(samples.get(kind));
            let mut sample = sample.unwrap_or_else(|| panic!("samples.json has no {kind}")).clone();
            sample["metadata"]["name"] = sample["metadata"].get("name").cloned().unwrap_or(json!("sample"));
            sample["metadata"]["labels"] = json!({"suite": "verbs"});
            (sample["apiVersion"], sample["kind"]) = (json!(api_version), json!(kind));
            let place = if resource["namespaced"] == true { "/namespaces/default" } else { "" };
            let collection = format!("{root}{place}/{plural}");
            let parts = resources.iter().filter(|part| part["verbs"] == json!(["get", "patch", "update"]));
            let parts: Vec<_> =
                parts.filter_map(|part| part["name"].text().strip_prefix(&format!("{plural}/"))).collect();
            println!("{collection}");
            try_verbs(&server, &collection, &sample, &parts).await;
            if resource["verbs"].items().contains(&json!("deletecollection")) {
                try_apply_and_delete_collection(&server, &collection, &sample).await;
            }
            tried += 1;
        }
    }
    assert!(tried >= samples.as_object().unwrap().len());
}

async fn try_verbs(server: &Server, collection: &str, sample: &Value, parts: &[&str]) {
    let (path, selected) = (format!("{collection}/{}", name(sample)), format!("{collection}?labelSelector=suite"));
    let mut watch = server.watch(collection, "labelSelector=suite").await;
    server.post(&format!("{collection}?dryRun=All"), sample).await.is(201);
    server.get(&path).await.is(404);
    let created = server.post(&format!("{collection}?fieldValidation=Strict"), sample).await.is(201);
    server.post(collection, sample).await.refuses(409, "already exists");
    let event = watch.next().await;
    assert_eq!((event["type"].text(), &event["object"]), ("ADDED", &created));
    assert_eq!(created["apiVersion"], sample["apiVersion"]);
    if sample["kind"] == "CustomResourceDefinition" {
        server
            .wait_for(&path, |answer| answer.is(200)["status"]["conditions"].to_string().contains("Established"))
            .await;
    }

    let stored = server.get(&path).await.is(200);
    assert_eq!(names(&server.get(&selected).await.is(200)), [name(sample)]);
    let table = server.get_as(&selected, TABLE).await.is(200);
    assert_eq!(table["rows"][0]["cells"].items().len(), table["columnDefinitions"].items().len());
    assert!(server.get_as(&selected, PROTOBUF).await.bytes.starts_with(b"k8s\0"));
    let binary = server.get_as(&path, PROTOBUF).await.bytes;
    let unchanged = server.send("PUT", &path, &[("content-type", PROTOBUF)], binary).await.is(200);
    assert_eq!(unchanged, stored, "a trip through protobuf changes nothing");
    for part in parts {
        let path = format!("{path}/{part}");
        let view = server.get(&path).await.is(200);
        server.put(&path, &view).await.is(200);
        server.patch(&path, MERGE, &json!({})).await.is(200);
    }

    let mut changed = server.get(&path).await.is(200);
    changed["metadata"]["labels"]["put"] = json!("1");
    server.put(&path, &changed).await.is(200);
    server.put(&path, &changed).await.refuses(409, "the object has been modified");
    let label = |key: &str| json!({"metadata": {"labels": {key: "1"}}});
    let (api_version, kind) = (&sample["apiVersion"], &sample["kind"]);
    let config =
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name(sample), "labels": {"apply": "1"}}});
    server.patch(&path, MERGE, &label("merge")).await.is(200);
    server.patch(&path, "application/strategic-merge-patch+json", &label("strategic")).await.is(200);
    let add = json!([{"op": "add", "path": "/metadata/labels/json", "value": "1"}]);
    server.patch(&path, "application/json-patch+json", &add).await.is(200);
    let last = server.patch(&format!("{path}?fieldManager=suite"), APPLY, &config).await.is(200);
    for key in ["put", "merge", "strategic", "json", "apply"] {
        assert_eq!(last["metadata"]["labels"][key], "1", "{key}");
    }

    server.delete(&path).await.is(200);
    release(server, &path).await;
    let mut seen = Vec::new();
    while seen.last().is_none_or(|(kind, _)| kind != "DELETED") {
        let event = watch.next().await;
        seen.push((event["type"].text().to_owned(), version(&event["object"])));
    }
    assert!(seen.len() > 5 && seen.is_sorted_by(|a, b| a.1 < b.1), "{seen:?}");
}

async fn try_apply_and_delete_collection(server: &Server, collection: &str, sample: &Value) {
    let path = format!("{collection}/{}", name(sample));
    server.patch(&format!("{path}?fieldManager=suite"), APPLY, sample).await.is(201);
    assert_eq!(names(&server.delete(&format!("{collection}?labelSelector=suite")).await.is(200)), [name(sample)]);
    release(server, &path).await;
}

/// Does what the loops would do for an object that finalizers hold.
async fn release(server: &Server, path: &str) {
    let held = server.get(path).await;
    if held.code == 200 && held.is(200)["kind"] == "Namespace" {
        server.put(&format!("{path}/finalize"), &named(name(&held.is(200)))).await.is(200);
    } else if held.code == 200 && held.is(200)["kind"] != "CustomResourceDefinition" {
        server.patch(path, MERGE, &json!({"metadata": {"finalizers": null}})).await.is(200);
    }
    server.wait_for(path, |answer| answer.code == 404).await;
}

#[tokio::test]
async fn the_system_objects_exist_and_come_back() {
    let server = Server::start();
    let namespaces = server.get("/api/v1/namespaces").await.is(200);
    assert_eq!(names(&namespaces), ["default", "kube-node-lease", "kube-public", "kube-system"]);
    let classes = server.get("/apis/scheduling.k8s.io/v1/priorityclasses").await.is(200);
    assert_eq!(names(&classes), ["system-cluster-critical", "system-node-critical"]);
    let range = server.get("/apis/networking.k8s.io/v1/servicecidrs/kubernetes").await.is(200);
    assert_eq!(range["spec"]["cidrs"], json!(["10.96.0.0/16"]));
    let path = format!("{SERVICES}/kubernetes");
    server.delete(&path).await.is(200);
    server.wait_for(&path, |answer| answer.code == 200 && answer.is(200)["spec"]["clusterIP"] == "10.96.0.1").await;
    assert!(names(&server.get("/api/v1/componentstatuses").await.is(200)).contains(&"store"));
}
