//! Channels over WebSocket: each message opens with the number of its channel.

use std::io;

use base64::prelude::*;
use bytes::Bytes;
use futures::{SinkExt, StreamExt, TryStreamExt, future};
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

use crate::channel::{CHUNKS_IN_FLIGHT, Channel, Outgoing, Reader, Writer, run_session};
use crate::handshake::Socket;

/// From v5 on, a message on this channel ends the input of the channel that it names.
const CLOSE_SIGNAL: u8 = 255;

pub(crate) async fn open(socket: Socket) -> WebSocketStream<Socket> {
    WebSocketStream::from_raw_socket(socket, Role::Server, None).await
}

/// Gives `work` the channels from 0 up to `count`.
pub(crate) async fn serve<F: Future<Output = ()>>(
    socket: Socket,
    protocol: &str,
    count: u32,
    work: impl FnOnce(Vec<Channel>) -> F,
) -> io::Result<()> {
    let is_base64 = protocol.contains("base64");
    let (mut sink, mut messages) = open(socket).await.split();
    let (output, mut outgoing) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let (channels, mut inlets): (Vec<_>, Vec<_>) = (0..count).map(|id| Channel::new(id, &output)).unzip();

    let read = async {
        while let Some(message) = messages.try_next().await.map_err(io::Error::other)? {
            if !message.is_binary() && !message.is_text() {
                continue;
            }
            let data = message.into_data();
            let (id, bytes) = match *data {
                [CLOSE_SIGNAL, id] => {
                    inlets.get_mut(usize::from(id)).into_iter().for_each(|inlet| inlet.data = None);
                    continue;
                }
                [digit, ref text @ ..] if is_base64 => {
                    (digit.wrapping_sub(b'0'), BASE64_STANDARD.decode(text).map_err(io::Error::other)?.into())
                }
                [id, ..] => (id, data.slice(1..)),
                [] => continue,
            };
            if let Some(inlet) = inlets.get(usize::from(id)) {
                inlet.deliver(bytes).await;
            }
        }
        Ok(())
    };
    let write = async {
        while let Some(next) = outgoing.recv().await {
            let message = match next {
                Outgoing::Data(id, bytes) if is_base64 => Message::text(format!(
                    "{}{}",
                    char::from(b'0'.wrapping_add(id as u8)),
                    BASE64_STANDARD.encode(bytes)
                )),
                Outgoing::Data(id, bytes) => Message::binary([&[id as u8], &bytes[..]].concat()),
                Outgoing::Goodbye => break,
                Outgoing::Accept(_) | Outgoing::End(_) | Outgoing::Pong(_) => continue,
            };
            sink.send(message).await.map_err(io::Error::other)?;
        }
        let goodbye = CloseFrame { code: CloseCode::Normal, reason: "".into() };
        sink.send(Message::Close(Some(goodbye))).await.map_err(io::Error::other)
    };
    run_session(read, write, &output, work(channels)).await
}

/// The plain byte stream that binary messages carry, for SPDY inside WebSocket.
pub(crate) async fn tunnel(socket: Socket) -> (Reader, Writer) {
    let (sink, messages) = open(socket).await.split();
    let chunks = messages.try_filter(|message| future::ready(message.is_binary())).map_ok(Message::into_data);
    let sink =
        sink.sink_map_err(io::Error::other).with(|bytes: Bytes| future::ok::<_, io::Error>(Message::Binary(bytes)));
    (Box::pin(StreamReader::new(chunks.map_err(io::Error::other))), Box::pin(SinkWriter::new(CopyToBytes::new(sink))))
}
