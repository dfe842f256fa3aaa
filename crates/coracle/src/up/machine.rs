//! This machine's part of a cluster: the supervisor, the network and the node.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Result, ensure};
use coracle_client::Client;
use coracle_network::{Cni, Feature, LinkedByRuntime, Network, PodNetwork, Ranges};
use coracle_node::Local;

use super::engine::Engine;
use super::{Options, endpoint};
use crate::folder::Folder;

/// Where upstream's installers put the CNI plug-ins, and where Debian does.
const CNI_BIN_DIRS: [&str; 2] = ["/opt/cni/bin", "/usr/lib/cni"];

pub struct Machine {
    engine: Engine,
    /// Among several machines it comes later, since the API gives the node its range.
    network: Option<Network>,
}

/// Whether something other than the built-in network links the pods.
pub fn has_foreign_pods(options: &Options) -> bool {
    options.machines.cni_conf_dir.is_some() || options.machines.container_runtime_endpoint.is_some()
}

impl Machine {
    /// Joins the cluster's mount namespace, which a process can do only while it has one thread.
    pub fn enter(folder: &Folder, options: &Options) -> Result<Self> {
        Ok(Self { engine: Engine::open(folder, options)?, network: None })
    }

    /// Also sets the network up, if this is the only machine.
    pub fn set_up(folder: &Folder, options: &Options, node_name: &str, ranges: Ranges) -> Result<Self> {
        let machine = Self::enter(folder, options)?;
        let network = ranges.underlay().is_none().then(|| machine.connect(folder, options, node_name, ranges));
        Ok(Self { network: network.transpose()?, ..machine })
    }

    fn connect(&self, folder: &Folder, options: &Options, node_name: &str, ranges: Ranges) -> Result<Network> {
        Ok(Network::set_up(coracle_network::Config {
            name: folder.cluster_name(),
            namespace: self.engine.network_namespace()?,
            stand_in: self.engine.stand_in(),
            ranges,
            node_name: node_name.into(),
            expose: options.expose || ranges.underlay().is_some(),
            disabled: Feature::ALL.into_iter().filter(|feature| options.disables(feature.name())).collect(),
        })?)
    }

    /// The API's listener on the node's address, unless the one at `listening` covers that.
    pub fn listen_for_pods(&self, listening: SocketAddr, node: SocketAddr) -> Result<Option<TcpListener>> {
        let is_covered = listening.ip().is_unspecified() && self.engine.stand_in().is_none();
        let network = self.network.as_ref().filter(|_| !is_covered);
        network.map(|network| network.on_node(|| endpoint::listen(node))?).transpose()
    }

    /// Starts the network's loops, each with its `context`, and returns what the node runs pods with.
    pub async fn start(
        mut self,
        folder: &Folder,
        options: &Options,
        node_name: &str,
        mut ranges: Ranges,
        client: &Client,
        context: impl Fn(&'static str) -> coracle_client::Context,
    ) -> Result<Local> {
        if ranges.is_tunnelled() {
            let own = coracle_node::ask_for_range(client, node_name, &options.node).await?;
            ensure!(
                ranges.is_for_a_node(own),
                "the podCIDR of node {node_name}, {own}, is not for pods of this cluster"
            );
            ranges = ranges.with_own(own);
        }
        let network = self.network.take().map_or_else(|| self.connect(folder, options, node_name, ranges), Ok)?;
        let pods = pod_network(folder, options, &network)?;
        let runtime = self.engine.start(options).await?;
        tokio::spawn(network.run(&context));
        Ok(Local { name: node_name.into(), runtime, network: pods, data_dir: folder.path().into() })
    }
}

fn pod_network(folder: &Folder, options: &Options, built_in: &Network) -> Result<Arc<dyn PodNetwork>> {
    let Some(conf_dir) = &options.machines.cni_conf_dir else {
        return Ok(if has_foreign_pods(options) { Arc::new(LinkedByRuntime) } else { built_in.pods() });
    };
    let given = options.machines.cni_bin_dir.clone();
    let bin_dirs = if given.is_empty() { CNI_BIN_DIRS.map(Into::into).into() } else { given };
    tracing::info!("the CNI plug-ins link the pods, and only they can enforce NetworkPolicies");
    Ok(Arc::new(Cni { conf_dir: conf_dir.clone(), bin_dirs, cache_dir: folder.cni_cache() }))
}
