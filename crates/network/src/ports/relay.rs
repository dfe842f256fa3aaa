//! Carries a port of the host into the cluster. Unlike a NAT rule this works from loopback, and claims the port.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use ipnet::Ipv4Net;
use socket2::SockRef;
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use super::datagram::{Datagrams, Flow, LONGEST_DATAGRAM};
use super::listening::MOST_CONNECTIONS;
use super::{Listening, Origin, Ports};
use crate::frontend::Frontend;
use crate::{Error, Protocol};

const BUFFER_LEN: usize = 16 * 1024;
/// As long as the kernel remembers a UDP flow that has had no answer.
const FLOW_IDLE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub struct Relay {
    pub to: SocketAddrV4,
    /// The only clients that it serves. One on loopback counts as the node.
    pub sources: Option<Vec<Ipv4Net>>,
}

impl Ports {
    pub fn relay(self: &Arc<Self>, frontend: Frontend, relay: Relay) -> Result<Listening, Error> {
        self.on_host(frontend, |socket| {
            let (ports, relay) = (self.clone(), relay.clone());
            if frontend.protocol == Protocol::Udp {
                return Ok(Listening::spawn(ports.relay_datagrams(Datagrams::new(socket)?, relay)));
            }
            Listening::accept(socket, move |mut stream, client, permit| {
                let (ports, to, origin) = (ports.clone(), relay.to, ports.admit(&relay, client));
                async move {
                    let _permit = permit;
                    if ports.relay_stream(&mut stream, origin, to).await.is_err() {
                        // A reset, so that the client does not take a failure for the end of the data.
                        let _ = SockRef::from(&stream).set_linger(Some(Duration::ZERO));
                    }
                }
            })
        })
    }

    fn admit(&self, relay: &Relay, client: Ipv4Addr) -> io::Result<Origin> {
        let seen_as = if client.is_loopback() { self.ranges.internal_ip() } else { client };
        let is_listed = relay.sources.as_ref().is_none_or(|ranges| ranges.iter().any(|range| range.contains(&seen_as)));
        // What comes from the gateway was relayed already, and would go round for ever.
        if is_listed && client != self.ranges.gateway() {
            Ok(Origin::Client(client))
        } else {
            Err(io::ErrorKind::ConnectionRefused.into())
        }
    }

    async fn relay_stream(&self, client: &mut TcpStream, from: io::Result<Origin>, to: SocketAddrV4) -> io::Result<()> {
        let mut backend = self.connect_tcp(from?, to).await?;
        tokio::io::copy_bidirectional_with_sizes(client, &mut backend, BUFFER_LEN, BUFFER_LEN).await.map(drop)
    }

    /// A datagram that cannot be passed on at once is dropped, as a router would.
    async fn relay_datagrams(self: Arc<Self>, listener: Datagrams, relay: Relay) {
        let mut flows: HashMap<Flow, Arc<UdpSocket>> = HashMap::new();
        let mut answering = FuturesUnordered::new();
        let mut buffer = vec![0; LONGEST_DATAGRAM];
        loop {
            let received = tokio::select! {
                received = listener.receive(&mut buffer) => received,
                Some(idle) = answering.next() => {
                    flows.remove(&idle);
                    continue;
                }
            };
            let Ok((len, flow)) = received else { continue };
            if !flows.contains_key(&flow)
                && flows.len() < MOST_CONNECTIONS
                && let Ok(from) = self.admit(&relay, *flow.client.ip())
                && let Ok(backend) = self.connect_udp(from, relay.to).map(Arc::new)
            {
                flows.insert(flow, backend.clone());
                answering.push(pass_answers(backend, &listener, flow));
            }
            if let Some(backend) = flows.get(&flow) {
                let _ = SockRef::from(&**backend).send(&buffer[..len]);
            }
        }
    }
}

async fn pass_answers(backend: Arc<UdpSocket>, listener: &Datagrams, flow: Flow) -> Flow {
    while let Ok(Ok(())) = timeout(FLOW_IDLE, backend.readable()).await {
        let mut answer = Vec::with_capacity(LONGEST_DATAGRAM);
        if backend.try_recv_buf(&mut answer).is_ok() {
            let _ = listener.answer(flow, &answer);
        }
    }
    flow
}
