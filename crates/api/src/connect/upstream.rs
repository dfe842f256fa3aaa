//! Passes one request on to another server, and relays its answer or the protocol that both switch to.

use std::fmt::Display;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use coracle_client::{Body, BoxError};
use coracle_model::Status;
use http::header::{self, HeaderValue};
use http::{HeaderMap, Request, Response, StatusCode, Version};
use http_body_util::BodyExt;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

use crate::server::respond::header_text;

const CONNECT_TIME: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Tls {
    pub config: Arc<rustls::ClientConfig>,
    pub name: ServerName<'static>,
}

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub(crate) fn is_upgrade(headers: &HeaderMap) -> bool {
    headers.contains_key(header::UPGRADE)
}

fn unreachable(cause: impl Display) -> Status {
    Status::unavailable(format!("error trying to reach service: {cause}"))
}

/// The request's URI is a path. `client` is whom it is made for.
pub(crate) async fn send(
    address: SocketAddr,
    tls: Option<Tls>,
    client: Option<IpAddr>,
    mut request: Request<Body>,
) -> Result<Response<Body>, Status> {
    let stream = tokio::time::timeout(CONNECT_TIME, connect(address, tls)).await;
    let stream = stream.map_err(|_| unreachable(format_args!("dial tcp {address}: i/o timeout")))??;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(unreachable)?;
    tokio::spawn(connection.with_upgrades());

    // With no caller's connection in the request, the server's stays in the response.
    let (upgrades, caller) = (is_upgrade(request.headers()), request.extensions_mut().remove::<OnUpgrade>());
    *request.version_mut() = Version::HTTP_11;
    let headers = request.headers_mut();
    drop_hop_headers(headers, upgrades);
    headers.insert(header::HOST, address.to_string().try_into().map_err(Status::internal)?);
    if let Some(client) = client {
        headers.append("x-forwarded-for", client.to_string().try_into().map_err(Status::internal)?);
    }
    let mut response = sender.send_request(request).await.map_err(|cause| match cause.is_parse() {
        true => unreachable(format_args!("malformed HTTP response from {address}: {cause}")),
        false => unreachable(cause),
    })?;

    let caller = caller.filter(|_| upgrades && response.status() == StatusCode::SWITCHING_PROTOCOLS);
    drop_hop_headers(response.headers_mut(), caller.is_some());
    if let Some(caller) = caller {
        let server = hyper::upgrade::on(&mut response);
        tokio::spawn(async move {
            let (caller, server) = tokio::try_join!(caller, server).ok()?;
            tokio::io::copy_bidirectional(&mut TokioIo::new(caller), &mut TokioIo::new(server)).await.ok()
        });
    }
    *response.version_mut() = Version::default();
    Ok(response.map(|body| body.map_err(BoxError::from).boxed_unsync()))
}

async fn connect(address: SocketAddr, tls: Option<Tls>) -> Result<Box<dyn Duplex>, Status> {
    let socket = coracle_client::dial::connect(&address.ip().to_string(), address.port()).await;
    let socket = socket.map_err(|cause| match cause.kind() {
        // The words that tools match.
        ErrorKind::ConnectionRefused => unreachable(format_args!("dial tcp {address}: connect: connection refused")),
        _ => unreachable(format_args!("dial tcp {address}: connect: {cause}")),
    })?;
    socket.set_nodelay(true).map_err(unreachable)?;
    let Some(Tls { config, name }) = tls else { return Ok(Box::new(socket)) };
    let stream = TlsConnector::from(config).connect(name, socket).await;
    Ok(Box::new(stream.map_err(|cause| unreachable(format_args!("tls: {cause}")))?))
}

/// Removes what is meant for one connection only. An upgrade goes on to the next.
fn drop_hop_headers(headers: &mut HeaderMap, upgrades: bool) {
    let upgrade = headers.get(header::UPGRADE).cloned().filter(|_| upgrades);
    let listed = header_text(headers, header::CONNECTION).to_owned();
    let always =
        ["connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "te", "transfer-encoding", "upgrade"];
    // A caller cannot remove the identity that this server has just added, by listing it.
    for name in listed
        .split(',')
        .map(str::trim)
        .filter(|name| !name.to_ascii_lowercase().starts_with("x-remote-"))
        .chain(always)
    {
        headers.remove(name);
    }
    if let Some(upgrade) = upgrade {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, upgrade);
    }
}
