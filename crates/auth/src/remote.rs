//! Calls to webhooks and identity providers, bounded in time and size.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use coracle_client::{Access, Https, Kubeconfig, read_body};
use http::Method;
use serde_json::{Value, json};

const LARGEST_ANSWER: usize = 1 << 20;
pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Remote {
    https: Https,
    timeout: Duration,
}

impl Remote {
    /// A webhook, whose address and credentials are in a kubeconfig file.
    pub fn webhook(kubeconfig: &Path, timeout: Duration) -> Result<Self> {
        let access = Kubeconfig::load(Some(kubeconfig))?.access(None, None, None);
        let https = access.and_then(|access| Https::new(&access));
        Ok(Self { https: https.with_context(|| format!("using {}", kubeconfig.display()))?, timeout })
    }

    /// Any server that `authority` vouches for, or else the machine's roots.
    pub fn trusting(authority: Option<String>) -> Result<Self> {
        let access = Access { authority: authority.map(String::into_bytes), ..Access::default() };
        Ok(Self { https: Https::new(&access)?, timeout: TIMEOUT })
    }

    pub async fn get(&self, url: &str) -> Result<Value> {
        ensure!(url.starts_with("https://"), "{url:?} is not an https URL");
        self.send(Method::GET, url, Vec::new()).await.with_context(|| format!("fetching {url}"))
    }

    /// Posts a review and returns its status.
    pub async fn review(&self, api_version: &str, kind: &str, spec: Value) -> Result<Value> {
        let review = json!({"apiVersion": api_version, "kind": kind, "spec": spec});
        let mut answer = self.send(Method::POST, "", review.to_string().into_bytes()).await?;
        drop_nulls(&mut answer);
        answer.get("status").filter(|status| status.is_object()).cloned().context("its answer has no status")
    }

    async fn send(&self, method: Method, path: &str, body: Vec<u8>) -> Result<Value> {
        let exchange = async {
            let response = self.https.send(method, path, "application/json", body).await?;
            ensure!(response.status().is_success(), "it answered {}", response.status());
            let body = read_body(response.into_body(), LARGEST_ANSWER).await.context("reading its answer")?;
            serde_json::from_slice(&body).context("its answer is not JSON")
        };
        let late = |_| anyhow!("it did not answer within {:?}", self.timeout);
        tokio::time::timeout(self.timeout, exchange).await.map_err(late)?
    }
}

/// Go reads null as absent, and writes it for a list or map that was never filled.
fn drop_nulls(value: &mut Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}
