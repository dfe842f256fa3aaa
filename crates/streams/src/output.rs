//! One stream of bytes to a WebSocket client, such as a container's log.

use std::io;

use base64::prelude::*;
use bytes::Bytes;
use futures::{SinkExt, Stream, StreamExt, TryStreamExt, future};
use http::{Request, Response};
use tokio_tungstenite::tungstenite::Message;

use crate::handshake::{Refusal, agree};
use crate::websocket;

const BASE64: &str = "base64.binary.k8s.io";

/// Sends each chunk as a message, until they end or the client leaves.
pub fn accept_output<B>(
    request: &mut Request<B>,
    chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> Result<Response<()>, Refusal> {
    let agreement = agree(request, &["binary.k8s.io", BASE64], &[])?;
    if !agreement.is_websocket {
        return Err(Refusal::NoUpgrade);
    }
    let is_base64 = agreement.protocol == BASE64;
    let message =
        move |chunk| if is_base64 { Message::text(BASE64_STANDARD.encode(chunk)) } else { Message::Binary(chunk) };
    Ok(agreement.upgrade(request, move |socket| async move {
        let (sink, incoming) = websocket::open(socket).await.split();
        tokio::select! {
            sent = chunks.map_ok(message).forward(sink.sink_map_err(io::Error::other)) => sent,
            left = incoming.try_for_each(|_| future::ok(())) => left.map_err(io::Error::other),
        }
    }))
}
