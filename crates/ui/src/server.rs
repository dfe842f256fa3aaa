//! Serves the page, its two assets and its stream of frames.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use coracle_why::live::Mirror;
use futures::StreamExt;
use http::header::*;
use http::{Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::frames::Site;
use crate::{Door, Lesson, Place, view};

const MOST_CONNECTIONS: usize = 128;
const SCRIPT: &str = include_str!("../assets/page.js");
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

type Body = UnsyncBoxBody<Bytes, Infallible>;

/// Returns only on failure. With a lesson, the diagnosis is hidden until it is asked for.
pub async fn serve(
    door: &Arc<Door>,
    mirror: Arc<Mirror>,
    sends_requests: bool,
    lesson: Option<watch::Receiver<Lesson>>,
) -> Result<()> {
    let site = Arc::new(Site::new(mirror, sends_requests, lesson));
    let (mut overview, mut connections) = (JoinSet::new(), JoinSet::new());
    overview.spawn(site.clone().keep_overview());
    loop {
        let connection = tokio::select! {
            accepted = door.listener.accept(), if connections.len() < MOST_CONNECTIONS => accepted,
            Some(_) = connections.join_next() => continue,
            Some(ended) = overview.join_next() => return ended.context("judging the workloads"),
        };
        let (connection, _) = connection.context("accepting a connection")?;
        connection.set_nodelay(true).context("setting up a connection")?;
        let (door, site) = (door.clone(), site.clone());
        let service = service_fn(move |request| std::future::ready(answer(&door, &site, &request)));
        // With a timer, a connection that sends no request is closed.
        connections
            .spawn(http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(connection), service));
    }
}

fn answer<B>(door: &Door, site: &Arc<Site>, request: &Request<B>) -> http::Result<Response<Body>> {
    let place = Place::parse(request.uri().query().unwrap_or_default());
    match door.admit(request) {
        Ok("") => whole(StatusCode::OK, "text/html", view::live_document(&site.scene(&place))),
        Ok("page.css") => whole(StatusCode::OK, "text/css", view::STYLE),
        Ok("page.js") => whole(StatusCode::OK, "text/javascript", SCRIPT),
        Ok("icon.svg") => whole(StatusCode::OK, "image/svg+xml", view::ICON),
        Ok("frames") => {
            let event =
                |frame: String| Ok(Frame::data(format!("retry: 1000\ndata: {}\n\n", serde_json::json!(frame)).into()));
            respond(
                StatusCode::OK,
                "text/event-stream",
                StreamBody::new(site.clone().frames(place).map(event)).boxed_unsync(),
            )
        }
        Ok(_) => whole(StatusCode::NOT_FOUND, "text/plain", "There is no such page."),
        Err((status, why)) => whole(status, "text/plain", why),
    }
}

fn whole(status: StatusCode, kind: &str, body: impl Into<Bytes>) -> http::Result<Response<Body>> {
    respond(status, kind, Full::new(body.into()).boxed_unsync())
}

fn respond(status: StatusCode, kind: &str, body: Body) -> http::Result<Response<Body>> {
    Response::builder()
        .status(status)
        .header(CONTENT_TYPE, format!("{kind}; charset=utf-8"))
        .header(CONTENT_SECURITY_POLICY, POLICY)
        .header(X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(REFERRER_POLICY, "no-referrer")
        .header(CACHE_CONTROL, "no-store")
        .header("cross-origin-resource-policy", "same-origin")
        .header(ALLOW, "GET")
        .body(body)
}
