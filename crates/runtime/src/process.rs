//! The streams of a process in a container: exec, attach and logs.

use std::io;
use std::time::SystemTime;

use bytes::Bytes;
use coracle_streams::{Reader, Writer};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use crate::Result;
use crate::error::Context;

/// How much of each stream [`Process::output`] keeps.
pub(crate) const OUTPUT_LIMIT: u64 = 10 * 1024;

/// A container's output, as `kubectl logs` prints it.
pub type LogStream = BoxStream<'static, io::Result<Bytes>>;

/// A two-way byte stream.
pub trait Connection: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Connection for T {}

/// Which streams the caller wants.
#[derive(Clone, Copy, Debug, Default)]
pub struct Streams {
    pub stdin: bool,
    pub stdout: bool,
    pub stderr: bool,
}

/// A command to run in a container.
#[derive(Clone, Debug, Default)]
pub struct ExecSpec {
    pub command: Vec<String>,
    pub streams: Streams,
    /// With a terminal, all output comes on `stdout`.
    pub tty: bool,
}

/// A process that was started or attached to. Each part can move to a task of its own.
pub struct Process {
    /// Drop it to close the process's input.
    pub stdin: Option<Writer>,
    pub stdout: Option<Reader>,
    pub stderr: Option<Reader>,
    /// Sets the terminal's columns and rows. Does nothing without a terminal.
    pub resize: Box<dyn Fn(u16, u16) + Send + Sync>,
    /// The exit code. Dropping it early kills an exec's command, but leaves an attached container running.
    pub exit: BoxFuture<'static, Result<i32>>,
}

/// What a finished command left.
#[derive(Clone, Debug, Default)]
pub struct ExecOutput {
    pub code: i32,
    /// The start of stdout, then that of stderr: at most 10 KiB of each.
    pub output: Vec<u8>,
}

/// Which part of a log to read.
#[derive(Clone, Copy, Debug, Default)]
pub struct LogOptions {
    /// Keeps reading until the container ends.
    pub follow: bool,
    pub tail_lines: Option<u64>,
    pub since: Option<SystemTime>,
    /// Puts an RFC 3339 time before each line.
    pub timestamps: bool,
    pub limit_bytes: Option<u64>,
}

impl Process {
    pub(crate) async fn output(self) -> Result<ExecOutput> {
        let (mut output, errors, code) = tokio::try_join!(start_of(self.stdout), start_of(self.stderr), self.exit)?;
        output.extend(errors);
        Ok(ExecOutput { code, output })
    }
}

async fn start_of(stream: Option<Reader>) -> Result<Vec<u8>> {
    let mut kept = Vec::new();
    if let Some(mut stream) = stream {
        (&mut stream).take(OUTPUT_LIMIT).read_to_end(&mut kept).await.context("read the command's output")?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.context("read the command's output")?;
    }
    Ok(kept)
}
