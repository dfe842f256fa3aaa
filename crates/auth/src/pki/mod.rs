//! The cluster's keys and certificates, kept in a folder and renewed before they expire.

mod authority;
mod files;
mod subject;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use coracle_model::User;
use jiff::Timestamp;
use rcgen::{ExtendedKeyUsagePurpose, KeyPair};

pub use authority::{Authority, Credential};
pub(crate) use files::read_certificates;

/// rcgen's default is P-384, with which each signature and handshake takes several times as long.
pub(crate) fn generate_key() -> Result<KeyPair> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).context("generating a key")
}

/// The root of a cluster's trust.
pub struct Pki {
    folder: PathBuf,
    authority: Authority,
    service_account_key: KeyPair,
}

impl Pki {
    /// Reads the keys in `folder`, and makes those that are missing.
    pub fn open(folder: &Path) -> Result<Self> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        made.with_context(|| format!("creating {}", folder.display()))?;
        Ok(Self {
            folder: folder.to_owned(),
            authority: Authority::open(folder, "ca", Timestamp::now())?,
            service_account_key: files::key(&folder.join("sa.key"))?,
        })
    }

    /// The CA that signs the serving certificate and the certificates of users and nodes.
    pub fn authority(&self) -> &Authority {
        &self.authority
    }

    /// The CA by which aggregated API servers know this server as their front proxy. It is made on first use.
    pub fn front_proxy_authority(&self) -> Result<Authority> {
        Authority::open(&self.folder, "front-proxy-ca", Timestamp::now())
    }

    /// The CA's certificate, which clients must trust.
    pub fn ca_pem(&self) -> &str {
        self.authority.certificate_pem()
    }

    /// The client certificate of `kubernetes-admin`. It stays the same until its `renew_at` has passed.
    pub fn admin(&self) -> Result<Credential> {
        self.admin_at(Timestamp::now())
    }

    fn admin_at(&self, now: Timestamp) -> Result<Credential> {
        let path = self.folder.join("admin.pem");
        let kept = std::fs::read_to_string(&path).ok().and_then(|pem| self.authority.recognise(&pem));
        if let Some(kept) = kept.filter(|kept| now < kept.renew_at) {
            return Ok(kept);
        }
        let usage = ExtendedKeyUsagePurpose::ClientAuth;
        let fresh = self.authority.issue("kubernetes-admin", Some(User::MASTERS), &[], usage, now)?;
        files::replace(&path, &format!("{}{}", fresh.certificate_pem, fresh.key_pem))?;
        Ok(fresh)
    }

    /// The key that signs ServiceAccount tokens, as PEM.
    pub(crate) fn service_account_key(&self) -> String {
        self.service_account_key.serialize_pem()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use jiff::SignedDuration;

    use super::*;

    #[test]
    fn keeps_credentials_across_starts_in_private_files() {
        let folder = tempfile::tempdir().unwrap();
        let first = Pki::open(folder.path()).unwrap();
        let admin = first.admin().unwrap();
        let second = Pki::open(folder.path()).unwrap();
        assert_eq!(first.ca_pem(), second.ca_pem());
        assert_eq!(first.service_account_key(), second.service_account_key());
        assert_eq!(admin.certificate_pem, second.admin().unwrap().certificate_pem);
        assert_eq!(admin.key_pem, second.admin().unwrap().key_pem);
        for file in std::fs::read_dir(folder.path()).unwrap() {
            assert_eq!(file.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);
        }
    }

    #[test]
    fn renews_before_expiry_and_the_renewed_ca_still_vouches() {
        let folder = tempfile::tempdir().unwrap();
        let pki = Pki::open(folder.path()).unwrap();
        let old = pki.admin().unwrap();
        let renewed = pki.admin_at(old.renew_at).unwrap();
        assert!(renewed.renew_at > old.renew_at);

        let later = Timestamp::now() + SignedDuration::from_hours(9 * 365 * 24);
        let authority = Authority::open(folder.path(), "ca", later).unwrap();
        assert_ne!(authority.certificate_pem(), pki.ca_pem());
        assert!(authority.recognise(&format!("{}{}", old.certificate_pem, old.key_pem)).is_some());
    }

    #[test]
    fn a_damaged_key_is_reported_and_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("ca.key"), "junk").unwrap();
        let error = Pki::open(folder.path()).err().unwrap();
        assert!(error.to_string().contains("ca.key"), "{error}");
        assert_eq!(std::fs::read_to_string(folder.path().join("ca.key")).unwrap(), "junk");
    }
}
