//! Agrees on a transport and a protocol with the client, and upgrades the connection.

use std::io;

use http::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use http::{HeaderName, HeaderValue, Request, Response, StatusCode};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

pub(crate) const SPDY: &str = "SPDY/3.1";
pub(crate) const SPDY_PROTOCOL: HeaderName = HeaderName::from_static("x-stream-protocol-version");

pub(crate) type Socket = TokioIo<Upgraded>;

/// Why a request cannot become a stream. It is the client's mistake: answer 400.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("Upgrade request required")]
    NoUpgrade,
    #[error("unable to negotiate protocol: client supports {offered:?}, server accepts {accepted:?}")]
    NoCommonProtocol { offered: Vec<String>, accepted: &'static [&'static str] },
    #[error("you must specify at least 1 of stdin, stdout, stderr")]
    NoStreams,
    #[error("port-forward over WebSocket needs from 1 to 128 ports")]
    PortCount,
}

pub(crate) struct Agreement {
    pub is_websocket: bool,
    /// Empty if the client named none.
    pub protocol: &'static str,
    response: Response<()>,
}

/// Takes the first protocol that the client offers and that its transport accepts.
pub(crate) fn agree<B>(
    request: &Request<B>,
    over_websocket: &'static [&'static str],
    over_spdy: &'static [&'static str],
) -> Result<Agreement, Refusal> {
    let list = |name: &HeaderName| -> Vec<String> {
        let lines = request.headers().get_all(name).iter().filter_map(|line| line.to_str().ok());
        lines.flat_map(|line| line.split(',')).map(|item| item.trim().to_owned()).collect()
    };
    let upgrades_to = |transport: &str| list(&UPGRADE).iter().any(|asked| asked.eq_ignore_ascii_case(transport));

    let mut response = Response::new(());
    *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
    let headers = response.headers_mut();
    let key = request.headers().get(SEC_WEBSOCKET_KEY).filter(|_| upgrades_to("websocket"));
    let (transport, protocol_header, accepted) = match key {
        Some(key) => {
            headers.extend(derive_accept_key(key.as_bytes()).try_into().map(|proof| (SEC_WEBSOCKET_ACCEPT, proof)));
            ("websocket", SEC_WEBSOCKET_PROTOCOL, over_websocket)
        }
        None if upgrades_to(SPDY) => (SPDY, SPDY_PROTOCOL, over_spdy),
        None => return Err(Refusal::NoUpgrade),
    };
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static(transport));

    let offered = list(&protocol_header);
    let protocol = offered.iter().find_map(|offer| accepted.iter().copied().find(|protocol| protocol == offer));
    match protocol {
        Some(protocol) => drop(headers.insert(protocol_header, HeaderValue::from_static(protocol))),
        None if offered.is_empty() => {}
        None => return Err(Refusal::NoCommonProtocol { offered, accepted }),
    }
    Ok(Agreement { is_websocket: key.is_some(), protocol: protocol.unwrap_or_default(), response })
}

impl Agreement {
    /// Runs `serve` on the connection once the returned response has been sent.
    pub fn upgrade<B, F>(
        self,
        request: &mut Request<B>,
        serve: impl FnOnce(Socket) -> F + Send + 'static,
    ) -> Response<()>
    where
        F: Future<Output = io::Result<()>> + Send,
    {
        let upgraded = hyper::upgrade::on(request);
        tokio::spawn(async move {
            let served = async { serve(TokioIo::new(upgraded.await.map_err(io::Error::other)?)).await };
            if let Err(error) = served.await {
                tracing::debug!("serving a stream: {error}");
            }
        });
        self.response
    }
}
