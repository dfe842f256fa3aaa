//! The transport to a cluster in another process.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use bytes::Bytes;
use coracle_model::{Status, Str};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, ServerName};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use crate::dial::Connector;
use crate::{Access, Change, Changes, Client, MetaOnly, Plugin, Reply, Request, Transport, Verb, View, tls};

/// A server that is silent for this long gets a ping, and as long again to answer it.
const SILENCE: Duration = Duration::from_secs(8);
const LONGEST_WATCH_EVENT: usize = 16 << 20;
const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

#[derive(Clone)]
pub struct Https {
    http: hyper_util::client::legacy::Client<HttpsConnector<Connector>, Full<Bytes>>,
    server: String,
    headers: HeaderMap,
    plugin: Option<Arc<Plugin>>,
}

impl Access {
    /// Trusts this cluster and presents its client certificate, if any.
    pub fn tls(&self) -> anyhow::Result<rustls::ClientConfig> {
        let builder = if self.trust_any_server {
            tls::trusting_any()
        } else {
            tls::trusting(self.authority.as_deref()).context("reading the certificate authority")?
        };
        let (Some(chain), Some(key)) = (&self.certificate, &self.key) else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_slice(key).context("reading the client key")?;
        let chain = tls::certificates(chain).context("reading the client certificate")?;
        builder.with_client_auth_cert(chain, key).context("using the client certificate")
    }

    /// The headers that carry the token and any impersonation.
    pub fn headers(&self) -> anyhow::Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        headers.insert(USER_AGENT, concat!("coracle/", env!("CARGO_PKG_VERSION")).try_into()?);
        if let Some(token) = &self.token {
            headers.insert(AUTHORIZATION, bearer(token)?);
        }
        let groups = self.as_groups.iter().map(|group| ("impersonate-group", group));
        for (header, name) in self.as_user.iter().map(|user| ("impersonate-user", user)).chain(groups) {
            headers.append(header, name.try_into().with_context(|| format!("impersonating {name:?}"))?);
        }
        Ok(headers)
    }
}

fn bearer(token: &str) -> anyhow::Result<HeaderValue> {
    format!("Bearer {token}").try_into().context("using the token")
}

impl Https {
    pub fn new(access: &Access) -> anyhow::Result<Self> {
        let mut builder = HttpsConnectorBuilder::new().with_tls_config(access.tls()?).https_or_http();
        if let Some(name) = &access.server_name {
            let name = ServerName::try_from(name.clone()).context("reading tls-server-name")?;
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let connector = builder.enable_all_versions().wrap_connector(Connector::default());
        let mut http = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
        http.timer(TokioTimer::new()).http2_keep_alive_interval(SILENCE).http2_keep_alive_timeout(SILENCE);
        Ok(Self {
            http: http.build(connector),
            server: access.server.trim_end_matches('/').into(),
            headers: access.headers()?,
            plugin: access.plugin.clone(),
        })
    }

    /// The same connections, with these headers on each request too.
    pub fn with_headers(&self, headers: HeaderMap) -> Self {
        let mut https = self.clone();
        https.headers.extend(headers);
        https
    }

    pub fn client(&self) -> Client {
        Client::new(Arc::new(self.clone()))
    }

    /// Sends a request for `path` with the caller's credentials, and returns whatever answer comes. It is boxed, or
    /// each crate that awaits it would compile HTTP and TLS again.
    pub fn send<'a>(
        &'a self,
        method: Method,
        path: &'a str,
        content_type: &'a str,
        body: Vec<u8>,
    ) -> BoxFuture<'a, Result<http::Response<Incoming>, Status>> {
        Box::pin(async move {
            let (body, mut refused) = (Bytes::from(body), None::<String>);
            loop {
                let mut request = http::Request::builder()
                    .method(method.clone())
                    .uri(format!("{}{path}", self.server))
                    .header(ACCEPT, "application/json, */*")
                    .header(CONTENT_TYPE, content_type)
                    .body(Full::new(body.clone()))
                    .map_err(|error| Status::bad_request(format!("making a request for {path}: {error}")))?;
                let is_repeat = refused.is_some();
                let (headers, token) = self.credentials(refused).await.map_err(|error| self.unreachable(error))?;
                request.headers_mut().extend(headers);
                let response = self.http.request(request).await.map_err(|error| self.unreachable(error))?;
                // A plugin's token may end early, so a refusal of it is tried once more with a new one.
                if response.status() != StatusCode::UNAUTHORIZED || token.is_none() || is_repeat {
                    return Ok(response);
                }
                refused = token;
            }
        })
    }

    /// What a request would carry now, for a connection that is made by other means.
    pub async fn headers(&self) -> anyhow::Result<HeaderMap> {
        Ok(self.credentials(None).await?.0)
    }

    /// The headers, and their token if it is a plugin's.
    async fn credentials(&self, refused: Option<String>) -> anyhow::Result<(HeaderMap, Option<String>)> {
        let mut headers = self.headers.clone();
        let Some(plugin) = self.plugin.clone() else { return Ok((headers, None)) };
        let token = plugin.token(refused).await?;
        headers.insert(AUTHORIZATION, bearer(&token)?);
        Ok((headers, Some(token)))
    }

    fn unreachable(&self, error: impl Into<anyhow::Error>) -> Status {
        Status::unavailable(format!("calling {}: {:#}", self.server, error.into()))
    }

    async fn read(&self, body: Incoming) -> Result<Bytes, Status> {
        Ok(body.collect().await.map_err(|error| self.unreachable(error))?.to_bytes())
    }

    async fn accepted(&self, response: http::Response<Incoming>) -> Result<Incoming, Status> {
        let code = response.status();
        if code.is_success() {
            return Ok(response.into_body());
        }
        let body = self.read(response.into_body()).await?;
        let status = serde_json::from_slice::<Status>(&body).ok().filter(|status| status.code != 0);
        Err(status.unwrap_or_else(|| Status::new(code.as_u16(), "", String::from_utf8_lossy(&body).trim())))
    }

    async fn open(&self, request: Request) -> Result<Incoming, Status> {
        let (method, content_type) = match request.verb {
            Verb::Get | Verb::List | Verb::Watch => (Method::GET, "application/json"),
            Verb::Create => (Method::POST, "application/json"),
            Verb::Update => (Method::PUT, "application/json"),
            Verb::Patch(kind) => (Method::PATCH, kind.content_type()),
            Verb::Delete | Verb::DeleteCollection => (Method::DELETE, "application/json"),
        };
        let body = request.body.as_ref().map(|body| body.to_string().into_bytes()).unwrap_or_default();
        self.accepted(self.send(method, &path_of(&request), content_type, body).await?).await
    }
}

fn path_of(request: &Request) -> String {
    let Request { resource, namespace, name, subresource, .. } = request;
    let namespace = if resource.namespaced { namespace.as_str() } else { "" };
    let mut path = resource.group_path();
    for segment in
        [if namespace.is_empty() { "" } else { "namespaces" }, namespace, &resource.plural, name, subresource]
    {
        if !segment.is_empty() {
            path.push('/');
            path.extend(utf8_percent_encode(segment, PATH_SEGMENT));
        }
    }
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(&request.params).extend_pairs((request.verb == Verb::Watch).then_some(("watch", "true")));
    match query.finish() {
        query if query.is_empty() => path,
        query => format!("{path}?{query}"),
    }
}

fn parse_change(line: &str) -> serde_json::Result<Result<Change, Status>> {
    #[derive(Deserialize)]
    struct WatchEvent<'a> {
        r#type: Str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let event: WatchEvent = serde_json::from_str(line)?;
    let json = Bytes::copy_from_slice(event.object.get().as_bytes());
    Ok(match event.r#type.as_str() {
        "ADDED" => Ok(Change::Added(json)),
        "MODIFIED" => Ok(Change::Modified(json)),
        "DELETED" => Ok(Change::Deleted(json)),
        "BOOKMARK" => {
            let meta = MetaOnly::from_json(&json)?.metadata;
            let ends_initial_events = meta.annotations.contains_key("k8s.io/initial-events-end");
            Ok(Change::Bookmark { revision: meta.resource_version, ends_initial_events })
        }
        _ => Err(serde_json::from_slice(&json)?),
    })
}

impl Transport for Https {
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Reply, Status>> {
        async move {
            let is_write = !request.verb.is_read();
            let body = self.read(self.open(request).await?).await?;
            let written = is_write.then(|| MetaOnly::from_json(&body).ok()).flatten();
            Ok(Reply { revision: written.map_or(0, |object| object.metadata.resource_version), body })
        }
        .boxed()
    }

    fn watch(&self, request: Request) -> BoxFuture<'_, Result<Changes, Status>> {
        async move {
            let bytes = self.open(request).await?.into_data_stream().map_err(std::io::Error::other);
            let lines = FramedRead::new(StreamReader::new(bytes), LinesCodec::new_with_max_length(LONGEST_WATCH_EVENT));
            let broken = |cause: &dyn std::fmt::Display| Status::unavailable(format!("reading a watch: {cause}"));
            let parse = move |line: String| parse_change(&line).map_err(|error| broken(&error))?;
            Ok(lines.map(move |line| parse(line.map_err(|error| broken(&error))?)).boxed())
        }
        .boxed()
    }

    fn get_path<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Reply, Status>> {
        async move {
            let response = self.send(Method::GET, path, "application/json", Vec::new()).await?;
            Ok(Reply { body: self.read(self.accepted(response).await?).await?, revision: 0 })
        }
        .boxed()
    }
}
