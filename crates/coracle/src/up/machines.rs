//! What a cluster of several machines needs beyond one: its flags, its loops and its node's port.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use coracle_auth::Credential;
use coracle_auth::nodes::node_server;
use coracle_network::{Feature, Ranges, Underlay};
use coracle_node::{NODE_PORT, Nodes};
use serde::{Deserialize, Serialize};

use super::Options;
use super::loops::Job;
use crate::folder::{Folder, read_json, write_private};

/// The names of the loops below, for `--disable`.
pub const LOOPS: [&str; 2] = ["nodeipam", "node-rosters"];
pub const NEEDS_ROOT: &str =
    "a node among several machines, or with CNI plug-ins, changes the host's network: run as root";

#[derive(clap::Args, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[group(id = "machines")]
#[command(next_help_heading = "Several machines")]
pub struct Flags {
    /// Serve on this machine's own address, so that others can join. Implies --expose; always on for a worker
    #[arg(long)]
    pub host_network: bool,
    /// The address at which other machines reach this one. Implies --host-network [default: that of the default route]
    #[arg(long, value_name = "ADDRESS", alias = "advertise-address")]
    pub node_ip: Option<Ipv4Addr>,
    /// Link pods by the first CNI configuration in this folder. Implies --host-network
    #[arg(long, value_name = "DIR")]
    pub cni_conf_dir: Option<PathBuf>,
    /// The folders of the CNI plug-ins [default: /opt/cni/bin,/usr/lib/cni]
    #[arg(long, value_name = "DIRS", value_delimiter = ',', requires = "cni_conf_dir")]
    pub cni_bin_dir: Vec<PathBuf>,
    /// Drop --host-network, --node-ip and the CNI flags of earlier starts, which are otherwise remembered
    #[arg(long)]
    #[serde(skip)]
    pub forget_network: bool,
    /// Run pods on this CRI runtime, such as unix:///run/containerd/containerd.sock. Implies --host-network
    #[arg(long, value_name = "SOCKET", value_parser = super::engine::socket, help_heading = "Node")]
    #[arg(conflicts_with_all = ["cni_conf_dir", "registry_mirror", "registry_ca"])]
    #[serde(skip)]
    pub container_runtime_endpoint: Option<PathBuf>,
}

impl Flags {
    /// Apart from the settings, since a snapshot must not carry one machine's address to another.
    fn file_in(folder: &Folder) -> PathBuf {
        folder.store().join("machine.json")
    }

    /// Fills in what earlier starts were given.
    pub fn recall(&mut self, folder: &Folder) -> Result<()> {
        let stored = if self.forget_network { None } else { read_json(&Self::file_in(folder))? };
        let earlier: Self = stored.unwrap_or_default();
        self.host_network |= earlier.host_network;
        self.node_ip = self.node_ip.or(earlier.node_ip);
        if self.cni_conf_dir.is_none() && self.container_runtime_endpoint.is_none() {
            (self.cni_conf_dir, self.cni_bin_dir) = (earlier.cni_conf_dir, earlier.cni_bin_dir);
        }
        // A later start, or `coracle down`, has another working folder.
        for path in self.cni_conf_dir.iter_mut().chain(&mut self.cni_bin_dir) {
            *path = std::path::absolute(&path).with_context(|| format!("finding {}", path.display()))?;
        }
        Ok(())
    }

    /// Call it once the network has taken these flags, so that a refused start leaves no trace.
    pub fn remember(&self, folder: &Folder) -> Result<()> {
        let (path, kept) =
            (Self::file_in(folder), Self { forget_network: false, container_runtime_endpoint: None, ..self.clone() });
        if read_json::<Self>(&path).is_ok_and(|stored| stored.unwrap_or_default() == kept) {
            return Ok(());
        }
        write_private(&path, &serde_json::to_vec_pretty(&kept)?)
    }
}

/// Adds this machine's place to the cluster's ranges, if it is one of several. `peer` is a server that it must reach.
pub fn place(options: &Options, ranges: Ranges, peer: Option<Ipv4Addr>) -> Result<Ranges> {
    let (flags, has_foreign_pods) = (&options.machines, super::machine::has_foreign_pods(options));
    if !flags.host_network && flags.node_ip.is_none() && !has_foreign_pods {
        return Ok(ranges);
    }
    ensure!(!options.has_local_node() || coracle_runtime::owns_network(), NEEDS_ROOT);
    Ok(ranges.among_machines(Underlay::find(flags.node_ip, peer)?, has_foreign_pods))
}

/// The network's loops of which a cluster needs one each.
pub fn jobs(options: &Options, ranges: Ranges) -> Vec<Job> {
    if ranges.underlay().is_none() {
        return Vec::new();
    }
    let [ipam, rosters] = LOOPS;
    let mut jobs = vec![
        Job::new(ipam, "node-ranges", "cidrAllocator", move |context| coracle_network::assign_ranges(context, ranges)),
        Job::new(rosters, rosters, rosters, coracle_network::publish_rosters),
    ];
    let [balancer, dns] = [Feature::LoadBalancer, Feature::Dns].map(Feature::name);
    if !options.disables(balancer) {
        let assign = move |context| coracle_network::assign_addresses(context, ranges);
        jobs.push(Job::new("load-balancer-addresses", balancer, balancer, assign));
    }
    if !options.disables(dns) {
        jobs.push(Job::new("dns-service", dns, dns, move |context| coracle_network::keep_dns_service(context, ranges)));
    }
    jobs
}

/// Lets the API servers reach this machine's node.
pub fn serve_node(
    nodes: &Arc<Nodes>,
    name: &str,
    ranges: Ranges,
    authority: &str,
    credential: impl Fn() -> Result<Credential> + Send + Sync + 'static,
) -> Result<()> {
    let Some(Underlay { address, .. }) = ranges.underlay() else { return Ok(()) };
    let listen = || {
        let listener = std::net::TcpListener::bind((address, NODE_PORT))?;
        listener.set_nonblocking(true)?;
        tokio::net::TcpListener::from_std(listener)
    };
    let listener =
        listen().with_context(|| format!("listening on {address}:{NODE_PORT}, which one node per machine can"))?;
    tokio::spawn(nodes.clone().listen(name.into(), listener, node_server(authority, credential)?));
    Ok(())
}
