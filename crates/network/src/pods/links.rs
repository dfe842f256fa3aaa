//! The veth pair of each pod. Its name holds the pod's address and its alias the pod's uid, so the kernel is the
//! only record that a later run needs.

use std::io;
use std::net::Ipv4Addr;
use std::path::Path;

use ipnet::Ipv4Net;

use crate::Ranges;
use crate::kernel::netlink::{Family, Request, Socket, Sockets};
use crate::kernel::nft::Transaction;
use crate::kernel::route::{End, LOOPBACK, Route};
use crate::kernel::{Namespace, if_present};
use crate::router::{self, HAIRPINS};

pub const LINK_PREFIX: &str = "pod";
/// Choosing the indexes saves asking for them. This is above any link that a new namespace comes with.
const FIRST_INDEX: u32 = 100;
/// The group of the links that wait to be deleted.
const CUT_OFF: u32 = 1;

pub struct Links {
    ranges: Ranges,
    sockets: Sockets,
}

impl Links {
    pub fn new(ranges: Ranges, sockets: Sockets) -> Self {
        Self { ranges, sockets }
    }

    /// The address and uid of each link. The uid is empty if the link is half made or cut off.
    pub fn list(&mut self) -> io::Result<Vec<(Ipv4Addr, String)>> {
        let address = |name: &str| u32::from_str_radix(name.strip_prefix(LINK_PREFIX)?, 16).ok().map(Ipv4Addr::from);
        let links = self.sockets.route.links()?.into_iter();
        Ok(links.filter_map(|link| Some((address(&link.name)?, link.alias))).collect())
    }

    pub fn add(&mut self, address: Ipv4Addr, uid: &str, namespace: &Path) -> io::Result<()> {
        let (gateway, route) = (self.ranges.gateway(), self.route(address));
        let namespace = Namespace::open(namespace)?;
        let name = format!("{LINK_PREFIX}{:08x}", address.to_bits());
        let here = End { name: &name, index: route.link, address: gateway, mtu: self.ranges.mtu() };
        let peer = End { name: "eth0", index: FIRST_INDEX, address, mtu: here.mtu };
        self.sockets.route.send(Request::default().add_veth(&here, &peer, &namespace))?;

        let mut inside = Request::default();
        inside.set_up(LOOPBACK).set_up(peer.index).add_address(peer.index, address).add_neighbour(peer.index, gateway);
        inside.add_route(&Route { to: Ipv4Net::default(), link: peer.index, via: Some(gateway), source: None });
        namespace.enter(|| Socket::open(Family::Route))?.send(&inside)?;

        let mut hairpin = Transaction::new(router::TABLE);
        hairpin.add(&HAIRPINS, &[address.octets(); 2], &[]);
        hairpin.commit(&mut self.sockets.filter)?;
        let mut outside = Request::default();
        outside.get_link(route.link).add_neighbour(route.link, address).add_route(&route).label(route.link, uid, 0);
        self.sockets.route.send(&outside)
    }

    /// Stops the pod's traffic at once, and leaves the slow part to [`delete_cut_off`].
    pub fn cut_off(&mut self, address: Ipv4Addr) -> io::Result<()> {
        let route = self.route(address);
        if_present(self.sockets.route.send(Request::default().label(route.link, "", CUT_OFF).delete_route(&route)))?;
        let mut hairpin = Transaction::new(router::TABLE);
        hairpin.remove(&HAIRPINS, &[address.octets(); 2]);
        if_present(hairpin.commit(&mut self.sockets.filter)).map(drop)
    }

    fn route(&self, address: Ipv4Addr) -> Route {
        let link = FIRST_INDEX + (address & self.ranges.pods().hostmask()).to_bits();
        Route { to: address.into(), link, via: None, source: Some(self.ranges.gateway()) }
    }
}

/// Takes some tens of milliseconds, however many links there are.
pub fn delete_cut_off(socket: &mut Socket) -> io::Result<()> {
    if_present(socket.send(Request::default().delete_group(CUT_OFF))).map(drop)
}
