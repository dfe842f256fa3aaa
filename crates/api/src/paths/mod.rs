//! The paths that name no resource: discovery, OpenAPI, health, metrics and the version.

mod discovery;
pub(crate) mod health;
pub(crate) mod metrics;
mod openapi;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use bytes::Bytes;
use coracle_auth::Access;
use coracle_model::node::ARCHITECTURE;
use coracle_model::{Status, User};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::Api;
use crate::params::Params;
use crate::refusals::no_such_resource;
use crate::registry::Registry;
use crate::render::accept::JSON;

#[derive(Clone)]
pub(crate) struct Page {
    pub code: u16,
    pub content_type: &'static str,
    pub body: Bytes,
    /// Changes when the body does, for a document that clients keep.
    pub tag: Option<String>,
}

impl Page {
    fn new(content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self { code: 200, content_type, body: body.into(), tag: None }
    }

    fn json(value: &Value) -> Self {
        Self::new(JSON, value.to_string())
    }

    fn tagged(self) -> Self {
        Self { tag: Some(tag_of(&self.body)), ..self }
    }
}

fn tag_of(content: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    format!("{:016X}", hasher.finish())
}

/// Documents by name, each built when it is first asked for.
#[derive(Default)]
pub(crate) struct Documents(parking_lot::Mutex<foldhash::HashMap<String, Arc<OnceCell<Page>>>>);

impl Documents {
    async fn get(&self, name: &str, build: impl Future<Output = Result<Page, Status>>) -> Result<Page, Status> {
        let cell = self.0.lock().entry(name.into()).or_default().clone();
        cell.get_or_try_init(|| build).await.cloned()
    }
}

pub(crate) async fn authorize(api: &Api, user: &User, verb: &str, path: &str) -> Result<(), Status> {
    api.config.auth.authorize(&Access::to_path(user, verb, path)).await
}

pub(crate) async fn get(api: &Arc<Api>, path: &str, params: &Params, accept: &str) -> Result<Page, Status> {
    let segments: Vec<_> = path.trim_matches('/').split('/').collect();
    if api.store.is_shared() && matches!(segments[..], ["apis" | "openapi", ..]) {
        api.catch_up_with_kinds(coracle_client::Verb::Get, &Params::default()).await?;
    }
    let registry = api.registry.load_full();
    match segments[..] {
        ["api" | "apis", ..] => discovery::get(api, &registry, &segments, accept).await,
        ["openapi", "v2"] => openapi::v2(&registry, accept).await,
        ["openapi", "v3", ref rest @ ..] => openapi::v3(api, &registry, rest).await,
        [endpoint @ ("healthz" | "livez" | "readyz"), ref check @ ..] => {
            health::report(api, endpoint, &check.join("/"), params)
        }
        ["version"] => Ok(Page::new(JSON, format!("{:#}\n", version()))),
        ["metrics"] => metrics::report(&registry),
        [".well-known", "openid-configuration"] => Ok(Page::json(&api.config.auth.issuer_configuration())),
        ["openid", "v1", "jwks"] => {
            Ok(Page::new("application/jwk-set+json", api.config.auth.issuer_keys().to_string()))
        }
        [""] => Ok(Page::json(&index(&registry))),
        _ => Err(no_such_resource()),
    }
}

/// The release of Kubernetes whose API this is, with this program's own version as build metadata.
const GIT_VERSION: &str = concat!("v1.34.3+coracle.", env!("CARGO_PKG_VERSION"));

fn version() -> Value {
    json!({
        "major": "1", "minor": "34", "emulationMajor": "1", "emulationMinor": "34",
        "minCompatibilityMajor": "1", "minCompatibilityMinor": "33",
        "gitVersion": GIT_VERSION, "gitCommit": "", "gitTreeState": "", "buildDate": "", "goVersion": "",
        "compiler": "rustc", "platform": format!("linux/{ARCHITECTURE}"),
    })
}

fn index(registry: &Registry) -> Value {
    let fixed = [
        "/.well-known/openid-configuration",
        "/api",
        "/apis",
        "/healthz",
        "/livez",
        "/metrics",
        "/openapi/v2",
        "/openapi/v3",
        "/openid/v1/jwks",
        "/readyz",
        "/version",
    ];
    let groups = registry.rows.iter().map(|row| row.resource().group_path());
    json!({"paths": fixed.map(String::from).into_iter().chain(groups).collect::<std::collections::BTreeSet<_>>()})
}
