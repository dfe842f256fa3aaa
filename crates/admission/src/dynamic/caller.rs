//! Calling a webhook, for admission or conversion.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use coracle_client::{Access, Client, Https, read_body};
use coracle_model::json::Read;
use coracle_model::{ObjectKey, resource};
use parking_lot::Mutex;
use serde_json::Value;

/// Room for a batch of converted objects.
const MOST_ANSWER_BYTES: usize = 64 << 20;

/// One webhook's address, with its open connections.
pub struct WebhookClient {
    config: Value,
    connections: Mutex<Option<(String, Https)>>,
}

impl WebhookClient {
    /// `client_config` has `url` or `service`, and perhaps `caBundle`. Nothing is done before the first call.
    pub fn new(client_config: Value) -> Self {
        Self { config: client_config, connections: Mutex::default() }
    }

    /// Posts `review` and gives the answer. `api` must be able to read Services. Show an error with `{:#}`.
    pub async fn post(&self, api: &Client, review: &Value, timeout: Duration) -> anyhow::Result<Value> {
        let service = &self.config["service"];
        let host = service.is_set().then(|| format!("{}.{}.svc", service["name"].text(), service["namespace"].text()));
        let url = host.as_ref().map_or(self.config["url"].text().into(), |host| {
            format!("https://{host}:{}{}", service["port"], service["path"].text())
        });
        let query = format!("?timeout={}s", timeout.as_secs());
        let exchange = async {
            let address = if host.is_some() { resolve(api, service).await? } else { url.clone() };
            // The first two slashes are those of `https://`.
            let path_start = address.match_indices('/').nth(2).map_or(address.len(), |(at, _)| at);
            let (server, path) = address.split_at(path_start);
            let path = tidy(path) + &query;
            exchange(&self.connections_to(server, host.clone())?, &path, review).await
        };
        let answer =
            tokio::time::timeout(timeout, exchange).await.unwrap_or_else(|_| Err(anyhow!("context deadline exceeded")));
        if answer.is_err() {
            // A connection to a pod that is gone would hang every later call too.
            self.connections.lock().take();
        }
        answer.with_context(|| format!("failed to call webhook: Post \"{url}{query}\""))
    }

    fn connections_to(&self, server: &str, server_name: Option<String>) -> anyhow::Result<Https> {
        let mut connections = self.connections.lock();
        if let Some((_, https)) = connections.as_ref().filter(|(known, _)| known == server) {
            return Ok(https.clone());
        }
        let authority = self.config["caBundle"]
            .as_str()
            .map(|bundle| STANDARD.decode(bundle))
            .transpose()
            .context("reading caBundle")?;
        let https = Https::new(&Access { server: server.into(), server_name, authority, ..Access::default() })?;
        *connections = Some((server.into(), https.clone()));
        Ok(https)
    }
}

/// Upstream drops repeated slashes, and envtest relies on that: its URLs end like `//mutate`.
fn tidy(path: &str) -> String {
    let mut letters: Vec<char> = format!("/{path}").chars().collect();
    letters.dedup_by(|next, last| (*last, *next) == ('/', '/'));
    letters.into_iter().collect()
}

async fn resolve(api: &Client, reference: &Value) -> anyhow::Result<String> {
    let (key, port) = (ObjectKey::new(reference["namespace"].text(), reference["name"].text()), &reference["port"]);
    let service: Value = api
        .get_if_exists(resource::SERVICES, &key)
        .await?
        .with_context(|| format!("service {:?} not found", key.name))?;
    let spec = &service["spec"];
    let host = if spec["type"] == "ExternalName" {
        spec["externalName"].text()
    } else {
        ensure!(spec["clusterIP"] != "None", "cannot route to service with ClusterIP \"None\"");
        ensure!(
            spec["ports"].items().iter().any(|served| served["port"] == *port),
            "no service port {port} found for service {:?}",
            key.name
        );
        spec["clusterIP"].text()
    };
    Ok(format!("https://{host}:{port}{}", reference["path"].text()))
}

async fn exchange(https: &Https, path: &str, review: &Value) -> anyhow::Result<Value> {
    let response =
        https.send(http::Method::POST, path, "application/json", coracle_schema::json::encode(review)).await?;
    ensure!(response.status().is_success(), "the webhook answered {}", response.status());
    let body = read_body(response.into_body(), MOST_ANSWER_BYTES).await.context("reading the answer")?;
    coracle_schema::json::parse(&body).context("the answer is not JSON")
}

#[cfg(test)]
mod tests {
    use super::tidy;

    #[test]
    fn a_path_starts_with_a_slash_and_repeats_none() {
        assert_eq!(["", "/", "//mutate", "/a///bb/"].map(tidy), ["/", "/", "/mutate", "/a/bb/"]);
    }
}
