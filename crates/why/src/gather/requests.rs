//! The requests that prove whether something listens.

use std::io::ErrorKind;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use coracle_client::{read_body, tls};
use coracle_model::{ObjectKey, Resource, Status};
use futures::{SinkExt, StreamExt};
use http::header::{CONTENT_TYPE, HOST, SEC_WEBSOCKET_PROTOCOL};
use http::{Method, Uri};
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use rustls::ClientConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use super::Cluster;
use crate::facts::Reach;

const PATIENCE: Duration = Duration::from_secs(2);
/// A port that has not refused by then has accepted, even if it says nothing.
const REFUSAL_WINDOW: Duration = Duration::from_millis(1200);
const NOT_IN_A_PATH: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'"');
const LONGEST_STATUS: usize = 16 << 10;

trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

pub(super) async fn briefly(attempt: impl Future<Output = Result<Reach>>) -> Reach {
    match tokio::time::timeout(PATIENCE, attempt).await {
        Ok(reach) => reach.unwrap_or_else(|error| Reach::Unknown(format!("{error:#}"))),
        Err(_) => Reach::Unknown(format!("no answer within {PATIENCE:?}")),
    }
}

/// A path from a pod's spec must not climb out of the proxy and into the rest of the API.
fn contained(path: &str) -> Result<String> {
    let route = path.split('?').next().unwrap_or_default();
    if percent_encoding::percent_decode_str(route).decode_utf8_lossy().split('/').any(|segment| segment == "..") {
        bail!("the path {path:?} is not sent, since it holds \"..\"");
    }
    Ok(format!("/{}", utf8_percent_encode(path.trim_start_matches('/'), NOT_IN_A_PATH)))
}

/// What the API's own failure says about the port behind it.
fn reach_of(failure: &Status) -> Option<Reach> {
    let Some((_, cause)) = failure.message.split_once("error trying to reach service") else {
        let is_ours = failure.message.contains("/proxy") || failure.message.starts_with("no endpoints available");
        return (is_ours || failure.details.as_ref().is_some_and(|details| details.kind == "pods"))
            .then(|| Reach::Unknown(failure.to_string()));
    };
    let says = |words: &[&str]| words.iter().any(|word| cause.to_lowercase().contains(word));
    if says(&["connection refused"]) {
        return Some(Reach::Refused);
    }
    let never_connected = says(&["dial", "timeout", "timed out", "no route", "unreachable", "no agent", "tunnel"]);
    Some(if never_connected { Reach::Unknown(failure.to_string()) } else { Reach::Answered(None) })
}

async fn open(host: &str, port: u16, tls: Option<(ClientConfig, &str)>) -> std::io::Result<Box<dyn Socket>> {
    let socket = TcpStream::connect((host.trim_matches(['[', ']']), port)).await?;
    socket.set_nodelay(true)?;
    let Some((config, name)) = tls else { return Ok(Box::new(socket)) };
    let name = name.trim_matches(['[', ']']).to_owned().try_into().map_err(std::io::Error::other)?;
    Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(name, socket).await?))
}

impl Cluster {
    pub(super) async fn knock(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        port: u16,
        https: bool,
        path: Option<&str>,
    ) -> Result<Reach> {
        let (scheme, ObjectKey { namespace, name }) = (if https { "https:" } else { "" }, key);
        let proxy = format!("/api/v1/namespaces/{namespace}/{}/{scheme}{name}:{port}/proxy", resource.plural);
        let url = proxy + &contained(path.unwrap_or_default())?;
        let send = |method| self.https.send(method, &url, "application/json", Vec::new());
        let mut response = send(if path.is_some() { Method::GET } else { Method::HEAD }).await?;
        let code = response.status().as_u16();
        if code < 400 || response.headers().get(CONTENT_TYPE).is_none_or(|kind| kind != "application/json") {
            return Ok(Reach::Answered(Some(code)));
        }
        // Only the body tells the API's failure from the pod's own.
        if path.is_none() {
            response = send(Method::GET).await?;
        }
        let body = read_body(response.into_body(), LONGEST_STATUS).await.ok();
        let failure = body.and_then(|body| serde_json::from_slice::<Status>(&body).ok());
        Ok(failure.as_ref().and_then(reach_of).unwrap_or(Reach::Answered(Some(code))))
    }

    /// Channel 0 of the WebSocket is the connection and channel 1 its failure. Each opens with the port's two bytes.
    pub(super) async fn tunnel(&self, pod: &ObjectKey, port: u16) -> Result<Reach> {
        let server = self.access.server.trim_end_matches('/').replacen("http", "ws", 1);
        let url: Uri =
            format!("{server}/api/v1/namespaces/{}/pods/{}/portforward?ports={port}", pod.namespace, pod.name)
                .parse()?;
        let (host, is_secure) = (url.host().context("the server has no host")?, url.scheme_str() == Some("wss"));
        let tls = is_secure.then_some((self.access.tls()?, self.access.server_name.as_deref().unwrap_or(host)));
        let socket = open(host, url.port_u16().unwrap_or(if is_secure { 443 } else { 80 }), tls).await?;
        let mut request = (&url).into_client_request()?;
        request.headers_mut().extend(self.https.headers().await?);
        request.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, "v4.channel.k8s.io".try_into()?);
        let (mut channels, _) =
            tokio_tungstenite::client_async(request, socket).await.context("opening port-forward")?;

        // If this fails the node has already given up, and its reason is still to be read.
        let _ = channels.send(Message::binary(&b"\0HEAD / HTTP/1.0\r\n\r\n"[..])).await;
        let listen = async {
            while let Some(Ok(message)) = channels.next().await {
                match *message.into_data() {
                    [0, _, _, _, ..] => return Reach::Answered(None),
                    [1, ref text @ ..] if text.len() > 2 => {
                        let text = String::from_utf8_lossy(text);
                        return if text.contains("refused") { Reach::Refused } else { Reach::Unknown(text.into()) };
                    }
                    _ => {}
                }
            }
            Reach::Unknown("port-forward closed without a word".into())
        };
        Ok(tokio::time::timeout(REFUSAL_WINDOW, listen).await.unwrap_or(Reach::Answered(None)))
    }
}

pub(super) fn is_loopback(server: &str) -> bool {
    let Ok(url) = server.parse::<Uri>() else { return false };
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Asks only whether the path is served, so it accepts any certificate and sends no credential.
pub(super) async fn visit(address: &str, port: u16, host: &str, https: bool, path: &str) -> Result<Reach> {
    let tls = https.then(|| (tls::trusting_any().with_no_client_auth(), host));
    let socket = match open(address, port, tls).await {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => return Ok(Reach::Refused),
        socket => socket.with_context(|| format!("connecting to {address}"))?,
    };
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection);
    let request = http::Request::get(contained(path)?).header(HOST, host).body(String::new())?;
    Ok(Reach::Answered(Some(sender.send_request(request).await?.status().as_u16())))
}

#[test]
fn a_probes_path_stays_inside_the_proxy() {
    assert_eq!(contained("ready now?a=..").unwrap(), "/ready%20now?a=..");
    assert!(contained("/../../secrets").is_err() && contained("/%2e%2e%2fx").is_err());
}

#[test]
fn only_a_server_on_loopback_is_on_this_machine() {
    assert!(["https://127.0.0.1:6443", "https://localhost", "https://[::1]:6443/"].into_iter().all(is_loopback));
    assert!(!["https://10.0.0.1:6443", "https://localhost.test", ""].into_iter().any(is_loopback));
}
