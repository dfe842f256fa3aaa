//! JSON Web Tokens in compact form (RFC 7515 and 7519): reading, checking and signing.

mod keys;
mod signer;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Deserialize;
use serde_json::Value;

pub(crate) use keys::{ALGORITHMS, PublicKey};
pub(crate) use signer::Signer;

/// Clocks differ, so a token may be used this many seconds before its `nbf`.
const LEEWAY: i64 = 60;

/// Why a token was refused. It never quotes the token, so it is safe to show and to log.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub(crate) enum TokenError {
    #[error("invalid bearer token")]
    Unknown,
    #[error("invalid bearer token, the signing algorithm {0:?} is not accepted")]
    Algorithm(String),
    #[error("invalid bearer token, no known key made its signature")]
    Signature,
    #[error("invalid bearer token, the token has expired")]
    Expired,
    #[error("invalid bearer token, the token is not valid yet")]
    Early,
    #[error("invalid bearer token, token audiences {found:?} is invalid for the target audiences {wanted:?}")]
    Audience { found: Vec<String>, wanted: Vec<String> },
    #[error("invalid bearer token, {0}")]
    Refused(String),
}

#[derive(Deserialize)]
pub(crate) struct Header {
    pub alg: String,
    #[serde(default)]
    pub kid: String,
    /// Extensions that a reader must understand. We know none.
    crit: Option<Value>,
}

/// A token that has been read, and whose claims nobody may trust before `verify`.
pub(crate) struct Jwt<'a> {
    pub header: Header,
    pub claims: Value,
    signed: &'a str,
    signature: Vec<u8>,
}

impl<'a> Jwt<'a> {
    pub fn parse(token: &'a str) -> Option<Self> {
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let header: Header = serde_json::from_slice(&decode(header)?).ok()?;
        let claims = serde_json::from_slice(&decode(claims)?).ok()?;
        header.crit.is_none().then_some(Self { header, claims, signed, signature: decode(signature)? })
    }

    pub fn issuer(&self) -> &str {
        self.claims["iss"].as_str().unwrap_or_default()
    }

    pub fn audiences(&self) -> Vec<String> {
        strings(&self.claims["aud"]).unwrap_or_default()
    }

    pub fn lifetime(&self) -> Lifetime {
        let seconds = |claim: &str| self.claims[claim].as_f64().map(|seconds| seconds as i64);
        Lifetime { not_before: seconds("nbf"), expires: seconds("exp") }
    }

    pub fn verify(&self, keys: &[PublicKey], accepted: &[impl AsRef<str>]) -> Result<(), TokenError> {
        let Header { alg, kid, .. } = &self.header;
        if !accepted.iter().any(|name| name.as_ref() == alg) {
            return Err(TokenError::Algorithm(alg.chars().take(20).collect()));
        }
        let mut candidates = keys.iter().filter(|key| kid.is_empty() || key.id.is_empty() || key.id == *kid);
        let genuine = candidates.any(|key| key.verifies(alg, self.signed.as_bytes(), &self.signature));
        if genuine { Ok(()) } else { Err(TokenError::Signature) }
    }
}

/// In seconds since 1970.
#[derive(Clone, Copy)]
pub(crate) struct Lifetime {
    pub not_before: Option<i64>,
    pub expires: Option<i64>,
}

impl Lifetime {
    pub fn check(self, now: i64) -> Result<(), TokenError> {
        if self.expires.is_some_and(|end| now >= end) {
            return Err(TokenError::Expired);
        }
        if self.not_before.is_some_and(|start| now + LEEWAY < start) {
            return Err(TokenError::Early);
        }
        Ok(())
    }
}

/// A claim that is absent, a string, or a list of strings.
pub(crate) fn strings(claim: &Value) -> Option<Vec<String>> {
    match claim {
        Value::Null => Some(Vec::new()),
        Value::String(one) => Some(vec![one.clone()]),
        Value::Array(many) => many.iter().map(|each| each.as_str().map(str::to_owned)).collect(),
        _ => None,
    }
}

fn decode(part: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(part).ok()
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn signer(algorithm: &'static rcgen::SignatureAlgorithm) -> Signer {
        Signer::from_pem(&rcgen::KeyPair::generate_for(algorithm).unwrap().serialize_pem()).unwrap()
    }

    #[test]
    fn a_signed_token_verifies_with_its_published_key_only() {
        for algorithm in [&rcgen::PKCS_ECDSA_P256_SHA256, &rcgen::PKCS_ECDSA_P384_SHA384] {
            let (ours, other) = (signer(algorithm), signer(algorithm));
            let published = [PublicKey::from_jwk(&ours.public_key().to_jwk()).unwrap()];
            // Enough signatures to meet one whose numbers have a leading zero.
            for serial in 0..300 {
                let token = ours.sign(&json!({"n": serial})).unwrap();
                assert_eq!(Jwt::parse(&token).unwrap().verify(&published, ALGORITHMS), Ok(()));
            }
            let token = other.sign(&json!({})).unwrap();
            assert_eq!(Jwt::parse(&token).unwrap().verify(&published, ALGORITHMS), Err(TokenError::Signature));
        }
    }

    #[test]
    fn refuses_changed_claims_and_unknown_algorithms() {
        let signer = signer(&rcgen::PKCS_ECDSA_P256_SHA256);
        let keys = [signer.public_key().clone()];
        let token = signer.sign(&json!({"sub": "a"})).unwrap();
        let changed = token.replace(&encode(r#"{"sub":"a"}"#), &encode(r#"{"sub":"b"}"#));
        assert_eq!(Jwt::parse(&changed).unwrap().verify(&keys, ALGORITHMS), Err(TokenError::Signature));
        for name in ["none", "HS256"] {
            let token = format!("{}.{}.", encode(json!({"alg": name}).to_string()), encode("{}"));
            assert_eq!(Jwt::parse(&token).unwrap().verify(&keys, ALGORITHMS), Err(TokenError::Algorithm(name.into())));
        }
        for junk in ["", "a", "a.b.c", "..", "e30.e30."] {
            assert!(Jwt::parse(junk).is_none(), "{junk}");
        }
    }

    #[test]
    fn a_token_lives_between_its_times() {
        let lifetime = Lifetime { not_before: Some(1000), expires: Some(2000) };
        assert_eq!(lifetime.check(900), Err(TokenError::Early));
        assert_eq!(lifetime.check(990), Ok(()));
        assert_eq!(lifetime.check(2000), Err(TokenError::Expired));
    }
}
