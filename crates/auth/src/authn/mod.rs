//! Finds out who is calling.

mod certificate;
mod claims;
mod headers;
mod impersonation;
mod legacy_token;
mod oidc;
mod oidc_config;
mod service_account;
mod token_file;
mod token_request;
mod webhook;

use std::fmt::Display;
use std::sync::Arc;

use anyhow::Result;
use coracle_model::{Status, User};
use http::HeaderMap;
use rustls::pki_types::CertificateDer;
use serde_json::Value;

pub use certificate::Peer;
pub(crate) use certificate::user_of;

use crate::authz::BUILT_IN;
use crate::cluster::Cluster;
use crate::jwt::TokenError;
use crate::memo::Fingerprint;
use crate::{Auth, Options, Pki};

const CREDENTIAL_ID: &str = "authentication.kubernetes.io/credential-id";

pub(crate) struct Authenticators {
    cluster: Arc<Cluster>,
    trust: certificate::Trust,
    proxy_headers: headers::Identity,
    token_file: token_file::TokenFile,
    pub service_accounts: service_account::ServiceAccounts,
    providers: oidc::Providers,
    webhook: Option<webhook::Webhook>,
    anonymous: Arc<User>,
    /// The only paths that callers with no credentials may try, if not all.
    anonymous_paths: Option<Vec<String>>,
}

impl Authenticators {
    /// `is_unguarded` if the authorizers would let anyone do anything.
    pub fn new(pki: &Pki, options: &Options, cluster: &Arc<Cluster>, is_unguarded: bool) -> Result<Self> {
        let config = oidc_config::Config::new(options)?;
        Ok(Self {
            cluster: cluster.clone(),
            trust: certificate::Trust::new(pki, options)?,
            proxy_headers: headers::Identity::of_front_proxy(options),
            token_file: token_file::TokenFile::new(options.token_auth_file.as_deref())?,
            service_accounts: service_account::ServiceAccounts::new(pki, options, cluster)?,
            webhook: webhook::Webhook::new(options)?,
            anonymous: Arc::new(User::anonymous()),
            anonymous_paths: config.anonymous_paths(options, is_unguarded),
            providers: oidc::Providers::new(config.jwt)?,
        })
    }

    /// The owner of a token, and those of `wanted` that it is meant for.
    pub async fn owner_of(&self, token: &str, wanted: &[String]) -> Result<(Arc<User>, Vec<String>), TokenError> {
        let fingerprint = Fingerprint::of(token);
        // Only ServiceAccount tokens and the webhook know of audiences. Other tokens are for the API alone.
        let for_api = |user| Ok((user, shared_audiences(&self.service_accounts.api_audiences, wanted)?));
        if let Some(user) = self.token_file.owner_of(fingerprint) {
            return for_api(user);
        }
        if let Some(user) = self.providers.remembered(fingerprint) {
            return for_api(user);
        }
        let mut outcome = self.service_accounts.owner_of(token, fingerprint, wanted).await;
        if outcome == Err(TokenError::Unknown) {
            outcome = Box::pin(self.providers.owner_of(token, fingerprint)).await.and_then(for_api);
        }
        if outcome == Err(TokenError::Unknown) {
            let owner = Box::pin(crate::nodes::owner_of_bootstrap_token(&self.cluster, token)).await;
            outcome = owner.map(authenticated).and_then(for_api);
        }
        match (&self.webhook, outcome) {
            (Some(webhook), Err(refusal)) => {
                let asked = Box::pin(webhook.owner_of(token, wanted, &self.service_accounts.api_audiences)).await;
                asked.map_err(|theirs| if theirs == TokenError::Unknown { refusal } else { theirs })
            }
            (_, outcome) => outcome,
        }
    }

    async fn caller(&self, peer: &Peer, headers: &HeaderMap, path: &str) -> Result<Arc<User>, Status> {
        if peer.is_front_proxy()
            && let Some(user) = self.proxy_headers.read(headers).filter(|user| !user.name.is_empty())
        {
            return Ok(authenticated(user));
        }
        match (peer.user(), headers::bearer_token(headers)) {
            (Some(Ok(user)), _) => Ok(user),
            (_, Some(token)) => {
                Ok(self.owner_of(&token, &self.service_accounts.api_audiences).await.map_err(unauthorized)?.0)
            }
            (Some(Err(problem)), None) => Err(unauthorized(problem)),
            (None, None) if self.admits_anonymous(path) => Ok(self.anonymous.clone()),
            (None, None) => Err(unauthorized("the request has no client certificate and no bearer token")),
        }
    }

    fn admits_anonymous(&self, path: &str) -> bool {
        self.anonymous_paths.as_ref().is_none_or(|paths| paths.iter().any(|allowed| allowed == path))
    }
}

impl Auth {
    /// Judges the certificates that a client presented. This is the costly step, so do it once per connection.
    pub fn peer(&self, chain: Option<&[CertificateDer<'_>]>) -> Peer {
        self.authenticators.trust.judge(chain.unwrap_or_default())
    }

    /// The user that a request for the URL path `path` acts as, after any impersonation.
    pub async fn authenticate(&self, peer: &Peer, headers: &HeaderMap, path: &str) -> Result<Arc<User>, Status> {
        let caller = self.authenticators.caller(peer, headers, path).await?;
        match headers::IMPERSONATION.read(headers) {
            Some(wanted) => Box::pin(self.impersonate(&caller, wanted)).await.map(Arc::new),
            None => Ok(caller),
        }
    }

    /// Removes the headers that say who is calling, from a request that is to be passed on to another server.
    pub fn strip_credentials(&self, headers: &mut HeaderMap) {
        headers::strip(headers, &self.authenticators.proxy_headers);
    }
}

fn unauthorized(cause: impl Display) -> Status {
    Status { message: format!("Unauthorized: {cause}"), ..Status::unauthorized() }
}

/// Every user from outside the process passes through here.
fn authenticated(mut user: User) -> Arc<User> {
    user.groups.retain(|group| group != BUILT_IN);
    let is_unknown = user.name == User::anonymous().name || user.in_group("system:unauthenticated");
    if !is_unknown && !user.in_group(User::AUTHENTICATED) {
        user.groups.push(User::AUTHENTICATED.into());
    }
    Arc::new(user)
}

fn shared_audiences(found: &[String], wanted: &[String]) -> Result<Vec<String>, TokenError> {
    let shared: Vec<_> = wanted.iter().filter(|audience| found.contains(audience)).cloned().collect();
    if shared.is_empty() {
        return Err(TokenError::Audience { found: found.to_vec(), wanted: wanted.to_vec() });
    }
    Ok(shared)
}

/// Notes on a user which token it came with, if that has an id.
fn note_token_id(user: &mut User, claims: &Value) {
    user.extra.extend(claims["jti"].as_str().map(|id| (CREDENTIAL_ID.into(), vec![format!("JTI={id}").into()])));
}
