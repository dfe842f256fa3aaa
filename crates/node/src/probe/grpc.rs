//! The call of a gRPC probe, `grpc.health.v1.Health/Check`.

use bytes::Bytes;
use http::Request;
use http::header::{CONTENT_TYPE, TE, USER_AGENT};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::TcpStream;

use super::connection::{Endpoint, LONGEST_BODY, PROBE_AGENT, driving};

/// Before each message come a flag for compression and its length.
const FRAMING_BYTES: usize = 5;

coracle_grpc::messages! {
    Question { 1 service: String [string] }
    Health { 1 status: i32 [int32] }
}

pub async fn check(to: &Endpoint, service: &str) -> Result<(), String> {
    let socket = to.connect().await.map_err(|error| format!("failed to connect service \"{to}\": {error}"))?;
    let health = call(socket, to, service).await.map_err(|error| format!("health rpc probe failed: {error:#}"))?;
    let status = match health.status {
        1 => return Ok(()),
        2 => "NOT_SERVING",
        3 => "SERVICE_UNKNOWN",
        _ => "UNKNOWN",
    };
    Err(format!("service unhealthy (responded with {status:?})"))
}

async fn call(socket: TcpStream, to: &Endpoint, service: &str) -> anyhow::Result<Health> {
    let question = Question { service: service.into() }.encode_to_vec();
    let framed = [&[0][..], &u32::try_from(question.len())?.to_be_bytes(), &question].concat();
    let request = Request::post(format!("http://{to}/grpc.health.v1.Health/Check"))
        .header(CONTENT_TYPE, "application/grpc")
        .header(TE, "trailers")
        .header(USER_AGENT, PROBE_AGENT)
        .body(Full::new(Bytes::from(framed)))?;
    let (mut sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(socket)).await?;
    let exchange = async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = Limited::new(body, LONGEST_BODY).collect().await.map_err(anyhow::Error::from_boxed)?;
        // A call that fails at once has its status in the headers.
        let ending = body.trailers().unwrap_or(&head.headers);
        let text = |name| ending.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        anyhow::ensure!(text("grpc-status") == "0", "code {} {}", text("grpc-status"), text("grpc-message"));
        anyhow::Ok(body.to_bytes())
    };
    let reply = driving(connection, exchange).await?;
    Ok(Health::decode(reply.get(FRAMING_BYTES..).unwrap_or_default())?)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http::{HeaderMap, HeaderName, HeaderValue, Response};
    use hyper::body::Incoming;
    use hyper::service::service_fn;

    use super::*;

    #[tokio::test]
    async fn health_is_asked_of_the_named_service() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let to = Endpoint { host: "127.0.0.1".into(), port: listener.local_addr().unwrap().port() };
        let answer = |request: Request<Incoming>| async move {
            let asked = request.into_body().collect().await.unwrap().to_bytes();
            let status = if asked == b"\0\0\0\0\x04\x0a\x02up"[..] { 1 } else { 2 };
            let trailers = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), HeaderValue::from(0))]);
            let body = Full::new(Bytes::from(vec![0, 0, 0, 0, 2, 8, status]));
            Response::builder().body(body.with_trailers(std::future::ready(Some(Ok::<_, Infallible>(trailers)))))
        };
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
                tokio::spawn(server.serve_connection(TokioIo::new(socket), service_fn(answer)));
            }
        });
        assert_eq!(check(&to, "up").await, Ok(()));
        assert_eq!(check(&to, "").await.unwrap_err(), r#"service unhealthy (responded with "NOT_SERVING")"#);
    }
}
