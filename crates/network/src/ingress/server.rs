//! Accepts clients' connections: plain or TLS, HTTP/1.1 or HTTP/2.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use coracle_client::{BoxError, tls};
use futures::FutureExt;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use socket2::Socket;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::certificates::Certificates;
use super::headers::Client;
use super::proxy::{Proxy, Session};
use crate::ports::Listening;

/// How long a client may take over a handshake or a request's head, and may stay idle between requests.
const PATIENCE: Duration = Duration::from_secs(75);
const LONGEST_HEAD: usize = 64 * 1024;

pub fn acceptor(certificates: Arc<Certificates>) -> TlsAcceptor {
    let mut config = tls::server().with_no_client_auth().with_cert_resolver(certificates);
    config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
    Arc::new(config).into()
}

pub fn listen(socket: Socket, proxy: Arc<Proxy>, tls: Option<TlsAcceptor>) -> io::Result<Listening> {
    Listening::accept(socket, move |stream, address, permit| {
        let session = Session { proxy: proxy.clone(), client: Client::new(address, tls.is_some()), _permit: permit };
        greet(stream, tls.clone(), Arc::new(session))
    })
}

async fn greet(stream: TcpStream, tls: Option<TlsAcceptor>, session: Arc<Session>) -> Result<(), BoxError> {
    if let Some(tls) = tls {
        let stream = Box::pin(timeout(PATIENCE, tls.accept(stream))).await??;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        return Ok(Box::pin(converse(stream, is_http2, session)).await?);
    }
    let mut start = [0; 4];
    timeout(PATIENCE, stream.peek(&mut start)).await??;
    Ok(Box::pin(converse(stream, &start == b"PRI ", session)).await?)
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    is_http2: bool,
    session: Arc<Session>,
) -> hyper::Result<()> {
    let stream = TokioIo::new(stream);
    let service = service_fn(move |request| session.clone().handle(request).map(Ok::<_, Infallible>));
    if is_http2 {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_interval(PATIENCE).max_header_list_size(LONGEST_HEAD as u32);
        builder.serve_connection(stream, service).await
    } else {
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(LONGEST_HEAD);
        builder.serve_connection(stream, service).with_upgrades().await
    }
}
