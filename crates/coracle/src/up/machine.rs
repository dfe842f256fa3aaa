//! This machine's part of a cluster: the supervisor, the network and the node.

use std::fs::File;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use anyhow::{Context, Result};
use coracle_network::{Feature, Network, Ranges};
use coracle_node::Local;
use coracle_runtime::{Embedded, Host};
use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};

use super::loops::Loops;
use super::settings::Settings;
use super::{Options, endpoint};
use crate::folder::Folder;

pub struct Machine {
    host: Host,
    network: Network,
}

impl Machine {
    /// Joins the cluster's mount namespace, which a process can do only while it has one thread.
    pub fn set_up(folder: &Folder, options: &Options, settings: &Settings, ranges: Ranges) -> Result<Self> {
        let host = Host::enter(folder.path(), &folder.cluster_name())?;
        let network = Network::set_up(coracle_network::Config {
            name: folder.cluster_name(),
            namespace: host.network_namespace().into(),
            stand_in: host.stand_in(),
            ranges,
            node_name: settings.node_name.clone(),
            expose: options.expose,
            disabled: Feature::ALL.into_iter().filter(|feature| options.disables(feature.name())).collect(),
        })?;
        Ok(Self { host, network })
    }

    /// The API's listener on the node's address, unless the one at `listening` covers that.
    pub fn listen_for_pods(&self, listening: SocketAddr, node: SocketAddr) -> Result<Option<TcpListener>> {
        let is_covered = listening.ip().is_unspecified() && self.host.stand_in().is_none();
        (!is_covered).then(|| self.network.on_node(|| endpoint::listen(node))?).transpose()
    }

    /// Starts the network's loops, and returns what the node runs pods with.
    pub fn start(self, folder: &Folder, node_name: &str, loops: &Loops, options: &Options) -> Result<Local> {
        for name in Feature::ALL.map(Feature::name) {
            let check = loops.api.check(name);
            if options.disables(name) { check.disable() } else { check.pass() }
        }
        let runtime = Arc::new(Embedded::new(self.host, options.registries.options())?);
        let (network, loops) = (self.network.pods(), loops.clone());
        tokio::spawn(self.network.run(move |name| loops.context(name, name)));
        Ok(Local { name: node_name.into(), runtime, network, data_dir: folder.path().into() })
    }
}

/// The mount namespace that the process started in. There, the pods' mounts do not stand in the way of a clean-up.
pub struct OwnMounts(File);

impl OwnMounts {
    const CURRENT: &str = "/proc/thread-self/ns/mnt";

    pub fn remember() -> Result<Self> {
        File::open(Self::CURRENT).map(Self).context("opening the mount namespace")
    }

    /// Moves the calling thread back, if it has left.
    pub fn go_back(self) -> Result<()> {
        let go = || -> std::io::Result<()> {
            if self.0.metadata()?.ino() != std::fs::metadata(Self::CURRENT)?.ino() {
                // SAFETY: only unsharing the table of file descriptors is unsafe, and this flag leaves it shared.
                unsafe { unshare_unsafe(UnshareFlags::FS) }?;
                move_into_link_name_space(self.0.as_fd(), None)?;
            }
            Ok(())
        };
        go().context("leaving the cluster's mount namespace")
    }
}
