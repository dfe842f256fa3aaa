//! How a machine becomes a node, and how nodes and servers then know each other.

mod join_token;
mod mutual;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use coracle_model::User;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};

pub(crate) use join_token::owner_of_bootstrap_token;
pub use join_token::{JOINERS, JoinToken, TOKEN_NAMESPACE, TOKEN_TYPE};
pub use mutual::node_server;

const GROUP: &str = "system:nodes";

/// A new private key, as PEM.
pub fn new_key() -> Result<String> {
    Ok(crate::pki::generate_key()?.serialize_pem())
}

/// The CertificateSigningRequest by which the holder of `key` asks to be this node.
pub fn signing_request(node: &str, key: &str) -> Result<Value> {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, GROUP);
    params.distinguished_name.push(DnType::CommonName, User::node(node).name.as_str());
    let request = params.serialize_request(&KeyPair::from_pem(key).context("reading the node's key")?)?.pem()?;
    Ok(json!({
        "metadata": {"generateName": "node-"},
        "spec": {
            "request": BASE64_STANDARD.encode(request),
            "signerName": crate::csr::KUBELET_CLIENT,
            "usages": ["digital signature", "client auth"],
        },
    }))
}
