//! The built-in signers of CertificateSigningRequests, and what each will sign.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use coracle_model::Str;
use jiff::{SignedDuration, Timestamp};
use rcgen::{CertificateParams, ExtendedKeyUsagePurpose as Extended, KeyUsagePurpose as Basic, SanType};
use serde::Deserialize;
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509CertificationRequest};

use crate::Authority;

const CLIENT: &str = "kubernetes.io/kube-apiserver-client";
pub const KUBELET_CLIENT: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const KUBELET_SERVING: &str = "kubernetes.io/kubelet-serving";
const LEGACY: &str = "kubernetes.io/legacy-unknown";

/// The part of a request's `spec` that says what to sign.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    /// PEM, in base 64.
    pub request: String,
    pub signer_name: Str,
    pub usages: Vec<Str>,
    pub expiration_seconds: Option<i32>,
}

impl Request {
    pub fn is_for_built_in_signer(&self) -> bool {
        [CLIENT, KUBELET_CLIENT, KUBELET_SERVING, LEGACY].contains(&self.signer_name.as_str())
    }

    /// The common name that it asks for, if its signer would sign it.
    pub fn checked_name(&self) -> Result<Str> {
        self.read(|parsed| self.check(parsed))
    }

    /// A hash of the public key that it asks to have certified.
    pub fn key_hash(&self) -> Result<String> {
        self.read(|parsed| {
            let key = parsed.certification_request_info.subject_pki.raw;
            Ok(hex::encode(ring::digest::digest(&ring::digest::SHA256, key)))
        })
    }

    /// The certificate, as `status.certificate` holds it. An error says why the signer refuses.
    pub fn sign(&self, authority: &Authority, now: Timestamp) -> Result<String> {
        self.read(|parsed| {
            self.check(parsed)?;
            let mut wanted = CertificateParams::default();
            wanted.subject_alt_names = alternative_names(parsed)?;
            self.usages.iter().try_for_each(|usage| add_usage(usage, &mut wanted))?;
            let lifetime = self
                .expiration_seconds
                .map_or(SignedDuration::MAX, |seconds| SignedDuration::from_secs(seconds.max(600).into()));
            Ok(BASE64_STANDARD.encode(authority.sign(&parsed.certification_request_info, wanted, lifetime, now)?))
        })
    }

    fn read<T>(&self, use_it: impl FnOnce(&X509CertificationRequest<'_>) -> Result<T>) -> Result<T> {
        let block = pem::parse(BASE64_STANDARD.decode(&self.request)?).context("reading the request as PEM")?;
        let (_, parsed) = X509CertificationRequest::from_der(block.contents()).context("reading the request")?;
        parsed.verify_signature().context("checking the request's signature")?;
        use_it(&parsed)
    }

    fn check(&self, parsed: &X509CertificationRequest<'_>) -> Result<Str> {
        let subject = &parsed.certification_request_info.subject;
        let name = subject.iter_common_name().last().and_then(|name| name.as_str().ok()).unwrap_or_default();
        let purpose = match self.signer_name.as_str() {
            LEGACY => return Ok(name.into()),
            KUBELET_SERVING => "server auth",
            _ => "client auth",
        };
        let is_allowed = |usage: &&Str| [purpose, "digital signature", "key encipherment"].contains(&usage.as_str());
        if let Some(usage) = self.usages.iter().find(|usage| !is_allowed(usage)) {
            bail!("invalid usage for {} certificate: {usage}", purpose.trim_end_matches(" auth"));
        }
        ensure!(self.usages.iter().any(|usage| usage == purpose), "missing required usage: {purpose}");
        if self.signer_name == CLIENT {
            return Ok(name.into());
        }
        let groups: Vec<_> = subject.iter_organization().map(|group| group.as_str().unwrap_or_default()).collect();
        ensure!(groups == ["system:nodes"], "subject organization is not system:nodes");
        ensure!(name.starts_with("system:node:"), "subject common name does not begin with system:node:");
        let names = alternative_names(parsed)?;
        if self.signer_name == KUBELET_CLIENT {
            ensure!(names.is_empty(), "subjectAltNames are not allowed");
        } else {
            ensure!(!names.is_empty(), "DNS or IP subjectAltName is required");
            let is_host = |name: &SanType| matches!(name, SanType::DnsName(_) | SanType::IpAddress(_));
            ensure!(names.iter().all(is_host), "email and URI subjectAltNames are not allowed");
        }
        Ok(name.into())
    }
}

/// These are the only extension that is copied from a request. In particular, none can ask to be a CA.
fn alternative_names(parsed: &X509CertificationRequest<'_>) -> Result<Vec<SanType>> {
    let mut names = Vec::new();
    for extension in parsed.requested_extensions().into_iter().flatten() {
        let ParsedExtension::SubjectAlternativeName(listed) = extension else { continue };
        for name in &listed.general_names {
            names.push(match *name {
                GeneralName::DNSName(name) => SanType::DnsName(name.try_into()?),
                GeneralName::RFC822Name(name) => SanType::Rfc822Name(name.try_into()?),
                GeneralName::URI(name) => SanType::URI(name.try_into()?),
                GeneralName::IPAddress(&[a, b, c, d]) => SanType::IpAddress([a, b, c, d].into()),
                GeneralName::IPAddress(bytes) => SanType::IpAddress(<[u8; 16]>::try_from(bytes)?.into()),
                _ => continue,
            });
        }
    }
    Ok(names)
}

fn add_usage(usage: &str, wanted: &mut CertificateParams) -> Result<()> {
    let basic = match usage {
        "signing" | "digital signature" => Basic::DigitalSignature,
        "content commitment" => Basic::ContentCommitment,
        "key encipherment" => Basic::KeyEncipherment,
        "key agreement" => Basic::KeyAgreement,
        "data encipherment" => Basic::DataEncipherment,
        _ => {
            wanted.insert_extended_key_usage(match usage {
                "any" => Extended::Any,
                "server auth" => Extended::ServerAuth,
                "client auth" => Extended::ClientAuth,
                "code signing" => Extended::CodeSigning,
                "email protection" | "s/mime" => Extended::EmailProtection,
                "timestamping" => Extended::TimeStamping,
                "ocsp signing" => Extended::OcspSigning,
                _ => bail!("the usage {usage:?} is not supported"),
            });
            return Ok(());
        }
    };
    wanted.key_usages.push(basic);
    Ok(())
}

#[cfg(test)]
mod tests {
    use rcgen::{DnType, KeyPair};
    use x509_parser::prelude::parse_x509_certificate;

    use super::*;
    use crate::Pki;

    fn request(signer: &str, name: &str, groups: &[&str], usage: &str) -> Request {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        let kinds = [DnType::OrganizationName, DnType::CustomDnType(vec![2, 5, 4, 10])];
        kinds.into_iter().zip(groups).for_each(|(kind, group)| params.distinguished_name.push(kind, *group));
        let pem = params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
        let (request, usages) = (BASE64_STANDARD.encode(pem), vec![usage.into()]);
        Request { request, signer_name: signer.into(), usages, expiration_seconds: Some(3600) }
    }

    #[test]
    fn a_certificate_keeps_every_group_and_lasts_as_asked() {
        let folder = tempfile::tempdir().unwrap();
        let (pki, now) = (Pki::open(folder.path()).unwrap(), Timestamp::now());
        let signed = request(CLIENT, "fabio", &["dev", "ops"], "client auth").sign(pki.authority(), now).unwrap();
        let block = pem::parse(BASE64_STANDARD.decode(signed).unwrap()).unwrap();
        let (_, certificate) = parse_x509_certificate(block.contents()).unwrap();
        let (_, authority) = parse_x509_certificate(pki.authority().certificate()).unwrap();
        certificate.verify_signature(Some(authority.public_key())).unwrap();
        assert_eq!(certificate.subject().to_string(), "CN=fabio, O=dev, O=ops");
        assert_eq!(certificate.validity().not_after.timestamp(), now.as_second() + 3600);
        assert!(!certificate.is_ca());
    }

    #[test]
    fn each_signer_has_its_conditions() {
        let refusal = |request: Request| request.checked_name().unwrap_err().to_string();
        let node = |signer, groups, usage| request(signer, "system:node:a", groups, usage);
        assert_eq!(node(KUBELET_CLIENT, &["system:nodes"], "client auth").checked_name().unwrap(), "system:node:a");
        assert_eq!(refusal(node(CLIENT, &[], "server auth")), "invalid usage for client certificate: server auth");
        assert!(
            refusal(node(KUBELET_CLIENT, &["system:nodes", "system:masters"], "client auth")).contains("organization")
        );
        assert!(
            refusal(node(KUBELET_SERVING, &["system:nodes"], "server auth")).contains("subjectAltName is required")
        );
    }
}
