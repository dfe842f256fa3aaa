//! Links, addresses, routes and neighbours, as `linux/rtnetlink.h` and `linux/if_link.h` lay them out.

use std::io;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use libc::{IFLA_ADDRESS, IFLA_GROUP, IFLA_IFALIAS, IFLA_IFNAME, RTA_DST, RTA_GATEWAY, RTA_OIF, RTA_PREFSRC};

use super::netlink::{Attributes, CREATE, DUMP, EXCLUSIVE, REPLACE, Request, Socket, array};
use super::{Namespace, if_present};

pub const LOOPBACK: u32 = 1;
const INET: u8 = libc::AF_INET as u8;
const VETH_INFO_PEER: u16 = 1;
const VXLAN_ID: u16 = 1;
const VXLAN_LOCAL: u16 = 4;
const VXLAN_LEARNING: u16 = 7;
const VXLAN_PORT: u16 = 15;
const RTNH_F_ONLINK: u32 = 4;
const LINK_HEADER_LEN: usize = 16;
const ROUTE_HEADER_LEN: usize = 12;

pub struct Link {
    pub index: u32,
    pub name: String,
    pub alias: String,
    pub mtu: u32,
}

/// One end of a veth pair. With index 0 the kernel picks one.
pub struct End<'a> {
    pub name: &'a str,
    pub index: u32,
    /// The address that its MAC address is made from.
    pub address: Ipv4Addr,
    pub mtu: u32,
}

pub struct Vxlan<'a> {
    pub end: End<'a>,
    pub id: u32,
    /// The source of the outer packets.
    pub local: Ipv4Addr,
    pub port: u16,
}

pub struct Route {
    pub to: Ipv4Net,
    pub link: u32,
    /// Taken to be on the link, whatever its address.
    pub via: Option<Ipv4Addr>,
    pub source: Option<Ipv4Addr>,
}

/// MAC addresses follow from IP addresses, so neighbours need no ARP and are never stale.
fn mac(address: Ipv4Addr) -> [u8; 6] {
    let [a, b, c, d] = address.octets();
    [0x02, 0xc0, a, b, c, d]
}

fn link_header(index: u32, up: bool) -> Vec<u8> {
    let flags = if up { libc::IFF_UP as u32 } else { 0 };
    [0, index, flags, flags].map(u32::to_ne_bytes).concat()
}

fn neighbour_header(family: u8, link: u32, flags: u8) -> Vec<u8> {
    [&[family, 0, 0, 0][..], &link.to_ne_bytes(), &libc::NUD_PERMANENT.to_ne_bytes(), &[flags, 0]].concat()
}

impl Request {
    /// Makes `here` up, and `peer` down. Making the peer inside its namespace is ten times faster than moving it there.
    pub fn add_veth(&mut self, here: &End, peer: &End, peer_namespace: &Namespace) -> &mut Self {
        self.message(libc::RTM_NEWLINK, CREATE | EXCLUSIVE, &link_header(here.index, true), |link| {
            link.end(here).nested(libc::IFLA_LINKINFO, |info| {
                info.text(libc::IFLA_INFO_KIND, "veth").nested(libc::IFLA_INFO_DATA, |data| {
                    data.nested(VETH_INFO_PEER, |link| {
                        link.raw(&link_header(peer.index, false)).end(peer);
                        link.u32(libc::IFLA_NET_NS_FD, peer_namespace.descriptor())
                    })
                })
            });
        })
    }

    /// Makes the link in `namespace`. Its UDP socket stays in the namespace where this request is sent.
    pub fn add_vxlan(&mut self, vxlan: &Vxlan, namespace: &Namespace) -> &mut Self {
        self.message(libc::RTM_NEWLINK, CREATE | EXCLUSIVE, &link_header(0, false), |link| {
            link.end(&vxlan.end).u32(libc::IFLA_NET_NS_FD, namespace.descriptor()).nested(
                libc::IFLA_LINKINFO,
                |info| {
                    info.text(libc::IFLA_INFO_KIND, "vxlan").nested(libc::IFLA_INFO_DATA, |data| {
                        data.u32(VXLAN_ID, vxlan.id).bytes(VXLAN_LOCAL, &vxlan.local.octets());
                        data.bytes(VXLAN_LEARNING, &[0]).bytes(VXLAN_PORT, &vxlan.port.to_be_bytes())
                    })
                },
            );
        })
    }

    /// Tells a VXLAN link which machine has `address`.
    pub fn add_far_end(&mut self, link: u32, address: Ipv4Addr, machine: Ipv4Addr) -> &mut Self {
        let header = neighbour_header(libc::AF_BRIDGE as u8, link, libc::NTF_SELF);
        self.message(libc::RTM_NEWNEIGH, CREATE | REPLACE, &header, |entry| {
            entry.bytes(libc::NDA_DST, &machine.octets()).bytes(libc::NDA_LLADDR, &mac(address));
        })
    }

    fn end(&mut self, end: &End) -> &mut Self {
        self.text(IFLA_IFNAME, end.name).bytes(IFLA_ADDRESS, &mac(end.address)).u32(libc::IFLA_MTU, end.mtu);
        // By default there is a queue for each CPU, and each takes time to make.
        self.u32(libc::IFLA_NUM_TX_QUEUES, 1).u32(libc::IFLA_NUM_RX_QUEUES, 1)
    }

    pub fn set_up(&mut self, link: u32) -> &mut Self {
        self.message(libc::RTM_SETLINK, 0, &link_header(link, true), |_| ())
    }

    pub fn label(&mut self, link: u32, alias: &str, group: u32) -> &mut Self {
        self.message(libc::RTM_SETLINK, 0, &link_header(link, false), |link| {
            link.bytes(IFLA_IFALIAS, alias.as_bytes()).u32(IFLA_GROUP, group);
        })
    }

    /// Asking about a link also makes the kernel act on its new carrier now, so that the next packet passes.
    pub fn get_link(&mut self, link: u32) -> &mut Self {
        self.message(libc::RTM_GETLINK, 0, &link_header(link, false), |_| ())
    }

    pub fn delete_link(&mut self, name: &str) -> &mut Self {
        self.message(libc::RTM_DELLINK, 0, &link_header(0, false), |link| {
            link.text(IFLA_IFNAME, name);
        })
    }

    /// Deletes any number of links in the time that one takes.
    pub fn delete_group(&mut self, group: u32) -> &mut Self {
        self.message(libc::RTM_DELLINK, 0, &link_header(0, false), |link| {
            link.u32(IFLA_GROUP, group);
        })
    }

    pub fn add_address(&mut self, link: u32, address: Ipv4Addr) -> &mut Self {
        let header = [[INET, 32, 0, libc::RT_SCOPE_UNIVERSE], link.to_ne_bytes()].concat();
        self.message(libc::RTM_NEWADDR, CREATE | REPLACE, &header, |attributes| {
            attributes.bytes(libc::IFA_LOCAL, &address.octets());
        })
    }

    pub fn add_neighbour(&mut self, link: u32, address: Ipv4Addr) -> &mut Self {
        let header = neighbour_header(INET, link, 0);
        self.message(libc::RTM_NEWNEIGH, CREATE | REPLACE, &header, |neighbour| {
            neighbour.bytes(libc::NDA_DST, &address.octets()).bytes(libc::NDA_LLADDR, &mac(address));
        })
    }

    pub fn add_route(&mut self, route: &Route) -> &mut Self {
        self.route(libc::RTM_NEWROUTE, CREATE | REPLACE, route)
    }

    pub fn delete_route(&mut self, route: &Route) -> &mut Self {
        self.route(libc::RTM_DELROUTE, 0, route)
    }

    fn route(&mut self, kind: u16, flags: u16, route: &Route) -> &mut Self {
        let (scope, hop_flags) = match route.via {
            Some(_) => (libc::RT_SCOPE_UNIVERSE, RTNH_F_ONLINK),
            None => (libc::RT_SCOPE_LINK, 0),
        };
        let place = [libc::RT_TABLE_MAIN, libc::RTPROT_STATIC, scope, libc::RTN_UNICAST];
        let header = [[INET, route.to.prefix_len(), 0, 0], place, hop_flags.to_ne_bytes()].concat();
        self.message(kind, flags, &header, |attributes| {
            attributes.bytes(RTA_DST, &route.to.network().octets()).u32(RTA_OIF, route.link);
            for (kind, address) in [(RTA_GATEWAY, route.via), (RTA_PREFSRC, route.source)] {
                if let Some(address) = address {
                    attributes.bytes(kind, &address.octets());
                }
            }
        })
    }
}

impl Socket {
    pub fn links(&mut self) -> io::Result<Vec<Link>> {
        self.list(Request::default().message(libc::RTM_GETLINK, DUMP, &link_header(0, false), |_| ()), read_link)
    }

    pub fn link(&mut self, name: &str) -> io::Result<Option<Link>> {
        let mut request = Request::default();
        request.message(libc::RTM_GETLINK, 0, &link_header(0, false), |link| {
            link.text(IFLA_IFNAME, name);
        });
        Ok(if_present(self.list(&request, read_link))?.and_then(|mut links| links.pop()))
    }

    pub fn index_of(&mut self, name: &str) -> io::Result<u32> {
        Ok(self.link(name)?.ok_or_else(|| io::Error::other(format!("the link {name} is gone")))?.index)
    }

    /// The destination and link of each unicast or local IPv4 route, in every table.
    pub fn routes(&mut self) -> io::Result<Vec<(Ipv4Net, u32)>> {
        let header = [[INET, 0, 0, 0], [0; 4], [0; 4]].concat();
        self.list(Request::default().message(libc::RTM_GETROUTE, DUMP, &header, |_| ()), |route| {
            let [_, prefix_len, .., kind] = array::<8>(route, 0)?;
            let attributes = Attributes::after(ROUTE_HEADER_LEN, route);
            let to = Ipv4Net::new(attributes.array::<4>(RTA_DST)?.into(), prefix_len).ok()?;
            let link = attributes.array(RTA_OIF).map_or(0, u32::from_ne_bytes);
            matches!(kind, libc::RTN_UNICAST | libc::RTN_LOCAL).then_some((to, link))
        })
    }
}

fn read_link(message: &[u8]) -> Option<Link> {
    let attributes = Attributes::after(LINK_HEADER_LEN, message);
    Some(Link {
        index: u32::from_ne_bytes(array(message, 4)?),
        name: attributes.text(IFLA_IFNAME)?,
        alias: attributes.text(IFLA_IFALIAS).unwrap_or_default(),
        mtu: u32::from_ne_bytes(attributes.array(libc::IFLA_MTU)?),
    })
}
