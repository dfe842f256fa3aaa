//! API, UDP and DNS clients.

use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use coracle_client::{Access, Https};
use hickory_proto::op::{Message, Query};
use hickory_proto::rr::{Name, RData};

use super::ACCOUNT_FOLDER;

const TIMEOUT: Option<Duration> = Some(Duration::from_secs(3));

#[tokio::main(flavor = "current_thread")]
pub async fn api(path: &str) -> Result<String> {
    let [host, port] = ["HOST", "PORT"].map(|part| std::env::var(format!("KUBERNETES_SERVICE_{part}")));
    let access = Access {
        server: format!("https://{}:{}", host?, port?),
        authority: Some(std::fs::read(format!("{ACCOUNT_FOLDER}/ca.crt"))?),
        token: Some(std::fs::read_to_string(format!("{ACCOUNT_FOLDER}/token"))?),
        ..Access::default()
    };
    Ok(Https::new(&access)?.client().get_path::<serde_json::Value>(path).await?.to_string())
}

pub fn datagram(address: &str, question: &[u8]) -> Result<Vec<u8>> {
    let (socket, mut answer) = (UdpSocket::bind("0.0.0.0:0")?, [0; 4096]);
    socket.set_read_timeout(TIMEOUT)?;
    socket.connect(address)?;
    socket.send(question)?;
    let length = socket.recv(&mut answer)?;
    Ok(answer[..length].to_vec())
}

fn over_tcp(address: &str, question: &[u8]) -> Result<Vec<u8>> {
    let (mut socket, mut length) = (TcpStream::connect(address)?, [0; 2]);
    socket.set_read_timeout(TIMEOUT)?;
    socket.write_all(&[&u16::try_from(question.len())?.to_be_bytes(), question].concat())?;
    socket.read_exact(&mut length)?;
    let mut answer = vec![0; u16::from_be_bytes(length).into()];
    socket.read_exact(&mut answer)?;
    Ok(answer)
}

pub fn dig(kind: &str, name: &str) -> Result<Vec<String>> {
    let settings = std::fs::read_to_string("/etc/resolv.conf")?;
    let server = settings.lines().find_map(|line| line.strip_prefix("nameserver ")).context("no name server")?;
    let mut question = Message::query();
    question.add_query(Query::query(Name::from_ascii(name)?, kind.parse()?));
    let (server, question) = (format!("{server}:53"), question.to_vec()?);
    let (udp, tcp) = (records(&datagram(&server, &question)?)?, records(&over_tcp(&server, &question)?)?);
    ensure!(udp == tcp, "UDP gave {udp:?} and TCP {tcp:?}");
    Ok(udp)
}

fn records(answer: &[u8]) -> Result<Vec<String>> {
    let answers = Message::from_vec(answer)?.answers.into_iter().map(|record| match record.data {
        // Priorities and weights are each server's own choice.
        RData::SRV(service) => format!("{}:{}", service.target, service.port),
        other => other.to_string(),
    });
    let mut records: Vec<_> = answers.collect();
    records.sort();
    Ok(records)
}
