//! Asks another service who owns a token.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use coracle_model::User;
use serde::Deserialize;
use serde_json::json;

use super::{authenticated, shared_audiences};
use crate::Options;
use crate::jwt::TokenError;
use crate::memo::{Fingerprint, Memo};
use crate::remote::{Remote, TIMEOUT};

type Answer = Result<(Arc<User>, Vec<String>), TokenError>;

pub(super) struct Webhook {
    remote: Remote,
    api_version: String,
    answers: Memo<Answer>,
    keep_for: Duration,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Verdict {
    authenticated: bool,
    user: User,
    audiences: Vec<String>,
}

impl Webhook {
    pub fn new(options: &Options) -> Result<Option<Self>> {
        let Some(kubeconfig) = &options.authentication_token_webhook_config_file else { return Ok(None) };
        let version = options.authentication_token_webhook_version.as_deref().unwrap_or("v1beta1");
        Ok(Some(Self {
            remote: Remote::webhook(kubeconfig, TIMEOUT)?,
            api_version: format!("authentication.k8s.io/{version}"),
            answers: Memo::default(),
            keep_for: options.authentication_token_webhook_cache_ttl.unwrap_or(Duration::from_secs(120)),
        }))
    }

    pub async fn owner_of(&self, token: &str, wanted: &[String], api_audiences: &[String]) -> Answer {
        let spec = json!({"token": token, "audiences": wanted});
        let key = Fingerprint::of(&spec.to_string());
        if let Some(answer) = self.answers.get(key) {
            return answer;
        }
        let status = self.remote.review(&self.api_version, "TokenReview", spec).await;
        // The cause of a failure to decode could quote an answer that holds the token.
        let verdict =
            status.and_then(|status| Verdict::deserialize(status).ok().context("its answer is no TokenReview"));
        let verdict = verdict.map_err(|error| {
            tracing::warn!("asking the token webhook: {error:#}");
            TokenError::Refused("the token webhook failed; the server's log has the cause".into())
        })?;
        let answer = if verdict.authenticated && !verdict.user.name.is_empty() {
            let meant_for = if verdict.audiences.is_empty() { api_audiences } else { &verdict.audiences };
            shared_audiences(meant_for, wanted).map(|shared| (authenticated(verdict.user), shared))
        } else {
            Err(TokenError::Unknown)
        };
        self.answers.keep(key, answer.clone(), self.keep_for);
        answer
    }
}
