//! What only a real node has: folders for its pods, threads for file work, and the machine's state.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use coracle_model::Str;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use crate::gateway::CpuHistory;
use crate::life::Found;
use crate::plugins::Plugins;
use crate::pressure::{ImageUse, Shortage};
use crate::volume::disk;

pub struct Host {
    pub data_dir: PathBuf,
    /// What an earlier run left, by pod uid, until the pod's task takes it.
    pub found: Mutex<HashMap<Str, Found>>,
    pub pressure: watch::Sender<Vec<Shortage>>,
    pub images: ImageUse,
    pub plugins: Arc<Plugins>,
    pub cpu_history: Mutex<CpuHistory>,
    /// Threads for work that a start waits for.
    pub quick: Lane,
    /// Threads for work that can wait, or that grows with what pods have written.
    pub slow: Lane,
}

pub struct Lane(Semaphore);

/// Where a pod's files are.
#[derive(Clone)]
pub struct PodFolders {
    /// What containers can write: `emptyDir` volumes, the hosts file and termination messages.
    pub disk: PathBuf,
    /// What the node writes for containers to read, Secrets above all. One tmpfs serves every pod, so that a pod
    /// adds no mount for each later container to copy.
    pub memory: PathBuf,
}

impl Host {
    pub fn open(data_dir: &Path, root_dir: Option<&Path>) -> anyhow::Result<Self> {
        let data_dir = std::path::absolute(data_dir).context("locating the data folder")?;
        let host = Self {
            plugins: Arc::new(Plugins::open(&data_dir.join("node"), root_dir)?),
            data_dir,
            found: Mutex::default(),
            pressure: watch::Sender::default(),
            images: ImageUse::default(),
            cpu_history: Mutex::default(),
            quick: Lane(Semaphore::new(2)),
            slow: Lane(Semaphore::new(2)),
        };
        let PodFolders { disk, memory } = host.folders("");
        disk::create_folder(&disk, 0o700)?;
        disk::create_folder(&memory, 0o700)?;
        disk::mount_memory(&memory, "mode=700").with_context(|| format!("mounting a tmpfs on {}", memory.display()))?;
        Ok(host)
    }

    pub fn folders(&self, uid: &str) -> PodFolders {
        let pods = self.data_dir.join("node");
        PodFolders { disk: pods.join("disk").join(uid), memory: pods.join("memory").join(uid) }
    }
}

/// For a node that ran in the machine's own mount namespace, once its pods have stopped.
pub fn unmount_all(data_dir: &Path) -> anyhow::Result<()> {
    let folder = data_dir.join("node");
    if folder.exists() { disk::unmount_under(&folder).context("unmounting the pods' volumes") } else { Ok(()) }
}

impl Lane {
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let _turn = self.0.acquire().await?;
        tokio::task::spawn_blocking(work).await?
    }
}

impl PodFolders {
    pub fn empty_dirs(&self) -> PathBuf {
        self.disk.join("volumes")
    }

    pub fn termination_log(&self, container: &str, attempt: u32) -> PathBuf {
        // A name cannot hold a dot. Two files take turns, since no more than two runs are kept.
        self.disk.join(format!("{container}.{}.message", attempt % 2))
    }

    pub fn remove(&self) -> anyhow::Result<()> {
        if self.empty_dirs().exists() {
            disk::unmount_under(&self.empty_dirs()).context("unmounting the pod's volumes")?;
        }
        disk::remove_tree(&self.memory)?;
        disk::remove_tree(&self.disk)
    }
}
