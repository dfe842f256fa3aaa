//! Signs tokens with an RSA or ECDSA key.

use anyhow::{Context, Result};
use rustls::SignatureScheme::{ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384, RSA_PKCS1_SHA256};
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::{PublicKey, encode};

pub(crate) struct Signer {
    key: Box<dyn rustls::sign::Signer>,
    public_key: PublicKey,
    encoded_header: String,
}

impl Signer {
    /// Reads a PKCS #1, PKCS #8 or SEC 1 key.
    pub fn from_pem(pem: &str) -> Result<Self> {
        let key = any_supported_type(&PrivateKeyDer::from_pem_slice(pem.as_bytes()).context("finding a PEM key")?)?;
        let public_key = PublicKey::from_der(&key.public_key().context("deriving the public key")?)?;
        let schemes = [ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384, RSA_PKCS1_SHA256];
        let key = key.choose_scheme(&schemes).context("the key must be RSA, P-256 or P-384")?;
        let encoded_header = encode(json!({"alg": public_key.algorithm(), "kid": public_key.id}).to_string());
        Ok(Self { key, public_key, encoded_header })
    }

    pub fn public_key(&self) -> &PublicKey {
        &self.public_key
    }

    pub fn sign(&self, claims: &Value) -> Result<String> {
        let signed = format!("{}.{}", self.encoded_header, encode(claims.to_string()));
        let signature = self.key.sign(signed.as_bytes()).context("signing a token")?;
        let signature = match self.key.scheme() {
            ECDSA_NISTP256_SHA256 => side_by_side(&signature, 32)?,
            ECDSA_NISTP384_SHA384 => side_by_side(&signature, 48)?,
            _ => signature,
        };
        Ok(format!("{signed}.{}", encode(signature)))
    }
}

/// TLS writes the two numbers of an ECDSA signature in DER, and a token writes each in `width` bytes.
fn side_by_side(der: &[u8], width: usize) -> Result<Vec<u8>> {
    let numbers = yasna::parse_der(der, |der| der.collect_sequence_of(|number| number.read_bigint_bytes()));
    let numbers = numbers.ok().context("reading an ECDSA signature")?;
    let fixed = |(bytes, _): (Vec<u8>, bool)| [vec![0; width], bytes.clone()].concat().split_off(bytes.len());
    Ok(numbers.into_iter().flat_map(fixed).collect())
}
