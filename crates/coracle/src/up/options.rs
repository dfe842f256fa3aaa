//! The flags of `coracle up`.

use std::net::{IpAddr, Ipv4Addr};

use clap::Parser;
use clap::builder::PossibleValuesParser;
use ipnet::Ipv4Net;

use crate::folder::Location;

const CONTROLLERS: &str = "controllers";
const NODE: &str = "node";
/// Upstream's controller manager has nothing in its place.
const OWN_CONTROLLER: &str = "local-storage";

#[derive(Parser)]
#[group(id = "up")]
pub struct Options {
    #[command(flatten)]
    pub location: Location,
    #[command(flatten)]
    pub start: super::Start,
    /// The API's port; 0 picks any free one. Later starts remember it [default: the first free one from 6443]
    #[arg(long)]
    pub port: Option<u16>,
    /// Where the API listens, besides the pod network
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    pub bind_address: IpAddr,
    /// More names and addresses for the API's certificate
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub tls_san: Vec<String>,
    /// Serve the API alone, with no loops and no node. Needs no root
    #[arg(long)]
    pub api_only: bool,
    /// Run no pods on this machine. Needs no root
    #[arg(long)]
    pub no_local_node: bool,
    /// The name of this machine's Node, fixed at the first start [default: the host name]
    #[arg(long, value_name = "NAME")]
    pub node_name: Option<String>,
    /// The pods' addresses, fixed at the first start [default: 10.244.0.0/16, or the next free range]
    #[arg(long, value_name = "RANGE")]
    pub pod_cidr: Option<Ipv4Net>,
    /// The Services' addresses, fixed at the first start [default: 10.96.0.0/16, or the next free range]
    #[arg(long, value_name = "RANGE", alias = "service-cluster-ip-range")]
    pub service_cidr: Option<Ipv4Net>,
    /// Let other machines reach node ports, host ports, load balancers and Ingress
    #[arg(long)]
    pub expose: bool,
    /// Loops not to run. `controllers` is all that kube-controller-manager has, and `node` is --no-local-node
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = PossibleValuesParser::new([CONTROLLERS, NODE].into_iter().chain(super::loops::names())))]
    pub disable: Vec<String>,
    #[command(flatten, next_help_heading = "Several servers")]
    pub etcd: crate::etcd::Flags,
    #[command(flatten)]
    pub machines: super::machines::Flags,
    #[command(flatten, next_help_heading = "Node")]
    pub node: coracle_node::Flags,
    #[command(flatten)]
    pub registries: crate::image::Registries,
    #[command(flatten)]
    pub api: coracle_api::Options,
    #[command(flatten, next_help_heading = "Authentication and authorization")]
    pub auth: coracle_auth::Options,
    #[command(flatten)]
    pub history: coracle_history::Options,
    #[command(flatten, next_help_heading = "Controllers")]
    pub controllers: coracle_controllers::Options,
}

impl Options {
    pub fn has_local_node(&self) -> bool {
        !self.api_only && !self.no_local_node && !self.disables(NODE)
    }

    pub fn disables_controllers(&self) -> bool {
        self.disables(CONTROLLERS)
    }

    pub fn disables(&self, name: &str) -> bool {
        let is_controller = name != OWN_CONTROLLER && coracle_controllers::LOOPS.iter().any(|row| row.name == name);
        self.disable.iter().any(|disabled| disabled == name || (disabled == CONTROLLERS && is_controller))
    }
}
