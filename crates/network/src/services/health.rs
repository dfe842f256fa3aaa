//! A Service's `healthCheckNodePort`, which tells a load balancer whether this node has a ready endpoint.

use std::collections::HashSet;
use std::io;

use bytes::Bytes;
use coracle_model::{ObjectKey, Str};
use http::{Response, StatusCode, header};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use socket2::Socket;

use super::Slices;
use crate::ports::Listening;

pub fn serve(socket: Socket, service: ObjectKey, slices: Slices, node: &str) -> io::Result<Listening> {
    let node = Str::from(node);
    let answer = service_fn(move |_| std::future::ready(answer(&service, &slices, &node)));
    Listening::accept(socket, move |stream, _, permit| {
        let connection =
            http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), answer.clone());
        async move {
            let _permit = permit;
            connection.await
        }
    })
}

fn answer(service: &ObjectKey, slices: &Slices, node: &str) -> http::Result<Response<Full<Bytes>>> {
    let slices = slices.of(service);
    let endpoints = slices.iter().flat_map(|slice| &slice.endpoints);
    let local = endpoints.filter(|endpoint| endpoint.is_ready() && endpoint.node_name == node);
    let count = local.filter_map(|endpoint| endpoint.address()).collect::<HashSet<_>>().len();
    let body = json!({
        "service": {"namespace": service.namespace, "name": service.name},
        "localEndpoints": count,
        "serviceProxyHealthy": true,
    });
    Response::builder()
        .status(if count > 0 { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE })
        .header(header::CONTENT_TYPE, "application/json")
        .header("x-load-balancing-endpoint-weight", count)
        .body(body.to_string().into())
}
