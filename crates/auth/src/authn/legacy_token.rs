//! ServiceAccount tokens that never expire, each good for as long as its Secret holds it.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use coracle_client::{Client, PatchKind};
use coracle_model::json::Read;
use coracle_model::resource::SECRETS;
use coracle_model::{Meta, ObjectKey, Str, Time, User};
use serde_json::{Value, json};

use super::service_account::{Binding, Reference};
use crate::Auth;
use crate::jwt::TokenError;

pub(super) const ISSUER: &str = "kubernetes/serviceaccount";
const LAST_USED: &str = "kubernetes.io/legacy-token-last-used";
const INVALID_SINCE: &str = "kubernetes.io/legacy-token-invalid-since";

fn claim(name: &str) -> String {
    format!("kubernetes.io/serviceaccount/{name}")
}

impl Auth {
    /// The token for the Secret `secret`.
    pub fn legacy_token(&self, service_account: &Meta, secret: &str) -> Result<String> {
        let Meta { namespace, name, uid, .. } = service_account;
        self.authenticators.service_accounts.signer.sign(&json!({
            "iss": ISSUER,
            "sub": User::service_account(namespace, name).name,
            claim("namespace"): namespace,
            claim("secret.name"): secret,
            claim("service-account.name"): name,
            claim("service-account.uid"): uid,
        }))
    }
}

pub(super) fn binding(claims: &Value) -> Binding {
    let read = |name| Str::from(claims[claim(name)].text());
    Binding {
        namespace: read("namespace"),
        serviceaccount: Reference { name: read("service-account.name"), uid: read("service-account.uid") },
        secret: Some(Reference { name: read("secret.name"), uid: Str::default() }),
        ..Binding::default()
    }
}

/// Also labels the Secret with the day of its use, by which upstream's controller manager finds the unused ones.
pub(super) async fn check_secret(client: &Client, key: &ObjectKey, token: &str, now: Time) -> Result<(), TokenError> {
    let stored = client.get::<Value>(SECRETS, key).await;
    let stored = stored.map_err(|status| TokenError::Refused(format!("reading its Secret {key}: {status}")))?;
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
