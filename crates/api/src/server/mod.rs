//! TLS, HTTP/1.1 and HTTP/2.

mod body;
mod cork;
pub(crate) mod handler;
pub(crate) mod respond;
pub(crate) mod route;
pub(crate) mod seats;

use std::convert::Infallible;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use coracle_auth::Peer;
use coracle_client::BoxError;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

pub(crate) use body::Upload;

use crate::Api;
use cork::Corked;

const LARGEST_HEADERS: usize = 1 << 20;
const MOST_HEADERS: usize = 256;
const MOST_STREAMS: u32 = 1000;
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const IDLE_TIME: Duration = Duration::from_secs(90);
const TLS_HANDSHAKE_RECORD: u8 = 0x16;

/// What all requests of one connection share.
pub(crate) struct Connection {
    pub api: Arc<Api>,
    pub peer: Peer,
    pub remote: SocketAddr,
    /// Compressing for a client on this machine would cost more than it saves.
    pub is_local: bool,
}

impl Api {
    /// Serves the connections of `listener` until the API is closed. Call it once for each listener.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, tls: Arc<rustls::ServerConfig>) {
        let acceptor = TlsAcceptor::from(tls);
        while let Some(accepted) = self.closed.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((socket, remote)) => {
                    let connection = serve_connection(self.clone(), acceptor.clone(), socket, remote);
                    tokio::spawn(async move {
                        if let Err(cause) = connection.await {
                            tracing::debug!("the connection from {remote} failed: {cause}");
                        }
                    });
                }
                Err(cause) => {
                    tracing::warn!("cannot accept a connection to the API: {cause}");
                    // It is out of descriptors or memory, and trying again at once would spin.
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}

async fn serve_connection(
    api: Arc<Api>,
    acceptor: TlsAcceptor,
    mut socket: TcpStream,
    remote: SocketAddr,
) -> Result<(), BoxError> {
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(IDLE_TIME))?;
    let is_local = remote.ip().to_canonical().is_loopback() || remote.ip() == socket.local_addr()?.ip();
    let handshake = async {
        let mut first = [0];
        if socket.peek(&mut first).await? == 1 && first != [TLS_HANDSHAKE_RECORD] {
            socket.try_read(&mut [0; 4096])?;
            socket
                .write_all(b"HTTP/1.0 400 Bad Request\r\n\r\nClient sent an HTTP request to an HTTPS server.\n")
                .await?;
            return Err(std::io::Error::other("it did not speak TLS"));
        }
        acceptor.accept(socket).await
    };
    let stream = tokio::time::timeout(HANDSHAKE_TIME, handshake).await??;

    let session = stream.get_ref().1;
    let is_http2 = session.alpn_protocol() == Some(b"h2");
    let connection =
        Arc::new(Connection { peer: api.config.auth.peer(session.peer_certificates()), api, remote, is_local });
    let service = service_fn(move |request| {
        let connection = connection.clone();
        async move { Ok::<_, Infallible>(handler::handle(&connection, request).await) }
    });
    if !is_http2 {
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIME)
            .max_buf_size(LARGEST_HEADERS)
            .max_headers(MOST_HEADERS);
        return Ok(builder.serve_connection(TokioIo::new(stream), service).with_upgrades().await?);
    }
    let mut builder = http2::Builder::new(StartInPlace);
    builder.max_header_list_size(LARGEST_HEADERS as u32).max_concurrent_streams(MOST_STREAMS);
    let stream = Corked::new(stream);
    let mut serving = pin!(builder.serve_connection(TokioIo::new(stream.clone()), service));
    poll_fn(|context| {
        let progress = serving.as_mut().poll(context);
        stream.uncork(context, progress.is_ready())?;
        progress.map_err(BoxError::from)
    })
    .await
}

/// Starts a stream on its connection's task, and gives it one of its own only if it has to wait. A get never does.
#[derive(Clone)]
struct StartInPlace;

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for StartInPlace {
    fn execute(&self, stream: F) {
        let mut stream = Box::pin(stream);
        if stream.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            tokio::spawn(stream);
        }
    }
}
