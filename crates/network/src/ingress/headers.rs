//! What changes in a message's head on its way through the proxy.

use std::net::Ipv4Addr;

use http::header::{CONNECTION, COOKIE, FORWARDED, HOST, PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::uri::{Authority, PathAndQuery, Scheme};
use http::{HeaderMap, HeaderName, HeaderValue, Uri, Version};

use super::member::Wire;

static HOP_BY_HOP: [HeaderName; 7] = [
    CONNECTION,
    TE,
    TRANSFER_ENCODING,
    UPGRADE,
    PROXY_AUTHORIZATION,
    HeaderName::from_static("keep-alive"),
    HeaderName::from_static("proxy-connection"),
];
static FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
static FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
static FORWARDED_PORT: HeaderName = HeaderName::from_static("x-forwarded-port");
static FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
static REAL_IP: HeaderName = HeaderName::from_static("x-real-ip");

/// What backends are told about a client's connection.
pub struct Client {
    address: HeaderValue,
    is_tls: bool,
}

impl Client {
    pub fn new(address: Ipv4Addr, is_tls: bool) -> Self {
        Self { address: HeaderValue::try_from(address.to_string()).expect("digits and dots are valid"), is_tls }
    }
}

/// The host that a request is for, unless it is malformed or ambiguous. HTTP/1.0 may name none.
pub fn host(request: &Parts) -> Option<HeaderValue> {
    let mut hosts = request.headers.get_all(HOST).iter();
    match (request.uri.authority(), hosts.next(), hosts.next()) {
        (Some(authority), ..) => HeaderValue::from_str(authority.as_str()).ok(),
        (None, Some(host), None) => Some(host.clone()),
        (None, None, _) if request.version == Version::HTTP_10 => Some(HeaderValue::from_static("localhost")),
        _ => None,
    }
}

/// The name in a `Host` header, without its port.
pub fn host_name(host: &HeaderValue) -> Option<&str> {
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_:[]".contains(byte);
    let host = host.to_str().ok().filter(|host| !host.is_empty() && host.as_bytes().iter().all(is_allowed))?;
    Some(host.split(':').next()?.trim_end_matches('.'))
}

pub fn is_grpc(request: &Parts) -> bool {
    let kind = request.headers.get(http::header::CONTENT_TYPE).map(HeaderValue::as_bytes);
    let suffix = kind.and_then(|kind| kind.strip_prefix(b"application/grpc"));
    request.version == Version::HTTP_2 && suffix.is_some_and(|suffix| !suffix.starts_with(b"-web"))
}

/// Rewrites a request's headers for its backend, and returns whether it asks to switch protocols. Nobody is trusted
/// to stand in front of us, so forwarding headers are replaced and not added to.
pub fn forward(request: &mut Parts, host: HeaderValue, client: &Client) -> bool {
    let headers = &mut request.headers;
    // After a switch to h2c, the client could ask the backend for paths that no rule lets through.
    let is_h2c =
        |protocols: &HeaderValue| protocols.as_bytes().windows(3).any(|name| name.eq_ignore_ascii_case(b"h2c"));
    let upgrade = headers.get(UPGRADE).filter(|protocols| !is_h2c(protocols)).cloned();
    let wants_trailers = headers.get(TE).is_some_and(|value| value == "trailers");
    remove_hop_by_hop(headers);
    if wants_trailers {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    if let Some(upgrade) = &upgrade {
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(UPGRADE, upgrade.clone());
    }
    if request.version == Version::HTTP_2 {
        // HTTP/2 may send each cookie in a header of its own.
        let cookies = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b"; "[..]);
        if let Some(cookies) = HeaderValue::from_bytes(&cookies).ok().filter(|cookies| !cookies.is_empty()) {
            headers.insert(COOKIE, cookies);
        }
    }
    let (scheme, port) = if client.is_tls { ("https", "443") } else { ("http", "80") };
    headers.remove(FORWARDED);
    headers.reserve(6);
    headers.insert(&FORWARDED_FOR, client.address.clone());
    headers.insert(&REAL_IP, client.address.clone());
    headers.insert(&FORWARDED_PROTO, HeaderValue::from_static(scheme));
    headers.insert(&FORWARDED_PORT, HeaderValue::from_static(port));
    headers.insert(&FORWARDED_HOST, host.clone());
    headers.insert(HOST, host);
    upgrade.is_some()
}

/// Puts the host where the backend's version of HTTP wants it.
pub fn address(request: &mut Parts, wire: Wire) -> Option<()> {
    let path = request.uri.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
    if wire.http2 {
        request.headers.remove(HOST);
        let host = Authority::try_from(request.headers.get(&FORWARDED_HOST)?.as_bytes()).ok()?;
        let scheme = if wire.tls { Scheme::HTTPS } else { Scheme::HTTP };
        request.uri = Uri::builder().scheme(scheme).authority(host).path_and_query(path).build().ok()?;
        request.version = Version::HTTP_2;
    } else {
        request.uri = path.into();
        request.version = Version::HTTP_11;
    }
    Some(())
}

pub fn remove_hop_by_hop(headers: &mut HeaderMap) {
    if let Some(named) = headers.remove(CONNECTION).filter(|named| named != "keep-alive") {
        named.to_str().unwrap_or_default().split(',').for_each(|name| drop(headers.remove(name.trim())));
    }
    // One look at each header costs less than seven lookups, and there is seldom any to remove.
    while let Some(name) = headers.keys().find_map(|name| HOP_BY_HOP.iter().find(|hop| *hop == name)) {
        headers.remove(name);
        if name == TRANSFER_ENCODING {
            // Beside a transfer encoding, a length is false.
            headers.remove(http::header::CONTENT_LENGTH);
        }
    }
}
