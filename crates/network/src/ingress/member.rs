//! One endpoint behind the Ingress: its open connections, and whether it accepts new ones.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddrV4;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use coracle_client::tls;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::Body;
use crate::ports::{Origin, Ports};

/// Long enough for one lost SYN to be sent again.
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);
/// How long an endpoint that refused a connection is passed over.
const REST: Duration = Duration::from_secs(2);
const MOST_KEPT: usize = 512;
/// How many kept connections a request looks at for a free one.
const MOST_TRIED: usize = 8;

/// How to speak to an endpoint.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Wire {
    pub http2: bool,
    pub tls: bool,
}

pub struct Member {
    pub address: SocketAddrV4,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Oldest first. One is put here when its response begins, and is free once that has ended.
    http1: VecDeque<http1::SendRequest<Body>>,
    http2: Option<http2::SendRequest<Body>>,
    failed_at: Option<Instant>,
}

pub enum Connection {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Member {
    pub fn new(address: SocketAddrV4) -> Self {
        Self { address, state: Mutex::default() }
    }

    pub fn is_healthy(&self) -> bool {
        self.state.lock().failed_at.is_none_or(|failed| failed.elapsed() > REST)
    }

    pub fn kept(&self, wire: Wire) -> Option<Connection> {
        let state = &mut *self.state.lock();
        if wire.http2 {
            return state.http2.clone().filter(|shared| !shared.is_closed()).map(Connection::Http2);
        }
        let mut busy = 0;
        while busy < MOST_TRIED.min(state.http1.len()) {
            let sender = state.http1.pop_front()?;
            if sender.is_ready() {
                return Some(Connection::Http1(sender));
            } else if !sender.is_closed() {
                state.http1.push_back(sender);
                busy += 1;
            }
        }
        None
    }

    pub async fn connect(&self, wire: Wire, ports: &Ports) -> io::Result<Connection> {
        let connect = async {
            let stream = ports.connect_tcp(Origin::Own(ports.ranges.ingress()), self.address).await?;
            if !wire.tls {
                return handshake(stream, wire).await;
            }
            let name = std::net::IpAddr::from(*self.address.ip()).into();
            handshake(connector(wire).connect(name, stream).await?, wire).await
        };
        let connection = timeout(CONNECT_PATIENCE, connect).await.unwrap_or_else(|late| Err(late.into()));
        let mut state = self.state.lock();
        state.failed_at = connection.is_err().then(Instant::now);
        if let Ok(Connection::Http2(shared)) = &connection {
            state.http2 = Some(shared.clone());
        }
        connection
    }

    pub async fn send(
        &self,
        connection: Connection,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, TrySendError<Request<Body>>> {
        match connection {
            Connection::Http2(mut sender) => Box::pin(sender.try_send_request(request)).await,
            Connection::Http1(mut sender) => {
                let response = sender.try_send_request(request).await?;
                let kept = &mut self.state.lock().http1;
                if kept.len() < MOST_KEPT {
                    kept.push_back(sender);
                }
                Ok(response)
            }
        }
    }
}

async fn handshake(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, wire: Wire) -> io::Result<Connection> {
    let stream = TokioIo::new(stream);
    if wire.http2 {
        let (sender, connection) = http2::handshake(TokioExecutor::new(), stream).await.map_err(io::Error::other)?;
        tokio::spawn(connection);
        Ok(Connection::Http2(sender))
    } else {
        let (sender, connection) = http1::handshake(stream).await.map_err(io::Error::other)?;
        tokio::spawn(connection.with_upgrades());
        Ok(Connection::Http1(sender))
    }
}

/// An Ingress has no field for whom to trust, so the connection is encrypted but the endpoint is not verified.
fn connector(wire: Wire) -> TlsConnector {
    static BY_VERSION: LazyLock<[TlsConnector; 2]> = LazyLock::new(|| {
        ["http/1.1", "h2"].map(|protocol| {
            let mut config = tls::trusting_any().with_no_client_auth();
            config.alpn_protocols = vec![protocol.into()];
            Arc::new(config).into()
        })
    });
    BY_VERSION[usize::from(wire.http2)].clone()
}
