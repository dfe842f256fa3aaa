//! Reading and writing the files that hold keys and certificates.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use coracle_files::read_text;
use rcgen::KeyPair;
use rustls::pki_types::CertificateDer;
use tempfile::NamedTempFile;

/// The certificates in a PEM file, of which there must be at least one.
pub(crate) fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let certificates = coracle_client::tls::certificates(read_text(path)?.as_bytes());
    let certificates = certificates.with_context(|| format!("reading the certificates in {}", path.display()))?;
    ensure!(!certificates.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(certificates)
}

/// The private key at `path`, made on first use. A key cannot be made again, so it is synced.
pub(super) fn key(path: &Path) -> Result<KeyPair> {
    if std::fs::metadata(path).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        let key = super::generate_key()?;
        write(path, &key.serialize_pem(), true)?;
        return Ok(key);
    }
    KeyPair::from_pem(&read_text(path)?).with_context(|| format!("reading the PKCS #8 key {}", path.display()))
}

/// Replaces a file that can be made again from the keys, and so needs no sync.
pub(super) fn replace(path: &Path, text: &str) -> Result<()> {
    write(path, text, false)
}

fn write(path: &Path, text: &str, sync: bool) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let attempt = || {
        // A temporary file has mode 0600.
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        if sync {
            file.as_file().sync_all()?;
        }
        file.persist(path)?;
        if sync { File::open(folder)?.sync_all() } else { Ok(()) }
    };
    attempt().with_context(|| format!("writing {}", path.display()))
}
