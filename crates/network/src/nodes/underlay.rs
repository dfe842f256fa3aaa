//! The network between the machines, as this one sees it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, UdpSocket};

use ipnet::Ipv4Net;

use crate::Error;
use crate::error::Doing;
use crate::kernel::netlink::{Family, Socket};

/// Reserved for documentation, so only a default route leads there.
const FAR_AWAY: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Underlay {
    /// Where other machines reach this one.
    pub address: Ipv4Addr,
    pub(crate) mtu: u32,
}

impl Underlay {
    /// With no address `given`, it takes the one that leads to `peer`, or else that of the default route.
    pub fn find(given: Option<Ipv4Addr>, peer: Option<Ipv4Addr>) -> Result<Self, Error> {
        let toward = peer.filter(|peer| !peer.is_loopback()).unwrap_or(FAR_AWAY);
        let address = given.or_else(|| source_toward(toward)).ok_or(Error::NoAddress)?;
        let mtu = mtu_at(address).doing("list the host's links")?.filter(|_| !address.is_loopback());
        Ok(Self { address, mtu: mtu.ok_or(Error::ForeignAddress(address))? })
    }
}

/// Connecting a UDP socket sends nothing.
fn source_toward(peer: Ipv4Addr) -> Option<Ipv4Addr> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
    match socket.connect((peer, 9)).and_then(|()| socket.local_addr()).ok()?.ip() {
        IpAddr::V4(address) => Some(address),
        IpAddr::V6(_) => None,
    }
}

fn mtu_at(address: Ipv4Addr) -> io::Result<Option<u32>> {
    let mut socket = Socket::open(Family::Route)?;
    let own = socket.routes()?.into_iter().find(|(to, _)| *to == Ipv4Net::from(address));
    Ok(socket.links()?.into_iter().find(|link| own.is_some_and(|(_, index)| index == link.index)).map(|link| link.mtu))
}
