//! Serves the node's paths to the API servers of other machines.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use coracle_client::{Body, BoxError, NodeGateway};
use coracle_model::Status;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

use super::respond;
use crate::Nodes;

pub const PORT: u16 = 10250;
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// Strangers get no further than the handshake, so this bounds the descriptors that they can hold.
const MOST_HANDSHAKES: usize = 256;

impl Nodes {
    /// `tls` decides who may call, and a caller may do anything.
    pub async fn listen(self: Arc<Self>, node: Arc<str>, listener: TcpListener, tls: Arc<ServerConfig>) {
        let turns = Arc::new(Semaphore::new(MOST_HANDSHAKES));
        while let Ok(turn) = turns.clone().acquire_owned().await {
            let Ok((socket, _)) = listener.accept().await else {
                // It is out of descriptors or memory, and trying again at once would spin.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (nodes, node, tls) = (self.clone(), node.clone(), TlsAcceptor::from(tls.clone()));
            tokio::spawn(async move {
                let stream = tokio::time::timeout(HANDSHAKE_TIME, tls.accept(tuned(socket).ok()?)).await.ok()?.ok()?;
                drop(turn);
                let service = service_fn(|request| answer(&nodes, &node, request));
                let connection =
                    http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service);
                connection.with_upgrades().await.ok()
            });
        }
    }
}

/// Keep-alives end the streams of a server that has vanished.
fn tuned(socket: TcpStream) -> std::io::Result<TcpStream> {
    socket.set_nodelay(true)?;
    rustix::net::sockopt::set_socket_keepalive(&socket, true)?;
    rustix::net::sockopt::set_tcp_keepidle(&socket, Duration::from_secs(60))?;
    Ok(socket)
}

async fn answer(nodes: &Nodes, node: &str, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
    let request = request.map(|body| body.map_err(BoxError::from).boxed_unsync());
    Ok(nodes.serve(node, request).await.unwrap_or_else(|status: Status| {
        let mut response = respond("application/json", status.to_value().to_string());
        *response.status_mut() = StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        response
    }))
}
