//! The calling side.

use std::path::Path;
use std::time::Duration;

use futures::Stream;
use http::uri::PathAndQuery;
use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;
use tonic::client::Grpc;
use tonic::transport::{self, Certificate, ClientTlsConfig, Endpoint, Identity};
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::Message;

const LARGEST_REPLY: usize = 256 << 20;
/// Go's servers drop a client that pings more often than every five seconds.
const PING: Duration = Duration::from_secs(10);

/// All in PEM.
#[derive(Clone)]
pub struct Tls {
    pub authority: String,
    /// The client's certificate and its key.
    pub identity: Option<(String, String)>,
}

/// A connection that is made at the first call, and made again after it breaks.
#[derive(Clone)]
pub struct Channel(Grpc<transport::Channel>);

impl Channel {
    pub fn unix(socket: &Path) -> Self {
        let socket = socket.to_owned();
        let connect = tower::service_fn(move |_| {
            let socket = socket.clone();
            async move { UnixStream::connect(socket).await.map(TokioIo::new) }
        });
        Self::from(Endpoint::from_static("http://localhost").connect_with_connector_lazy(connect))
    }

    /// A peer that goes silent breaks the connection, which ends its streams.
    pub fn tcp(url: &str, tls: Option<&Tls>) -> Result<Self, Status> {
        let endpoint = Endpoint::from_shared(url.to_owned()).and_then(|endpoint| {
            let Some(Tls { authority, identity }) = tls else { return Ok(endpoint) };
            let trusting = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority));
            let identity = identity.iter().map(|(certificate, key)| Identity::from_pem(certificate, key));
            endpoint.tls_config(identity.fold(trusting, ClientTlsConfig::identity))
        });
        let endpoint = endpoint.map_err(|error| Status::from_error(error.into()))?;
        Ok(Self::from(
            endpoint.connect_timeout(PING).http2_keep_alive_interval(PING).keep_alive_timeout(PING).connect_lazy(),
        ))
    }

    /// `method` is a path such as `/runtime.v1.RuntimeService/Version`.
    pub async fn call<R: Message>(&self, method: &'static str, request: impl Message) -> Result<R, Status> {
        let path = PathAndQuery::from_static(method);
        Ok(self.ready().await?.unary(Request::new(request), path, ProstCodec::default()).await?.into_inner())
    }

    /// A call that streams either way. For one request, pass a stream of one.
    pub async fn stream<R: Message>(
        &self,
        method: &'static str,
        requests: impl Stream<Item = impl Message> + Send + 'static,
    ) -> Result<Streaming<R>, Status> {
        let path = PathAndQuery::from_static(method);
        Ok(self.ready().await?.streaming(Request::new(requests), path, ProstCodec::default()).await?.into_inner())
    }

    async fn ready(&self) -> Result<Grpc<transport::Channel>, Status> {
        let mut grpc = self.0.clone();
        grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
        Ok(grpc)
    }
}

impl From<transport::Channel> for Channel {
    fn from(channel: transport::Channel) -> Self {
        Self(Grpc::new(channel).max_decoding_message_size(LARGEST_REPLY))
    }
}
