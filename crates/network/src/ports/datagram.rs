//! A UDP socket on every address of the host, which answers from the address that each client asked.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::AsRawFd;

use socket2::{MaybeUninitSlice, MsgHdr, MsgHdrMut, SockAddr, SockRef, Socket};
use tokio::io::Interest;
use tokio::net::UdpSocket;

use crate::kernel::netlink::array;

pub const LONGEST_DATAGRAM: usize = 65_535;
/// The one control message in use: a `cmsghdr`, then an `in_pktinfo`, whose second field is the local address.
const CONTROL_LEN: usize = size_of::<libc::cmsghdr>() + size_of::<libc::in_pktinfo>();
const LOCAL_ADDRESS_AT: usize = size_of::<libc::cmsghdr>() + 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Flow {
    pub client: SocketAddrV4,
    local: Ipv4Addr,
}

pub struct Datagrams(UdpSocket);

impl Datagrams {
    pub fn new(socket: Socket) -> io::Result<Self> {
        switch_on(&socket, libc::IP_PKTINFO)?;
        Ok(Self(UdpSocket::from_std(socket.into())?))
    }

    pub async fn receive(&self, buffer: &mut [u8]) -> io::Result<(usize, Flow)> {
        let mut client = SockAddr::from(SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0));
        let mut control = [0; CONTROL_LEN];
        let receive = || {
            let mut buffers = [MaybeUninitSlice::new(as_uninit(buffer))];
            let header = MsgHdrMut::new().with_addr(&mut client).with_buffers(&mut buffers);
            SockRef::from(&self.0).recvmsg(&mut header.with_control(as_uninit(&mut control)), 0)
        };
        let len = self.0.async_io(Interest::READABLE, receive).await?;
        let ends = client.as_socket_ipv4().zip(array::<4>(&control, LOCAL_ADDRESS_AT));
        let (client, local) = ends.ok_or(io::ErrorKind::InvalidData)?;
        Ok((len, Flow { client, local: local.into() }))
    }

    pub fn answer(&self, flow: Flow, datagram: &[u8]) -> io::Result<usize> {
        let kind = [libc::IPPROTO_IP, libc::IP_PKTINFO].map(i32::to_ne_bytes);
        let info = [[0; 4], flow.local.octets(), [0; 4]];
        let control = [&CONTROL_LEN.to_ne_bytes(), kind.as_flattened(), info.as_flattened()].concat();
        let (client, buffers) = (flow.client.into(), [IoSlice::new(datagram)]);
        let header = MsgHdr::new().with_addr(&client).with_buffers(&buffers).with_control(&control);
        SockRef::from(&self.0).sendmsg(&header, 0)
    }
}

fn as_uninit(bytes: &mut [u8]) -> &mut [MaybeUninit<u8>] {
    // SAFETY: the two have one layout, and the only writer is the kernel, which writes no uninitialised byte.
    unsafe { std::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len()) }
}

/// Turns on an IP option that `socket2` has no method for.
pub fn switch_on(socket: &Socket, option: i32) -> io::Result<()> {
    let on = 1_i32;
    // SAFETY: the pointer and the length describe `on`, which outlives the call.
    let result = unsafe { libc::setsockopt(socket.as_raw_fd(), libc::IPPROTO_IP, option, (&raw const on).cast(), 4) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
