//! The agent's server. It logs each request, and is healthy unless the file `/tmp/sick` exists.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use coracle_client::tls;
use hickory_proto::op::Message;
use hickory_proto::rr::{RData, Record, RecordType};
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UdpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio_rustls::TlsAcceptor;

use super::extensions;

const PAGE: &str = r#"<a href="/next">next</a> <img src='near.png'> <a href="https://example.com/far">far</a>"#;

#[tokio::main(flavor = "current_thread")]
pub async fn run(ports: &[u16]) -> Result<()> {
    // The first process of a container ignores the signals that it does not handle.
    let mut terminate = signal(SignalKind::terminate())?;
    for &port in ports {
        tokio::spawn(datagrams(UdpSocket::bind(("0.0.0.0", port)).await?));
        tokio::spawn(accept(TcpListener::bind(("0.0.0.0", port)).await?, None));
    }
    if let (Ok(certificate), Ok(key)) = (std::env::var("CERT"), std::env::var("KEY")) {
        tokio::spawn(accept(TcpListener::bind("0.0.0.0:8443").await?, Some(acceptor(&certificate, &key)?)));
    }
    println!("serving");
    terminate.recv().await;
    Ok(())
}

/// With `CLIENT_CA` set, only clients with a certificate from it get in.
fn acceptor(certificate: &str, key: &str) -> Result<TlsAcceptor> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(tls::certificates(std::env::var("CLIENT_CA").unwrap_or_default().as_bytes())?);
    let clients = if roots.is_empty() {
        WebPkiClientVerifier::no_client_auth()
    } else {
        WebPkiClientVerifier::builder_with_provider(Arc::new(roots), tls::provider()).build()?
    };
    let (chain, key) = (tls::certificates(certificate.as_bytes())?, PrivateKeyDer::from_pem_slice(key.as_bytes())?);
    Ok(Arc::new(tls::server().with_client_cert_verifier(clients).with_single_cert(chain, key)?).into())
}

fn host_name() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default()
}

/// Answers with the host name, or on port 53 as a name server that gives 192.0.2.7 to every name in `.test`.
async fn datagrams(socket: UdpSocket) -> Result<()> {
    let (mut buffer, is_dns) = ([0; 1500], socket.local_addr()?.port() == 53);
    loop {
        let (length, client) = socket.recv_from(&mut buffer).await?;
        let answer = if is_dns { dns_answer(&buffer[..length]).unwrap_or_default() } else { host_name().into() };
        socket.send_to(&answer, client).await?;
    }
}

fn dns_answer(question: &[u8]) -> Result<Vec<u8>> {
    let question = Message::from_vec(question)?;
    let mut answer = Message::response(question.metadata.id, question.metadata.op_code);
    answer.metadata.recursion_available = true;
    for query in question.queries {
        if query.query_type() == RecordType::A && query.name().to_string().ends_with(".test.") {
            answer.answers.push(Record::from_rdata(query.name().clone(), 5, RData::A("192.0.2.7".parse()?)));
        }
        answer.add_query(query);
    }
    Ok(answer.to_vec()?)
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>) -> Result<()> {
    let port = listener.local_addr()?.port();
    loop {
        let ((socket, _), tls) = (listener.accept().await?, tls.clone());
        tokio::spawn(async move {
            match tls {
                Some(tls) => serve(Box::new(tls.accept(socket).await?), port).await,
                None => serve(Box::new(socket), port).await,
            }
        });
    }
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

async fn serve(stream: Box<dyn Stream>, port: u16) -> Result<()> {
    let service = hyper::service::service_fn(move |request| answer(request, port));
    let served = auto::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await;
    served.map_err(anyhow::Error::msg)
}

async fn answer(request: Request<Incoming>, port: u16) -> Result<Response<BoxBody<Bytes, Infallible>>> {
    let (head, body) = request.into_parts();
    println!("{} {}", head.method, head.uri.path());
    let body = Limited::new(body, 4 << 20).collect().await.map_err(anyhow::Error::msg)?.to_bytes();
    let is_sick = Path::new("/tmp/sick").exists();
    let (code, content_type, text) = match head.uri.path() {
        "/grpc.health.v1.Health/Check" => {
            // A frame of two bytes, whose field 1 is SERVING or NOT_SERVING.
            let frame = Full::from(vec![0, 0, 0, 0, 2, 8, if is_sick { 2 } else { 1 }]);
            let trailers = HeaderMap::from_iter([("grpc-status".parse()?, HeaderValue::from(0))]);
            let body = frame.with_trailers(std::future::ready(Some(Ok(trailers)))).boxed();
            return Ok(Response::builder().header("content-type", "application/grpc").body(body)?);
        }
        "/" => (200, "text/plain", host_name()),
        "/healthz" => (if is_sick { 500 } else { 200 }, "text/plain", String::new()),
        "/page" => (200, "text/html", PAGE.into()),
        path if path.starts_with("/echo") => {
            (200, "text/plain", format!("{} {port} {}\n", head.method, head.uri.query().unwrap_or_default()))
        }
        _ => match extensions::answer(&head, serde_json::from_slice(&body).unwrap_or_default()).await {
            Some(value) => (200, "application/json", value.to_string()),
            None => (404, "text/plain", String::new()),
        },
    };
    Ok(Response::builder().status(code).header("content-type", content_type).body(Full::from(text).boxed())?)
}
