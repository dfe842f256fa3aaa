//! The veth pair between the host and the cluster's namespace, and the host's routes over it.

use std::io;

use crate::error::Doing;
use crate::kernel::netlink::{Request, Socket};
use crate::kernel::route::{End, Route};
use crate::kernel::{Namespace, as_unsupported, if_present, set_sysctl};
use crate::ranges::overlap;
use crate::router::UPLINK;
use crate::{Config, Error, Ranges};

/// Starts the name of every cluster's link.
pub const LINK_PREFIX: &str = "cor-";
const LONGEST_NAME: usize = 15;
/// A route wider than this is a default route, or one of the halves in which a VPN gives it.
const WIDEST_ROUTE: u8 = 8;

/// A long name is cut, and ends in a hash of the whole.
pub fn name(cluster: &str) -> String {
    let name = format!("{LINK_PREFIX}{cluster}");
    if name.len() <= LONGEST_NAME {
        return name;
    }
    let hash = cluster.bytes().fold(0_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{}{:06x}", &name[..name.floor_char_boundary(LONGEST_NAME - 6)], (hash ^ hash >> 24) & 0xff_ffff)
}

fn alias(config: &Config) -> String {
    let ranges = &config.ranges;
    let machine = ranges.underlay().map(|underlay| format!(", {} at {}", ranges.own(), underlay.address));
    format!(
        "coracle {}, pods {}, Services {}{}",
        config.name,
        ranges.pods(),
        ranges.services(),
        machine.unwrap_or_default()
    )
}

pub fn check_routes(ranges: &Ranges, own_link: &str, host: &mut Socket) -> Result<(), Error> {
    for (route, index) in host.routes().doing("list the host's routes")? {
        // A plug-in may route the whole pod range, and ours is then the more specific route.
        let is_plug_ins = ranges.has_foreign_pods() && route == ranges.pods();
        let mut described =
            ranges.described().into_iter().filter(|_| route.prefix_len() >= WIDEST_ROUTE && !is_plug_ins);
        let Some((what, flag, range)) = described.find(|(_, _, range)| overlap(*range, route)) else { continue };
        let link = host.links().doing("list the host's links")?.into_iter().find(|link| link.index == index);
        let link = link.map_or("several links".into(), |link| link.name);
        if link != own_link {
            return Err(Error::Collision { what, flag, range, route, link });
        }
    }
    Ok(())
}

/// Whether an earlier run linked this very namespace. What is left of any other attempt is removed.
pub fn exists(config: &Config, name: &str, host: &mut Socket, inside: &mut Socket) -> Result<bool, Error> {
    match inside.link(UPLINK).doing("look for the cluster's link")?.map(|link| link.alias) {
        Some(found) if found == alias(config) => return Ok(true),
        Some(found) if !found.is_empty() => return Err(Error::RangesChanged(found)),
        _ => {}
    }
    if_present(host.send(Request::default().delete_link(name))).doing(format!("delete the old link {name}"))?;
    Ok(false)
}

pub fn make(config: &Config, name: &str, namespace: &Namespace, host: &mut Socket) -> Result<(), Error> {
    let here = End { name, index: 0, address: config.ranges.node(), mtu: config.ranges.mtu() };
    let peer = End { name: UPLINK, index: 0, address: config.ranges.gateway(), mtu: here.mtu };
    let made = host.send(Request::default().add_veth(&here, &peer, namespace));
    made.map_err(as_unsupported).doing(format!("make the link {name}"))
}

/// Returns the index of the host's end.
pub fn route(config: &Config, name: &str, host: &mut Socket, inside: &mut Socket) -> io::Result<u32> {
    let ranges = &config.ranges;
    let (link, peer) = (host.index_of(name)?, inside.index_of(UPLINK)?);
    inside.send(Request::default().set_up(peer).label(peer, &alias(config), 0))?;
    let mut request = Request::default();
    request.set_up(link).label(link, &alias(config), 0);
    request.add_address(link, ranges.node()).add_neighbour(link, ranges.gateway());
    for to in [ranges.routed_pods(), ranges.services()] {
        request.add_route(&Route { to, link, via: Some(ranges.gateway()), source: Some(ranges.node()) });
    }
    host.send(request.get_link(link))?;
    set_sysctl(&format!("ipv4/conf/{name}/forwarding"), "1")?;
    Ok(link)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_fit_and_stay_apart() {
        assert_eq!(name("default"), "cor-default");
        let (a, b) = (name("integration-tests-1"), name("integration-tests-2"));
        assert!(a.starts_with("cor-integ") && a.len() == LONGEST_NAME && a != b, "{a} {b}");
    }
}
