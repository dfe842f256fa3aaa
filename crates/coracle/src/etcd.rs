//! The flags that lead to etcd, which a data folder remembers, and how a server enters the cluster that is there.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use coracle_store::{Etcd, Store, Tls};
use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use crate::folder::{Folder, read_json, write_private};
use crate::identity::{ClusterKey, Identity, read_text};

const DEFAULT_PREFIX: &str = "/coracle";

#[derive(Args, Clone, Default, PartialEq, Serialize, Deserialize)]
#[group(id = "etcd-flags")]
#[serde(rename_all = "camelCase")]
pub struct Flags {
    /// Keep the cluster in this etcd, where other servers can share it. Later starts remember these flags
    #[arg(long, value_name = "URLS", value_delimiter = ',', alias = "etcd-servers")]
    etcd: Vec<String>,
    /// The CA of etcd's certificates
    #[arg(long, value_name = "FILE")]
    etcd_cafile: Option<PathBuf>,
    /// The client certificate to show etcd
    #[arg(long, value_name = "FILE", requires = "etcd_keyfile")]
    etcd_certfile: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, value_name = "FILE", requires = "etcd_certfile")]
    etcd_keyfile: Option<PathBuf>,
    /// The start of the cluster's keys in etcd [default: /coracle]
    #[arg(long, value_name = "PREFIX")]
    etcd_prefix: Option<String>,
    /// The secret that encrypts the cluster's credentials in etcd [default: pki/cluster.key, which the first server makes]
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    cluster_key_file: Option<PathBuf>,
}

impl Flags {
    /// It is there only if the folder's cluster is in etcd.
    pub fn file_in(folder: &Folder) -> PathBuf {
        folder.store().join("etcd.json")
    }

    pub fn remembered(folder: &Folder) -> Result<Option<Self>> {
        read_json(&Self::file_in(folder))
    }

    pub fn remember(&self, folder: &Folder) -> Result<()> {
        let mut flags = self.clone();
        for path in [&mut flags.etcd_cafile, &mut flags.etcd_certfile, &mut flags.etcd_keyfile].into_iter().flatten() {
            *path = std::path::absolute(&path).with_context(|| format!("finding {}", path.display()))?;
        }
        write_private(&Self::file_in(folder), &serde_json::to_vec_pretty(&flags)?)
    }

    fn over(self, earlier: Self) -> Self {
        Self {
            etcd: if self.etcd.is_empty() { earlier.etcd } else { self.etcd },
            etcd_cafile: self.etcd_cafile.or(earlier.etcd_cafile),
            etcd_certfile: self.etcd_certfile.or(earlier.etcd_certfile),
            etcd_keyfile: self.etcd_keyfile.or(earlier.etcd_keyfile),
            etcd_prefix: self.etcd_prefix.or(earlier.etcd_prefix),
            cluster_key_file: self.cluster_key_file,
        }
    }

    pub fn cluster_key(&self) -> Result<Option<ClusterKey>> {
        self.cluster_key_file.as_deref().map(ClusterKey::read).transpose()
    }

    /// `None` for the embedded store.
    pub fn etcd(&self) -> Result<Option<Etcd>> {
        if self.etcd.is_empty() {
            ensure!(*self == Self::default(), "the flags about etcd and the cluster key need --etcd");
            return Ok(None);
        }
        let all_start = |scheme| self.etcd.iter().all(|url| url.starts_with(scheme));
        let read = |path: &Path| read_text(path)?.with_context(|| format!("there is no file {}", path.display()));
        let tls = if all_start("https://") {
            let authority = read(self.etcd_cafile.as_deref().context("etcd over https needs --etcd-cafile")?)?;
            let files = self.etcd_certfile.as_deref().zip(self.etcd_keyfile.as_deref());
            let identity = files.map(|(certificate, key)| anyhow::Ok((read(certificate)?, read(key)?))).transpose()?;
            Some(Tls { authority, identity })
        } else {
            ensure!(all_start("http://"), "--etcd takes URLs that all start with https:// or all with http://");
            let has_files = self.etcd_cafile.is_some() || self.etcd_certfile.is_some();
            ensure!(!has_files, "--etcd-cafile and --etcd-certfile need URLs that start with https://");
            None
        };
        ensure!(self.etcd.iter().all(|url| !url.contains('@')), "--etcd takes no password: use --etcd-certfile");
        let prefix = self.etcd_prefix.as_deref().unwrap_or(DEFAULT_PREFIX);
        // Such a prefix could lie among another cluster's objects.
        ensure!(!format!("{prefix}/").contains("/objects/"), "--etcd-prefix may have no part named `objects`");
        Ok(Some(Etcd { urls: self.etcd.clone(), tls, prefix: prefix.into() }))
    }
}

/// Finds the cluster in etcd or makes it with these ranges, and gives the folder its keys. `accept` sees the cluster
/// before the folder is changed. `None` for the embedded store. It leaves no thread behind.
pub fn enter(
    folder: &Folder,
    given: &Flags,
    (pod_cidr, service_cidr): (Ipv4Net, Ipv4Net),
    accept: impl FnOnce(&Identity) -> Result<()>,
) -> Result<Option<Etcd>> {
    let remembered = Flags::remembered(folder)?;
    let flags = given.clone().over(remembered.clone().unwrap_or_default());
    let Some(etcd) = flags.etcd()? else { return Ok(None) };
    let path = folder.path().display();
    ensure!(
        !Store::file_in(&folder.store()).exists(),
        "the cluster in {path} is in the embedded store: move it with `coracle snapshot save` and `restore --etcd`"
    );
    let mut key = flags.cluster_key()?.map_or_else(|| ClusterKey::kept_in(folder), |key| Ok(Some(key)))?;
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().context("starting to call etcd")?;
    let sealed = match runtime.block_on(etcd.note())? {
        Some(sealed) => sealed,
        None if remembered.is_some() => bail!(
            "the cluster of {path} is not in etcd under {}: check --etcd and --etcd-prefix, or restore a snapshot",
            etcd.prefix
        ),
        None => {
            let chosen = key.take().map_or_else(ClusterKey::generate, Ok)?;
            let key = key.insert(chosen);
            // It is on disk before anything depends on it.
            key.keep_in(folder)?;
            runtime.block_on(etcd.found(&Identity::make(folder, pod_cidr, service_cidr)?.seal(Some(key))?))?
        }
    };
    let key = key.with_context(|| format!("etcd already holds a cluster: to join it, {}", ClusterKey::ADVICE))?;
    let identity = Identity::unseal(sealed, &key)?;
    let is_known = identity.is_that_of(folder)?;
    ensure!(is_known || remembered.is_none(), "etcd holds another cluster than that of {path}: check --etcd-prefix");
    accept(&identity)?;
    if remembered.is_none() || flags.cluster_key_file.is_some() {
        identity.install(folder)?;
    }
    if remembered.as_ref() != Some(&flags) {
        flags.remember(folder)?;
    }
    Ok(Some(etcd))
}
