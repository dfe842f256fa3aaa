//! Builds the chain of authorizers from the flags or from an AuthorizationConfiguration.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Authorizer;
use super::abac::Policies;
use super::webhook::Webhook;
use crate::expression::OnRequest;
use crate::memo::Memo;
use crate::remote::{Remote, TIMEOUT};
use crate::{Mode, Options};

const KEEP_ALLOWED: Duration = Duration::from_secs(300);
const KEEP_REFUSED: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Config {
    api_version: String,
    kind: String,
    authorizers: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    r#type: Mode,
    name: String,
    webhook: Option<WebhookEntry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WebhookEntry {
    timeout: String,
    #[serde(rename = "authorizedTTL")]
    authorized_ttl: Option<String>,
    #[serde(rename = "unauthorizedTTL")]
    unauthorized_ttl: Option<String>,
    cache_authorized_requests: Option<bool>,
    cache_unauthorized_requests: Option<bool>,
    subject_access_review_version: String,
    /// It can only be v1.
    #[serde(rename = "matchConditionSubjectAccessReviewVersion")]
    _condition_version: Option<IgnoredAny>,
    failure_policy: String,
    connection_info: Connection,
    #[serde(default)]
    match_conditions: Vec<Condition>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Connection {
    r#type: String,
    kube_config_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Condition {
    expression: OnRequest,
}

pub(super) fn chain(options: &Options) -> Result<Vec<Authorizer>> {
    if let Some(path) = &options.authorization_config {
        return from_file(coracle_files::read_one(path)?, options).with_context(|| format!("in {}", path.display()));
    }
    let given = options.authorization_mode.as_slice();
    let modes = if given.is_empty() { &[Mode::Node, Mode::Rbac] } else { given };
    let is_used = |file: &Option<PathBuf>, mode| file.is_none() || modes.contains(&mode);
    ensure!(is_used(&options.authorization_policy_file, Mode::Abac), "--authorization-policy-file needs the mode ABAC");
    let webhook = &options.authorization_webhook_config_file;
    ensure!(is_used(webhook, Mode::Webhook), "--authorization-webhook-config-file needs the mode Webhook");
    modes.iter().map(|mode| from_flags(*mode, options)).collect()
}

fn from_flags(mode: Mode, options: &Options) -> Result<Authorizer> {
    Ok(match mode {
        Mode::Node => Authorizer::Node,
        Mode::Rbac => Authorizer::Rbac,
        Mode::AlwaysAllow => Authorizer::AlwaysAllow,
        Mode::AlwaysDeny => Authorizer::AlwaysDeny,
        Mode::Abac => {
            let path = options.authorization_policy_file.as_ref().context("ABAC needs --authorization-policy-file")?;
            Authorizer::Abac(Policies::read(path)?)
        }
        Mode::Webhook => {
            let path = options.authorization_webhook_config_file.as_ref();
            Authorizer::Webhook(Box::new(Webhook {
                remote: Remote::webhook(path.context("Webhook needs --authorization-webhook-config-file")?, TIMEOUT)?,
                version: options.authorization_webhook_version.clone().unwrap_or_else(|| "v1beta1".into()),
                keep_allowed: options.authorization_webhook_cache_authorized_ttl.unwrap_or(KEEP_ALLOWED),
                keep_refused: options.authorization_webhook_cache_unauthorized_ttl.unwrap_or(KEEP_REFUSED),
                denies_on_failure: false,
                conditions: Vec::new(),
                answers: Memo::default(),
            }))
        }
    })
}

fn from_file(config: Config, options: &Options) -> Result<Vec<Authorizer>> {
    let is_known =
        config.kind == "AuthorizationConfiguration" && config.api_version.starts_with("apiserver.config.k8s.io/");
    ensure!(is_known, "expected kind AuthorizationConfiguration of apiserver.config.k8s.io/v1");
    ensure!(!config.authorizers.is_empty(), "authorizers needs at least one entry");
    let build = |Entry { r#type, name, webhook }| match (r#type, webhook) {
        (Mode::Webhook, Some(entry)) => entry.build().with_context(|| format!("the authorizer {name:?}")),
        (Mode::Webhook, None) | (_, Some(_)) => {
            bail!("the authorizer {name:?} needs both type: Webhook and webhook, or neither")
        }
        (mode, None) => from_flags(mode, options),
    };
    config.authorizers.into_iter().map(build).collect()
}

impl WebhookEntry {
    fn build(self) -> Result<Authorizer> {
        ensure!(["Deny", "NoOpinion"].contains(&&*self.failure_policy), "failurePolicy must be Deny or NoOpinion");
        let version = self.subject_access_review_version;
        ensure!(["v1", "v1beta1"].contains(&&*version), "subjectAccessReviewVersion must be v1 or v1beta1");
        let path = self.connection_info.kube_config_file.filter(|_| self.connection_info.r#type == "KubeConfigFile");
        let path = path.context("connectionInfo needs type: KubeConfigFile and a kubeConfigFile")?;
        let duration = |text: &str| coracle_model::duration(text).map_err(anyhow::Error::msg);
        let timeout = duration(&self.timeout).context("reading timeout")?;
        ensure!(!timeout.is_zero() && timeout <= Duration::from_secs(30), "timeout must be above 0s and at most 30s");
        let keep = |enabled: Option<bool>, given: Option<String>, default| match enabled {
            Some(false) => Ok(Duration::ZERO),
            _ => given.map_or(Ok(default), |text| duration(&text).context("reading a TTL")),
        };
        Ok(Authorizer::Webhook(Box::new(Webhook {
            remote: Remote::webhook(&path, timeout)?,
            version,
            keep_allowed: keep(self.cache_authorized_requests, self.authorized_ttl, KEEP_ALLOWED)?,
            keep_refused: keep(self.cache_unauthorized_requests, self.unauthorized_ttl, KEEP_REFUSED)?,
            denies_on_failure: self.failure_policy == "Deny",
            conditions: self.match_conditions.into_iter().map(|condition| condition.expression).collect(),
            answers: Memo::default(),
        })))
    }
}
