//! A certificate authority: its own certificate, and those that it issues.

use std::path::Path;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData, SerialNumber, SubjectPublicKeyInfo,
};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_parser::certification_request::X509CertificationRequestInfo;
use x509_parser::prelude::{X509Certificate, parse_x509_certificate};

use super::{files, subject};

const YEAR: SignedDuration = SignedDuration::from_hours(365 * 24);
/// Certificates start a little in the past, for clocks that lag.
const BACKDATE: SignedDuration = SignedDuration::from_mins(5);

/// A certificate with its private key.
#[derive(Clone)]
pub struct Credential {
    pub certificate_pem: String,
    pub key_pem: String,
    /// When two thirds of its life have passed.
    pub renew_at: Timestamp,
}

impl Credential {
    pub fn new(certificate_pem: String, key_pem: String) -> Result<Self> {
        let renew_at = inspect(&certificate_pem, renewal_time).flatten().context("reading a certificate")?;
        Ok(Self { certificate_pem, key_pem, renew_at })
    }

    /// Its chain and its key, as TLS takes them.
    pub(crate) fn decode(&self) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        let chain =
            coracle_client::tls::certificates(self.certificate_pem.as_bytes()).context("reading a certificate")?;
        Ok((chain, PrivateKeyDer::from_pem_slice(self.key_pem.as_bytes()).context("reading a private key")?))
    }
}

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: CertificateDer<'static>,
    certificate_pem: String,
}

impl Authority {
    /// Opens `NAME.key` and `NAME.crt`. Renewal keeps the key and the name, so all that was issued stays valid.
    pub(super) fn open(folder: &Path, name: &str, now: Timestamp) -> Result<Self> {
        let key = files::key(&folder.join(format!("{name}.key")))?;
        let path = folder.join(format!("{name}.crt"));
        let is_current = |pem: &String| {
            inspect(pem, |kept| certifies(kept, &key) && renewal_time(kept).is_some_and(|due| now < due))
                .unwrap_or(false)
        };
        let certificate_pem = match coracle_files::read_text(&path).ok().filter(is_current) {
            Some(kept) => kept,
            None => {
                let mut params = template(now, YEAR * 10)?;
                params.distinguished_name.push(DnType::CommonName, format!("coracle-{name}"));
                params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
                params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign];
                let pem = params.self_signed(&key).context("signing the CA's certificate")?.pem();
                files::replace(&path, &pem)?;
                pem
            }
        };
        let reading = || format!("reading {}", path.display());
        let certificate = CertificateDer::from_pem_slice(certificate_pem.as_bytes()).with_context(reading)?;
        let issuer = Issuer::from_ca_cert_der(&certificate, key).with_context(reading)?;
        Ok(Self { issuer, certificate, certificate_pem })
    }

    pub fn certificate_pem(&self) -> &str {
        &self.certificate_pem
    }

    pub(crate) fn certificate(&self) -> &CertificateDer<'static> {
        &self.certificate
    }

    /// A new key, with a certificate that lasts a year. `hosts` are DNS names and IP addresses.
    pub fn issue(
        &self,
        name: &str,
        group: Option<&str>,
        hosts: &[String],
        usage: ExtendedKeyUsagePurpose,
        now: Timestamp,
    ) -> Result<Credential> {
        let mut params = template(now, YEAR)?;
        let named = CertificateParams::new(hosts).with_context(|| format!("certifying the names {hosts:?}"))?;
        params.subject_alt_names = named.subject_alt_names;
        if let Some(group) = group {
            params.distinguished_name.push(DnType::OrganizationName, group);
        }
        params.distinguished_name.push(DnType::CommonName, name);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![usage];
        let key = super::generate_key()?;
        let signed = params.signed_by(&key, &self.issuer).with_context(|| format!("certifying {name}"))?;
        Credential::new(signed.pem(), key.serialize_pem())
    }

    /// The client certificate in `kept`, which is issued when it is first needed and again when it falls due.
    pub fn keep_current<'a>(
        &self,
        kept: &'a mut Option<Credential>,
        name: &str,
        group: Option<&str>,
    ) -> Result<&'a Credential> {
        let now = Timestamp::now();
        let current = match kept.take().filter(|kept| now < kept.renew_at) {
            Some(current) => current,
            None => self.issue(name, group, &[], ExtendedKeyUsagePurpose::ClientAuth, now)?,
        };
        Ok(kept.insert(current))
    }

    /// Certifies the subject and key of a signing request, with the names and usages of `wanted`. Returns PEM.
    pub(crate) fn sign(
        &self,
        request: &X509CertificationRequestInfo<'_>,
        wanted: CertificateParams,
        lifetime: SignedDuration,
        now: Timestamp,
    ) -> Result<String> {
        let mut params = template(now, lifetime.min(YEAR))?;
        params.subject_alt_names = wanted.subject_alt_names;
        params.key_usages = wanted.key_usages;
        params.extended_key_usages = wanted.extended_key_usages;
        params.distinguished_name.push(DnType::CommonName, "unnamed");
        let key = SubjectPublicKeyInfo::from_der(request.subject_pki.raw).context("reading the public key")?;
        let draft = params.signed_by(&key, &self.issuer).context("signing the certificate")?;
        subject::replace(draft.der(), request.subject.as_raw(), self.issuer.key())
    }

    /// Reads a certificate and its key from one PEM text, if this authority issued it.
    pub(super) fn recognise(&self, pem: &str) -> Option<Credential> {
        let (certificate_pem, key_pem) = pem.split_at(pem.find("-----BEGIN PRIVATE KEY")?);
        let key = KeyPair::from_pem(key_pem).ok()?;
        let (_, own) = parse_x509_certificate(&self.certificate).ok()?;
        let renew_at = inspect(certificate_pem, |kept| {
            let genuine = certifies(kept, &key) && kept.verify_signature(Some(own.public_key())).is_ok();
            renewal_time(kept).filter(|_| genuine)
        })??;
        Some(Credential { certificate_pem: certificate_pem.to_owned(), key_pem: key_pem.to_owned(), renew_at })
    }
}

fn template(now: Timestamp, lifetime: SignedDuration) -> Result<CertificateParams> {
    let mut serial = [0; 16];
    SystemRandom::new().fill(&mut serial).ok().context("drawing a serial number")?;
    let mut params = CertificateParams::default();
    params.serial_number = Some(SerialNumber::from_slice(&serial));
    params.distinguished_name = DistinguishedName::new();
    params.is_ca = IsCa::ExplicitNoCa;
    params.use_authority_key_identifier_extension = true;
    let now = rcgen::date_time_ymd(1970, 1, 1) + now.as_duration().unsigned_abs();
    params.not_before = now - BACKDATE.unsigned_abs();
    params.not_after = now + lifetime.unsigned_abs();
    Ok(params)
}

fn inspect<T>(pem: &str, read: impl FnOnce(&X509Certificate<'_>) -> T) -> Option<T> {
    let der = CertificateDer::from_pem_slice(pem.as_bytes()).ok()?;
    Some(read(&parse_x509_certificate(&der).ok()?.1))
}

fn certifies(certificate: &X509Certificate<'_>, key: &KeyPair) -> bool {
    certificate.public_key().raw == key.subject_public_key_info()
}

fn renewal_time(certificate: &X509Certificate<'_>) -> Option<Timestamp> {
    let validity = certificate.validity();
    let (start, end) = (validity.not_before.timestamp(), validity.not_after.timestamp());
    Timestamp::from_second(start + (end - start) / 3 * 2).ok()
}
