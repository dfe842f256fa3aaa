//! Requests that are wrong or too large get a clear refusal, and the server goes on.

use serde_json::json;

use crate::server::*;

#[tokio::test]
async fn wrong_paths_methods_and_types_are_refused() {
    let server = Server::start();
    let object = format!("{CONFIG_MAPS}/a");
    server.post(CONFIG_MAPS, &named("a")).await.is(201);
    server.get("/api/v1/podz").await.refuses(404, r#"did you mean "pods""#);
    for (method, path, code) in [
        ("GET", "/nothing", 404),
        ("GET", "/apis/apps/v9", 404),
        ("GET", "/api/v1/configmaps/default%2Fa", 404),
        ("GET", "/api/v1/namespaces/default/nodes", 404),
        ("GET", &format!("{object}/nothing"), 404),
        ("GET", &format!("{CONFIG_MAPS}/%2E%2E"), 400),
        ("GET", &format!("{CONFIG_MAPS}/%FF"), 404),
        ("POST", "/api/v1/configmaps", 405),
        ("DELETE", "/api/v1/configmaps", 405),
        ("DELETE", "/api/v1/namespaces", 405),
        ("POST", &object, 405),
        ("PUT", CONFIG_MAPS, 405),
        ("POST", "/version", 405),
        ("POST", CONFIG_MAPS, 400),
        ("PATCH", &object, 415),
    ] {
        assert_eq!(server.send(method, path, &[], "").await.is(code)["kind"], "Status", "{method} {path}");
    }
    server.send("POST", CONFIG_MAPS, &[("content-type", "text/plain")], "{}").await.refuses(415, "application/yaml");
    server.post(CONFIG_MAPS, &json!({"kind": "Secret"})).await.refuses(400, "cannot be handled as a ConfigMap");
    let plain = access(&server.cluster).server.replace("https", "http");
    assert_eq!(server.cluster.sh(&format!("curl -s {plain}")), "Client sent an HTTP request to an HTTPS server.");
}

#[tokio::test]
async fn no_shape_of_body_is_the_servers_fault() {
    let server = Server::start();
    server.add_pod("a", json!({}), json!(null)).await;
    server.cluster.kubectl("create deployment a --image x");
    let bodies = [
        "null",
        "[]",
        "7",
        "\"a\"",
        "{",
        "{}",
        "\u{0}",
        "[null]",
        "k8s\0\x0a",
        r#"{"metadata": null}"#,
        r#"{"metadata": []}"#,
        r#"{"metadata": {"name": "a"}, "spec": 1, "status": []}"#,
        r#"{"metadata": {"name": "a", "managedFields": [{"fieldsV1": 1}]}}"#,
        r#"{"metadata": {"generateName": "ééééééééééééééééééééééééééééaéé"}}"#,
        r#"{"$patch": "delete"}"#,
        r#"[{"op": "replace", "path": "", "value": 1}]"#,
        r#"[{"op": "remove", "path": "/metadata"}]"#,
        r#"{"apiVersion": "v1", "kind": "Pod", "metadata": 1}"#,
        r#"{"gracePeriodSeconds": "x", "deleteOptions": 1, "target": 1}"#,
    ];
    let patches = [MERGE, APPLY, "application/json-patch+json", "application/strategic-merge-patch+json"];
    let objects = [JSON, "application/yaml", "application/vnd.kubernetes.protobuf"];
    let (pod, scale) = (format!("{PODS}/a"), "/apis/apps/v1/namespaces/default/deployments/a/scale");
    for (method, path, types) in [
        ("POST", PODS, &objects[..]),
        ("POST", SERVICES, &objects),
        ("POST", &format!("{pod}/binding"), &objects),
        ("POST", &format!("{pod}/eviction"), &objects),
        ("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", &objects),
        ("PUT", &pod, &objects),
        ("PUT", scale, &objects),
        ("PATCH", &pod, &patches),
        ("PATCH", &format!("{pod}/status"), &patches),
        ("PATCH", scale, &patches),
        ("DELETE", &pod, &objects),
    ] {
        for (body, kind) in bodies.iter().flat_map(|body| types.iter().map(move |kind| (body, kind))) {
            let answer = server
                .send(method, &format!("{path}?dryRun=All&fieldManager=a"), &[("content-type", kind)], *body)
                .await;
            assert!(answer.code < 500, "{method} {path} {kind} {body}: {:?}", answer.bytes);
        }
    }
}

#[tokio::test]
async fn input_past_a_limit_is_refused() {
    const REVISIONS: &str = "/apis/apps/v1/namespaces/default/controllerrevisions";
    let server = Server::start();
    let path = format!("{CONFIG_MAPS}/a");
    server.post(CONFIG_MAPS, &named("a")).await.is(201);
    server.send("POST", CONFIG_MAPS, &[], vec![b' '; (3 << 20) + 1]).await.refuses(413, "limit is 3145728");
    server.patch(&path, MERGE, &json!({"data": {"a": "x".repeat((1 << 20) + 1)}})).await.refuses(422, "1048576");
    server
        .patch(&path, MERGE, &json!({"metadata": {"annotations": {"a": "x".repeat(256 << 10)}}}))
        .await
        .refuses(422, "262144");
    let operations = vec![json!({"op": "test", "path": "/kind", "value": "ConfigMap"}); 10_001];
    server.patch(&path, "application/json-patch+json", &operations.into()).await.refuses(413, "10000");

    let nested = |depth| {
        format!(
            r#"{{"metadata": {{"name": "deep"}}, "revision": 1, "data": {}1{}}}"#,
            r#"{"a":"#.repeat(depth),
            "}".repeat(depth)
        )
    };
    server.send("POST", REVISIONS, &[], nested(100_000)).await.refuses(400, "1000");
    assert_eq!(server.send("POST", REVISIONS, &[], nested(995)).await.code, 201);
    for accept in [
        JSON,
        "application/yaml",
        "application/vnd.kubernetes.protobuf",
        "application/json;as=Table;v=v1;g=meta.k8s.io",
    ] {
        assert_eq!(server.get_as(&format!("{REVISIONS}?pretty=true"), accept).await.code, 200, "{accept}");
    }
    assert_eq!(server.delete(&format!("{REVISIONS}/deep")).await.code, 200);

    let huge_header =
        "printf 'GET /version HTTP/1.1\\r\\nA: '; head -c 1100000 /dev/zero | tr '\\0' a; printf '\\r\\n\\r\\n'";
    let address = access(&server.cluster).server.replace("https://", "");
    let answer =
        server.cluster.sh(&format!("({huge_header}) | openssl s_client -quiet -connect {address} 2>/dev/null || true"));
    assert!(answer.is_empty() || answer.starts_with("HTTP/1.1 431"), "{answer}");
    server.get(&path).await.is(200);
}
