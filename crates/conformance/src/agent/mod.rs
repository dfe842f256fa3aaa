//! What runs in the tests' pods, for all that busybox cannot do.

mod clients;
mod extensions;
mod server;

use std::net::ToSocketAddrs;

use anyhow::Result;
use clap::Parser;

const ACCOUNT_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[derive(Parser)]
pub enum Command {
    /// Answer HTTP, gRPC health checks and UDP; with CERT and KEY in the environment, also HTTPS on port 8443
    Serve {
        #[arg(default_value = "8080")]
        ports: Vec<u16>,
    },
    /// Print the arguments
    Say { words: Vec<String> },
    /// Print what the API answers at a path, as the pod's ServiceAccount
    Api { path: String },
    /// Send a datagram and print the answer
    Udp { address: String },
    /// Print a name's addresses, as the C library finds them
    Resolve { name: String },
    /// Print the records that the pod's name server gives, once it gives the same over UDP and TCP
    Dig { kind: String, name: String },
}

impl Command {
    pub fn run(self) -> Result<()> {
        let mut lines = match self {
            Self::Serve { ports } => return server::run(&ports),
            Self::Say { words } => vec![words.join(" ")],
            Self::Api { path } => vec![clients::api(&path)?],
            Self::Udp { address } => vec![String::from_utf8(clients::datagram(&address, b"hello")?)?],
            Self::Resolve { name } => (name, 0).to_socket_addrs()?.map(|found| found.ip().to_string()).collect(),
            Self::Dig { kind, name } => clients::dig(&kind, &name)?,
        };
        lines.sort();
        println!("{}", lines.join("\n"));
        Ok(())
    }
}
