//! The server's side of TLS. The handshake only proves that the client holds its key; who vouches for it is judged later.

use std::sync::Arc;

use anyhow::{Context, Result};
use coracle_client::tls;
use coracle_files::read_text;
use jiff::Timestamp;
use parking_lot::Mutex;
use rcgen::ExtendedKeyUsagePurpose;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme};
use x509_parser::prelude::{X509Certificate, parse_x509_certificate};

use crate::{Credential, Options, Pki};

pub(crate) fn server_config(pki: &Arc<Pki>, hosts: &[String], options: &Options) -> Result<Arc<ServerConfig>> {
    let (pki, hosts) = (pki.clone(), hosts.to_vec());
    let certificate = match options.serving_files.clone() {
        Some((certificate, key)) => Renewing::new(move || {
            Ok(Credential {
                certificate_pem: read_text(&certificate)?,
                key_pem: read_text(&key)?,
                renew_at: Timestamp::MAX,
            })
        }),
        None => Renewing::new(move || issue(&pki, &hosts)),
    };
    let certificate = certificate.context("loading the serving certificate")?;
    let verifier = Arc::new(AnyKeyHolder(tls::provider().signature_verification_algorithms));
    let mut config = tls::server().with_client_cert_verifier(verifier).with_cert_resolver(Arc::new(certificate));
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

/// Its key never reaches the disk.
fn issue(pki: &Pki, hosts: &[String]) -> Result<Credential> {
    let usage = ExtendedKeyUsagePurpose::ServerAuth;
    let mut issued = pki.authority().issue("kube-apiserver", None, hosts, usage, Timestamp::now())?;
    // A machine that joins finds the CA here, by the hash in its token.
    issued.certificate_pem.push_str(pki.ca_pem());
    Ok(issued)
}

fn load(credential: Credential) -> Result<(Arc<CertifiedKey>, Timestamp)> {
    let (chain, key) = credential.decode()?;
    Ok((Arc::new(CertifiedKey::from_der(chain, key, &tls::provider())?), credential.renew_at))
}

/// A serving certificate, replaced by the first handshake after it falls due.
pub(crate) struct Renewing {
    issue: Box<dyn Fn() -> Result<Credential> + Send + Sync>,
    current: Mutex<(Arc<CertifiedKey>, Timestamp)>,
}

impl Renewing {
    pub fn new(issue: impl Fn() -> Result<Credential> + Send + Sync + 'static) -> Result<Self> {
        Ok(Self { current: Mutex::new(load(issue()?)?), issue: Box::new(issue) })
    }
}

impl std::fmt::Debug for Renewing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the serving certificate")
    }
}

impl ResolvesServerCert for Renewing {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let mut current = self.current.lock();
        if current.1 <= Timestamp::now() {
            match (self.issue)().and_then(load) {
                Ok(fresh) => *current = fresh,
                Err(error) => tracing::warn!("renewing the serving certificate: {error:#}"),
            }
        }
        Some(current.0.clone())
    }
}

/// Lets any certificate through the handshake, so that a stranger's gets a 401 that its owner can read.
/// Keys are read without webpki, which refuses the version 1 certificates that `openssl x509 -req` makes.
#[derive(Debug)]
struct AnyKeyHolder(WebPkiSupportedAlgorithms);

fn parse<'a>(certificate: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, Error> {
    parse_x509_certificate(certificate).map(|(_, parsed)| parsed).map_err(|_| CertificateError::BadEncoding.into())
}

impl ClientCertVerifier for AnyKeyHolder {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let parsed = parse(certificate)?;
        let key = parsed.public_key();
        let of_scheme = self.0.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let valid = of_scheme.flat_map(|(_, algorithms)| *algorithms).any(|algorithm| {
            algorithm.verify_signature(&key.subject_public_key.data, message, signed.signature()).is_ok()
        });
        if valid { Ok(HandshakeSignatureValid::assertion()) } else { Err(CertificateError::BadSignature.into()) }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &parse(certificate)?.public_key().raw.into(), signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
