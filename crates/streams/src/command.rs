//! The remote command protocol, which carries exec and attach.

use std::io;
use std::time::Duration;

use futures::future::{BoxFuture, OptionFuture};
use http::{Request, Response};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::channel::{Channel, Reader, Writer, halves};
use crate::handshake::{Refusal, agree};
use crate::{spdy, websocket};

const OVER_WEBSOCKET: &[&str] =
    &["v5.channel.k8s.io", "v4.channel.k8s.io", "v4.base64.channel.k8s.io", "channel.k8s.io", "base64.channel.k8s.io"];
const OVER_SPDY: &[&str] = &["v4.channel.k8s.io", "v3.channel.k8s.io", "v2.channel.k8s.io", "channel.k8s.io"];
/// SPDY's names for the channels, in the order of their WebSocket numbers.
const STREAM_TYPES: [&str; 5] = ["stdin", "stdout", "stderr", "error", "resize"];
const OPENING_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_RESIZE: usize = 1024;

/// The streams that the caller asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted {
    pub stdin: bool,
    pub stdout: bool,
    /// Not served with a terminal, which has one output.
    pub stderr: bool,
    pub tty: bool,
}

/// A running process. All of it is dropped if the client leaves.
pub struct Command {
    pub stdin: Option<Writer>,
    pub stdout: Option<Reader>,
    pub stderr: Option<Reader>,
    /// Takes columns and rows.
    pub resize: Box<dyn Fn(u16, u16) + Send + Sync>,
    /// The exit code, or why there is none.
    pub exit: BoxFuture<'static, Result<i32, String>>,
}

type Channels = [Option<Channel>; 5];

/// Awaits `start` once the client's streams are open. If it fails, the client gets its message.
pub fn accept_command<B>(
    request: &mut Request<B>,
    wanted: Wanted,
    start: BoxFuture<'static, Result<Command, String>>,
) -> Result<Response<()>, Refusal> {
    let agreement = agree(request, OVER_WEBSOCKET, OVER_SPDY)?;
    let (is_websocket, protocol) = (agreement.is_websocket, agreement.protocol);
    let version = protocol.strip_prefix('v').and_then(|rest| rest.chars().next()?.to_digit(10)).unwrap_or(1);
    let resizes = wanted.tty && (is_websocket || version >= 3);
    let in_use = [wanted.stdin, wanted.stdout, wanted.stderr && !wanted.tty, true, resizes];
    if !in_use[..3].contains(&true) {
        return Err(Refusal::NoStreams);
    }
    Ok(agreement.upgrade(request, move |socket| async move {
        if is_websocket {
            let work = |all| async move { run(greet(all, in_use).await, version, start).await };
            return websocket::serve(socket, protocol, 5, work).await;
        }
        let work = |streams| async move {
            if let Ok(channels) = tokio::time::timeout(OPENING_TIMEOUT, gather(streams, in_use)).await {
                run(channels, version, start).await;
            }
        };
        spdy::serve(halves(socket), work).await
    }))
}

/// Keeps the channels in use, and sends the empty message that tells a WebSocket client that they are open.
async fn greet(all: Vec<Channel>, in_use: [bool; 5]) -> Channels {
    let mut all = all.into_iter();
    let channels = in_use.map(|used| all.next().filter(|_| used));
    if let Some(first_output) = channels[1..].iter().flatten().next() {
        first_output.outlet().send("").await;
    }
    channels
}

async fn gather(mut streams: mpsc::Receiver<spdy::Stream>, in_use: [bool; 5]) -> Channels {
    let mut channels = Channels::default();
    while channels.iter().zip(in_use).any(|(channel, used)| used && channel.is_none())
        && let Some(stream) = streams.recv().await
    {
        if let Some(number) = STREAM_TYPES.iter().position(|name| *name == stream.header("streamtype")) {
            channels[number] = Some(stream.channel);
        }
    }
    channels
}

async fn run(channels: Channels, version: u32, start: BoxFuture<'static, Result<Command, String>>) {
    let [stdin, stdout, stderr, error, sizes] = channels;
    let [stdout, stderr, error] = [stdout, stderr, error].map(|channel| channel.map(|channel| channel.outlet()));
    let outcome = async {
        let command = start.await?;
        let input = async {
            let feed = OptionFuture::from(stdin.zip(command.stdin).map(|(channel, writer)| channel.copy_to(writer)));
            // A process may close its input before the client has sent all of it.
            let _ = tokio::join!(feed, OptionFuture::from(sizes.map(|sizes| follow_sizes(sizes, command.resize))));
            std::future::pending().await
        };
        let [out, err] = [(&stdout, command.stdout), (&stderr, command.stderr)].map(|(outlet, reader)| async move {
            let Some(mut reader) = reader else { return Ok(()) };
            let copied: io::Result<()> = match outlet {
                Some(outlet) => outlet.copy_from(reader).await,
                None => tokio::io::copy(&mut reader, &mut tokio::io::sink()).await.map(drop),
            };
            copied.map_err(|error| format!("reading the command's output: {error}"))
        });
        tokio::select! {
            never = input => never,
            ended = async { tokio::try_join!(out, err, command.exit) } => ended.map(|((), (), code)| code),
        }
    };
    let status = status_of(outcome.await);
    if let Some(error) = &error {
        match status["message"].as_str() {
            _ if version >= 4 => error.send(status.to_string()).await,
            Some(message) => error.send(message.to_owned()).await,
            None => {}
        }
    }
    for outlet in [stdout, stderr, error].into_iter().flatten() {
        outlet.end().await;
    }
}

/// Sizes come as JSON objects, one after another.
async fn follow_sizes(mut channel: Channel, resize: Box<dyn Fn(u16, u16) + Send + Sync>) {
    let mut unread = Vec::new();
    while unread.len() < LONGEST_RESIZE
        && let Some(bytes) = channel.input.recv().await
    {
        unread.extend(bytes);
        let mut sizes = serde_json::Deserializer::from_slice(&unread).into_iter::<Value>();
        for size in sizes.by_ref().map_while(Result::ok) {
            let side = |names: [&str; 2]| names.iter().find_map(|name| size[name].as_u64()?.try_into().ok());
            if let (Some(columns), Some(rows)) = (side(["Width", "width"]), side(["Height", "height"])) {
                resize(columns, rows);
            }
        }
        let read = sizes.byte_offset();
        unread.drain(..read);
    }
}

fn status_of(outcome: Result<i32, String>) -> Value {
    match outcome {
        Ok(0) => json!({"metadata": {}, "status": "Success"}),
        Ok(code) => json!({
            "metadata": {}, "status": "Failure", "reason": "NonZeroExitCode",
            "message": format!("command terminated with non-zero exit code: exit status {code}"),
            "details": {"causes": [{"reason": "ExitCode", "message": code.to_string()}]},
        }),
        Err(cause) => json!({
            "metadata": {}, "status": "Failure", "reason": "InternalError", "code": 500,
            "message": format!("Internal error occurred: {cause}"),
            "details": {"causes": [{"message": cause}]},
        }),
    }
}
