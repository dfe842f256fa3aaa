//! The server's side of SPDY/3.1 as Kubernetes uses it: the client opens streams, and there is no flow control.

pub mod client;
mod dictionary;
mod frame;

use std::collections::HashMap;
use std::io;

use futures::{SinkExt, TryStreamExt};
use tokio::sync::mpsc;
use tokio_util::codec::{FramedRead, FramedWrite};

use crate::channel::{CHUNKS_IN_FLIGHT, Channel, Inlet, Outgoing, Reader, Writer, run_session};
use frame::{FrameReader, FrameWriter, Incoming};

const MOST_OPEN_STREAMS: usize = 4096;

/// A stream that the client opened.
pub(crate) struct Stream {
    pub headers: HashMap<String, String>,
    pub channel: Channel,
}

impl Stream {
    pub fn header(&self, lowercase_name: &str) -> &str {
        self.headers.get(lowercase_name).map_or("", String::as_str)
    }
}

/// Gives `work` each stream as the client opens it.
pub(crate) async fn serve<F: Future<Output = ()>>(
    (reader, writer): (Reader, Writer),
    work: impl FnOnce(mpsc::Receiver<Stream>) -> F,
) -> io::Result<()> {
    let (output, mut outgoing) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let (opened, streams) = mpsc::channel(1);

    let read = async {
        let mut frames = FramedRead::new(reader, FrameReader::default());
        let mut inlets: HashMap<u32, Inlet> = HashMap::new();
        // Sends fail only once the work is done, and then whatever arrives is dropped.
        while let Some(frame) = frames.try_next().await? {
            match frame {
                Incoming::Open { id, headers, is_last } => {
                    inlets.retain(|_, inlet| !inlet.reset.is_cancelled());
                    if inlets.len() >= MOST_OPEN_STREAMS {
                        return Err(io::Error::other(format!("more than {MOST_OPEN_STREAMS} open streams")));
                    }
                    let (channel, mut inlet) = Channel::new(id, &output);
                    inlet.data.take_if(|_| is_last);
                    if inlets.insert(id, inlet).is_some() {
                        return Err(io::Error::other(format!("stream {id} is opened twice")));
                    }
                    let _ = output.send(Outgoing::Accept(id)).await;
                    let _ = opened.send(Stream { headers, channel }).await;
                }
                Incoming::Data { id, bytes, is_last } => {
                    if let Some(inlet) = inlets.get_mut(&id) {
                        inlet.deliver(bytes).await;
                        inlet.data.take_if(|_| is_last);
                    }
                }
                Incoming::Reset(id) => inlets.remove(&id).into_iter().for_each(|inlet| inlet.reset.cancel()),
                Incoming::Ping(id) => drop(output.send(Outgoing::Pong(id)).await),
                Incoming::Other => {}
            }
        }
        Ok(())
    };
    let write = async {
        let mut frames = FramedWrite::new(writer, FrameWriter::default());
        while let Some(frame) = outgoing.recv().await.filter(|frame| !matches!(frame, Outgoing::Goodbye)) {
            frames.send(frame).await?;
        }
        drop(outgoing);
        frames.close().await
    };
    run_session(read, write, &output, work(streams)).await
}
