//! The kubelet's folder, where plug-ins keep their sockets and mount volumes.
//!
//! Manifests name it `/var/lib/kubelet`. Each cluster has its own, which pods get when they ask for that path, so paths
//! are translated on their way to and from a plug-in.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use coracle_grpc::{Channel, Message, Status, within, wording};

use crate::volume::disk;

const USUAL: &str = "/var/lib/kubelet";
pub const REGISTRY: &str = "plugins_registry";
pub const DEVICE_PLUGINS: &str = "device-plugins";
pub const PODS: &str = "pods";

pub struct Root {
    real: PathBuf,
    /// What plug-ins call it.
    shown: PathBuf,
}

impl Root {
    pub fn new(node_folder: &Path, root_dir: Option<&Path>) -> anyhow::Result<Self> {
        Ok(match root_dir.map(std::path::absolute).transpose().context("locating --root-dir")? {
            Some(real) => Self { shown: real.clone(), real },
            None => Self { real: node_folder.join("kubelet"), shown: USUAL.into() },
        })
    }

    /// A plug-in may be outside the cluster if the folder was chosen, and may be left from an earlier run if it exists.
    pub(super) fn is_in_use(&self) -> bool {
        self.real == self.shown || self.real.exists()
    }

    pub(super) fn create(&self) -> anyhow::Result<()> {
        let mut folders = [REGISTRY, DEVICE_PLUGINS, PODS, "plugins"].map(|name| self.real.join(name)).into_iter();
        folders.try_for_each(|folder| create_folder(&folder))
    }

    pub(super) fn holds(&self, real_path: &Path) -> bool {
        real_path.starts_with(&self.real)
    }

    pub(super) fn real(&self, within: impl AsRef<Path>) -> PathBuf {
        self.real.join(within)
    }

    pub(super) fn shown(&self, within: impl AsRef<Path>) -> String {
        self.shown.join(within).to_string_lossy().into_owned()
    }

    /// Where a path that a manifest or a plug-in gave is on this machine.
    pub fn translate(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        path.strip_prefix(&self.shown).map_or_else(|_| path.into(), |within| self.real(within))
    }
}

pub(super) fn create_folder(folder: &Path) -> anyhow::Result<()> {
    disk::create_folder(folder, 0o750)
}

/// A socket's address holds only 108 bytes, so this one goes through the folder, for as long as that is kept open.
pub(super) fn short_address(socket: &Path) -> io::Result<(File, PathBuf)> {
    let (folder, name) = socket.parent().zip(socket.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let folder = File::open(folder)?;
    let address = Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name);
    Ok((folder, address))
}

/// The way to a plug-in.
pub(super) struct Link {
    pub channel: Channel,
    _folder: File,
}

impl Link {
    pub fn to(socket: &Path) -> anyhow::Result<Self> {
        let (_folder, address) = short_address(socket).with_context(|| format!("reaching {}", socket.display()))?;
        Ok(Self { channel: Channel::unix(&address), _folder })
    }

    pub async fn call<R: Message>(
        &self,
        limit: Duration,
        method: &'static str,
        request: impl Message,
    ) -> anyhow::Result<R> {
        within(limit, self.channel.call(method, request)).await.map_err(failure)
    }
}

pub(super) fn failure(status: Status) -> anyhow::Error {
    anyhow!(wording(&status))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kubelets_folder_is_moved_and_not_if_one_was_chosen() {
        let own = Root::new(Path::new("/data"), None).unwrap();
        assert_eq!(own.translate("/var/lib/kubelet//plugins/a/"), Path::new("/data/kubelet/plugins/a"));
        assert_eq!(own.translate("/var/lib/kubelet2"), Path::new("/var/lib/kubelet2"));
        let chosen = Root::new(Path::new("/data"), Some(Path::new("/k"))).unwrap();
        assert_eq!((chosen.translate(USUAL), chosen.shown(PODS)), (USUAL.into(), "/k/pods".into()));
    }
}
