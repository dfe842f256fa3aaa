//! `pods/proxy`, `services/proxy` and `nodes/proxy`.

mod links;

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use coracle_client::{Body, full_body, tls};
use coracle_model::json::Read;
use coracle_model::service::ServicePort;
use coracle_model::{Status, resource};
use http::uri::Authority;
use http::{HeaderValue, Method, Request, Response, header};
use serde_json::{Value, json};

use super::endpoints::{self, pod_ip};
use super::upstream::{self, Tls};
use super::{admit, gateway, set_target};
use crate::call::Call;
use crate::server::handler::Exchange;
use crate::server::respond::{self, header_text};
use crate::verbs::save::Live;

pub(super) async fn serve(
    exchange: &Exchange<'_>,
    call: Call<'_>,
    rest: &str,
    mut request: Request<Body>,
) -> Result<Response<Body>, Status> {
    let (uri, id) = (&exchange.head.uri, call.name);
    let (secure, name, port) = match id.split(':').collect::<Vec<_>>()[..] {
        [name] => (false, name, ""),
        [name, port] | ["" | "http", name, port] => (false, name, port),
        ["https", name, port] => (true, name, port),
        _ => return Err(Status::bad_request(format!("invalid {} request {id:?}", call.kind().singular))),
    };
    let call = Call { name, ..call };
    let object = Live::get(call).await?.object;
    admit(call, json!({"path": rest})).await?;
    let prefix = &uri.path()[..uri.path().len() - rest.len()];
    let query = uri.query().unwrap_or_default();
    // Relative links work only from under the slash.
    if rest.is_empty()
        && matches!(*request.method(), Method::GET | Method::HEAD)
        && !upstream::is_upgrade(request.headers())
    {
        let mut moved = respond::response(301, "text/plain", full_body(""));
        let location = format!("{prefix}/{}{query}", if query.is_empty() { "" } else { "?" });
        moved.headers_mut().insert(header::LOCATION, location.try_into().map_err(Status::internal)?);
        return Ok(moved);
    }
    set_target(&mut request, rest, query)?;
    if call.served.is(resource::NODES) {
        return gateway(call.api)?.serve(name, request).await;
    }

    let address = if call.served.is(resource::PODS) {
        pod_address(&object, port)?
    } else {
        let is_asked = |candidate: &ServicePort| candidate.name == port || port.parse() == Ok(candidate.port);
        let owned = endpoints::pick_a_pods(call.api, call.namespace, name, is_asked)?;
        owned.ok_or_else(|| Status::unavailable(format!("no endpoints available for service {id:?}")))?
    };
    request.headers_mut().insert("x-forwarded-uri", uri.path().try_into().map_err(Status::internal)?);
    request.headers_mut().insert("x-forwarded-proto", HeaderValue::from_static("https"));
    // Pods have no certificates that the cluster could check.
    static ANY_SERVER: LazyLock<Arc<rustls::ClientConfig>> =
        LazyLock::new(|| Arc::new(tls::trusting_any().with_no_client_auth()));
    let tls = secure.then(|| Tls { config: ANY_SERVER.clone(), name: address.ip().into() });
    let mut response = upstream::send(address, tls, Some(exchange.connection.remote.ip()), request).await?;
    if let Some(location) = relocate(header_text(response.headers(), header::LOCATION), address, prefix) {
        response.headers_mut().insert(header::LOCATION, location.try_into().map_err(Status::internal)?);
    }
    links::rewrite(response, |link| relocate(link, address, prefix)).await
}

/// `port` is a number, the name of a container's port, or empty for the first of those.
fn pod_address(pod: &Value, port: &str) -> Result<SocketAddr, Status> {
    let address =
        pod_ip(pod).ok_or_else(|| Status::bad_request("address not allowed: the pod has no routable address"))?;
    let mut declared = pod["spec"]["containers"].items().iter().flat_map(|container| container["ports"].items());
    let declared = declared.find(|known| port.is_empty() || known["name"] == port);
    let number = declared.and_then(|known| known["containerPort"].as_u64()?.try_into().ok());
    let number = number.or(port.parse().ok()).or(port.is_empty().then_some(80));
    Ok(SocketAddr::new(address, number.ok_or_else(|| Status::bad_request(format!("the pod has no port {port:?}")))?))
}

/// A redirect or link to the pod's own paths, made to go through the proxy again.
fn relocate(link: &str, backend: SocketAddr, prefix: &str) -> Option<String> {
    let path = match link.split_once("://").filter(|(scheme, _)| ["http", "https"].contains(scheme)) {
        Some((_, rest)) => {
            let (authority, path) = rest.split_at(rest.find('/')?);
            (authority.parse::<Authority>().ok()?.host() == backend.ip().to_string()).then_some(path)?
        }
        None => link,
    };
    (path.starts_with('/') && !path.starts_with("//") && !path.starts_with(prefix)).then(|| format!("{prefix}{path}"))
}
