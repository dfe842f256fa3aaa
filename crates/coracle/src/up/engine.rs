//! What runs this machine's containers: the embedded runtime, or another one through CRI.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use coracle_runtime::{Embedded, Endpoint, Host, Remote, Runtime};

use super::Options;
use crate::folder::Folder;

pub enum Engine {
    Embedded(Box<Host>),
    Remote(Endpoint),
}

/// Reads `--container-runtime-endpoint`.
pub fn socket(text: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(text.strip_prefix("unix://").unwrap_or(text));
    Some(path).filter(|path| path.is_absolute()).ok_or("give a socket, such as unix:///run/containerd/containerd.sock")
}

impl Engine {
    /// For the embedded runtime this joins the cluster's mount namespace, which takes a process with one thread.
    pub fn open(folder: &Folder, options: &Options) -> Result<Self> {
        let (path, cluster) = (folder.path(), folder.cluster_name());
        if let Some(socket) = &options.machines.container_runtime_endpoint {
            return Ok(Self::Remote(Endpoint::reach(socket, path, &cluster)?));
        }
        ensure!(
            Endpoint::recorded(path).is_none(),
            "the cluster's pods are on another runtime: pass --container-runtime-endpoint again, or run `coracle down`"
        );
        Ok(Self::Embedded(Box::new(Host::enter(path, &cluster)?)))
    }

    pub fn network_namespace(&self) -> Result<PathBuf> {
        match self {
            Self::Embedded(host) => Ok(host.network_namespace().into()),
            Self::Remote(endpoint) => Ok(endpoint.network_namespace()?),
        }
    }

    pub fn stand_in(&self) -> Option<PathBuf> {
        if let Self::Embedded(host) = self { host.stand_in() } else { None }
    }

    pub async fn start(self, options: &Options) -> Result<Arc<dyn Runtime>> {
        Ok(match self {
            Self::Embedded(host) => Arc::new(Embedded::new(*host, options.registries.options())?),
            Self::Remote(endpoint) => Arc::new(Remote::start(endpoint).await?),
        })
    }
}
