//! This machine's part of a cluster: the supervisor, the network and the node.

use std::sync::Arc;

use anyhow::Result;
use coracle_network::{Feature, Network, Ranges};
use coracle_node::Local;
use coracle_runtime::{Embedded, Host};

use super::Options;
use super::loops::Loops;
use super::settings::Settings;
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
            ranges,
            node_name: settings.node_name.clone(),
            expose: options.expose,
            disabled: Feature::ALL.into_iter().filter(|feature| options.disables(feature.name())).collect(),
        })?;
        Ok(Self { host, network })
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
