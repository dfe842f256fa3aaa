//! One HTTP request: authenticate, authorize, and hand it to whatever serves its path.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use coracle_client::{Body, Verb};
use coracle_model::{Status, User};
use futures::FutureExt;
use http::header::{self, HeaderValue};
use http::request::Parts;
use http::{Method, Request, Response};
use hyper::body::Incoming;
use parking_lot::Mutex;

use super::respond::{self, header_text};
use super::route::Route;
use super::{Connection, LARGEST_HEADERS, Upload};
use crate::call::{Call, verb_name};
use crate::params::Params;
use crate::refusals::{no_such_resource, verb_not_served};
use crate::render::{Rendered, Renderer};
use crate::verbs::decode::LONGEST_MANAGER;
use crate::{connect, history, paths, verbs};

/// A watch with no timeout of its own ends after one to two times this, so that its client is authorized again.
const WATCH_SECONDS: u64 = 1800;

/// A request whose caller is known.
pub(crate) struct Exchange<'a> {
    pub connection: &'a Connection,
    pub user: &'a User,
    pub head: &'a Parts,
    pub params: &'a Params,
}

impl Exchange<'_> {
    fn header(&self, name: header::HeaderName) -> &str {
        header_text(&self.head.headers, name)
    }

    fn may_compress(&self) -> bool {
        !self.connection.is_local && self.header(header::ACCEPT_ENCODING).split(',').any(|name| name.trim() == "gzip")
    }
}

pub(super) async fn handle(connection: &Connection, request: Request<Incoming>) -> Response<Body> {
    let (head, body) = request.into_parts();
    let mut upload = Upload::new(body);
    let outcome = AssertUnwindSafe(answer(connection, &head, &mut upload)).catch_unwind().await;
    // A client that waits to be asked for its body has sent none.
    if !head.headers.contains_key(header::EXPECT) {
        upload.discard().await;
    }
    let outcome = outcome.unwrap_or_else(|_| Err(Status::internal("the server panicked; its log has the cause")));
    outcome.unwrap_or_else(|status| respond::refusal(&status))
}

async fn answer(connection: &Connection, head: &Parts, upload: &mut Upload) -> Result<Response<Body>, Status> {
    let api = &connection.api;
    // hyper bounds them only to within a buffer's growth.
    if head.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>() > LARGEST_HEADERS {
        return Err(Status {
            code: 431,
            ..Status::too_large(format_args!("the limit for headers is {LARGEST_HEADERS}"))
        });
    }
    let user = api.config.auth.authenticate(&connection.peer, &head.headers, head.uri.path()).await?;
    let params = Params::parse(head.uri.query().unwrap_or_default());
    let exchange = Exchange { connection, user: &user, head, params: &params };
    let Some(route) = Route::parse(head.uri.path()) else { return Box::pin(answer_path(&exchange)).await };

    let started = Instant::now();
    let verb = route.verb(&head.method, params.is_set("watch")).ok_or_else(verb_not_served)?;
    let target = route.target();
    let is_long = verb == Verb::Watch || connect::is_stream(target.subresource);
    let _seat = if is_long { None } else { api.seats.take(&user).await? };
    if verb == Verb::List && history::is_asked_for(&target) {
        return Box::pin(history::list(api, &user, target.namespace, &params)).await;
    }
    if api.store.is_shared() {
        Box::pin(api.catch_up_with_kinds(verb, &params)).await?;
    }
    target.authorize(api, &user, verb, &params).await?;
    if let Some(remote) = api.remote(target.group, target.version) {
        return Box::pin(remote.serve(&user, connection.remote, connect::passed_on(&exchange, upload))).await;
    }
    let served = api.registry.load().find(target.group, target.version, target.plural)?.clone();

    let agent = exchange.header(header::USER_AGENT).split('/').next().unwrap_or_default();
    let warnings = Mutex::default();
    let call = Call {
        api,
        served: &served,
        user: &user,
        namespace: target.namespace,
        name: target.name,
        subresource: target.subresource,
        params: &params,
        agent: &agent[..agent.floor_char_boundary(LONGEST_MANAGER)],
        dry_run: params.flag("dryRun").is_some(),
        warnings: &warnings,
    };
    let outcome = if connect::is_stream(target.subresource) {
        Box::pin(connect::serve(&exchange, call, verb, route.rest, upload)).await
    } else if matches!(route.rest, "" | "/") {
        answer_call(&exchange, call, verb, upload).await
    } else {
        Err(no_such_resource())
    };
    let mut response = outcome.unwrap_or_else(|status| respond::refusal(&status));
    let warnings = warnings.into_inner();
    let warnings = served.kind.deprecation.as_deref().into_iter().chain(warnings.iter().map(String::as_str));
    respond::add_warnings(response.headers_mut(), warnings);
    served.count_request(target.subresource, verb_name(verb), response.status().as_u16(), started.elapsed());
    Ok(response)
}

async fn answer_call(
    exchange: &Exchange<'_>,
    call: Call<'_>,
    verb: Verb,
    upload: &mut Upload,
) -> Result<Response<Body>, Status> {
    let renderer =
        Renderer::new(call.served, exchange.header(header::ACCEPT), call.agent, call.params, verb == Verb::Watch)?;
    let (verb, payload) = match verb {
        Verb::Watch => {
            let lifetime = Duration::from_secs(fastrand::u64(WATCH_SECONDS..2 * WATCH_SECONDS));
            let batches = verbs::watch::watch(call, Some(lifetime))?;
            return Ok(respond::response(
                200,
                renderer.watch_content_type(),
                respond::streamed(renderer.events(batches)),
            ));
        }
        Verb::Get | Verb::List => (verb, None),
        _ => {
            verbs::check_served(call, verb)?;
            // Leaves the connection's task, so that one client's writes use every core.
            tokio::task::yield_now().await;
            upload.read(verb, exchange.header(header::CONTENT_TYPE)).await?
        }
    };
    let answer = verbs::answer(call, verb, payload).await?;
    let content_type = renderer.content_type();
    let rendered = renderer.render(answer.content).await?;
    Ok(respond::rendered(answer.code, content_type, rendered, exchange.may_compress()))
}

async fn answer_path(exchange: &Exchange<'_>) -> Result<Response<Body>, Status> {
    let (api, method, path) = (&exchange.connection.api, &exchange.head.method, exchange.head.uri.path());
    let is_read = matches!(*method, Method::GET | Method::HEAD);
    let verb = if is_read { "get".into() } else { method.as_str().to_ascii_lowercase() };
    paths::authorize(api, exchange.user, &verb, path).await?;
    let page = paths::get(api, path, exchange.params, exchange.header(header::ACCEPT)).await?;
    if !is_read {
        return Err(verb_not_served());
    }
    let tag = page.tag.as_ref().map(|tag| format!("\"{tag}\""));
    let is_known = tag.as_deref() == Some(exchange.header(header::IF_NONE_MATCH));
    let (code, bytes) = if is_known { (304, Default::default()) } else { (page.code, page.body) };
    let mut response = respond::rendered(code, page.content_type, Rendered::Whole(bytes), exchange.may_compress());
    if let Some(tag) = tag.and_then(|tag| tag.try_into().ok()) {
        // A URL that holds the document's hash never gives another document.
        let is_final = page.tag.as_deref() == Some(exchange.params.text("hash"));
        let caching = if is_final { "public, immutable, max-age=31536000" } else { "no-cache" };
        let headers = response.headers_mut();
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static(caching));
        headers.insert(header::ETAG, tag);
        headers.append(header::VARY, HeaderValue::from_static("Accept"));
    }
    Ok(response)
}
