//! Servers that the tests run inside a network namespace, which tell who answered and what it saw.

use std::convert::Infallible;
use std::net::Ipv4Addr;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONNECTION, HeaderMap, HeaderValue, UPGRADE};
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, UdpSocket};
use tokio::runtime::{Builder, Runtime};

use crate::place::Place;

/// Answers on TCP ports 7000 to 7002, on UDP port 7000, and in HTTP on port 7080, until it is dropped.
pub fn serve(place: &Place, name: &str) -> Runtime {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_io().build().expect("a runtime");
    let bind = async {
        let name: &'static str = name.to_owned().leak();
        let listen = |port| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port));
        for port in 7000..=7002 {
            tokio::spawn(over_tcp(listen(port).await?, name));
        }
        tokio::spawn(over_udp(UdpSocket::bind("0.0.0.0:7000").await?, name));
        tokio::spawn(over_http(listen(7080).await?, name));
        std::io::Result::Ok(())
    };
    place.inside(|| runtime.block_on(bind)).expect("listening");
    runtime
}

async fn over_tcp(listener: TcpListener, name: &str) {
    while let Ok((mut stream, client)) = listener.accept().await {
        let _ = stream.write_all(format!("{name} {}", client.ip()).as_bytes()).await;
    }
}

async fn over_udp(socket: UdpSocket, name: &str) {
    while let Ok((_, client)) = socket.recv_from(&mut [0; 512]).await {
        let _ = socket.send_to(format!("{name} {}", client.ip()).as_bytes(), client).await;
    }
}

async fn over_http(listener: TcpListener, name: &'static str) {
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(async move {
            let service = service_fn(|request| describe(request, name));
            auto::Builder::new(TokioExecutor::new()).serve_connection_with_upgrades(TokioIo::new(stream), service).await
        });
    }
}

/// Describes the request in JSON and ends with gRPC's trailer. After an upgrade it sends back what it is sent.
async fn describe(
    mut request: Request<Incoming>,
    name: &str,
) -> hyper::Result<Response<impl hyper::body::Body<Data = Bytes, Error = Infallible> + use<>>> {
    let mut response = Response::new(());
    if let Some(protocol) = request.headers().get(UPGRADE) {
        *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
        response.headers_mut().extend([(UPGRADE, protocol.clone()), (CONNECTION, HeaderValue::from_static("upgrade"))]);
        let upgrade = hyper::upgrade::on(&mut request);
        tokio::spawn(async move {
            let (mut from, mut to) = tokio::io::split(TokioIo::new(upgrade.await.ok()?));
            tokio::io::copy(&mut from, &mut to).await.ok()
        });
    }
    let (head, body) = request.into_parts();
    let headers = head.headers.iter().map(|(name, value)| (name.to_string(), json!(value.to_str().ok())));
    let description = json!({
        "by": name,
        "uri": head.uri.to_string(),
        "version": format!("{:?}", head.version),
        "headers": serde_json::Map::from_iter(headers),
        "length": body.collect().await?.to_bytes().len(),
    });
    let trailers = HeaderMap::from_iter([("grpc-status".parse().expect("a name"), HeaderValue::from(0))]);
    let trailers = std::future::ready((head.version == hyper::Version::HTTP_2).then_some(Ok(trailers)));
    // Mapping hides the length, which a gRPC answer never has and after which curl would stop reading.
    let body = Full::new(Bytes::from(description.to_string())).map_frame(|frame| frame);
    Ok(response.map(|()| body.with_trailers(trailers)))
}
