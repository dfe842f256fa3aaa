//! TLS between the API and a node. Each knows the other by the user in its certificate, and not by its address, so a
//! node needs one certificate only, and none that could pass for a server's.

use std::sync::Arc;

use anyhow::{Context, Result};
use coracle_client::tls;
use coracle_model::User;
use jiff::Timestamp;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme};
use x509_parser::prelude::parse_x509_certificate;

use crate::authn::user_of;
use crate::tls::Renewing;
use crate::{Auth, Credential, Usage};

const API_USER: &str = "kube-apiserver-kubelet-client";

/// A node's side, which lets in only `system:masters`. `credential` is asked again when its answer falls due.
pub fn node_server(
    authority_pem: &str,
    credential: impl Fn() -> Result<Credential> + Send + Sync + 'static,
) -> Result<Arc<ServerConfig>> {
    let authority = CertificateDer::from_pem_slice(authority_pem.as_bytes()).context("reading the cluster's CA")?;
    let expected = Arc::new(Expected { authority, name: None, group: User::MASTERS });
    let certificate = Arc::new(Renewing::new(credential)?);
    Ok(Arc::new(tls::server().with_client_cert_verifier(expected).with_cert_resolver(certificate)))
}

impl Auth {
    /// The API's side. With no `node`, it accepts any certificate.
    pub fn node_client(&self, node: Option<&str>) -> Result<ClientConfig> {
        let authority = self.pki.authority();
        let (chain, key) =
            authority.keep_current(&mut self.node_client.lock(), API_USER, Some(User::MASTERS))?.decode()?;
        let mut config = tls::trusting_any().with_client_auth_cert(chain, key)?;
        if let Some(node) = node {
            let name = Some(User::node(node).name.into());
            let expected = Expected { authority: authority.certificate().clone(), name, group: super::GROUP };
            config.dangerous().set_certificate_verifier(Arc::new(expected));
        }
        Ok(config)
    }

    /// A certificate for the node in a server's own process.
    pub fn own_node_credential(&self, node: &str) -> Result<Credential> {
        let name = User::node(node).name;
        self.pki.authority().issue(&name, Some(super::GROUP), &[], Usage::ServerAuth, Timestamp::now())
    }
}

#[derive(Debug)]
struct Expected {
    authority: CertificateDer<'static>,
    name: Option<String>,
    group: &'static str,
}

type Proof = Result<HandshakeSignatureValid, Error>;

impl Expected {
    fn check(&self, offered: &CertificateDer<'_>) -> Result<(), Error> {
        let is_expected = || {
            let ((_, authority), (_, parsed)) =
                (parse_x509_certificate(&self.authority).ok()?, parse_x509_certificate(offered).ok()?);
            parsed.verify_signature(Some(authority.public_key())).ok()?;
            let user = user_of(offered, &parsed);
            let is_named = self.name.as_ref().is_none_or(|name| user.name == name);
            (parsed.validity().is_valid() && is_named && user.in_group(self.group)).then_some(())
        };
        let whose = self.name.as_deref().unwrap_or(self.group);
        is_expected().ok_or_else(|| Error::General(format!("no current certificate of the cluster's CA for {whose}")))
    }
}

/// Both of rustls's verifiers have these, by the same names.
macro_rules! check_signatures {
    () => {
        fn verify_tls12_signature(&self, text: &[u8], by: &CertificateDer<'_>, proof: &DigitallySignedStruct) -> Proof {
            verify_tls12_signature(text, by, proof, &tls::provider().signature_verification_algorithms)
        }

        fn verify_tls13_signature(&self, text: &[u8], by: &CertificateDer<'_>, proof: &DigitallySignedStruct) -> Proof {
            verify_tls13_signature(text, by, proof, &tls::provider().signature_verification_algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            tls::provider().signature_verification_algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for Expected {
    fn verify_server_cert(
        &self,
        offered: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(offered).map(|()| ServerCertVerified::assertion())
    }

    check_signatures!();
}

impl ClientCertVerifier for Expected {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        offered: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(offered).map(|()| ClientCertVerified::assertion())
    }

    check_signatures!();
}
