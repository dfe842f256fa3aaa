//! The public keys that check tokens, from PEM files and from JSON Web Keys (RFC 7517 and 7518).

use anyhow::{Context, Result, bail, ensure};
use ring::digest::{SHA256, digest};
use ring::signature::{self as alg, RsaPublicKeyComponents, UnparsedPublicKey};
use serde_json::{Value, json};
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo, parse_x509_certificate};
use x509_parser::public_key::PublicKey as ParsedKey;

use super::{Signer, decode, encode};

/// The signing algorithms that we can check.
pub(crate) const ALGORITHMS: &[&str] = &["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384"];

#[derive(Clone)]
pub(crate) struct PublicKey {
    pub id: String,
    numbers: Numbers,
}

#[derive(Clone)]
enum Numbers {
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    /// An uncompressed point: 4, then x and y.
    P256(Vec<u8>),
    P384(Vec<u8>),
}

impl PublicKey {
    /// Reads a DER SubjectPublicKeyInfo. Its id is the same as upstream would give it.
    pub fn from_der(der: &[u8]) -> Result<Self> {
        let (_, info) = SubjectPublicKeyInfo::from_der(der).context("reading a public key")?;
        let numbers = match info.parsed().context("reading a public key")? {
            ParsedKey::RSA(key) => rsa(key.modulus, key.exponent),
            ParsedKey::EC(point) if point.data().len() == 65 => Numbers::P256(point.data().to_vec()),
            ParsedKey::EC(point) if point.data().len() == 97 => Numbers::P384(point.data().to_vec()),
            _ => bail!("the key must be RSA, P-256 or P-384"),
        };
        Ok(Self { id: encode(digest(&SHA256, der)), numbers })
    }

    /// Reads each public key, private key and certificate in a PEM text.
    pub fn all_from_pem(text: &str) -> Result<Vec<Self>> {
        let mut keys = Vec::new();
        for block in pem::parse_many(text).context("reading PEM")? {
            keys.push(match block.tag() {
                "PUBLIC KEY" => Self::from_der(block.contents())?,
                "CERTIFICATE" => Self::from_der(parse_x509_certificate(block.contents())?.1.public_key().raw)?,
                tag if tag.ends_with("PRIVATE KEY") => Signer::from_pem(&pem::encode(&block))?.public_key().clone(),
                _ => continue,
            });
        }
        ensure!(!keys.is_empty(), "it holds no PEM key or certificate");
        Ok(keys)
    }

    /// `None` for a key that is not for signatures, or not of a kind that we can check.
    pub fn from_jwk(jwk: &Value) -> Option<Self> {
        let number = |name: &str| decode(jwk[name].as_str()?.trim_end_matches('='));
        let point = || Some([vec![4], number("x")?, number("y")?].concat());
        let numbers = match (jwk["use"].as_str().unwrap_or("sig"), jwk["kty"].as_str()?, jwk["crv"].as_str()) {
            ("sig", "RSA", _) => rsa(&number("n")?, &number("e")?),
            ("sig", "EC", Some("P-256")) => Numbers::P256(point()?),
            ("sig", "EC", Some("P-384")) => Numbers::P384(point()?),
            _ => return None,
        };
        Some(Self { id: jwk["kid"].as_str().unwrap_or_default().to_owned(), numbers })
    }

    pub fn to_jwk(&self) -> Value {
        let (id, alg) = (&self.id, self.algorithm());
        let (curve, point) = match &self.numbers {
            Numbers::Rsa(key) => {
                let (n, e) = (encode(&key.n), encode(&key.e));
                return json!({"use": "sig", "kty": "RSA", "kid": id, "alg": alg, "n": n, "e": e});
            }
            Numbers::P256(point) => ("P-256", point),
            Numbers::P384(point) => ("P-384", point),
        };
        let (x, y) = point[1..].split_at(point.len() / 2);
        json!({"use": "sig", "kty": "EC", "kid": id, "alg": alg, "crv": curve, "x": encode(x), "y": encode(y)})
    }

    /// The algorithm with which a cluster signs, given a key of this kind.
    pub fn algorithm(&self) -> &'static str {
        match self.numbers {
            Numbers::Rsa(_) => "RS256",
            Numbers::P256(_) => "ES256",
            Numbers::P384(_) => "ES384",
        }
    }

    pub(super) fn verifies(&self, algorithm: &str, message: &[u8], signature: &[u8]) -> bool {
        let on_curve = |curve, point| UnparsedPublicKey::new(curve, point).verify(message, signature).is_ok();
        match (&self.numbers, algorithm) {
            (Numbers::P256(point), "ES256") => on_curve(&alg::ECDSA_P256_SHA256_FIXED, point),
            (Numbers::P384(point), "ES384") => on_curve(&alg::ECDSA_P384_SHA384_FIXED, point),
            (Numbers::Rsa(key), _) => rsa_padding(algorithm).is_some_and(|p| key.verify(p, message, signature).is_ok()),
            _ => false,
        }
    }
}

fn rsa(modulus: &[u8], exponent: &[u8]) -> Numbers {
    let unpadded = |number: &[u8]| number.iter().copied().skip_while(|byte| *byte == 0).collect();
    Numbers::Rsa(RsaPublicKeyComponents { n: unpadded(modulus), e: unpadded(exponent) })
}

fn rsa_padding(algorithm: &str) -> Option<&'static alg::RsaParameters> {
    Some(match algorithm {
        "RS256" => &alg::RSA_PKCS1_2048_8192_SHA256,
        "RS384" => &alg::RSA_PKCS1_2048_8192_SHA384,
        "RS512" => &alg::RSA_PKCS1_2048_8192_SHA512,
        "PS256" => &alg::RSA_PSS_2048_8192_SHA256,
        "PS384" => &alg::RSA_PSS_2048_8192_SHA384,
        "PS512" => &alg::RSA_PSS_2048_8192_SHA512,
        _ => return None,
    })
}
