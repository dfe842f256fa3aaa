//! Takes kubectl's port-forward out of its WebSocket, for a kubelet, which knows only the SPDY inside.

use std::io;

use http::header::{SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, UPGRADE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

use crate::handshake::{Agreement, SPDY, SPDY_PROTOCOL, agree};
use crate::port_forward::{PORT_FORWARD, TUNNELLED_SPDY};
use crate::websocket;

pub struct Tunnel {
    agreement: Agreement,
    /// Holds the way to the caller's connection.
    caller: Request<()>,
}

impl Tunnel {
    /// Turns a request for SPDY inside WebSocket into one for plain SPDY, and leaves any other as it is.
    pub fn unwrap_from<B>(request: &mut Request<B>) -> Option<Self> {
        let agreement =
            agree(request, &[TUNNELLED_SPDY], &[]).ok().filter(|agreed| agreed.protocol == TUNNELLED_SPDY)?;
        let mut caller = Request::new(());
        request.extensions_mut().remove::<OnUpgrade>().map(|upgrade| caller.extensions_mut().insert(upgrade));
        *request.method_mut() = Method::POST;
        let headers = request.headers_mut();
        for name in [SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION] {
            headers.remove(name);
        }
        headers.insert(UPGRADE, HeaderValue::from_static(SPDY));
        headers.insert(SPDY_PROTOCOL, HeaderValue::from_static(PORT_FORWARD));
        Some(Self { agreement, caller })
    }

    /// If the kubelet has switched to SPDY, makes its `response` the caller's, and carries the bytes between the two.
    pub fn join<B>(mut self, response: &mut Response<B>) {
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return;
        }
        let kubelet = hyper::upgrade::on(&mut *response);
        let accepted = self.agreement.upgrade(&mut self.caller, |socket| async move {
            let (reader, writer) = websocket::tunnel(socket).await;
            let mut kubelet = TokioIo::new(kubelet.await.map_err(io::Error::other)?);
            tokio::io::copy_bidirectional(&mut tokio::io::join(reader, writer), &mut kubelet).await.map(drop)
        });
        *response.headers_mut() = accepted.into_parts().0.headers;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tunnel_becomes_a_request_for_spdy() {
        let asking = |protocol| {
            let request = Request::get("/").header(UPGRADE, "websocket").header(SEC_WEBSOCKET_KEY, "key");
            let mut request = request.header(SEC_WEBSOCKET_PROTOCOL, protocol).body(()).unwrap();
            (Tunnel::unwrap_from(&mut request).is_some(), format!("{:?}", request.headers()))
        };
        let (is_tunnel, headers) = asking(TUNNELLED_SPDY);
        assert!(is_tunnel && !headers.contains("websocket"), "{headers}");
        assert!(headers.contains("\"SPDY/3.1\"") && headers.contains("\"portforward.k8s.io\""), "{headers}");
        let (is_tunnel, headers) = asking("v4.channel.k8s.io");
        assert!(!is_tunnel && !headers.contains("SPDY"), "{headers}");
    }
}
