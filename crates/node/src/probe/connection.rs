//! Where a probe connects to. Each attempt has a connection of its own, and uses no proxy.

use std::fmt;

use tokio::net::TcpStream;

/// The most of an answer that is read.
pub const LONGEST_BODY: usize = 10 * 1024;
pub const PROBE_AGENT: &str = "kube-probe/1.34";

pub struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl Endpoint {
    pub async fn connect(&self) -> Result<TcpStream, String> {
        let connected = coracle_client::dial::connect(&self.host, self.port).await;
        connected.map_err(|error| match error.raw_os_error() {
            Some(_) => format!("dial tcp {self}: connect: {}", error.kind()),
            None => format!("dial tcp {self}: {error}"),
        })
    }
}

/// Runs `exchange` and its connection together, so that dropping one drops both.
pub async fn driving<T>(connection: impl Future, exchange: impl Future<Output = T>) -> T {
    let connection = async {
        connection.await;
        std::future::pending().await
    };
    tokio::select! {
        result = exchange => result,
        never = connection => never,
    }
}
