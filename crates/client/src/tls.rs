//! The starting points of every TLS configuration.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WantsClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme,
    WantsVerifier,
};

const SUPPORTS_DEFAULTS: &str = "ring supports the default TLS versions";

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but the alternative takes 37 ms to start")]
pub fn provider() -> Arc<CryptoProvider> {
    static RING: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| Arc::new(rustls::crypto::ring::default_provider()));
    RING.clone()
}

pub fn server() -> ConfigBuilder<ServerConfig, WantsVerifier> {
    ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().expect(SUPPORTS_DEFAULTS)
}

fn client() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().expect(SUPPORTS_DEFAULTS)
}

pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, pem::Error> {
    CertificateDer::pem_slice_iter(pem).collect()
}

/// A client that trusts the given PEM certificates, or with none the machine's roots.
pub fn trusting(authority: Option<&[u8]>) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, pem::Error> {
    let certificates = match authority {
        Some(pem) => certificates(pem)?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.iter().cloned());
    Ok(verifying(Some(Trust { roots, given: if authority.is_some() { certificates } else { Vec::new() } })))
}

/// A client that accepts any certificate, as `insecure-skip-tls-verify`, HTTPS probes and the API's proxies do.
pub fn trusting_any() -> ConfigBuilder<ClientConfig, WantsClientCert> {
    verifying(None)
}

fn verifying(trust: Option<Trust>) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    let verifier = Verifier { trust, algorithms: provider().signature_verification_algorithms };
    client().dangerous().with_custom_certificate_verifier(Arc::new(verifier))
}

#[derive(Debug)]
struct Trust {
    roots: RootCertStore,
    given: Vec<CertificateDer<'static>>,
}

#[derive(Debug)]
struct Verifier {
    /// With none, nothing is checked.
    trust: Option<Trust>,
    algorithms: WebPkiSupportedAlgorithms,
}

type Proof = Result<HandshakeSignatureValid, rustls::Error>;

impl Verifier {
    fn check_key(&self, verify: impl FnOnce() -> Proof) -> Proof {
        if self.trust.is_some() { verify() } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(Trust { roots, given }) = &self.trust {
            let parsed = ParsedCertificate::try_from(certificate)?;
            match verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, self.algorithms.all) {
                // `openssl req -x509` makes a CA, which webpki refuses as a server's own certificate once it has found
                // the dates good. Go takes it if it is the very one that is trusted, and webhooks rely on that.
                Err(rustls::Error::InvalidCertificate(CertificateError::Other(_))) if given.contains(certificate) => {}
                outcome => outcome?,
            }
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Proof {
        self.check_key(|| crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Proof {
        self.check_key(|| crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
