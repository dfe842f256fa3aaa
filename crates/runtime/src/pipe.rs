//! One end of a pipe or a terminal, read and written without blocking.

use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rustix::io::Errno;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};

/// Makes a descriptor non-blocking, and has the runtime watch it.
pub(crate) fn watch(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    rustix::io::ioctl_fionbio(&descriptor, true)?;
    // SAFETY: an `OwnedFd` stays open and the same for as long as it is held, and nothing here replaces it.
    Ok(unsafe { AsyncFd::register(descriptor) }?)
}

pub(crate) struct Pipe(AsyncFd<OwnedFd>);

impl Pipe {
    pub fn new(end: OwnedFd) -> io::Result<Self> {
        watch(end).map(Self)
    }

    /// Waits for output and reads it. The buffer exists only meanwhile, so a silent container costs none.
    pub async fn next(&self) -> Option<Vec<u8>> {
        let read = |end: &OwnedFd| {
            let mut piece = Vec::with_capacity(32 * 1024);
            rustix::io::read(end, rustix::buffer::spare_capacity(&mut piece))?;
            Ok(piece)
        };
        self.0.async_io(Interest::READABLE, read).await.ok().filter(|piece| !piece.is_empty())
    }

    /// Reads what is there. With nothing there, it reads as ended.
    pub fn read_now(&self, buffer: &mut ReadBuf<'_>) -> io::Result<()> {
        match read(&self.0, buffer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(()),
            result => result,
        }
    }

    /// Writes what fits into a pipe that is still empty.
    pub fn prime(&self, piece: &[u8]) -> io::Result<()> {
        Ok(rustix::io::write(&self.0, piece).map(drop)?)
    }

    pub async fn send(&self, mut piece: &[u8]) -> io::Result<()> {
        while !piece.is_empty() {
            let count = self.0.async_io(Interest::WRITABLE, |end| Ok(rustix::io::write(end, piece)?)).await?;
            piece = &piece[count..];
        }
        Ok(())
    }
}

fn read(end: &AsyncFd<OwnedFd>, buffer: &mut ReadBuf<'_>) -> io::Result<()> {
    match rustix::io::read(end, buffer.initialize_unfilled()) {
        Ok(count) => buffer.advance(count),
        // This is how a terminal ends.
        Err(Errno::IO) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

impl AsyncRead for Pipe {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        loop {
            if let Ok(result) = ready!(self.0.poll_read_ready(cx))?.try_io(|end| read(end, buffer)) {
                return Poll::Ready(result);
            }
        }
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, piece: &[u8]) -> Poll<io::Result<usize>> {
        loop {
            let mut ready = ready!(self.0.poll_write_ready(cx))?;
            // A full terminal that has hung up stays ready for ever, and takes nothing.
            if ready.ready().is_write_closed() {
                return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
            }
            if let Ok(count) = ready.try_io(|end| Ok(rustix::io::write(end, piece)?)) {
                return Poll::Ready(count);
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
