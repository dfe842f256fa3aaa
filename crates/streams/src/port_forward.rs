//! The port-forward protocols: each connection has a channel for its bytes and one for its failure.

use std::collections::HashMap;

use futures::StreamExt;
use futures::future::{BoxFuture, join_all};
use futures::stream::FuturesUnordered;
use http::{Request, Response};
use tokio::sync::mpsc;

use crate::channel::{Channel, Reader, Writer, halves};
use crate::handshake::{Refusal, agree};
use crate::{spdy, websocket};

pub(crate) const PORT_FORWARD: &str = "portforward.k8s.io";
pub(crate) const TUNNELLED_SPDY: &str = "SPDY/3.1+portforward.k8s.io";
const OVER_WEBSOCKET: &[&str] = &[TUNNELLED_SPDY, "v4.channel.k8s.io", "v4.base64.channel.k8s.io"];
const OVER_SPDY: &[&str] = &[PORT_FORWARD];
/// A WebSocket channel's number is one byte.
const MOST_WEBSOCKET_PORTS: usize = 128;

type Connect = dyn Fn(u16) -> BoxFuture<'static, Result<(Reader, Writer), String>> + Send + Sync;

/// `ports` come from the query; a SPDY client names its ports later instead. `connect` reaches a port of the pod,
/// or gives the message for the client.
pub fn accept_port_forward<B>(
    request: &mut Request<B>,
    ports: Vec<u16>,
    connect: Box<Connect>,
) -> Result<Response<()>, Refusal> {
    let agreement = agree(request, OVER_WEBSOCKET, OVER_SPDY)?;
    let (is_websocket, protocol) = (agreement.is_websocket, agreement.protocol);
    let uses_channels = is_websocket && protocol != TUNNELLED_SPDY;
    if uses_channels && !(1..=MOST_WEBSOCKET_PORTS).contains(&ports.len()) {
        return Err(Refusal::PortCount);
    }
    Ok(agreement.upgrade(request, move |socket| async move {
        if uses_channels {
            let count = 2 * ports.len() as u32;
            return websocket::serve(socket, protocol, count, |channels| forward_listed(channels, ports, &connect))
                .await;
        }
        let connection = if is_websocket { websocket::tunnel(socket).await } else { halves(socket) };
        spdy::serve(connection, |streams| forward_opened(streams, &connect)).await
    }))
}

async fn forward_listed(channels: Vec<Channel>, ports: Vec<u16>, connect: &Connect) {
    let mut channels = channels.into_iter();
    let mut connections = Vec::new();
    for port in ports {
        let Some((data, error)) = channels.next().zip(channels.next()) else { break };
        for outlet in [data.outlet(), error.outlet()] {
            outlet.send(port.to_le_bytes().to_vec()).await;
        }
        connections.push(forward(data, error, Ok(port), connect));
    }
    join_all(connections).await;
}

async fn forward_opened(mut streams: mpsc::Receiver<spdy::Stream>, connect: &Connect) {
    let mut unpaired: HashMap<String, spdy::Stream> = HashMap::new();
    let mut connections = FuturesUnordered::new();
    loop {
        let stream = tokio::select! {
            Some(()) = connections.next() => continue,
            stream = streams.recv() => stream,
        };
        let Some(stream) = stream else { return };
        let request = stream.header("requestid").to_owned();
        let Some(other) = unpaired.remove(&request) else {
            unpaired.retain(|_, waiting| !waiting.channel.reset.is_cancelled());
            unpaired.insert(request, stream);
            continue;
        };
        let (data, error) = if stream.header("streamtype") == "data" { (stream, other) } else { (other, stream) };
        let port = data.header("port");
        let port = port.parse().map_err(|_| format!("unable to parse {port:?} as a port"));
        connections.push(forward(data.channel, error.channel, port, connect));
    }
}

async fn forward(data: Channel, error: Channel, port: Result<u16, String>, connect: &Connect) {
    let (to_client, failures, reset) = (data.outlet(), error.outlet(), data.reset.clone());
    let _finished = [reset.clone().drop_guard(), error.reset.clone().drop_guard()];
    drop(error);
    let relay = async {
        let (reader, writer) = connect(port?).await?;
        let upload = async {
            // The pod may stop reading and still answer.
            let _ = data.copy_to(writer).await;
            std::future::pending().await
        };
        // kubectl gives up every port after one failure, so a connection that the pod resets just ends.
        tokio::select! {
            () = upload => {}
            // A CRI runtime tells of a refusal only at the first read.
            copied = to_client.copy_from(reader) => {
                if let Some(refusal) = copied.err().filter(|error| error.kind() == std::io::ErrorKind::ConnectionRefused) {
                    return Err(refusal.to_string());
                }
            }
        }
        Ok::<(), String>(())
    };
    if let Some(Err(message)) = reset.run_until_cancelled(relay).await {
        failures.send(message).await;
    }
    to_client.end().await;
    failures.end().await;
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_stream_that_is_reset_before_its_partner_comes_is_forgotten() {
        let (output, _outgoing) = mpsc::channel(1);
        let (opened, streams) = mpsc::channel(2);
        let inlets = [1, 3].map(|id| {
            let (channel, inlet) = Channel::new(id, &output);
            let headers = HashMap::from([("requestid".to_owned(), id.to_string())]);
            assert!(opened.try_send(spdy::Stream { headers, channel }).is_ok());
            inlet
        });
        inlets[0].reset.cancel();
        let connect: Box<Connect> = Box::new(|_| std::future::pending().boxed());
        let mut forwarding = Box::pin(forward_opened(streams, &connect));
        assert!(forwarding.as_mut().now_or_never().is_none());
        assert_eq!(inlets.map(|inlet| inlet.data.unwrap().is_closed()), [true, false]);
    }
}
