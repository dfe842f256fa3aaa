//! What clients can ask for besides plain objects: other encodings, discovery, OpenAPI, health and metrics.

use coracle_client::Https;
use futures::future::join_all;
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::server::*;

fn shaped(kind: &str) -> String {
    format!("application/json;as={kind};v=v1;g=meta.k8s.io")
}

#[tokio::test]
async fn objects_come_as_metadata_tables_and_yaml() {
    let server = Server::start();
    let yaml = "\u{feff}metadata:\r\n  name: a\r\ndata:\r\n  key: value\r\n";
    let created = server.send("POST", CONFIG_MAPS, &[("content-type", "application/yaml")], yaml).await.is(201);
    let path = format!("{CONFIG_MAPS}/a");
    let partial =
        json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": created["metadata"]});
    assert_eq!(server.get_as(&path, &shaped("PartialObjectMetadata")).await.is(200), partial);
    assert_eq!(
        server.get_as(CONFIG_MAPS, &shaped("PartialObjectMetadataList")).await.is(200)["items"],
        json!([partial])
    );
    let binary = shaped("PartialObjectMetadataList").replace("json", "vnd.kubernetes.protobuf");
    assert!(server.get_as(CONFIG_MAPS, &binary).await.is(200).text().contains("PartialObjectMetadataList"));
    for (include, expected) in [("", &partial), ("Object", &created), ("None", &Value::Null)] {
        let table = server.get_as(&format!("{path}?includeObject={include}"), &shaped("Table")).await.is(200);
        assert_eq!((&table["rows"][0]["cells"][0], &table["rows"][0]["object"]), (&json!("a"), expected));
    }
    let mut watch = server.watch_as(CONFIG_MAPS, "", &shaped("Table")).await;
    assert_eq!(watch.next().await["object"]["columnDefinitions"][0]["name"], "Name");
    assert!(server.get_as(&path, "text/html, application/yaml;q=0.5").await.is(200).text().contains("  key: value\n"));
    server.get_as(&path, "text/html").await.refuses(406, "application/json");

    let headers = [("accept", "application/vnd.kubernetes.protobuf")];
    let frames = server.send("GET", &format!("{CONFIG_MAPS}?watch=1&timeoutSeconds=1"), &headers, "").await.bytes;
    assert_eq!(frames[..4], u32::try_from(frames.len() - 4).unwrap().to_be_bytes());
    assert_eq!(frames[4..11], *b"\x0a\x05ADDED");
}

#[tokio::test]
async fn long_lists_are_compressed_only_for_other_machines() {
    let server = Server::start();
    let large = |index| json!({"metadata": {"name": format!("c{index}")}, "data": {"a": "x".repeat(20_000)}});
    join_all((0..30).map(async |index| server.post(CONFIG_MAPS, &large(index)).await.is(201))).await;
    let local = server.send("GET", CONFIG_MAPS, &[("accept-encoding", "gzip")], "").await;
    assert_eq!(names(&local.is(200)).len(), 30);

    let access = access(&server.cluster);
    server.cluster.write("client.pem", [access.certificate.unwrap(), access.key.unwrap()].concat());
    let from_outside =
        "curl -sSk --http1.1 --interface 10.200.0.2 --cert client.pem -H 'Accept-Encoding: gzip' -o list.gz";
    server.cluster.sh(&format!("{from_outside} {}{CONFIG_MAPS}", access.server));
    let compressed = std::fs::File::open(server.cluster.folder().join("list.gz")).unwrap();
    let json = std::io::read_to_string(flate2::read::GzDecoder::new(compressed)).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["items"], local.is(200)["items"]);
}

#[tokio::test]
async fn discovery_and_openapi_serve_kubectl() {
    let server = Server::start();
    let aggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
    let answer = server.get_as("/apis", aggregated).await;
    assert_eq!(answer.headers["content-type"], aggregated);
    let legacy = server.get("/apis").await.is(200);
    assert_eq!(
        names(&answer.is(200)),
        legacy["groups"].items().iter().map(|group| group["name"].text()).collect::<Vec<_>>()
    );
    let known = [("accept", aggregated), ("if-none-match", answer.headers["etag"].to_str().unwrap())];
    assert_eq!(server.send("GET", "/apis", &known, "").await.code, 304);
    assert_eq!(server.get("/apis/autoscaling").await.is(200)["preferredVersion"]["version"], "v2");

    assert!(server.cluster.kubectl("explain deployment.spec.replicas").contains("<integer>"));
    server
        .cluster
        .apply("apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n");
    assert_eq!(server.cluster.kubectl("get all -o name"), "service/kubernetes");
    assert_eq!(server.get("/version/").await.is(200)["minor"], "34");
}

#[tokio::test]
async fn health_is_public_and_metrics_are_not() {
    let server = Server::start();
    let anonymous = coracle_client::Access { certificate: None, key: None, ..access(&server.cluster) };
    let anonymous = Https::new(&anonymous).unwrap();
    let get = async |path| anonymous.send(http::Method::GET, path, JSON, Vec::new()).await.unwrap();
    for path in ["/livez", "/readyz", "/healthz"] {
        assert_eq!(get(path).await.into_body().collect().await.unwrap().to_bytes(), "ok", "{path}");
    }
    for path in ["/metrics", "/api", CONFIG_MAPS] {
        assert!(matches!(get(path).await.status().as_u16(), 401 | 403), "{path}");
    }
    assert_eq!(server.get("/readyz/store").await.is(200), "ok");
    assert_eq!(server.get("/readyz/etcd").await.is(200), "ok");
    let verbose = server.get("/readyz?verbose&exclude=ping").await.is(200);
    assert!(
        verbose.text().starts_with("[+]ping excluded: ok\n[+]store ok\n")
            && verbose.text().ends_with("readyz check passed\n")
    );

    server.post("/api/v1/namespaces/default/secrets", &named("a")).await.is(201);
    let metrics = server.get("/metrics").await.is(200);
    for line in [
        r#"apiserver_request_total{code="201",group="",resource="secrets",subresource="",verb="POST",version="v1"} 1"#,
        r#"apiserver_storage_objects{resource="secrets"} 1"#,
    ] {
        assert!(metrics.text().lines().any(|candidate| candidate == line), "{metrics}");
    }
}
