//! Upstream's bootstrap tokens, and our join tokens: one of those, followed by a hash of the CA's public key.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use coracle_model::resource::SECRETS;
use coracle_model::{ObjectKey, Time, User};
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::pki_types::CertificateDer;
use serde_json::{Value, json};
use x509_parser::prelude::parse_x509_certificate;

use crate::cluster::Cluster;
use crate::jwt::TokenError;
use crate::memo::Fingerprint;

pub const TOKEN_NAMESPACE: &str = "kube-system";
pub const TOKEN_TYPE: &str = "bootstrap.kubernetes.io/token";
/// The group of those who hold a join token.
pub const JOINERS: &str = "system:bootstrappers:coracle";
const BOOTSTRAPPERS: &str = "system:bootstrappers";
/// It has 32 letters, so that each is drawn as often as any other.
const ALPHABET: &[u8; 32] = b"abcdefghijkmnpqrstuvwxyz23456789";

#[derive(Clone)]
pub struct JoinToken {
    pub id: String,
    secret: String,
    pin: String,
}

impl JoinToken {
    pub fn new(authority: &CertificateDer<'_>) -> Result<Self> {
        let mut bytes = [0; 22];
        SystemRandom::new().fill(&mut bytes).ok().context("drawing a token")?;
        let mut letters = bytes.into_iter().map(|byte| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()]));
        let pin = pin_of(authority).context("reading the cluster's CA")?;
        Ok(Self { id: letters.by_ref().take(6).collect(), secret: letters.collect(), pin })
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (bearer, pin) = text.trim_start_matches('\u{feff}').trim().rsplit_once('.')?;
        let (id, secret) = split(bearer).filter(|_| is_word(pin, 64))?;
        Some(Self { id: id.into(), secret: secret.into(), pin: pin.into() })
    }

    pub fn reveal(&self) -> String {
        format!("{}.{}", self.bearer(), self.pin)
    }

    pub fn bearer(&self) -> String {
        format!("{}.{}", self.id, self.secret)
    }

    /// The CA that it pins, as PEM, if that is among `offered`.
    pub fn pinned(&self, offered: &[CertificateDer<'_>]) -> Option<String> {
        let found = offered.iter().find(|certificate| pin_of(certificate).is_some_and(|pin| pin == self.pin))?;
        Some(pem::encode(&pem::Pem::new("CERTIFICATE", found.to_vec())))
    }

    pub fn secret_key(id: &str) -> ObjectKey {
        ObjectKey::new(TOKEN_NAMESPACE, &format!("bootstrap-token-{id}"))
    }

    /// The Secret that makes it valid.
    pub fn secret(&self, expires: Time) -> Value {
        json!({
            "metadata": {"name": Self::secret_key(&self.id).name},
            "type": TOKEN_TYPE,
            "stringData": {
                "token-id": self.id,
                "token-secret": self.secret,
                "expiration": expires,
                "usage-bootstrap-authentication": "true",
                "auth-extra-groups": JOINERS,
            },
        })
    }

    /// One field of such a Secret.
    pub fn field(secret: &Value, name: &str) -> Option<String> {
        String::from_utf8(BASE64_STANDARD.decode(secret["data"][name].as_str()?).ok()?).ok()
    }

    /// A time that cannot be read has passed.
    pub fn has_expired(secret: &Value) -> bool {
        let expires = Self::field(secret, "expiration").filter(|text| !text.is_empty());
        expires.is_some_and(|text| !text.parse::<Time>().is_ok_and(|expires| Time::now() < expires))
    }
}

/// The key stays the same when the CA's certificate is renewed.
fn pin_of(certificate: &CertificateDer<'_>) -> Option<String> {
    Some(hex::encode(digest(&SHA256, parse_x509_certificate(certificate).ok()?.1.public_key().raw)))
}

fn is_word(text: &str, len: usize) -> bool {
    text.len() == len && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
}

fn split(token: &str) -> Option<(&str, &str)> {
    let (id, secret) = token.split_at_checked(6)?;
    Some((id, secret.strip_prefix('.')?)).filter(|(id, secret)| is_word(id, 6) && is_word(secret, 16))
}

pub(crate) async fn owner_of_bootstrap_token(cluster: &Cluster, token: &str) -> Result<User, TokenError> {
    let (id, given) = split(token).ok_or(TokenError::Unknown)?;
    let stored = cluster.objects().await.client.get_if_exists::<Value>(SECRETS, &JoinToken::secret_key(id)).await;
    let secret = stored.map_err(|status| TokenError::Refused(status.message))?.ok_or(TokenError::Unknown)?;
    let field = |name| JoinToken::field(&secret, name).unwrap_or_default();
    let is_valid = secret["type"] == TOKEN_TYPE
        && secret["metadata"]["deletionTimestamp"].is_null()
        && field("token-id") == id
        && field("usage-bootstrap-authentication") == "true"
        && Fingerprint::of(&field("token-secret")) == Fingerprint::of(given);
    if !is_valid {
        return Err(TokenError::Unknown);
    }
    if JoinToken::has_expired(&secret) {
        return Err(TokenError::Expired);
    }
    let listed = field("auth-extra-groups");
    let mut groups: Vec<_> = listed.split(',').filter(|group| !group.is_empty()).collect();
    if !groups.iter().all(|group| group.starts_with("system:bootstrappers:")) {
        return Err(TokenError::Refused(format!("a bootstrap token's groups must start with {BOOTSTRAPPERS}:")));
    }
    groups.insert(0, BOOTSTRAPPERS);
    Ok(User::new(&format!("system:bootstrap:{id}"), &groups))
}
