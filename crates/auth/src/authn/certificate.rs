//! Client certificates: the common name is the user, and the organisations are the groups.

use std::sync::Arc;

use anyhow::{Context, Result};
use coracle_model::{Str, Time, User};
use ring::digest::{SHA256, digest};
use rustls::RootCertStore;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use x509_parser::prelude::{AttributeTypeAndValue, X509Certificate, X509Version, parse_x509_certificate};

use super::{CREDENTIAL_ID, authenticated};
use crate::pki::read_certificates;
use crate::{Options, Pki};

/// What a connection's client certificate proves. The default is a connection with none.
#[derive(Clone, Default)]
pub struct Peer {
    user: Option<Result<Arc<User>, &'static str>>,
    is_front_proxy: bool,
    /// A connection can outlive its certificate.
    expires: Time,
}

const EXPIRED: &str = "the client certificate has expired or is not valid yet";

impl Peer {
    pub(super) fn user(&self) -> Option<Result<Arc<User>, &'static str>> {
        Some(self.user.clone()?.and_then(|user| if Time::now() > self.expires { Err(EXPIRED) } else { Ok(user) }))
    }

    pub(super) fn is_front_proxy(&self) -> bool {
        self.is_front_proxy && Time::now() <= self.expires
    }
}

pub(super) struct Trust {
    clients: Roots,
    front_proxies: Option<Roots>,
    front_proxy_names: Vec<String>,
}

impl Trust {
    pub fn new(pki: &Pki, options: &Options) -> Result<Self> {
        let mut clients = options.client_ca_file.as_deref().map(read_certificates).transpose()?.unwrap_or_default();
        clients.push(pki.authority().certificate().clone());
        let front_proxies = options.requestheader_client_ca_file.as_deref().map(read_certificates).transpose()?;
        Ok(Self {
            clients: Roots::new(clients).context("using --client-ca-file")?,
            front_proxies: front_proxies.map(Roots::new).transpose().context("using --requestheader-client-ca-file")?,
            front_proxy_names: options.requestheader_allowed_names.clone(),
        })
    }

    pub fn judge(&self, chain: &[CertificateDer<'_>]) -> Peer {
        let Some((leaf, intermediates)) = chain.split_first() else { return Peer::default() };
        let Ok((_, parsed)) = parse_x509_certificate(leaf) else {
            return Peer { user: Some(Err("the client certificate is malformed")), ..Peer::default() };
        };
        let user = user_of(leaf, &parsed);
        let vouches = |roots: &Roots| roots.vouch_for(leaf, &parsed, intermediates);
        let names = &self.front_proxy_names;
        Peer {
            is_front_proxy: (names.is_empty() || names.iter().any(|name| user.name == name))
                && self.front_proxies.as_ref().is_some_and(vouches),
            expires: Time::from_unix(parsed.validity().not_after.timestamp()),
            user: Some(if !parsed.validity().is_valid() {
                Err(EXPIRED)
            } else if !vouches(&self.clients) {
                Err("no CA that this cluster trusts signed the certificate for use by a client")
            } else if user.name.is_empty() {
                Err("the client certificate has no common name")
            } else {
                Ok(authenticated(user))
            }),
        }
    }
}

pub(crate) fn user_of(der: &[u8], certificate: &X509Certificate<'_>) -> User {
    let text = |attribute: &AttributeTypeAndValue<'_>| attribute.as_str().ok().map(Str::from);
    let id = format!("X509SHA256={}", hex::encode(digest(&SHA256, der)));
    let is_uid = |attribute: &&AttributeTypeAndValue<'_>| attribute.attr_type().to_id_string() == "1.3.6.1.4.1.57683.2";
    let subject = certificate.subject();
    User {
        name: subject.iter_common_name().last().and_then(text).unwrap_or_default(),
        uid: subject.iter_attributes().find(is_uid).and_then(text).unwrap_or_default(),
        groups: subject.iter_organization().filter_map(text).collect(),
        extra: [(CREDENTIAL_ID.into(), vec![id.into()])].into(),
    }
}

struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    verifier: Arc<dyn ClientCertVerifier>,
}

impl Roots {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Result<Self> {
        let mut store = RootCertStore::empty();
        certificates.iter().try_for_each(|root| store.add(root.clone()))?;
        let provider = coracle_client::tls::provider();
        Ok(Self {
            certificates,
            verifier: WebPkiClientVerifier::builder_with_provider(store.into(), provider).build()?,
        })
    }

    fn vouch_for(&self, leaf: &CertificateDer<'_>, parsed: &X509Certificate<'_>, rest: &[CertificateDer<'_>]) -> bool {
        if parsed.version() != X509Version::V1 {
            return self.verifier.verify_client_cert(leaf, rest, UnixTime::now()).is_ok();
        }
        // webpki refuses version 1, which `openssl x509 -req` makes. It has no extensions to check.
        let mut roots = self.certificates.iter().filter_map(|root| parse_x509_certificate(root).ok());
        parsed.validity().is_valid()
            && roots.any(|(_, root)| {
                matches!(root.name_constraints(), Ok(None)) && parsed.verify_signature(Some(root.public_key())).is_ok()
            })
    }
}

#[cfg(test)]
mod tests {
    use jiff::{SignedDuration, Timestamp};
    use rustls::pki_types::pem::PemObject;

    use super::*;
    use crate::Usage;

    #[test]
    fn only_a_current_client_certificate_of_our_ca_names_a_user() {
        let folders = [tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap()];
        let [ours, theirs] = folders.each_ref().map(|folder| Pki::open(folder.path()).unwrap());
        let trust = Trust::new(&ours, &Options::default()).unwrap();
        let judge = |pki: &Pki, usage, issued| {
            let pem = pki.authority().issue("fabio", Some("dev"), &[], usage, issued).unwrap().certificate_pem;
            trust.judge(&[CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()]).user().unwrap()
        };
        let now = Timestamp::now();
        let user = judge(&ours, Usage::ClientAuth, now).unwrap();
        assert_eq!((user.name.as_str(), user.groups.join(",").as_str()), ("fabio", "dev,system:authenticated"));
        assert!(judge(&theirs, Usage::ClientAuth, now).unwrap_err().starts_with("no CA"));
        assert!(judge(&ours, Usage::ServerAuth, now).unwrap_err().starts_with("no CA"));
        assert_eq!(judge(&ours, Usage::ClientAuth, now - SignedDuration::from_hours(9000)), Err(EXPIRED));
        assert!(trust.judge(&[]).user().is_none());
    }
}
