//! The pulling half of the OCI distribution protocol, and the mirrors that it is tried on.

use std::path::PathBuf;
use std::str::FromStr;

use hyper::body::Incoming;
use hyper::header::HeaderValue;
use hyper::{Response, StatusCode};
use parking_lot::Mutex;
use serde_json::Value;
use url::Url;

use super::digest::{digest_of, verify};
use super::login;
use super::name::DOCKER_HUB;
use super::transport::{Transport, is_loopback, read_document, shown};
use crate::{Credentials, ImageName, PullError, PullFailure};

/// How registries are reached. Proxies come from `HTTPS_PROXY` and `NO_PROXY`.
#[derive(Clone, Debug, Default)]
pub struct RegistryOptions {
    /// Tried in order, before the registry itself.
    pub mirrors: Vec<Mirror>,
    /// PEM files of authorities to trust beside the system's.
    pub ca_files: Vec<PathBuf>,
}

/// A mirror of one registry, written `docker.io=https://mirror.example.com[/prefix]`.
#[derive(Clone, Debug)]
pub struct Mirror {
    registry: String,
    url: Url,
}

impl FromStr for Mirror {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let form = "write REGISTRY=URL, as in docker.io=https://mirror.example.com";
        let (registry, url) = text.split_once('=').ok_or(form)?;
        let url = Url::parse(url).map_err(|error| format!("{error}: {form}"))?;
        match url.scheme() {
            _ if !url.username().is_empty() || url.password().is_some() => Err("a mirror takes no login".into()),
            "http" if !is_loopback(&url) => Err("plain HTTP is for localhost only: use https".into()),
            "http" | "https" => Ok(Self { registry: registry.to_owned(), url }),
            _ => Err(form.into()),
        }
    }
}

/// One repository at one address, as one user.
pub(crate) struct Repository<'a> {
    transport: &'a Transport,
    origin: Mutex<Url>,
    /// Whether to try HTTPS if the origin turns out not to speak plain HTTP.
    may_upgrade: bool,
    path: String,
    credentials: Option<&'a Credentials>,
    login: Mutex<Option<HeaderValue>>,
}

impl<'a> Repository<'a> {
    /// The mirrors of a name's registry. They never see the registry's logins.
    pub fn mirrors(transport: &'a Transport, mirrors: &[Mirror], name: &ImageName) -> Vec<Self> {
        let at = |Mirror { url, .. }: &Mirror| {
            let prefix = url.path().strip_prefix("/v2/").unwrap_or(url.path()).trim_matches('/');
            let path = format!("{prefix}/{}", name.repository()).trim_start_matches('/').to_owned();
            let origin = Mutex::new(url.clone());
            Self { transport, origin, may_upgrade: false, path, credentials: None, login: Mutex::default() }
        };
        mirrors.iter().filter(|mirror| mirror.registry == name.registry()).map(at).collect()
    }

    pub fn origin(
        transport: &'a Transport,
        name: &ImageName,
        credentials: Option<&'a Credentials>,
    ) -> Result<Self, PullError> {
        let host = if name.registry() == DOCKER_HUB { "registry-1.docker.io" } else { name.registry() };
        let at =
            |scheme| Url::parse(&format!("{scheme}://{host}")).map_err(|error| PullFailure::NoSuchHost.because(error));
        let may_upgrade = is_loopback(&at("http")?);
        let origin = Mutex::new(at(if may_upgrade { "http" } else { "https" })?);
        Ok(Self {
            transport,
            origin,
            may_upgrade,
            path: name.repository().into(),
            credentials,
            login: Mutex::default(),
        })
    }

    /// A manifest or a configuration, with its digest. It is verified if `reference` is one.
    pub async fn document(&self, kind: &str, reference: &str) -> Result<(Vec<u8>, String), PullError> {
        let (url, body) = self.get(kind, reference).await?;
        let document = read_document(&url, body).await?;
        let digest = digest_of(&document);
        if reference.contains(':') {
            verify(&shown(&url), &digest, reference)?;
        }
        Ok((document, digest))
    }

    /// Starts fetching from `manifests` or `blobs`.
    pub async fn get(&self, kind: &str, reference: &str) -> Result<(Url, Incoming), PullError> {
        let mut url = self.origin.lock().clone();
        url.set_path(&format!("/v2/{}/{kind}/{reference}", self.path));
        let login = self.login.lock().clone();
        let mut response = self.transport.get(&url, login.as_ref()).await;
        if self.may_upgrade && url.scheme() == "http" && wants_tls(&response) && url.set_scheme("https").is_ok() {
            *self.origin.lock() = url.clone();
            response = self.transport.get(&url, login.as_ref()).await;
        }
        let mut response = response?;
        // Also when we had a token, since it may have expired during a long pull.
        if response.status() == StatusCode::UNAUTHORIZED
            && let Some(login) =
                login::answer(self.transport, &url, response.headers(), &self.path, self.credentials).await?
        {
            response = self.transport.get(&url, Some(&login)).await?;
            *self.login.lock() = Some(login);
        }
        if !response.status().is_success() {
            return Err(refusal(&url, response).await);
        }
        Ok((url, response.into_body()))
    }
}

/// A TLS server answers plain HTTP with a 400, with an alert or by hanging up.
fn wants_tls(answer: &Result<Response<Incoming>, PullError>) -> bool {
    match answer {
        Ok(response) => response.status() == StatusCode::BAD_REQUEST,
        Err(error) => error.failure == PullFailure::Unreachable && !error.message.ends_with("connection refused"),
    }
}

/// Explains an answer that is no success, in the registry's own words where it gives them.
pub(crate) async fn refusal(url: &Url, response: Response<Incoming>) -> PullError {
    let status = response.status();
    let body = read_document(url, response.into_body()).await.unwrap_or_default();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let field = |name: &str| body.pointer(&format!("/errors/0/{name}")).and_then(Value::as_str);
    let (failure, ending) = match status.as_u16() {
        404 if field("code") == Some("MANIFEST_UNKNOWN") => (PullFailure::ManifestUnknown, "not found".into()),
        404 => (PullFailure::NotFound, "not found".into()),
        401 | 403 => (PullFailure::Unauthorized, status.to_string()),
        429 => (PullFailure::RateLimited, status.to_string()),
        408 | 504 => (PullFailure::Timeout, status.to_string()),
        _ => (PullFailure::Registry, status.to_string()),
    };
    let words: String = field("message").unwrap_or_default().chars().filter(|c| !c.is_control()).take(300).collect();
    let colon = if words.is_empty() { "" } else { ": " };
    failure.because(format_args!("GET {}: {words}{colon}{ending}", shown(url)))
}
