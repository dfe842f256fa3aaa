//! One request's way through the Ingress.

use std::borrow::Cow;
use std::sync::Arc;

use arc_swap::ArcSwap;
use coracle_model::ObjectKey;
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode, Version, header};
use http_body_util::{Either, Full};
use hyper::body::{Body as _, Incoming};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::sync::OwnedSemaphorePermit;

use super::member::Wire;
use super::routes::Routes;
use super::upstream::Upstream;
use super::{Body, headers};
use crate::ports::Ports;

/// Counts connections that failed, and kept ones that the backend had just closed.
const MOST_ATTEMPTS: usize = 8;

pub struct Target {
    pub ingress: ObjectKey,
    /// `None` if the backend is not a Service.
    pub upstream: Option<Arc<Upstream>>,
}

pub struct Proxy {
    pub routes: ArcSwap<Routes<Target>>,
    pub ports: Arc<Ports>,
}

/// A client's connection.
pub struct Session {
    pub proxy: Arc<Proxy>,
    pub client: headers::Client,
    /// Its place among the listener's connections.
    pub _permit: OwnedSemaphorePermit,
}

impl Session {
    pub async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        self.pass_on(request).await.unwrap_or_else(|status| {
            let mut response = Response::new(Either::Right(format!("{status}\n").into()));
            *response.status_mut() = status;
            response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain"));
            response
        })
    }

    async fn pass_on(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>, StatusCode> {
        let (mut head, body) = request.into_parts();
        if head.method == Method::CONNECT {
            return Err(StatusCode::METHOD_NOT_ALLOWED);
        }
        let host = headers::host(&head).ok_or(StatusCode::BAD_REQUEST)?;
        let upstream = self.proxy.route(&host, head.uri.path())?;
        let is_grpc = headers::is_grpc(&head);
        let wants_switch = headers::forward(&mut head, host, &self.client);
        let client_side = head.extensions.remove::<OnUpgrade>().filter(|_| wants_switch);
        let http2 = if wants_switch { Some(false) } else { is_grpc.then_some(true) };
        let mut response = self.proxy.exchange(&upstream, head, body, http2).await?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let client_side = client_side.ok_or(StatusCode::BAD_GATEWAY)?;
            tokio::spawn(self.tunnel(client_side, hyper::upgrade::on(&mut response)));
        } else {
            headers::remove_hop_by_hop(response.headers_mut());
        }
        *response.version_mut() = Version::HTTP_11;
        Ok(response.map(Either::Left))
    }

    async fn tunnel(self: Arc<Self>, client: OnUpgrade, backend: OnUpgrade) {
        if let Ok((client, backend)) = tokio::try_join!(client, backend) {
            let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(backend)).await;
        }
    }
}

impl Proxy {
    fn route(&self, host: &HeaderValue, path: &str) -> Result<Arc<Upstream>, StatusCode> {
        let mut name = Cow::from(headers::host_name(host).ok_or(StatusCode::BAD_REQUEST)?);
        if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
            name.to_mut().make_ascii_lowercase();
        }
        // A backend would resolve these, and so serve a path that no rule lets through.
        if climbs(path) {
            return Err(StatusCode::BAD_REQUEST);
        }
        let routes = self.routes.load();
        routes.find(&name, path).ok_or(StatusCode::NOT_FOUND)?.upstream.clone().ok_or(StatusCode::SERVICE_UNAVAILABLE)
    }

    /// Tries again whenever that cannot make a request take effect twice. `http2` overrides the Service's choice.
    async fn exchange(
        &self,
        upstream: &Upstream,
        head: Parts,
        body: Incoming,
        http2: Option<bool>,
    ) -> Result<Response<Incoming>, StatusCode> {
        let is_repeatable = body.is_end_stream() && head.method.is_idempotent();
        let mut request = Request::from_parts(head, Either::Left(body));
        let (mut refusing, mut failure, mut trust_kept) = (Vec::new(), None, true);
        for _ in 0..MOST_ATTEMPTS {
            let Some((wire, member)) = upstream.pick(&refusing) else {
                let status = if failure.is_some() { StatusCode::BAD_GATEWAY } else { StatusCode::SERVICE_UNAVAILABLE };
                upstream.report_outage(failure);
                return Err(status);
            };
            let wire = Wire { http2: http2.unwrap_or(wire.http2), ..wire };
            let kept = trust_kept.then(|| member.kept(wire)).flatten();
            let is_kept = kept.is_some();
            let connection = match kept {
                Some(kept) => kept,
                None => match Box::pin(member.connect(wire, &self.ports)).await {
                    Ok(connection) => connection,
                    Err(error) => {
                        failure = Some(format!("{}: {error}", member.address));
                        refusing.push(member.address);
                        continue;
                    }
                },
            };
            let (mut head, body) = request.into_parts();
            headers::address(&mut head, wire).ok_or(StatusCode::BAD_REQUEST)?;
            let spare = is_repeatable.then(|| head.clone());
            let mut error = match member.send(connection, Request::from_parts(head, body)).await {
                Ok(response) => {
                    upstream.report_answer();
                    return Ok(response);
                }
                Err(error) => error,
            };
            if !is_kept {
                failure = Some(format!("{}: {}", member.address, error.error()));
                refusing.push(member.address);
            }
            trust_kept = false;
            let again =
                error.take_message().or(spare.map(|head| Request::from_parts(head, Either::Right(Full::default()))));
            request = again.ok_or(StatusCode::BAD_GATEWAY)?;
        }
        if upstream.pick(&refusing).is_none_or(|(_, member)| !member.is_healthy()) {
            upstream.report_outage(failure);
        }
        Err(StatusCode::BAD_GATEWAY)
    }
}

/// Whether a path has a `..` segment, however it is encoded.
fn climbs(path: &str) -> bool {
    let decoded: Cow<[u8]> = percent_encoding::percent_decode_str(path).into();
    decoded.split(|byte| *byte == b'/').any(|segment| segment == b"..")
}
