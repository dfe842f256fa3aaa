//! Finds a port and ranges for a new cluster, so that several share a machine with no flags.

use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use anyhow::Result;
use coracle_network::{DEFAULT_POD_RANGE, DEFAULT_SERVICE_RANGE, Ranges};
use ipnet::Ipv4Net;

use super::Options;
use super::settings::Settings;
use crate::folder::{Folder, SETTINGS, named_clusters};

pub const FIRST_PORT: u16 = 6443;
const CANDIDATES: u8 = 64;

/// What this user's other clusters will ask for again, also those that are stopped.
fn remembered() -> Vec<Settings> {
    named_clusters().iter().filter_map(|path| Settings::read(&path.join(SETTINGS)).ok()?).collect()
}

/// Keeps a cluster that starts at the same moment from choosing the same. An abstract socket's name belongs to the
/// network namespace, as ports and routes do, and is free again when the process ends.
fn claim(what: impl std::fmt::Display) -> bool {
    let name = SocketAddr::from_abstract_name(format!("coracle/{what}"));
    name.and_then(|name| UnixDatagram::bind_addr(&name)).map(std::mem::forget).is_ok()
}

/// 0, which lets the kernel choose, if none of the first few is free.
pub fn port(address: IpAddr) -> u16 {
    let others = remembered();
    let is_free = |port: &u16| {
        others.iter().all(|other| other.port != *port) && claim(port) && TcpListener::bind((address, *port)).is_ok()
    };
    (FIRST_PORT..).take(CANDIDATES.into()).find(is_free).unwrap_or_default()
}

/// Fills in the ranges of pods and Services that are not given. If none is free, the set-up names the collision.
pub fn ranges(
    folder: &Folder,
    options: &Options,
    pods: Option<Ipv4Net>,
    services: Option<Ipv4Net>,
) -> Result<(Ipv4Net, Ipv4Net)> {
    let is_open = options.has_local_node() && (pods.is_none() || services.is_none());
    if is_open {
        let taken: Vec<_> = remembered().iter().flat_map(|other| [other.pod_cidr, other.service_cidr]).collect();
        let is_free = |range: Ipv4Net| taken.iter().all(|other| !other.contains(&range) && !range.contains(other));
        for (next_pods, next_services) in candidates() {
            let Ok(ranges) = Ranges::new(pods.unwrap_or(next_pods), services.unwrap_or(next_services)) else {
                continue;
            };
            let will_do = |given: Option<Ipv4Net>, next| given.is_some() || (is_free(next) && claim(next));
            if coracle_network::can_route(&folder.cluster_name(), &ranges)?
                && will_do(pods, next_pods)
                && will_do(services, next_services)
            {
                return Ok((ranges.pods(), ranges.services()));
            }
        }
    }
    Ok((pods.unwrap_or(DEFAULT_POD_RANGE), services.unwrap_or(DEFAULT_SERVICE_RANGE)))
}

/// The defaults and their neighbours, then a few for machines whose network has all of 10.0.0.0/8.
fn candidates() -> impl Iterator<Item = (Ipv4Net, Ipv4Net)> {
    let range = |first, second| Ipv4Net::new_assert(Ipv4Addr::new(first, second, 0, 0), 16);
    let [pods, services] = [DEFAULT_POD_RANGE, DEFAULT_SERVICE_RANGE].map(|range| range.addr().octets()[1]);
    let near = (0..CANDIDATES).map(move |step| (range(10, pods - step), range(10, services + step)));
    near.chain((0..4).map(move |step| (range(172, 31 - step), range(172, 24 + step))))
}
