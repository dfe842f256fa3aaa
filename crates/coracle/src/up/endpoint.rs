//! Where the API listens, and the names on its certificate.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};

use anyhow::{Context, Result, anyhow};
use coracle_network::{CLUSTER_DOMAIN, Ranges};

use super::Options;
use super::settings::Settings;

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!(
                "port {} is in use on {}: stop what listens there, or choose another with --port",
                address.port(),
                address.ip()
            )
        }
        _ => anyhow!(error).context(format!("listening on {address} (see --bind-address and --port)")),
    })?;
    listener.set_nonblocking(true).context("setting up the listener")?;
    Ok(listener)
}

/// The address by which this machine reaches a listener.
pub fn local(listening: SocketAddr) -> SocketAddr {
    if listening.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, listening.port()).into() } else { listening }
}

pub fn certificate_names(options: &Options, settings: &Settings, ranges: &Ranges) -> Vec<String> {
    let service = ["localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc"].map(String::from);
    let addresses = [Ipv4Addr::LOCALHOST, ranges.internal_ip(), ranges.api_service()].map(IpAddr::from);
    let bound = Some(options.bind_address).filter(|address| !address.is_unspecified() && !addresses.contains(address));
    let names =
        service.into_iter().chain([format!("kubernetes.default.svc.{CLUSTER_DOMAIN}"), settings.node_name.clone()]);
    names
        .chain(addresses.into_iter().chain(bound).map(|address| address.to_string()))
        .chain(options.tls_san.clone())
        .collect()
}
