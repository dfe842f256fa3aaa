//! The answering side.

use std::convert::Infallible;

use futures::Stream;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tonic::server::Grpc;
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;

use crate::Message;

pub type Reply = http::Response<tonic::body::Body>;

/// A call that has come in and is not yet decoded.
pub struct Call(http::Request<Incoming>);

impl Call {
    /// A path such as `/v1beta1.Registration/Register`.
    pub fn method(&self) -> &str {
        self.0.uri().path()
    }

    pub async fn answer<Q: Message, R: Message, F>(self, mut answer: impl FnMut(Q) -> F) -> Reply
    where
        F: Future<Output = Result<R, Status>>,
    {
        let service = tower::service_fn(move |request: Request<Q>| {
            let answer = answer(request.into_inner());
            async move { answer.await.map(Response::new) }
        });
        Grpc::new(ProstCodec::<R, Q>::default()).unary(service, self.0).await
    }

    pub async fn answer_with_stream<Q: Message, R: Message, S>(self, mut answer: impl FnMut(Q) -> S) -> Reply
    where
        S: Stream<Item = Result<R, Status>> + Send + 'static,
    {
        let service = tower::service_fn(move |request: Request<Q>| {
            std::future::ready(Ok::<_, Status>(Response::new(answer(request.into_inner()))))
        });
        Grpc::new(ProstCodec::<R, Q>::default()).server_streaming(service, self.0).await
    }

    pub fn unimplemented(self) -> Reply {
        Status::unimplemented(format!("unknown method {}", self.method())).into_http()
    }
}

/// Answers calls until the listener fails. Dropping the future closes its connections.
pub async fn serve<F>(listener: UnixListener, route: impl Fn(Call) -> F + Clone + Send + 'static) -> std::io::Error
where
    F: Future<Output = Reply> + Send + 'static,
{
    serve_through(listener, |socket| socket, route).await
}

pub(crate) async fn serve_through<F, S>(
    listener: UnixListener,
    adapt: impl Fn(UnixStream) -> S,
    route: impl Fn(Call) -> F + Clone + Send + 'static,
) -> std::io::Error
where
    F: Future<Output = Reply> + Send + 'static,
    S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        let socket = match listener.accept().await {
            Ok((socket, _)) => adapt(socket),
            Err(error) => return error,
        };
        let route = route.clone();
        let service = hyper::service::service_fn(move |request| {
            let reply = route(Call(request));
            async move { Ok::<_, Infallible>(reply.await) }
        });
        while connections.try_join_next().is_some() {}
        connections.spawn(async move {
            let connection = http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(socket), service);
            if let Err(error) = connection.await {
                tracing::debug!("answering gRPC calls: {error}");
            }
        });
    }
}
