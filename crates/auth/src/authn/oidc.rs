//! ID tokens from OpenID providers, whose keys are fetched when a token first needs them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use coracle_model::{Time, User};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::oidc_config::Provider;
use super::{authenticated, shared_audiences};
use crate::jwt::{Jwt, PublicKey, TokenError};
use crate::memo::{Fingerprint, Memo};
use crate::remote::Remote;

/// A key that the provider withdraws is trusted for this long at most, while the provider answers.
const KEY_LIFE: Duration = Duration::from_secs(300);
const ANSWER_LIFE: Duration = Duration::from_secs(10);
/// However many tokens name unknown keys, the provider is asked no more often than this.
const FETCH_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Providers {
    providers: Vec<Connected>,
    users: Memo<Arc<User>>,
}

struct Connected {
    rules: Provider,
    remote: Remote,
    keys: Mutex<Keys>,
    fetching: tokio::sync::Mutex<()>,
}

#[derive(Clone, Default)]
struct Keys {
    known: Arc<[PublicKey]>,
    /// When the last fetch ended, and whether it failed.
    fetched: Option<(Instant, bool)>,
}

impl Providers {
    pub fn new(configured: Vec<Provider>) -> Result<Self> {
        let connect = |rules: Provider| {
            let remote = Remote::trusting(rules.issuer.certificate_authority.clone())?;
            Ok(Connected { rules, remote, keys: Mutex::default(), fetching: tokio::sync::Mutex::default() })
        };
        Ok(Self { providers: configured.into_iter().map(connect).collect::<Result<_>>()?, users: Memo::default() })
    }

    pub fn remembered(&self, token: Fingerprint) -> Option<Arc<User>> {
        self.users.get(token)
    }

    pub async fn owner_of(&self, token: &str, fingerprint: Fingerprint) -> Result<Arc<User>, TokenError> {
        let jwt = Jwt::parse(token).ok_or(TokenError::Unknown)?;
        let provider = self.providers.iter().find(|provider| provider.rules.issuer.url == jwt.issuer());
        let provider = provider.ok_or(TokenError::Unknown)?;
        provider.verify(&jwt).await?;
        let expires = jwt.lifetime().expires.ok_or(TokenError::Refused("an ID token must have an expiry".into()))?;
        let now = Time::now().unix();
        jwt.lifetime().check(now)?;
        shared_audiences(&jwt.audiences(), &provider.rules.issuer.audiences)?;
        let user =
            provider.rules.user_of(&jwt.claims).map_err(|error| TokenError::Refused(format!("oidc: {error:#}")))?;
        let user = authenticated(user);
        self.users.keep(fingerprint, user.clone(), ANSWER_LIFE.min(Duration::from_secs(expires.abs_diff(now) - 1)));
        Ok(user)
    }
}

impl Connected {
    async fn verify(&self, jwt: &Jwt<'_>) -> Result<(), TokenError> {
        let held = self.keys.lock().clone();
        let outcome = jwt.verify(&held.known, &self.rules.algorithms);
        let is_stale = held.fetched.is_none_or(|(time, _)| time.elapsed() > KEY_LIFE);
        if matches!(outcome, Err(TokenError::Algorithm(_))) || (outcome.is_ok() && !is_stale) {
            return outcome;
        }
        let fresh = self.keys_after(&held).await;
        jwt.verify(&fresh.known, &self.rules.algorithms).map_err(|refusal| match fresh.fetched {
            Some((_, true)) => TokenError::Refused("oidc: the provider's keys could not be fetched".into()),
            _ => refusal,
        })
    }

    /// Callers that wait together share one fetch. After a failure the old keys stay.
    async fn keys_after(&self, held: &Keys) -> Keys {
        let _turn = self.fetching.lock().await;
        let current = self.keys.lock().clone();
        if current.fetched != held.fetched {
            return current;
        }
        if let Some((time, _)) = current.fetched {
            tokio::time::sleep_until(time + FETCH_INTERVAL).await;
        }
        let fetched = self.fetch().await.inspect_err(|error| tracing::warn!("asking the OpenID provider: {error:#}"));
        let fresh = Keys { fetched: Some((Instant::now(), fetched.is_err())), known: fetched.unwrap_or(current.known) };
        *self.keys.lock() = fresh.clone();
        fresh
    }

    async fn fetch(&self) -> Result<Arc<[PublicKey]>> {
        let issuer = &self.rules.issuer;
        let usual = || format!("{}/.well-known/openid-configuration", issuer.url.trim_end_matches('/'));
        let discovery = self.remote.get(&issuer.discovery_url.clone().unwrap_or_else(usual)).await?;
        ensure!(discovery["issuer"] == issuer.url, "it calls itself {}, not {:?}", discovery["issuer"], issuer.url);
        let set =
            self.remote.get(discovery["jwks_uri"].as_str().context("its discovery document has no jwks_uri")?).await?;
        Ok(set["keys"].as_array().context("its key set has no keys")?.iter().filter_map(PublicKey::from_jwk).collect())
    }
}
