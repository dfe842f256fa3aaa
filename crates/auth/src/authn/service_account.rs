//! Checks ServiceAccount tokens. A signature is checked once, and what a token is bound to is checked each time.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use coracle_client::{Client, PatchKind, View};
use coracle_model::resource::SECRETS;
use coracle_model::{ObjectKey, Str, Time, User};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{CREDENTIAL_ID, shared_audiences};
use crate::cluster::{Cluster, Lookup, Objects};
use crate::jwt::{ALGORITHMS, Jwt, Lifetime, PublicKey, Signer, TokenError};
use crate::memo::{Fingerprint, Memo};
use crate::pki::read_text;
use crate::{Auth, Options, Pki};

const DEFAULT_ISSUER: &str = "https://kubernetes.default.svc";
const LEGACY_ISSUER: &str = "kubernetes/serviceaccount";
const LAST_USED: &str = "kubernetes.io/legacy-token-last-used";
const INVALID_SINCE: &str = "kubernetes.io/legacy-token-invalid-since";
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
        let is_legacy = jwt.issuer() == LEGACY_ISSUER;
        if !is_legacy && !self.issuers.iter().any(|issuer| issuer == jwt.issuer()) {
            return Err(TokenError::Unknown);
        }
        jwt.verify(&self.keys, ALGORITHMS)?;
        let (binding, audiences) = if is_legacy {
            (legacy_binding(&jwt.claims), self.api_audiences.clone())
        } else {
            (Binding::deserialize(&jwt.claims["kubernetes.io"]).map_err(|_| TokenError::Unknown)?, jwt.audiences())
        };
        let user = Arc::new(user_of(&binding, jwt.claims["jti"].as_str()));
        Ok(Verified {
            user,
            audiences,
            lifetime: jwt.lifetime(),
            binding,
            last_checked: is_legacy.then(Mutex::default),
        })
    }
}

fn legacy_claim(name: &str) -> String {
    format!("kubernetes.io/serviceaccount/{name}")
}

fn legacy_binding(claims: &Value) -> Binding {
    let claim = |name| Str::from(claims[legacy_claim(name)].as_str().unwrap_or_default());
    Binding {
        namespace: claim("namespace"),
        serviceaccount: Reference { name: claim("service-account.name"), uid: claim("service-account.uid") },
        secret: Some(Reference { name: claim("secret.name"), uid: Str::default() }),
        ..Binding::default()
    }
}

fn user_of(binding: &Binding, id: Option<&str>) -> User {
    let mut user = User::service_account(&binding.namespace, &binding.serviceaccount.name);
    user.uid = binding.serviceaccount.uid.clone();
    user.extra.extend(id.map(|id| (CREDENTIAL_ID.into(), vec![format!("JTI={id}").into()])));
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
        check_legacy_secret(&objects.client, &ObjectKey::new(namespace, &secret.name), token, now).await?;
        *last.lock() = checked;
    }
    Ok(())
}

/// Also labels the Secret with the day of its use, by which upstream's controller manager finds the unused ones.
async fn check_legacy_secret(client: &Client, key: &ObjectKey, token: &str, now: Time) -> Result<(), TokenError> {
    let stored = client.get::<Value>(SECRETS, key).await.unwrap_or_default();
    if stored["data"]["token"] != BASE64_STANDARD.encode(token) {
        return Err(TokenError::Refused("its Secret holds another token now".into()));
    }
    let labels = &stored["metadata"]["labels"];
    if labels[LAST_USED] != now.date() {
        let patch = json!({"metadata": {"labels": {LAST_USED: now.date()}}});
        if let Err(refusal) = client.patch(SECRETS, key, PatchKind::Merge, patch).await {
            tracing::warn!("cannot label Secret {key} with its last use: {refusal}");
        }
    }
    if labels[INVALID_SINCE].is_string() {
        return Err(TokenError::Refused(format!("its Secret {key} has the label {INVALID_SINCE}: remove it to go on")));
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
    /// A token with no expiry for the Secret `secret`, good for as long as that Secret holds it.
    pub fn legacy_token(&self, service_account: &coracle_model::Meta, secret: &str) -> Result<String> {
        let coracle_model::Meta { namespace, name, uid, .. } = service_account;
        self.authenticators.service_accounts.signer.sign(&json!({
            "iss": LEGACY_ISSUER,
            "sub": User::service_account(namespace, name).name,
            legacy_claim("namespace"): namespace,
            legacy_claim("secret.name"): secret,
            legacy_claim("service-account.name"): name,
            legacy_claim("service-account.uid"): uid,
        }))
    }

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
