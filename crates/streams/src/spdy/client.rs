//! The calling side of SPDY, for the streaming server of a CRI runtime. Its WebSocket cannot close a command's input.

use std::io;

use bytes::{Bytes, BytesMut};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, future, stream};
use http::header::{CONNECTION, HOST, UPGRADE};
use http::{Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;
use tokio_util::codec::{FramedRead, FramedWrite};
use tokio_util::io::{ReaderStream, StreamReader};

use super::frame::{FrameReader, FrameWriter, Incoming};
use crate::channel::{CHUNK, Outgoing};
use crate::handshake::{SPDY, SPDY_PROTOCOL};
use crate::port_forward::PORT_FORWARD;
use crate::{Command, Reader, Wanted, Writer};

const LONGEST_STATUS: u64 = 64 << 10;

type Headers<'a> = Vec<(&'a str, &'a str)>;

/// Joins the exec or attach that a runtime has set up at `url`.
pub async fn call_command(url: &str, wanted: Wanted) -> io::Result<Command> {
    let Wanted { stdin, stdout, stderr, tty } = wanted;
    let kinds = [("error", true), ("stdin", stdin), ("stdout", stdout), ("stderr", stderr && !tty), ("resize", tty)];
    let headers = kinds.iter().filter(|(_, used)| *used).map(|(kind, _)| vec![("streamtype", *kind)]);
    let mut streams = dial(url, "v4.channel.k8s.io", headers.collect()).await?.into_iter();
    let [error, stdin, stdout, stderr, sizes] = kinds.map(|(_, used)| if used { streams.next() } else { None });

    let (size, mut resized) = tokio::sync::watch::channel(String::new());
    if let Some(mut sizes) = sizes {
        tokio::spawn(async move {
            while resized.changed().await.is_ok() {
                let size = resized.borrow_and_update().clone();
                sizes.write_all(size.as_bytes()).await?;
            }
            io::Result::Ok(())
        });
    }
    let reader = |stream| Box::pin(stream) as Reader;
    Ok(Command {
        stdin: stdin.map(|stream| Box::pin(stream) as Writer),
        stdout: stdout.map(reader),
        stderr: stderr.map(reader),
        resize: Box::new(move |columns, rows| drop(size.send(json!({"Width": columns, "Height": rows}).to_string()))),
        exit: text_of(error).map(|status| exit_code(&status)).boxed(),
    })
}

/// Connects to a port through the port-forward that a runtime has set up at `url`. A refusal fails the first read.
pub async fn call_port(url: &str, port: u16) -> io::Result<(Reader, Writer)> {
    let port = port.to_string();
    let headers = ["error", "data"].map(|kind| vec![("streamtype", kind), ("port", &port), ("requestid", "0")]);
    let mut streams = dial(url, PORT_FORWARD, headers.into()).await?.into_iter();
    let (error, data) = (streams.next(), streams.next().ok_or(io::ErrorKind::NotConnected)?);
    let (reader, writer) = tokio::io::split(data);
    let verdict = text_of(error).map(|why| match why.as_str() {
        "" => Ok(Bytes::new()),
        _ if why.contains("connection refused") => Err(io::Error::new(io::ErrorKind::ConnectionRefused, why)),
        _ => Err(io::Error::other(why)),
    });
    let chunks = ReaderStream::with_capacity(reader, CHUNK).chain(verdict.into_stream());
    Ok((Box::pin(StreamReader::new(chunks)), Box::pin(writer)))
}

async fn text_of(stream: Option<DuplexStream>) -> String {
    let mut text = Vec::new();
    if let Some(stream) = stream {
        // Reading from memory cannot fail.
        let _ = stream.take(LONGEST_STATUS).read_to_end(&mut text).await;
    }
    String::from_utf8_lossy(&text).into_owned()
}

fn exit_code(status: &str) -> Result<i32, String> {
    let status: Value = serde_json::from_str(status).map_err(|_| "the container runtime closed the stream")?;
    let code = status["details"]["causes"][0]["message"].as_str().and_then(|code| code.parse().ok());
    let message = status["message"].as_str().unwrap_or_default();
    match code.filter(|_| status["reason"] == "NonZeroExitCode") {
        _ if status["status"] == "Success" => Ok(0),
        Some(code) => Ok(code),
        None => Err(message.trim_start_matches("Internal error occurred: ").into()),
    }
}

/// Opens one stream for each set of headers. The connection closes when all of them have been dropped.
async fn dial(url: &str, protocol: &str, streams: Vec<Headers<'_>>) -> io::Result<Vec<DuplexStream>> {
    let mut socket = upgrade(url, protocol).await?;
    let (mut writer, mut openings) = (FrameWriter::default(), BytesMut::new());
    for (id, headers) in ids().zip(&streams) {
        writer.open(id, headers, &mut openings);
    }
    socket.write_all(&openings).await?;
    let (near, far) = streams.iter().map(|_| tokio::io::duplex(CHUNK)).unzip();
    tokio::spawn(carry(socket, far));
    Ok(near)
}

async fn upgrade(url: &str, protocol: &str) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>> {
    // The path is a secret, so no message shows it.
    let url: Uri = url.parse().map_err(io::Error::other)?;
    let Some(server) = url.authority().filter(|_| url.scheme_str() == Some("http")) else {
        return Err(io::Error::other("the runtime's streaming server must use plain HTTP, on loopback"));
    };
    let socket = TcpStream::connect(server.as_str()).await?;
    socket.set_nodelay(true)?;
    let request = Request::post(url.path())
        .header(HOST, server.as_str())
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, SPDY)
        .header(SPDY_PROTOCOL, protocol);
    let request = request.body(String::new()).map_err(io::Error::other)?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(socket)).map_err(io::Error::other).await?;
    tokio::spawn(connection.with_upgrades());
    let response = sender.send_request(request).await.map_err(io::Error::other)?;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Err(io::Error::other(format!("the runtime's streaming server answered {}", response.status())));
    }
    hyper::upgrade::on(response).await.map(TokioIo::new).map_err(io::Error::other)
}

/// A client's streams have the odd numbers.
fn ids() -> impl Iterator<Item = u32> {
    (1..).step_by(2)
}

async fn carry(socket: impl AsyncRead + AsyncWrite, streams: Vec<DuplexStream>) {
    let (reader, writer) = tokio::io::split(socket);
    let (sources, mut sinks): (Vec<_>, Vec<_>) = streams.into_iter().map(tokio::io::split).unzip();
    let receive = async {
        let mut frames = FramedRead::new(reader, FrameReader::default());
        while let Ok(Some(frame)) = frames.try_next().await {
            let (id, bytes, is_last) = match frame {
                Incoming::Data { id, bytes, is_last } => (id, bytes, is_last),
                Incoming::Reset(id) => (id, Bytes::new(), true),
                _ => continue,
            };
            let Some(sink) = sinks.get_mut(id as usize / 2) else { continue };
            // Output that nobody reads is dropped.
            if sink.write_all(&bytes).await.is_ok() && is_last {
                let _ = sink.shutdown().await;
            }
        }
    };
    let frames = ids().zip(sources).map(|(id, source)| {
        let data = ReaderStream::with_capacity(source, CHUNK).map_ok(move |bytes| Outgoing::Data(id, bytes));
        data.chain(stream::iter([Ok(Outgoing::End(id))]))
    });
    let send = stream::select_all(frames).forward(FramedWrite::new(writer, FrameWriter::default()));
    tokio::select! {
        () = receive => {}
        // A server that takes no more may still have output on the way.
        _ = send.or_else(|_| future::pending::<io::Result<()>>()) => {}
    }
}
