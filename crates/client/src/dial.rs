//! Connections that may lead to a pod. Without root, the machine has no route there, so they take a detour.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpSocket, TcpStream};

use crate::BoxError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Gives a socket that can reach an address, for the addresses that an ordinary one cannot.
pub type Detour = Box<dyn Fn(IpAddr) -> Option<io::Result<TcpSocket>> + Send + Sync>;

static DETOUR: OnceLock<Detour> = OnceLock::new();

/// A process runs one node, so only the first call counts.
pub fn set_detour(detour: Detour) {
    DETOUR.get_or_init(|| detour);
}

fn detoured(host: &str, port: u16) -> Option<impl Future<Output = io::Result<TcpStream>> + use<>> {
    let (detour, address) = (DETOUR.get()?, host.parse().ok()?);
    let socket = detour(address)?;
    Some(async move { socket?.connect(SocketAddr::new(address, port)).await })
}

/// `host` is a name or an address.
pub async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    match detoured(host, port) {
        Some(connecting) => connecting.await,
        None => TcpStream::connect((host, port)).await,
    }
}

/// The same for an HTTP client.
#[derive(Clone)]
pub(crate) struct Connector(HttpConnector);

impl Default for Connector {
    fn default() -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        Self(tcp)
    }
}

impl tower::Service<Uri> for Connector {
    type Response = TokioIo<TcpStream>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.0.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let port = uri.port_u16().unwrap_or(if uri.scheme_str() == Some("http") { 80 } else { 443 });
        let Some(connecting) = detoured(uri.host().unwrap_or_default(), port) else {
            return self.0.call(uri).err_into().boxed();
        };
        async move {
            let stream = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await??;
            stream.set_nodelay(true)?;
            Ok(TokioIo::new(stream))
        }
        .boxed()
    }
}
