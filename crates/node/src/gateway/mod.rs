//! Serves the kubelet's HTTP paths to the API: logs, streams and stats.

mod folders;
mod listener;
mod logs;
mod stats;
mod streams;

use std::sync::Arc;

use coracle_client::{Body, NodeGateway, full_body};
use coracle_model::Status;
use coracle_model::resource::PODS;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response};
pub use listener::PORT as NODE_PORT;
use serde_json::{Value, json};
pub use stats::CpuHistory;

use crate::Nodes;
use crate::node::Node;
use crate::pod::Handle;

type Answer = Result<Response<Body>, Status>;

/// A request's query string.
struct Query(Vec<(String, String)>);

impl Query {
    fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |pair| pair.0 == name).map(|pair| pair.1.as_str())
    }

    fn is_on(&self, name: &str) -> bool {
        self.all(name).next().is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    fn parse<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>, Status> {
        let parse = |text: &str| text.parse().map_err(|_| Status::bad_request(format!("invalid {name}: {text:?}")));
        self.all(name).next().filter(|text| !text.is_empty()).map(parse).transpose()
    }
}

impl NodeGateway for Nodes {
    fn serve<'a>(&'a self, node: &'a str, request: Request<Body>) -> BoxFuture<'a, Answer> {
        match self.by_name.get().and_then(|nodes| nodes.get(node)) {
            Some(node) => route(node, request).boxed(),
            None => std::future::ready(Err(Status::unavailable(format!("no kubelet runs node {node:?}")))).boxed(),
        }
    }

    fn reaches(&self, node: &str) -> bool {
        self.by_name.get().is_some_and(|nodes| nodes.contains_key(node))
    }
}

async fn route(node: &Node, request: Request<Body>) -> Answer {
    let uri = request.uri().clone();
    let query = Query(form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect());
    match *uri.path().split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>() {
        ["containerLogs", namespace, pod, container] => {
            logs::serve(&*find(node, namespace, pod)?, container, &query).await
        }
        [verb @ ("exec" | "attach"), namespace, pod, container] => {
            streams::command(find(node, namespace, pod)?, container, verb == "exec", &query, request).await
        }
        ["portForward", namespace, pod] => streams::port_forward(find(node, namespace, pod)?, &query, request),
        ["stats", "summary"] => Ok(respond("application/json", stats::measure(node).await?.summary().to_string())),
        ["metrics", "resource"] => Ok(respond("text/plain; version=0.0.4", stats::measure(node).await?.exposition())),
        ["pods"] => {
            let own = coracle_client::Scope::default().fields(format!("spec.nodeName={}", node.name()));
            let items: Vec<Value> = node.client.list(PODS, &own).await?;
            Ok(respond(
                "application/json",
                json!({"kind": "PodList", "apiVersion": "v1", "metadata": {}, "items": items}).to_string(),
            ))
        }
        ["volumes", volume] => folders::serve(node, request.into_parts().0.method, volume).await,
        ["healthz"] => Ok(respond("text/plain", "ok".into())),
        _ => Err(Status::new(404, "NotFound", format!("the node does not serve {}", uri.path()))),
    }
}

fn find(node: &Node, namespace: &str, name: &str) -> Result<Arc<Handle>, Status> {
    let view = node.cluster.pods.named(namespace, name);
    let handle = view.and_then(|view| node.pods.lock().get(&view.local_uid()).map(|tenant| tenant.handle.clone()));
    handle.ok_or_else(|| Status::not_found(PODS, name))
}

fn respond(content_type: &'static str, text: String) -> Response<Body> {
    typed(content_type, full_body(text))
}

fn typed(content_type: &'static str, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
