//! Subresources that are streams and not objects: logs, exec, attach, port forwarding and the proxies.

pub(crate) mod endpoints;
mod node;
mod pod;
mod proxy;
pub(crate) mod upstream;

use std::net::IpAddr;
use std::sync::Arc;

use coracle_admission::Operation;
use coracle_client::{Body, NodeGateway, Verb, read_body};
use coracle_model::Status;
use coracle_model::json::Edit;
use http::{Request, Response};
use serde_json::Value;

use crate::call::Call;
use crate::refusals::no_such_resource;
use crate::server::Upload;
use crate::server::handler::Exchange;
use crate::{Api, verbs};

pub(crate) fn is_stream(subresource: &str) -> bool {
    matches!(subresource, "log" | "exec" | "attach" | "portforward" | "proxy")
}

/// `rest` is the path after the subresource.
pub(crate) async fn serve(
    exchange: &Exchange<'_>,
    call: Call<'_>,
    verb: Verb,
    rest: &str,
    upload: &mut Upload,
) -> Result<Response<Body>, Status> {
    verbs::check_served(call, verb)?;
    let request = passed_on(exchange, upload);
    match (call.subresource, rest) {
        ("proxy", _) => proxy::serve(exchange, call, rest, request).await,
        (_, "" | "/") => pod::serve(call, request).await,
        _ => Err(no_such_resource()),
    }
}

/// The caller's request without its credentials, for another server.
pub(crate) fn passed_on(exchange: &Exchange<'_>, upload: &mut Upload) -> Request<Body> {
    let mut request = Request::from_parts(exchange.head.clone(), upload.take());
    exchange.connection.api.config.auth.strip_credentials(request.headers_mut());
    request
}

/// Shows admission the options of a connection, as an object of the subresource's kind.
async fn admit(call: Call<'_>, mut options: Value) -> Result<(), Status> {
    let kind = call.served.body_of(call.subresource).map(|(_, kind)| kind);
    let fields = options.map_mut();
    fields.retain(|_, value| !value.is_null() && *value != false);
    fields.extend([("apiVersion".into(), "v1".into()), ("kind".into(), kind.into())]);
    call.admission(Operation::Connect, None).pass(&mut options).await
}

fn set_target(request: &mut Request<Body>, path: &str, query: &str) -> Result<(), Status> {
    let target =
        format!("{}{}{query}", if path.is_empty() { "/" } else { path }, if query.is_empty() { "" } else { "?" });
    *request.uri_mut() = target.parse().map_err(|cause| Status::bad_request(format!("invalid path: {cause}")))?;
    Ok(())
}

pub(crate) fn gateway(api: &Api) -> Result<&Arc<dyn NodeGateway>, Status> {
    api.gateway.get().ok_or_else(|| Status::unavailable("this server runs no node and can reach none"))
}

/// Whether an address can be a pod's. A proxy to any other would reach this machine's own services or its cloud's.
pub(crate) fn is_routable(address: IpAddr) -> bool {
    let is_local = match address.to_canonical() {
        IpAddr::V4(address) => {
            address.is_loopback() || address.is_link_local() || address.is_broadcast() || address.octets()[0] == 0
        }
        IpAddr::V6(address) => address.is_loopback() || address.is_unicast_link_local() || address.is_unspecified(),
    };
    !is_local && !address.to_canonical().is_multicast()
}

/// The body of another server's successful answer.
pub(crate) async fn read_json(response: Response<Body>, limit: usize) -> Result<Value, Status> {
    if !response.status().is_success() {
        return Err(Status::unavailable(format!("bad status {}", response.status())));
    }
    let bytes = read_body(response.into_body(), limit).await;
    let bytes = bytes.map_err(|cause| Status::unavailable(format!("reading the answer: {cause}")))?;
    serde_json::from_slice(&bytes).map_err(|cause| Status::unavailable(format!("the answer is not JSON: {cause}")))
}
