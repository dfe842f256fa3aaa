//! Checks ServiceAccount tokens, and publishes the keys for others to. A signature is checked once, and what a token is
//! bound to is checked each time.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use coracle_client::View;
use coracle_files::read_text;
use coracle_model::{ObjectKey, Str, Time, User};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{legacy_token, note_token_id, shared_audiences};
use crate::cluster::{Cluster, Lookup, Objects};
use crate::jwt::{ALGORITHMS, Jwt, Lifetime, PublicKey, Signer, TokenError};
use crate::memo::{Fingerprint, Memo};
use crate::{Auth, Options, Pki};

const DEFAULT_ISSUER: &str = "https://kubernetes.default.svc";
const DAY: i64 = 24 * 3600;
/// A token outlives the deletion time of what it is bound to by this many seconds.
const GRACE: i64 = 60;

/// The `kubernetes.io` claim.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Binding {
    pub namespace: Str,
    pub serviceaccount: Reference,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<Reference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<Reference>,
    /// With a pod, this only says where the pod runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<Reference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warnafter: Option<i64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Reference {
    pub name: Str,
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub uid: Str,
}

struct Verified {
    user: Arc<User>,
    audiences: Vec<String>,
    lifetime: Lifetime,
    binding: Binding,
    /// For a legacy token, the revision of its Secret that was last seen to hold it, and on which day.
    last_checked: Option<Mutex<(u64, i64)>>,
}

pub(crate) struct ServiceAccounts {
    /// Never empty. The first is the issuer of new tokens.
    issuers: Vec<String>,
    pub api_audiences: Vec<String>,
    pub(super) signer: Signer,
    keys: Vec<PublicKey>,
    verified: Memo<Arc<Verified>>,
    cluster: Arc<Cluster>,
}

impl ServiceAccounts {
    pub(super) fn new(pki: &Pki, options: &Options, cluster: &Arc<Cluster>) -> Result<Self> {
        let signer = match &options.service_account_signing_key_file {
            Some(path) => Signer::from_pem(&read_text(path)?).with_context(|| format!("reading {}", path.display()))?,
            None => Signer::from_pem(&pki.service_account_key())?,
        };
        let mut keys = vec![signer.public_key().clone()];
        for path in &options.service_account_key_file {
            let more =
                PublicKey::all_from_pem(&read_text(path)?).with_context(|| format!("reading {}", path.display()))?;
            keys.extend(more.into_iter().filter(|key| key.id != signer.public_key().id));
        }
        let given_or = |given: &[String], default| if given.is_empty() { default } else { given.to_vec() };
        let issuers = given_or(&options.service_account_issuer, vec![DEFAULT_ISSUER.to_owned()]);
        let api_audiences = given_or(&options.api_audiences, issuers.clone());
        Ok(Self { issuers, api_audiences, signer, keys, verified: Memo::default(), cluster: cluster.clone() })
    }

    pub(super) fn issuer(&self) -> &str {
        &self.issuers[0]
    }

    pub(super) async fn owner_of(
        &self,
        token: &str,
        fingerprint: Fingerprint,
        wanted: &[String],
    ) -> Result<(Arc<User>, Vec<String>), TokenError> {
        let verified = match self.verified.get(fingerprint) {
            Some(verified) => verified,
            None => {
                let verified = Arc::new(self.verify(token)?);
                self.verified.keep(fingerprint, verified.clone(), Duration::MAX);
                verified
            }
        };
        let now = Time::now();
        verified.lifetime.check(now.unix())?;
        let audiences = shared_audiences(&verified.audiences, wanted)?;
        check_binding(self.cluster.objects().await, &verified, token, now).await?;
        Ok((verified.user.clone(), audiences))
    }

    fn verify(&self, token: &str) -> Result<Verified, TokenError> {
        let jwt = Jwt::parse(token).ok_or(TokenError::Unknown)?;
        let is_legacy = jwt.issuer() == legacy_token::ISSUER;
        if !is_legacy && !self.issuers.iter().any(|issuer| issuer == jwt.issuer()) {
            return Err(TokenError::Unknown);
        }
        jwt.verify(&self.keys, ALGORITHMS)?;
        let (binding, audiences) = if is_legacy {
            (legacy_token::binding(&jwt.claims), self.api_audiences.clone())
        } else {
            (Binding::deserialize(&jwt.claims["kubernetes.io"]).map_err(|_| TokenError::Unknown)?, jwt.audiences())
        };
        let user = Arc::new(user_of(&binding, &jwt.claims));
        Ok(Verified {
            user,
            audiences,
            lifetime: jwt.lifetime(),
            binding,
            last_checked: is_legacy.then(Mutex::default),
        })
    }
}

fn user_of(binding: &Binding, claims: &Value) -> User {
    let mut user = User::service_account(&binding.namespace, &binding.serviceaccount.name);
    user.uid = binding.serviceaccount.uid.clone();
    note_token_id(&mut user, claims);
    for (kind, object) in [("pod", &binding.pod), ("node", &binding.node)] {
        let facts = object.iter().flat_map(|object| [("name", &object.name), ("uid", &object.uid)]);
        for (fact, value) in facts.filter(|(_, value)| !value.is_empty()) {
            user.extra.insert(format!("authentication.kubernetes.io/{kind}-{fact}").into(), vec![value.clone()]);
        }
    }
    user
}

async fn check_binding(objects: &Objects, verified: &Verified, token: &str, now: Time) -> Result<(), TokenError> {
    let Binding { namespace, serviceaccount, pod, secret, node, .. } = &verified.binding;
    revision_of(&objects.service_accounts, "ServiceAccount", namespace, serviceaccount, now).await?;
    match (pod, node) {
        (Some(pod), _) => revision_of(&objects.pods, "pod", namespace, pod, now).await?,
        (None, Some(node)) => revision_of(&objects.nodes, "node", "", node, now).await?,
        (None, None) => 0,
    };
    let Some(secret) = secret else { return Ok(()) };
    let revision = revision_of(&objects.secrets, "Secret", namespace, secret, now).await?;
    let checked = (revision, now.unix() / DAY);
    if let Some(last) = verified.last_checked.as_ref().filter(|last| *last.lock() != checked) {
        legacy_token::check_secret(&objects.client, &ObjectKey::new(namespace, &secret.name), token, now).await?;
        *last.lock() = checked;
    }
    Ok(())
}

/// The revision of an object that a token is bound to, unless it is gone.
async fn revision_of<V: View>(
    lookup: &Lookup<V>,
    kind: &str,
    namespace: &str,
    object: &Reference,
    now: Time,
) -> Result<u64, TokenError> {
    let key = ObjectKey::new(namespace, &object.name);
    let found = lookup.find(&key, &object.uid).await;
    found
        .map_err(|status| TokenError::Refused(format!("looking for its {kind} {key}: {status}")))?
        .filter(|found| found.meta().deletion_timestamp.is_none_or(|deleted| now < deleted.plus_seconds(GRACE)))
        .map(|found| found.meta().resource_version)
        .ok_or_else(|| {
            TokenError::Refused(format!("service account token has been invalidated: its {kind} {key} is gone"))
        })
}

impl Auth {
    /// The document at `/.well-known/openid-configuration`.
    pub fn issuer_configuration(&self) -> Value {
        let accounts = &self.authenticators.service_accounts;
        let own_keys = || format!("{}/openid/v1/jwks", accounts.issuer().trim_end_matches('/'));
        let algorithms: std::collections::BTreeSet<_> = accounts.keys.iter().map(PublicKey::algorithm).collect();
        json!({
            "issuer": accounts.issuer(),
            "jwks_uri": self.options.service_account_jwks_uri.clone().unwrap_or_else(own_keys),
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": algorithms,
        })
    }

    /// The document at `/openid/v1/jwks`.
    pub fn issuer_keys(&self) -> Value {
        json!({"keys": self.authenticators.service_accounts.keys.iter().map(PublicKey::to_jwk).collect::<Vec<_>>()})
    }
}
