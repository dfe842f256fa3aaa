//! DNS messages, over UDP and TCP.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hickory_proto::op::{Edns, Message, MessageType, OpCode, Query, ResponseCode};
use hickory_proto::rr::{DNSClass, Name, RData, Record, RecordType};
use hickory_proto::serialize::binary::{BinEncodable, BinEncoder};
use tokio::net::{TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::zone::{Found, TTL, Zone, authority};
use super::{PORT, forward};
use crate::frontend::Frontend;
use crate::ports::{Listening, Ports};
use crate::{Error, Protocol, Ranges};

const LONGEST_UDP_MESSAGE: u16 = 4096;
/// Past this many questions waiting on the host's resolvers, more fail at once. The cluster's names are not held up.
const MOST_FORWARDED: usize = 512;
const MOST_ALIASES: usize = 8;
/// How many SRV records come with their target's address. Each costs a walk over the Service's endpoints.
const MOST_ADDITIONALS: usize = 64;
const TCP_IDLE: Duration = Duration::from_secs(10);

struct Server {
    zone: Zone,
    ranges: Ranges,
    forwarding: Semaphore,
}

pub fn listen(zone: Zone, ports: &Ports) -> Result<[Listening; 2], Error> {
    let server = Arc::new(Server { zone, ranges: ports.ranges, forwarding: Semaphore::new(MOST_FORWARDED) });
    let at = |protocol| Frontend::new(ports.ranges.gateway(), PORT, protocol);
    let socket = ports.in_cluster(at(Protocol::Udp), |socket| UdpSocket::from_std(socket.into()))?;
    let udp = Listening::spawn(server.clone().serve_udp(Arc::new(socket)));
    let serve_tcp = move |stream, client: std::net::Ipv4Addr, permit| {
        let server = server.clone();
        async move {
            let _permit = permit;
            server.serve_tcp(stream, client.into()).await
        }
    };
    Ok([udp, ports.in_cluster(at(Protocol::Tcp), |socket| Listening::accept(socket, serve_tcp))?])
}

impl Server {
    fn is_in_cluster(&self, client: IpAddr) -> bool {
        matches!(client, IpAddr::V4(client) if self.ranges.has_foreign_pods() || self.ranges.pods().contains(&client))
    }

    async fn serve_udp(self: Arc<Self>, socket: Arc<UdpSocket>) {
        let mut buffer = vec![0; LONGEST_UDP_MESSAGE.into()];
        loop {
            let received = socket.recv_from(&mut buffer).await.ok();
            let Some((len, client)) = received.filter(|(_, client)| self.is_in_cluster(client.ip())) else { continue };
            let (server, socket, query) = (self.clone(), socket.clone(), buffer[..len].to_vec());
            let mut reply = Box::pin(async move {
                let answer = coracle_client::catch_panic("dns-query", server.answer(&query, Protocol::Udp)).await;
                if let Some(answer) = answer.flatten() {
                    let _ = socket.try_send_to(&answer, client);
                }
            });
            // Only a question that waits for another server gets a task, which keeps their number bounded.
            if futures::poll!(&mut reply).is_pending() {
                tokio::spawn(reply);
            }
        }
    }

    async fn serve_tcp(&self, mut stream: TcpStream, client: IpAddr) -> io::Result<()> {
        while self.is_in_cluster(client) {
            let query = timeout(TCP_IDLE, forward::read_framed(&mut stream)).await??;
            let Some(answer) = self.answer(&query, Protocol::Tcp).await else { break };
            timeout(TCP_IDLE, forward::write_framed(&mut stream, &answer)).await??;
        }
        Ok(())
    }

    /// `None` for what is not a question.
    async fn answer(&self, bytes: &[u8], protocol: Protocol) -> Option<Vec<u8>> {
        let request = Message::from_vec(bytes).ok()?;
        if request.metadata.message_type != MessageType::Query {
            return None;
        }
        let mut response = Message::response(request.metadata.id, request.metadata.op_code);
        response.metadata.recursion_desired = request.metadata.recursion_desired;
        response.metadata.recursion_available = true;
        response.queries.extend(request.queries.first().cloned());
        response.edns = request.edns.as_ref().map(|_| edns());
        response.metadata.response_code = match &request.queries[..] {
            _ if request.metadata.op_code != OpCode::Query => ResponseCode::NotImp,
            [query] if query.query_class != DNSClass::IN => ResponseCode::Refused,
            [query] => match self.zone.look_up(&query.name) {
                Found::Elsewhere => match self.forward(bytes, protocol).await {
                    Some(answer) => return Some(answer),
                    None => ResponseCode::ServFail,
                },
                found => self.resolve(query, found, protocol, &mut response).await.unwrap_or(ResponseCode::ServFail),
            },
            _ => ResponseCode::FormErr,
        };
        let room = if protocol == Protocol::Tcp { u16::MAX } else { request.max_payload().min(LONGEST_UDP_MESSAGE) };
        encode(&response, room)
    }

    /// Answers for one of the cluster's names. It follows aliases, since a pod's resolver will not.
    async fn resolve(
        &self,
        query: &Query,
        mut found: Found,
        protocol: Protocol,
        response: &mut Message,
    ) -> Option<ResponseCode> {
        response.metadata.authoritative = true;
        let (mut name, kind) = (query.name.clone(), query.query_type);
        for _ in 0..MOST_ALIASES {
            let records = match found {
                Found::Records(records) => records,
                Found::NoSuchName => {
                    response.authorities.extend(authority());
                    return Some(ResponseCode::NXDomain);
                }
                Found::Elsewhere => {
                    // The alias is worth having even if its target cannot be looked up.
                    let Some(answer) = self.ask_elsewhere(name, kind, protocol).await else {
                        return Some(ResponseCode::NoError);
                    };
                    response.metadata.truncation = answer.metadata.truncation;
                    response.answers.extend(answer.answers);
                    return Some(ResponseCode::NoError);
                }
            };
            if let [RData::CNAME(alias)] = &records[..]
                && kind != RecordType::CNAME
            {
                found = self.zone.look_up(alias);
                let owner = std::mem::replace(&mut name, alias.0.clone());
                response.answers.push(Record::from_rdata(owner, TTL, RData::CNAME(alias.clone())));
                continue;
            }
            let records = of_type(&name, records, kind);
            for record in records.iter().take(MOST_ADDITIONALS) {
                if let RData::SRV(location) = &record.data
                    && let Found::Records(target) = self.zone.look_up(&location.target)
                {
                    response.additionals.extend(of_type(&location.target, target, RecordType::A));
                }
            }
            response.additionals.dedup();
            response.authorities.extend(records.is_empty().then(authority).flatten());
            response.answers.extend(records);
            return Some(ResponseCode::NoError);
        }
        None
    }

    async fn ask_elsewhere(&self, name: Name, kind: RecordType, protocol: Protocol) -> Option<Message> {
        let mut request = Message::query();
        request.metadata.recursion_desired = true;
        request.add_query(Query::query(name, kind)).set_edns(edns());
        Message::from_vec(&self.forward(&request.to_vec().ok()?, protocol).await?).ok()
    }

    async fn forward(&self, query: &[u8], protocol: Protocol) -> Option<Vec<u8>> {
        let _permit = self.forwarding.try_acquire().ok()?;
        forward::ask(query, protocol, self.ranges.dns_service()).await
    }
}

fn of_type(name: &Name, records: Vec<RData>, kind: RecordType) -> Vec<Record> {
    let asked = records.into_iter().filter(|data| kind == RecordType::ANY || data.record_type() == kind);
    asked.map(|data| Record::from_rdata(name.clone(), TTL, data)).collect()
}

fn edns() -> Edns {
    let mut edns = Edns::new();
    edns.set_max_payload(LONGEST_UDP_MESSAGE);
    edns
}

/// Writes as many records as fit, and sets the truncation bit if some did not.
fn encode(message: &Message, room: u16) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(512);
    let mut encoder = BinEncoder::new(&mut bytes);
    encoder.set_max_size(room);
    message.emit(&mut encoder).ok()?;
    encoder.trim();
    Some(bytes)
}
