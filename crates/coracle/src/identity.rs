//! What makes a cluster itself besides its objects: its keys and its ranges. Servers share it, and snapshots carry it.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use coracle_auth::Pki;
use ipnet::Ipv4Net;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce};
use ring::hkdf::{HKDF_SHA256, Salt};
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};

use crate::folder::{Folder, ignoring, write_private};

const CA_KEY: &str = "ca.key";
const CLUSTER_KEY: &str = "cluster.key";
/// All else in `pki` is issued from these.
const FILES: [&str; 6] = [CA_KEY, "ca.crt", "sa.key", "front-proxy-ca.key", "front-proxy-ca.crt", CLUSTER_KEY];
const SHORTEST_KEY: usize = 32;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub pod_cidr: Ipv4Net,
    pub service_cidr: Ipv4Net,
    files: BTreeMap<String, String>,
}

fn in_pki(folder: &Folder, name: &str) -> PathBuf {
    folder.pki().join(name)
}

/// A text file without its byte-order mark, or `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => Ok(Some(read.with_context(|| format!("reading {}", path.display()))?.replace('\u{feff}', ""))),
    }
}

fn random<const LENGTH: usize>() -> Result<[u8; LENGTH]> {
    let mut bytes = [0; LENGTH];
    SystemRandom::new().fill(&mut bytes).map_err(|_| anyhow!("getting random bytes"))?;
    Ok(bytes)
}

pub fn random_text<const BYTES: usize>() -> Result<String> {
    Ok(hex::encode(random::<BYTES>()?))
}

impl Identity {
    /// Makes the keys that the folder lacks.
    pub fn make(folder: &Folder, pod_cidr: Ipv4Net, service_cidr: Ipv4Net) -> Result<Self> {
        Pki::open(&folder.pki())?.front_proxy_authority()?;
        Self::read(folder, pod_cidr, service_cidr)
    }

    pub fn read(folder: &Folder, pod_cidr: Ipv4Net, service_cidr: Ipv4Net) -> Result<Self> {
        let mut files = BTreeMap::new();
        for name in FILES {
            files.extend(read_text(&in_pki(folder, name))?.map(|text| (name.into(), text)));
        }
        ensure!(files.contains_key(CA_KEY), "{} is missing", in_pki(folder, CA_KEY).display());
        Ok(Self { pod_cidr, service_cidr, files })
    }

    pub fn is_in(folder: &Folder) -> bool {
        in_pki(folder, CA_KEY).exists()
    }

    pub fn is_that_of(&self, folder: &Folder) -> Result<bool> {
        Ok(read_text(&in_pki(folder, CA_KEY))?.as_ref() == self.files.get(CA_KEY))
    }

    /// Takes the place of the folder's keys. What was issued from others is issued again at the next start.
    pub fn install(&self, folder: &Folder) -> Result<()> {
        FILES.into_iter().try_for_each(|name| {
            let path = in_pki(folder, name);
            match self.files.get(name) {
                Some(text) => write_private(&path, text.as_bytes()),
                None => ignoring(ErrorKind::NotFound, std::fs::remove_file(&path))
                    .with_context(|| format!("removing {}", path.display())),
            }
        })
    }

    /// Encrypts it with `key`, or else with the cluster key that it has, or else with a new one. It keeps that key.
    pub fn seal(&mut self, key: Option<&ClusterKey>) -> Result<Vec<u8>> {
        let text = key.map(|key| &key.0).or(self.files.get(CLUSTER_KEY)).cloned();
        let key = ClusterKey(text.map_or_else(random_text::<32>, Ok)?.trim().into());
        self.files.insert(CLUSTER_KEY.into(), format!("{}\n", key.0));
        let (nonce, mut sealed) = (random::<NONCE_LEN>()?, serde_json::to_vec(self)?);
        let sealing =
            key.cipher()?.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed);
        sealing.map_err(|_| anyhow!("encrypting the cluster's credentials"))?;
        Ok([&nonce[..], &sealed].concat())
    }

    pub fn unseal(mut sealed: Vec<u8>, key: &ClusterKey) -> Result<Self> {
        let cipher = key.cipher()?;
        let opened = sealed.split_first_chunk_mut().and_then(|(nonce, rest)| {
            cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), rest).ok()
        });
        let opened = opened.context(format!("this is not the key of the cluster in etcd: {}", ClusterKey::ADVICE))?;
        serde_json::from_slice(opened).context("reading the cluster's credentials")
    }
}

/// The one secret that a new server needs. Whoever can only read etcd or its backups does not get the CA.
pub struct ClusterKey(String);

impl ClusterKey {
    pub const ADVICE: &str =
        "copy pki/cluster.key from another server's data folder, and pass it as --cluster-key-file";

    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?.with_context(|| format!("there is no file {}", path.display()))?;
        let (key, path) = (text.trim(), path.display());
        ensure!(key.len() >= SHORTEST_KEY, "the cluster key in {path} has fewer than {SHORTEST_KEY} characters");
        Ok(Self(key.into()))
    }

    pub fn kept_in(folder: &Folder) -> Result<Option<Self>> {
        Some(in_pki(folder, CLUSTER_KEY)).filter(|path| path.exists()).map(|path| Self::read(&path)).transpose()
    }

    pub fn keep_in(&self, folder: &Folder) -> Result<()> {
        write_private(&in_pki(folder, CLUSTER_KEY), format!("{}\n", self.0).as_bytes())
    }

    pub fn generate() -> Result<Self> {
        random_text::<32>().map(Self)
    }

    fn cipher(&self) -> Result<LessSafeKey> {
        let secret = Salt::new(HKDF_SHA256, b"coracle cluster key").extract(self.0.as_bytes());
        let key = secret.expand(&[], &CHACHA20_POLY1305).map_err(|_| anyhow!("deriving a key"))?;
        Ok(LessSafeKey::new(key.into()))
    }
}
