//! HTTP for registries: TLS, proxies, redirects and time limits.

use std::error::Error as _;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use coracle_client::tls;
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::header::{ACCEPT, AUTHORIZATION, HeaderValue, LOCATION, USER_AGENT, WWW_AUTHENTICATE};
use hyper::{Request, Response, Uri};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use url::{Host, Position, Url};

use super::manifest::DOCUMENT_LIMIT;
use crate::files::blocking;
use crate::{Error, PullError, PullFailure, Result};

/// How long a registry may stay silent.
const PATIENCE: Duration = Duration::from_secs(30);
const MOST_REDIRECTS: usize = 10;
const ACCEPTED: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json, */*";

type Pool<C> = Client<C, Empty<Bytes>>;

/// Connections to registries. The system's roots are read when TLS is first needed.
pub(crate) struct Transport {
    private_roots: Vec<CertificateDer<'static>>,
    proxies: Matcher,
    tls: OnceCell<ClientConfig>,
    plain: Pool<HttpConnector>,
    direct: OnceCell<Pool<HttpsConnector<HttpConnector>>>,
    proxied: OnceCell<Pool<HttpsConnector<Tunnel<HttpConnector>>>>,
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Resolves where `from` sends us. Only a registry on this machine may send us to plain HTTP, and only here.
pub(crate) fn follow(from: &Url, to: &str) -> Result<Url, PullError> {
    let refuse = |why| PullFailure::Registry.because(format_args!("{} sent us to {why}", shown(from)));
    let to = from.join(to).map_err(|_| refuse("a malformed address"))?;
    match to.scheme() {
        "https" => Ok(to),
        "http" if is_loopback(from) && is_loopback(&to) => Ok(to),
        _ => Err(refuse("an address without HTTPS")),
    }
}

/// An address without its query, which may hold a signature.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
}

fn pool<C: hyper_util::client::legacy::connect::Connect + Clone>(connector: C) -> Pool<C> {
    Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).pool_idle_timeout(PATIENCE).build(connector)
}

fn tcp() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector
}

impl Transport {
    pub fn new(ca_files: &[PathBuf]) -> Result<Self> {
        let mut private_roots = Vec::new();
        for file in ca_files {
            let refuse = |why: &dyn std::fmt::Display| Error::Refused(format!("read the CA {}: {why}", file.display()));
            let pem = std::fs::read(file).map_err(|error| refuse(&error))?;
            let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
            let found: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().collect();
            if RootCertStore::empty().add_parsable_certificates(found.iter().cloned()).0 == 0 {
                return Err(refuse(&"it holds no certificate in PEM format"));
            }
            private_roots.extend(found);
        }
        let (tls, direct, proxied) = Default::default();
        Ok(Self { private_roots, proxies: Matcher::from_env(), tls, plain: pool(tcp()), direct, proxied })
    }

    /// GETs an address, following redirects. The login goes only to the first origin.
    pub async fn get(&self, first: &Url, login: Option<&HeaderValue>) -> Result<Response<Incoming>, PullError> {
        let mut url = first.clone();
        for _ in 0..MOST_REDIRECTS {
            let response = self.send(&url, login.filter(|_| url.origin() == first.origin()));
            let mut response = timeout(PATIENCE, response).await.map_err(|_| timed_out(&url))??;
            match response.headers().get(LOCATION).and_then(|location| location.to_str().ok()) {
                Some(location) if response.status().is_redirection() => url = follow(&url, location)?,
                _ if url.origin() == first.origin() => return Ok(response),
                _ => {
                    // Answering another origin's challenge would hand it the login.
                    response.headers_mut().remove(WWW_AUTHENTICATE);
                    return Ok(response);
                }
            }
        }
        Err(PullFailure::Registry.because(format_args!("{} redirects without end", shown(first))))
    }

    async fn send(&self, url: &Url, login: Option<&HeaderValue>) -> Result<Response<Incoming>, PullError> {
        let malformed = |error: hyper::http::Error| PullFailure::Registry.because(format!("{}: {error}", shown(url)));
        let uri: Uri = url.as_str().parse().map_err(|error| malformed(hyper::http::Error::from(error)))?;
        let proxy = self.proxies.intercept(&uri).filter(|_| !is_loopback(url));
        let agent = concat!("coracle/", env!("CARGO_PKG_VERSION"));
        let mut request = Request::get(uri).header(ACCEPT, ACCEPTED).header(USER_AGENT, agent);
        if let Some(login) = login {
            request = request.header(AUTHORIZATION, login);
        }
        let request = request.body(Empty::new()).map_err(malformed)?;
        let response = match proxy {
            _ if url.scheme() == "http" => self.plain.request(request),
            Some(proxy) => self.proxied.get_or_init(|| self.over_tls(tunnel(&proxy))).await.request(request),
            None => self.direct.get_or_init(|| self.over_tls(tcp())).await.request(request),
        };
        response.await.map_err(|error| failed(url, error.source().unwrap_or(&error)))
    }

    async fn over_tls<C>(&self, connector: C) -> Pool<HttpsConnector<C>>
    where
        HttpsConnector<C>: hyper_util::client::legacy::connect::Connect + Clone,
    {
        let configure = || {
            let roots = self.private_roots.clone();
            blocking(move || tls::trusting_machine_and(roots).with_no_client_auth())
        };
        let tls = self.tls.get_or_init(configure).await;
        // A connection per layer is faster than streams that share one.
        let builder = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_only().enable_http1();
        pool(builder.wrap_connector(connector))
    }
}

fn tunnel(proxy: &Intercept) -> Tunnel<HttpConnector> {
    let tunnel = Tunnel::new(proxy.uri().clone(), tcp());
    match proxy.basic_auth() {
        Some(login) => tunnel.with_auth(login.clone()),
        None => tunnel,
    }
}

fn timed_out(url: &Url) -> PullError {
    PullFailure::Timeout.because(format_args!("GET {}: i/o timeout", shown(url)))
}

fn failed(url: &Url, error: &(dyn std::error::Error + 'static)) -> PullError {
    let causes = || std::iter::successors(Some(error), |&error| error.source());
    let is = |kind| causes().any(|cause| cause.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == kind));
    let text = causes().map(ToString::to_string).collect::<Vec<_>>().join(": ");
    let (failure, text) = if is(io::ErrorKind::TimedOut) {
        return timed_out(url);
    } else if is(io::ErrorKind::ConnectionRefused) {
        (PullFailure::Unreachable, "connect: connection refused".to_owned())
    } else if text.contains("dns error") {
        (PullFailure::NoSuchHost, format!("no such host ({text})"))
    } else {
        (PullFailure::Unreachable, text)
    };
    failure.because(format_args!("GET {}: {text}", shown(url)))
}

/// The next piece of an answer's body.
pub(crate) async fn next_piece(url: &Url, body: &mut Incoming) -> Result<Option<Bytes>, PullError> {
    let frame = timeout(PATIENCE, body.frame()).await.map_err(|_| timed_out(url))?;
    let frame = frame.transpose().map_err(|error| failed(url, &error))?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

/// The whole body of an answer that should be a small document.
pub(crate) async fn read_document(url: &Url, mut body: Incoming) -> Result<Vec<u8>, PullError> {
    let mut document = Vec::new();
    while let Some(piece) = next_piece(url, &mut body).await? {
        document.extend_from_slice(&piece);
        if document.len() > DOCUMENT_LIMIT {
            return Err(PullFailure::Corrupt.because(format_args!("GET {}: the answer is over 4 MiB", shown(url))));
        }
    }
    Ok(document)
}
