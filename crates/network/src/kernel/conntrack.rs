//! Forgetting tracked flows, as `linux/netfilter/nfnetlink_conntrack.h` lays it out.

use std::io;
use std::net::SocketAddrV4;

use super::if_present;
use super::netlink::{Attributes, DUMP, Request, Socket};

const GET: u16 = 0x101;
const DELETE: u16 = 0x102;
const HEADER: [u8; 4] = [libc::AF_INET as u8, 0, 0, 0];
const TUPLE_ORIGINAL: u16 = 1;
const TUPLE_REPLY: u16 = 2;
const TUPLE_IP: u16 = 1;
const TUPLE_PROTOCOL: u16 = 2;
const PROTOCOL_NUMBER: u16 = 1;
/// The attributes that hold the address and the port of each end.
const SOURCE: (u16, u16) = (1, 2);
const DESTINATION: (u16, u16) = (2, 3);

/// Forgets each UDP flow for which `is_stale(sent_to, answered_by)` holds, so that its next packet is routed afresh.
pub fn forget_udp(socket: &mut Socket, is_stale: impl Fn(SocketAddrV4, SocketAddrV4) -> bool) -> io::Result<()> {
    let stale = socket.list(Request::default().message(GET, DUMP, &HEADER, |_| ()), |flow| {
        let flow = Attributes::after(HEADER.len(), flow);
        let (original, reply) = (flow.nested(TUPLE_ORIGINAL)?, flow.nested(TUPLE_REPLY)?);
        let is_udp = original.nested(TUPLE_PROTOCOL)?.array(PROTOCOL_NUMBER)? == [libc::IPPROTO_UDP as u8];
        (is_udp && is_stale(end(original, DESTINATION)?, end(reply, SOURCE)?)).then(|| original.0.to_vec())
    })?;
    for tuple in stale {
        if_present(socket.send(Request::default().message(DELETE, 0, &HEADER, |flow| {
            flow.nested(TUPLE_ORIGINAL, |original| original.raw(&tuple));
        })))?;
    }
    Ok(())
}

fn end(tuple: Attributes, (address, port): (u16, u16)) -> Option<SocketAddrV4> {
    let address = tuple.nested(TUPLE_IP)?.array::<4>(address)?;
    Some(SocketAddrV4::new(address.into(), u16::from_be_bytes(tuple.nested(TUPLE_PROTOCOL)?.array(port)?)))
}
