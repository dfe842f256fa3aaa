//! Asks the host's resolvers. The daemon is on the host's network, so one on loopback works too.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use super::PORT;
use crate::Protocol;

const RESOLV_CONF: &str = "/etc/resolv.conf";
/// As many as the C library tries.
const MOST_RESOLVERS: usize = 3;
/// Leaves time for a second resolver before a client gives up, after five seconds.
const PATIENCE: Duration = Duration::from_secs(2);

/// The first answer from any resolver but `own`, the cluster's. The file is read each time, as laptops change networks.
pub async fn ask(query: &[u8], protocol: Protocol, own: Ipv4Addr) -> Option<Vec<u8>> {
    let settings = std::fs::read(RESOLV_CONF).unwrap_or_default();
    for resolver in resolvers(&String::from_utf8_lossy(&settings)).into_iter().filter(|resolver| *resolver != own) {
        let resolver = SocketAddr::new(resolver, PORT);
        let exchange = async {
            if protocol == Protocol::Tcp { over_tcp(query, resolver).await } else { over_udp(query, resolver).await }
        };
        if let Ok(Ok(answer)) = timeout(PATIENCE, exchange).await {
            return Some(answer);
        }
    }
    None
}

fn resolvers(settings: &str) -> Vec<IpAddr> {
    let lines = settings.trim_start_matches('\u{feff}').lines();
    let listed = lines.filter_map(|line| line.strip_prefix("nameserver")?.split_whitespace().next()?.parse().ok());
    let listed: Vec<_> = listed.take(MOST_RESOLVERS).collect();
    if listed.is_empty() { vec![Ipv4Addr::LOCALHOST.into()] } else { listed }
}

async fn over_udp(query: &[u8], resolver: SocketAddr) -> io::Result<Vec<u8>> {
    let any: IpAddr = if resolver.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(resolver).await?;
    socket.send(query).await?;
    let mut answer = vec![0; u16::MAX.into()];
    loop {
        let len = socket.recv(&mut answer).await?;
        if answer[..len].first_chunk::<2>() == query.first_chunk() {
            return Ok(answer[..len].to_vec());
        }
    }
}

async fn over_tcp(query: &[u8], resolver: SocketAddr) -> io::Result<Vec<u8>> {
    let mut stream = TcpStream::connect(resolver).await?;
    write_framed(&mut stream, query).await?;
    read_framed(&mut stream).await
}

pub async fn read_framed(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut message = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut message).await?;
    Ok(message)
}

pub async fn write_framed(stream: &mut TcpStream, message: &[u8]) -> io::Result<()> {
    let len = u16::try_from(message.len()).map_err(io::Error::other)?;
    stream.write_all(&[&len.to_be_bytes(), message].concat()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_resolvers_as_people_save_them() {
        let found = |settings| resolvers(settings).iter().map(IpAddr::to_string).collect::<Vec<_>>();
        let settings =
            "\u{feff}nameserver 127.0.0.53\r\n# nameserver 10.0.0.1\r\nsearch lan\r\nnameserver\t::1 # local\r\n";
        assert_eq!(found(settings), ["127.0.0.53", "::1"]);
        assert_eq!(found("nameserver junk\n"), ["127.0.0.1"]);
    }
}
