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
    Ok(match authority {
        Some(pem) => verifying(Some(Trust::of(certificates(pem)?))),
        None => trusting_machine_and(Vec::new()),
    })
}

/// A client that trusts the machine's roots, which this reads from disk, and the given certificates.
pub fn trusting_machine_and(given: Vec<CertificateDer<'static>>) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    let mut trust = Trust::of(given);
    trust.roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    verifying(Some(trust))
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

impl Trust {
    fn of(given: Vec<CertificateDer<'static>>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(given.iter().cloned());
        Self { roots, given }
    }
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

/// As in Go, the very certificate that is trusted needs no issuer, and may be a CA. envtest's webhooks rely on the
/// first, and whatever `openssl req -x509` makes on the second. webpki objects to these only if the dates are good.
fn check_alone(certificate: &ParsedCertificate<'_>, now: UnixTime) -> Result<(), rustls::Error> {
    match verify_server_cert_signed_by_trust_anchor(certificate, &RootCertStore::empty(), &[], now, &[]) {
        Err(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::Other(_))) => Ok(()),
        outcome => outcome,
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
            if given.contains(certificate) {
                check_alone(&parsed, now)?;
            } else {
                verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, self.algorithms.all)?;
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

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, date_time_ymd};

    use super::*;

    /// For the name `hook`, from an authority that nobody trusts.
    fn issued(change: fn(&mut CertificateParams)) -> CertificateDer<'static> {
        let issuer = Issuer::new(CertificateParams::default(), KeyPair::generate().unwrap());
        let mut params = CertificateParams::new(["hook".to_owned()]).unwrap();
        change(&mut params);
        params.signed_by(&KeyPair::generate().unwrap(), &issuer).unwrap().der().clone()
    }

    fn passes(shown: &CertificateDer<'static>, trusted: &CertificateDer<'static>, name: &str) -> bool {
        let trust = Some(Trust::of(vec![trusted.clone()]));
        let verifier = Verifier { trust, algorithms: provider().signature_verification_algorithms };
        verifier.verify_server_cert(shown, &[], &ServerName::try_from(name).unwrap(), &[], UnixTime::now()).is_ok()
    }

    #[test]
    fn a_trusted_certificate_needs_no_issuer_but_must_be_valid() {
        let authority = issued(|params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained));
        for own in [issued(|_| {}), authority] {
            assert!(passes(&own, &own, "hook"));
            assert!(!passes(&own, &own, "other"));
            assert!(!passes(&issued(|_| {}), &own, "hook"));
        }
        let expired = issued(|params| params.not_after = date_time_ymd(2000, 1, 1));
        let for_clients = issued(|params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth]);
        assert!(!passes(&expired, &expired, "hook"));
        assert!(!passes(&for_clients, &for_clients, "hook"));
    }
}
