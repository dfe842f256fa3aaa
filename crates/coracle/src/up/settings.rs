//! What a cluster remembers from one start to the next.

use std::fmt::Display;
use std::net::TcpListener;
use std::path::Path;

use anyhow::{Result, ensure};
use coracle_model::names::is_dns_subdomain;
use coracle_network::Ranges;
use coracle_store::Etcd;
use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

use super::{Options, machines, vacancy};
use crate::folder::{Folder, read_json, write_private};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub port: u16,
    pub node_name: String,
    pub pod_cidr: Ipv4Net,
    pub service_cidr: Ipv4Net,
}

impl Settings {
    pub fn stored(folder: &Folder) -> Result<Option<Self>> {
        Self::read(&folder.settings())
    }

    pub fn read(path: &Path) -> Result<Option<Self>> {
        read_json(path)
    }

    /// The flags, over what was stored, over what is free.
    pub fn choose(folder: &Folder, options: &Options, stored: Option<&Self>) -> Result<Self> {
        let node_name = node_name(options, stored.map(|stored| stored.node_name.clone()))?;
        let range = |flag, given: Option<Ipv4Net>, stored| fixed(flag, given.map(|range| range.trunc()), stored);
        let pods = range("--pod-cidr", options.pod_cidr, stored.map(|stored| stored.pod_cidr))?;
        let services = range("--service-cidr", options.service_cidr, stored.map(|stored| stored.service_cidr))?;
        let (pod_cidr, service_cidr) = vacancy::ranges(folder, options, pods, services)?;
        let last_port = stored.map(|stored| stored.port);
        // Where any free port will do, the last one is best.
        let is_free = |port: &u16| TcpListener::bind((options.bind_address, *port)).is_ok();
        let port = last_port.filter(|port| options.port == Some(0) && is_free(port)).or(options.port).or(last_port);
        Ok(Self {
            port: port.unwrap_or_else(|| vacancy::port(options.bind_address)),
            node_name,
            pod_cidr,
            service_cidr,
        })
    }

    /// Enters the cluster in etcd, if the flags or the folder lead to one, and takes its ranges.
    pub fn share(&mut self, folder: &Folder, options: &Options) -> Result<Option<Etcd>> {
        crate::etcd::enter(folder, &options.etcd, (self.pod_cidr, self.service_cidr), |cluster| {
            fixed("--pod-cidr", options.pod_cidr.map(|range| range.trunc()), Some(cluster.pod_cidr))?;
            fixed("--service-cidr", options.service_cidr.map(|range| range.trunc()), Some(cluster.service_cidr))?;
            // Its node would take the whole pod range, which another server's has too.
            let ranges = machines::place(options, Ranges::new(cluster.pod_cidr, cluster.service_cidr)?, None)?;
            let is_apart = options.has_local_node() && ranges.underlay().is_none();
            ensure!(!is_apart || cluster.is_that_of(folder)?, "etcd holds a cluster: to join it, add --host-network");
            (self.pod_cidr, self.service_cidr) = (cluster.pod_cidr, cluster.service_cidr);
            Ok(())
        })
    }

    pub fn store(&self, folder: &Folder) -> Result<()> {
        write_private(&folder.settings(), &serde_json::to_vec_pretty(self)?)
    }
}

pub fn node_name(options: &Options, stored: Option<String>) -> Result<String> {
    let name = fixed("--node-name", options.node_name.clone(), stored)?.unwrap_or_else(host_name);
    ensure!(is_dns_subdomain(&name), "{name:?} cannot name a Node: pass a lowercase DNS name as --node-name");
    Ok(name)
}

/// A setting that stored objects depend on.
fn fixed<T: PartialEq + Display>(flag: &str, given: Option<T>, stored: Option<T>) -> Result<Option<T>> {
    if let (Some(given), Some(stored)) = (&given, &stored) {
        ensure!(
            given == stored,
            "this cluster was made with {flag} {stored}: drop the flag, or `coracle down --purge` first"
        );
    }
    Ok(given.or(stored))
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().to_lowercase().replace('_', "-")
}
