//! How the API reaches a node's logs, streams and metrics.

use bytes::Bytes;
use coracle_model::Status;
use futures::FutureExt;
use futures::future::BoxFuture;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Collected, Full, Limited};

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub type Body = UnsyncBoxBody<Bytes, BoxError>;

pub fn full_body(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(BoxError::from).boxed_unsync()
}

/// Fails on a body of more than `limit` bytes.
pub fn read_body<B>(body: B, limit: usize) -> BoxFuture<'static, anyhow::Result<Bytes>>
where
    B: hyper::body::Body<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
{
    let whole = Limited::new(body, limit).collect();
    Box::pin(whole.map(|read| read.map(Collected::to_bytes).map_err(anyhow::Error::from_boxed)))
}

/// Serves a request that the API has authorized, on the paths of upstream's kubelet:
///
/// - `/containerLogs/NAMESPACE/POD/CONTAINER`, with the caller's query
/// - `/exec/NAMESPACE/POD/CONTAINER` and `/attach/…`, with `command`, `input=1`, `output=1`, `error=1` and `tty=1`
/// - `/portForward/NAMESPACE/POD`, with a `port` for each of the caller's `ports`
/// - `/stats/summary`, `/metrics/resource` and whatever else `nodes/proxy` asks for
/// - `/volumes/NAME`, our own, with PUT or DELETE for a folder of the default storage class
///
/// The request keeps the caller's headers and its `hyper::upgrade::OnUpgrade`, and the response goes back unchanged.
pub trait NodeGateway: Send + Sync + 'static {
    fn serve<'a>(
        &'a self,
        node: &'a str,
        request: http::Request<Body>,
    ) -> BoxFuture<'a, Result<http::Response<Body>, Status>>;

    /// Whether it has a way to this node.
    fn reaches(&self, _node: &str) -> bool {
        true
    }
}
