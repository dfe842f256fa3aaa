//! Requests that are wrong or too large get a clear refusal, and the server goes on.

use coracle_testkit::{Cluster, Host, Signal};
use futures::stream::{FuturesUnordered, StreamExt};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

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
    let upload = "head -c 2M /dev/zero | curl -sSk --http2 --data-binary @- -o /dev/null -w '%{http_code}'";
    assert_eq!(server.cluster.sh(&format!("{upload} {}{CONFIG_MAPS}", access(&server.cluster).server)), "403");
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

    let mut stream = server.connect().await;
    let request = format!("GET /version HTTP/1.1\r\nConnection: close\r\nA: {}\r\n\r\n", "a".repeat(1 << 20));
    // The server may close the connection before it has all been sent.
    let mut answer = [0; 12];
    let exchange = async {
        stream.write_all(request.as_bytes()).await.and(stream.flush().await).and(stream.read_exact(&mut answer).await)
    };
    assert!(exchange.await.is_err() || answer == *b"HTTP/1.1 431", "{answer:?}");
    server.get(&path).await.is(200);
}

#[tokio::test]
async fn a_full_disk_refuses_writes_until_there_is_room() {
    let host = Host::sealed();
    host.sh("mkdir data && mount -t tmpfs -o size=8m,mode=700 tmpfs data");
    let mut server = Server::on(Cluster::start_on(host, &["--api-only"]));
    server.post(CONFIG_MAPS, &named("before")).await.is(201);
    assert!(server.cluster.run("head -c 8M /dev/zero >data/filler").result().is_err());
    let large = json!({"metadata": {"name": "large"}, "data": {"a": "x".repeat(900_000)}});
    server.post(CONFIG_MAPS, &large).await.refuses(500, "No space left on device");
    assert_eq!(names(&server.get(CONFIG_MAPS).await.is(200)), ["before"]);
    assert!(server.get("/readyz").await.is(500).text().contains("[-]store failed"));

    server.cluster.sh("rm data/filler");
    server.post(CONFIG_MAPS, &large).await.is(201);
    server.get("/readyz").await.is(200);
    server.cluster.stop(Signal::KILL);
    server.up();
    assert_eq!(names(&server.get(CONFIG_MAPS).await.is(200)), ["before", "large"]);
    server.cluster.down();
    server.cluster.sh("umount data");
}

#[tokio::test]
async fn a_client_that_hogs_its_seats_gets_429_and_others_go_on() {
    let server = Server::with_flags(&["--max-requests-inflight", "1", "--max-mutating-requests-inflight", "1"]);
    server.cluster.kubectl("create clusterrolebinding users --clusterrole=cluster-admin --user=noisy --user=quiet");
    server.cluster.wait_for("kubectl auth can-i create configmaps --as noisy", "yes");
    // The server asks for the body once the request has its seat, and never gets it.
    let mut hog = server.connect().await;
    let head = format!(
        "POST {CONFIG_MAPS} HTTP/1.1\r\nImpersonate-User: noisy\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n"
    );
    hog.write_all(head.as_bytes()).await.unwrap();
    hog.read_u8().await.unwrap();

    let list_as = async |user| server.send("GET", CONFIG_MAPS, &[("impersonate-user", user)], "").await;
    let mut waiting: FuturesUnordered<_> = (0..5).map(|_| list_as("noisy")).collect();
    let refused = waiting.next().await.unwrap();
    assert_eq!((refused.code, &refused.headers["retry-after"]), (429, &http::HeaderValue::from(1)));
    list_as("quiet").await.is(200);
    drop(hog);
    assert_eq!(waiting.next().await.unwrap().code, 200);
}
