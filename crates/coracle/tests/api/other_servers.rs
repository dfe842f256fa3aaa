//! Requests that go on to another server: the proxies and aggregated APIs. The test plays that server.

use std::convert::Infallible;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use coracle_auth::{Pki, Usage};
use coracle_client::{full_body, tls};
use coracle_testkit::Host;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use serde_json::{Map, Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::server::*;

/// Answers with the request's target and headers, which also reads as discovery. After an upgrade it echoes.
async fn mirror(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
    let service = hyper::service::service_fn(|mut request: http::Request<Incoming>| async move {
        let mut response = http::Response::builder().header("location", "/moved");
        if request.headers().contains_key("upgrade") {
            response = response.status(101).header("connection", "upgrade").header("upgrade", "echo");
            let upgrade = hyper::upgrade::on(&mut request);
            tokio::spawn(async move {
                let (mut from, mut to) = tokio::io::split(TokioIo::new(upgrade.await.expect("an upgrade")));
                tokio::io::copy(&mut from, &mut to).await
            });
        }
        let values = |name| request.headers().get_all(name).iter().map(|value| value.to_str().ok()).collect::<Value>();
        let headers: Map<_, _> = request.headers().keys().map(|name| (name.to_string(), values(name))).collect();
        let resources = json!([{"name": "widgets", "kind": "Widget", "namespaced": false, "verbs": ["list"]}]);
        let body = json!({"target": request.uri().to_string(), "headers": headers, "resources": resources});
        Ok::<_, Infallible>(response.body(full_body(body.to_string())).expect("a response"))
    });
    hyper::server::conn::http1::Builder::new()
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades()
        .await
        .ok();
}

/// Puts the mirror behind the pod and the Service `backend`, whose port is 443.
async fn add_backend(server: &Server, tls: Option<TlsAcceptor>) -> u16 {
    let listener = TcpListener::bind((Host::ADDRESS, 0)).await.expect("a port");
    let port = listener.local_addr().expect("an address").port();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            match &tls {
                Some(tls) => drop(tls.accept(socket).await.map(|stream| tokio::spawn(mirror(stream)))),
                None => drop(tokio::spawn(mirror(socket))),
            }
        }
    });
    server.add_pod("backend", json!({}), json!({"podIP": Host::ADDRESS})).await;
    server.post(SERVICES, &json!({"metadata": {"name": "backend"}, "spec": {"ports": [{"port": 443}]}})).await.is(201);
    let slice = json!({
        "metadata": {"name": "backend", "labels": {"kubernetes.io/service-name": "backend"}}, "addressType": "IPv4",
        "endpoints": [{"addresses": [Host::ADDRESS], "targetRef": {"kind": "Pod", "name": "backend"}}], "ports": [{"port": port}],
    });
    server.post("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", &slice).await.is(201);
    port
}

#[tokio::test]
async fn proxies_reach_pods_and_nothing_else() {
    let server = Server::start();
    let port = add_backend(&server, None).await;
    let (by_pod, by_service) = (format!("{PODS}/backend:{port}/proxy"), format!("{SERVICES}/backend/proxy"));
    for prefix in [&by_pod, &by_service] {
        let answer = server.send("POST", &format!("{prefix}/a%2Fb?c=d"), &[("x-remote-user", "root")], "body").await;
        let seen = answer.is(200);
        assert_eq!((seen["target"].text(), &seen["headers"]["x-remote-user"]), ("/a%2Fb?c=d", &Value::Null));
        assert_eq!(answer.headers["location"], format!("{prefix}/moved"));
        assert_eq!(server.get(prefix).await.code, 301);
    }
    server.get(&format!("{PODS}/backend:1/proxy/")).await.refuses(503, "connection refused");

    let mut stream = server.connect().await;
    let request = format!("GET {by_pod} HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap());
    }
    assert!(head.starts_with(b"HTTP/1.1 101"));
    stream.write_u32(0xC0FFEE).await.unwrap();
    assert_eq!(stream.read_u32().await.unwrap(), 0xC0FFEE);

    let loopback = json!({"status": {"podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]}});
    server.patch(&format!("{PODS}/backend/status"), MERGE, &loopback).await.is(200);
    server.get(&format!("{by_pod}/")).await.refuses(400, "address not allowed");
    server.get(&format!("{by_service}/")).await.refuses(503, "no endpoints available");
}

#[tokio::test]
async fn an_api_service_hands_a_group_to_another_server() {
    const API_SERVICE: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1.widgets.test";
    const TRUST: &str = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
    const WIDGETS: &str = "/apis/widgets.test/v1/widgets";
    let server = Server::start();
    let pki = Pki::open(&server.cluster.folder().join("other-pki")).unwrap();
    let spec = json!({
        "group": "widgets.test", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1,
        "service": {"namespace": "default", "name": "backend"}, "caBundle": BASE64_STANDARD.encode(pki.ca_pem()),
    });
    let api_service = json!({"metadata": {"name": "v1.widgets.test"}, "spec": spec});
    server.post("/apis/apiregistration.k8s.io/v1/apiservices", &api_service).await.is(201);
    let has_reason =
        |reason: &'static str| move |answer: &Answer| answer.is(200)["status"]["conditions"][0]["reason"] == reason;
    server.wait_for(API_SERVICE, has_reason("ServiceNotFound")).await;
    server.get(WIDGETS).await.refuses(503, "is not present");

    let trust = server.get(TRUST).await.is(200);
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(
        tls::certificates(trust["data"]["requestheader-client-ca-file"].text().as_bytes()).unwrap(),
    );
    let hosts = ["backend.default.svc".into()];
    let own = pki.authority().issue("backend", None, &hosts, Usage::ServerAuth, jiff::Timestamp::now()).unwrap();
    let config = tls::server()
        .with_client_cert_verifier(
            WebPkiClientVerifier::builder_with_provider(roots.into(), tls::provider()).build().unwrap(),
        )
        .with_single_cert(
            tls::certificates(own.certificate_pem.as_bytes()).unwrap(),
            PrivateKeyDer::from_pem_slice(own.key_pem.as_bytes()).unwrap(),
        );
    let port = add_backend(&server, Some(Arc::new(config.unwrap()).into())).await;
    server.wait_for(API_SERVICE, has_reason("Passed")).await;

    assert_eq!(server.cluster.kubectl("api-resources --api-group widgets.test -o name"), "widgets.widgets.test");
    let forged = [("x-remote-user", "root"), ("x-remote-group", "forged")];
    let seen = server.send("GET", &format!("{WIDGETS}?limit=1"), &forged, "").await.is(200);
    assert_eq!(
        (seen["target"].text(), &seen["headers"]["x-remote-user"]),
        (&*format!("{WIDGETS}?limit=1"), &json!(["kubernetes-admin"]))
    );
    assert_eq!(seen["headers"]["x-remote-group"], json!(["system:masters", "system:authenticated"]));
    server.send("GET", WIDGETS, &[("impersonate-user", "nobody")], "").await.is(403);

    server.patch(API_SERVICE, MERGE, &json!({"spec": {"service": {"port": port}}})).await.is(200);
    server.wait_for(API_SERVICE, has_reason("MissingEndpoints")).await;
    let outside = json!({"spec": {"type": "ExternalName", "externalName": Host::NAME}});
    server.patch(&format!("{SERVICES}/backend"), MERGE, &outside).await.is(200);
    server.wait_for(API_SERVICE, has_reason("Passed")).await;
    assert_eq!(server.get(WIDGETS).await.is(200)["target"], WIDGETS);

    server
        .patch(
            API_SERVICE,
            MERGE,
            &json!({"spec": {"caBundle": BASE64_STANDARD.encode(trust["data"]["client-ca-file"].text())}}),
        )
        .await
        .is(200);
    server.wait_for(API_SERVICE, has_reason("FailedDiscoveryCheck")).await;
    server.delete(API_SERVICE).await.is(200);
    server.wait_for(WIDGETS, |answer| answer.code == 404).await;
}
