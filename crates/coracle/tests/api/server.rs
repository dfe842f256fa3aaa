//! A server with no loops and no node, and plain HTTP calls to it.

use bytes::Bytes;
use coracle_client::{Access, Https, Kubeconfig};
pub use coracle_model::json::Read;
use coracle_testkit::{Cluster, patience};
use http::{HeaderMap, HeaderName};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

pub const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const SERVICES: &str = "/api/v1/namespaces/default/services";
pub const JSON: &str = "application/json";
pub const MERGE: &str = "application/merge-patch+json";
pub const APPLY: &str = "application/apply-patch+yaml";

pub struct Server {
    pub cluster: Cluster,
    pub https: Https,
}

pub struct Answer {
    pub code: u16,
    pub headers: HeaderMap,
    pub bytes: Bytes,
}

impl Answer {
    /// The body of an answer that must have this code.
    #[track_caller]
    pub fn is(&self, code: u16) -> Value {
        assert_eq!(self.code, code, "{}", String::from_utf8_lossy(&self.bytes));
        serde_json::from_slice(&self.bytes).unwrap_or_else(|_| String::from_utf8_lossy(&self.bytes).into())
    }

    #[track_caller]
    pub fn refuses(&self, code: u16, words: &str) {
        let status = self.is(code);
        assert!(status["message"].text().contains(words), "{status}");
    }
}

impl Server {
    pub fn start() -> Self {
        Self::with_flags(&[])
    }

    pub fn with_flags(flags: &[&str]) -> Self {
        Self::on(Cluster::start(&[&["--api-only"], flags].concat()))
    }

    pub fn on(cluster: Cluster) -> Self {
        Self { https: Https::new(&access(&cluster)).expect("a client"), cluster }
    }

    /// Starts the stopped server again, with new connections to it.
    pub fn up(&mut self) {
        self.cluster.up();
        self.https = Https::new(&access(&self.cluster)).expect("a client");
    }

    /// A connection on which to speak HTTP/1.1 by hand.
    pub async fn connect(&self) -> TlsStream<TcpStream> {
        let access = access(&self.cluster);
        let socket = TcpStream::connect(access.server.replace("https://", "")).await.expect("a connection");
        let connector = TlsConnector::from(std::sync::Arc::new(access.tls().expect("credentials")));
        connector.connect("localhost".try_into().expect("a name"), socket).await.expect("a handshake")
    }

    pub async fn open(
        &self,
        method: &str,
        path: &str,
        headers: &[(&'static str, &str)],
        body: Vec<u8>,
    ) -> http::Response<Incoming> {
        let header =
            |(name, value): &(&'static str, &str)| (HeaderName::from_static(name), value.parse().expect("a header"));
        let https = self.https.with_headers(headers.iter().map(header).collect());
        https.send(method.parse().expect("a method"), path, JSON, body).await.expect("an answer")
    }

    pub async fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&'static str, &str)],
        body: impl Into<Vec<u8>>,
    ) -> Answer {
        let (head, body) = self.open(method, path, headers, body.into()).await.into_parts();
        Answer {
            code: head.status.as_u16(),
            headers: head.headers,
            bytes: body.collect().await.expect("a body").to_bytes(),
        }
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.send("GET", path, &[], "").await
    }

    pub async fn get_as(&self, path: &str, accept: &str) -> Answer {
        self.send("GET", path, &[("accept", accept)], "").await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Answer {
        self.send("POST", path, &[], body.to_string()).await
    }

    pub async fn put(&self, path: &str, body: &Value) -> Answer {
        self.send("PUT", path, &[], body.to_string()).await
    }

    pub async fn patch(&self, path: &str, kind: &str, body: &Value) -> Answer {
        self.send("PATCH", path, &[("content-type", kind)], body.to_string()).await
    }

    pub async fn delete(&self, path: &str) -> Answer {
        self.send("DELETE", path, &[], "").await
    }

    /// Creates a pod, with this status if it is not null.
    pub async fn add_pod(&self, name: &str, labels: Value, status: Value) {
        let account = self.post("/api/v1/namespaces/default/serviceaccounts", &named("default")).await;
        assert!(matches!(account.code, 201 | 409));
        let spec = json!({"containers": [{"name": "main", "image": "x"}]});
        self.post(PODS, &json!({"metadata": {"name": name, "labels": labels}, "spec": spec})).await.is(201);
        if !status.is_null() {
            self.patch(&format!("{PODS}/{name}/status"), MERGE, &json!({"status": status})).await.is(200);
        }
    }

    /// `query` holds the parameters besides `watch`.
    pub async fn watch(&self, path: &str, query: &str) -> Watch {
        self.watch_as(path, query, JSON).await
    }

    pub async fn watch_as(&self, path: &str, query: &str, accept: &str) -> Watch {
        let response = self.open("GET", &format!("{path}?watch=true&{query}"), &[("accept", accept)], Vec::new()).await;
        assert_eq!(response.status(), 200, "{path}?{query}");
        Watch { body: response.into_body(), unread: Vec::new() }
    }

    /// Repeats a GET until `accepts` likes the answer.
    pub async fn wait_for(&self, path: &str, accepts: impl Fn(&Answer) -> bool) {
        let waiting = async {
            while !accepts(&self.get(path).await) {
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            }
        };
        assert!(tokio::time::timeout(patience(), waiting).await.is_ok(), "{path}: {:?}", self.get(path).await.bytes);
    }
}

pub fn access(cluster: &Cluster) -> Access {
    Kubeconfig::load(Some(&cluster.kubeconfig()))
        .and_then(|config| config.access(None, None, None))
        .expect("a kubeconfig")
}

pub struct Watch {
    body: Incoming,
    unread: Vec<u8>,
}

impl Watch {
    /// The next event, or null at the end.
    pub async fn next(&mut self) -> Value {
        let mut searched = 0;
        loop {
            if let Some(end) = self.unread[searched..].iter().position(|byte| *byte == b'\n') {
                let rest = self.unread.split_off(searched + end + 1);
                return serde_json::from_slice(&std::mem::replace(&mut self.unread, rest)).expect("an event");
            }
            searched = self.unread.len();
            match tokio::time::timeout(patience(), self.body.frame()).await.expect("an event in time") {
                Some(frame) => self.unread.extend_from_slice(&frame.expect("a frame").into_data().unwrap_or_default()),
                None => return Value::Null,
            }
        }
    }

    /// The next event as `TYPE name`.
    pub async fn next_line(&mut self) -> String {
        let event = self.next().await;
        format!("{} {}", event["type"].text(), name(&event["object"]))
    }
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].text()
}

pub fn names(list: &Value) -> Vec<&str> {
    list["items"].items().iter().map(name).collect()
}

pub fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].text().parse().expect("a resourceVersion")
}

pub fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}
