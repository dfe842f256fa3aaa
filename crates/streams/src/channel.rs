//! One of the byte streams that share a connection, whatever protocol frames them.

use std::io;
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::io::ReaderStream;
use tokio_util::sync::CancellationToken;

pub type Reader = Pin<Box<dyn AsyncRead + Send>>;
pub type Writer = Pin<Box<dyn AsyncWrite + Send>>;

/// Chunks that may wait in each direction before the sender is held back.
pub(crate) const CHUNKS_IN_FLIGHT: usize = 8;
pub(crate) const CHUNK: usize = 64 << 10;
/// Closing first could reset the connection while the client is still reading our last bytes.
const LINGER: Duration = Duration::from_secs(30);

pub(crate) fn halves(socket: impl AsyncRead + AsyncWrite + Send + 'static) -> (Reader, Writer) {
    let (reader, writer) = tokio::io::split(socket);
    (Box::pin(reader), Box::pin(writer))
}

pub(crate) enum Outgoing {
    /// Accepts a stream that the client opened.
    Accept(u32),
    Data(u32, Bytes),
    End(u32),
    Pong(u32),
    /// Nothing more will be sent.
    Goodbye,
}

pub(crate) struct Channel {
    id: u32,
    pub input: mpsc::Receiver<Bytes>,
    output: mpsc::Sender<Outgoing>,
    /// Set when the client abandons this channel, and by whoever has finished with it.
    pub reset: CancellationToken,
}

/// The connection's end of a channel. Dropping it ends the channel's input.
pub(crate) struct Inlet {
    pub data: Option<mpsc::Sender<Bytes>>,
    pub reset: CancellationToken,
}

impl Inlet {
    pub async fn deliver(&self, bytes: Bytes) {
        if let Some(data) = &self.data
            && !bytes.is_empty()
        {
            // Input that nobody reads is dropped.
            let _ = data.send(bytes).await;
        }
    }
}

impl Channel {
    pub fn new(id: u32, output: &mpsc::Sender<Outgoing>) -> (Self, Inlet) {
        let (data, input) = mpsc::channel(CHUNKS_IN_FLIGHT);
        let reset = CancellationToken::new();
        (Self { id, input, output: output.clone(), reset: reset.clone() }, Inlet { data: Some(data), reset })
    }

    pub fn outlet(&self) -> Outlet {
        Outlet { id: self.id, output: self.output.clone() }
    }

    /// Passes the client's bytes to `writer`, and closes it after the last.
    pub async fn copy_to(mut self, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
        while let Some(bytes) = self.input.recv().await {
            writer.write_all(&bytes).await?;
            writer.flush().await?;
        }
        writer.shutdown().await
    }
}

/// The sending half of a channel. A connection that has gone ends the whole session, so sends do not fail.
pub(crate) struct Outlet {
    id: u32,
    output: mpsc::Sender<Outgoing>,
}

impl Outlet {
    pub async fn send(&self, bytes: impl Into<Bytes>) {
        let _ = self.output.send(Outgoing::Data(self.id, bytes.into())).await;
    }

    pub async fn end(&self) {
        let _ = self.output.send(Outgoing::End(self.id)).await;
    }

    pub async fn copy_from(&self, reader: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut chunks = ReaderStream::with_capacity(reader, CHUNK);
        while let Some(chunk) = chunks.next().await {
            self.send(chunk?).await;
        }
        Ok(())
    }
}

/// Runs a connection's reader, its writer and the `work` that they carry, until the work is done and sent or the
/// client leaves.
pub(crate) async fn run_session(
    read: impl Future<Output = io::Result<()>>,
    write: impl Future<Output = io::Result<()>>,
    output: &mpsc::Sender<Outgoing>,
    work: impl Future<Output = ()>,
) -> io::Result<()> {
    let work = async {
        work.await;
        let _ = output.send(Outgoing::Goodbye).await;
        Ok(())
    };
    let finish = async {
        tokio::try_join!(work, write)?;
        tokio::time::sleep(LINGER).await;
        Ok(())
    };
    tokio::select! {
        ended = read => ended,
        ended = finish => ended,
    }
}
