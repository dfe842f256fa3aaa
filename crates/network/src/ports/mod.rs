//! The daemon's own sockets: listeners on the host, and listeners and connections in the cluster's namespace.

mod datagram;
mod listening;
mod relay;
mod right_of_way;

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use socket2::{Domain, SockFilter, Socket, TcpKeepalive, Type};
use tokio::net::{TcpSocket, TcpStream, UdpSocket};
use tokio::sync::Notify;

pub use listening::Listening;
pub use relay::Relay;
pub use right_of_way::{HTTP, HTTPS, RightOfWay};

use crate::error::Doing;
use crate::frontend::Frontend;
use crate::kernel::Namespace;
use crate::kernel::route::LOOPBACK;
use crate::stand_in::StandIn;
use crate::{Config, Error, Protocol, Ranges};

/// Finds the connections whose other end has vanished.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));

pub struct Ports {
    pub ranges: Ranges,
    pub namespace: Namespace,
    pub stand_in: Option<StandIn>,
    pub right_of_way: RightOfWay,
    /// Policies judge only new connections, so those that are kept for reuse must go when the rules change.
    pub policies_changed: Arc<Notify>,
    /// The host's end of the uplink, unless other machines may connect too.
    only_from: Option<u32>,
}

/// Who a connection into the cluster appears to come from.
#[derive(Clone, Copy)]
pub enum Origin {
    /// One of the router's addresses.
    Own(Ipv4Addr),
    Client(Ipv4Addr),
}

impl Ports {
    pub fn new(config: &Config, namespace: Namespace, stand_in: Option<StandIn>, host_link: u32) -> Self {
        let only_from = (!config.expose).then_some(host_link);
        Self {
            ranges: config.ranges,
            namespace,
            stand_in,
            right_of_way: RightOfWay::default(),
            policies_changed: Arc::default(),
            only_from,
        }
    }

    /// Binds a port of the host, and hands the socket to `serve`.
    pub fn on_host(
        &self,
        frontend: Frontend,
        serve: impl Fn(Socket) -> io::Result<Listening>,
    ) -> Result<Listening, Error> {
        let serve = |socket| serve(socket).doing(format!("listen on the host's {frontend}"));
        self.bind_on_host(frontend)?.into_iter().map(serve).collect::<Result<Vec<_>, _>>().map(Listening::together)
    }

    /// With a stand-in, pods find the port there, and the machine's own programs find it on the host, whose
    /// socket comes last.
    pub fn bind_on_host(&self, frontend: Frontend) -> Result<Vec<Socket>, Error> {
        let Some(stand_in) = &self.stand_in else { return Ok(vec![self.bind_here(frontend)?]) };
        let (address, mut sockets) = (*frontend.address.ip(), Vec::new());
        if address.is_unspecified() || stand_in.leads_to(address) {
            let socket = stand_in.namespace.enter(|| bound(new_socket(frontend.protocol)?, frontend));
            sockets.push(socket.doing(format!("listen on the node's {frontend}"))?);
        }
        if !stand_in.leads_to(address) {
            sockets.push(match self.bind_here(frontend) {
                Err(Error::System { cause, .. }) if cause.raw_os_error() == Some(libc::EACCES) => {
                    let shifted = StandIn::shifted(frontend);
                    self.bind_here(shifted)
                        .inspect(|_| tracing::info!("only root may open {frontend}: using {shifted}"))?
                }
                socket => socket?,
            });
        }
        Ok(sockets)
    }

    fn bind_here(&self, frontend: Frontend) -> Result<Socket, Error> {
        let bind = || {
            let socket = new_socket(frontend.protocol)?;
            match self.only_from {
                // No link of ours is on the host, and newer kernels keep filters to root.
                Some(_) if self.stand_in.is_some() => socket.bind_device(Some(b"lo"))?,
                Some(link) => socket.attach_filter(&arrived_on([LOOPBACK, link]))?,
                None => {}
            }
            bound(socket, frontend)
        };
        bind().doing(format!("listen on the host's {frontend}"))
    }

    pub fn in_cluster<T>(&self, frontend: Frontend, serve: impl FnOnce(Socket) -> io::Result<T>) -> Result<T, Error> {
        let socket = self.namespace.enter(|| new_socket(frontend.protocol));
        socket.and_then(|socket| serve(bound(socket, frontend)?)).doing(format!("listen on {frontend}"))
    }

    pub async fn connect_tcp(&self, from: Origin, to: SocketAddrV4) -> io::Result<TcpStream> {
        TcpSocket::from_std_stream(self.outgoing(Protocol::Tcp, from)?.into()).connect(to.into()).await
    }

    fn connect_udp(&self, from: Origin, to: SocketAddrV4) -> io::Result<UdpSocket> {
        let socket = self.outgoing(Protocol::Udp, from)?;
        socket.connect(&to.into())?;
        UdpSocket::from_std(socket.into())
    }

    fn outgoing(&self, protocol: Protocol, from: Origin) -> io::Result<Socket> {
        let socket = self.namespace.enter(|| new_socket(protocol))?;
        match from {
            Origin::Own(address) => {
                // Leaves the port to `connect`, which can use one port toward many destinations.
                datagram::switch_on(&socket, libc::IP_BIND_ADDRESS_NO_PORT)?;
                socket.bind(&SocketAddrV4::new(address, 0).into())?;
            }
            Origin::Client(address) if address.is_loopback() => {}
            // The router's rules make this the source.
            Origin::Client(address) => socket.set_mark(u32::from_ne_bytes(address.octets()))?,
        }
        Ok(socket)
    }
}

/// Accepted connections inherit these options from their listener.
fn new_socket(protocol: Protocol) -> io::Result<Socket> {
    match protocol {
        Protocol::Tcp => {
            let socket = Socket::new(Domain::IPV4, Type::STREAM.nonblocking(), None)?;
            socket.set_tcp_nodelay(true)?;
            socket.set_tcp_keepalive(&KEEPALIVE)?;
            Ok(socket)
        }
        Protocol::Udp => Socket::new(Domain::IPV4, Type::DGRAM.nonblocking(), None),
        Protocol::Sctp => Err(io::Error::other("only TCP and UDP are relayed")),
    }
}

fn bound(socket: Socket, frontend: Frontend) -> io::Result<Socket> {
    // For UDP this option would let two programs share the port.
    socket.set_reuse_address(frontend.protocol == Protocol::Tcp)?;
    socket.bind(&frontend.address.into())?;
    Ok(socket)
}

/// A socket filter for packets that came in on one of two links. All that the host sends itself comes on loopback.
fn arrived_on([first, second]: [u32; 2]) -> [SockFilter; 5] {
    let load = (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16;
    let jump_if_equal = (libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K) as u16;
    let keep_bytes = (libc::BPF_RET | libc::BPF_K) as u16;
    [
        SockFilter::new(load, 0, 0, (libc::SKF_AD_OFF + libc::SKF_AD_IFINDEX).cast_unsigned()),
        SockFilter::new(jump_if_equal, 2, 0, first),
        SockFilter::new(jump_if_equal, 1, 0, second),
        SockFilter::new(keep_bytes, 0, 0, 0),
        SockFilter::new(keep_bytes, 0, 0, u32::MAX),
    ]
}
