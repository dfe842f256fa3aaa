//! Gathers what an HTTP/2 connection's streams have ready into one TLS write. Left alone, it flushes after each frame.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker, ready};

use bytes::{Buf, BytesMut};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const MOST_HELD: usize = 60 << 10;

/// A stream that ignores flushes. Whoever polls its user calls [`uncork`](Self::uncork) afterwards.
pub(super) struct Corked<S>(Arc<Mutex<Inner<S>>>);

struct Inner<S> {
    stream: S,
    held: BytesMut,
    /// Set while what is held waits for more.
    round: Option<Arc<Round>>,
}

/// Lasts until the other tasks that can run have done so, however often the connection's task is woken meanwhile.
struct Round {
    is_over: AtomicBool,
    connection: Waker,
}

impl Round {
    fn begin(context: &Context<'_>) -> Arc<Self> {
        let round = Arc::new(Self { is_over: AtomicBool::new(false), connection: context.waker().clone() });
        let _waits = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(&round.clone().into()));
        round
    }
}

impl Wake for Round {
    fn wake(self: Arc<Self>) {
        self.is_over.store(true, Ordering::Release);
        self.connection.wake_by_ref();
    }
}

impl<S> Clone for Corked<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: AsyncWrite + Unpin> Inner<S> {
    fn poll_drain(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.held.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, &self.held))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.held.advance(written),
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> Corked<S> {
    pub fn new(stream: S) -> Self {
        Self(Arc::new(Mutex::new(Inner { stream, held: BytesMut::new(), round: None })))
    }

    /// Sends what the socket takes, once the other streams have had their turn or if this `is_last`. The task is woken
    /// when it can send more.
    pub fn uncork(&self, context: &mut Context<'_>, is_last: bool) -> io::Result<()> {
        let inner = &mut *self.0.lock();
        if !is_last
            && !inner.held.is_empty()
            && !inner.round.get_or_insert_with(|| Round::begin(context)).is_over.load(Ordering::Acquire)
        {
            return Ok(());
        }
        inner.round = None;
        if inner.poll_drain(context)?.is_ready() {
            inner.held = BytesMut::new();
            let _later = Pin::new(&mut inner.stream).poll_flush(context)?;
        }
        Ok(())
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Corked<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Corked<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let inner = &mut *self.0.lock();
        if inner.held.len() + bytes.len() > MOST_HELD {
            ready!(inner.poll_drain(context))?;
        }
        if inner.held.is_empty() {
            inner.held.reserve(MOST_HELD);
        }
        inner.held.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let inner = &mut *self.0.lock();
        ready!(inner.poll_drain(context))?;
        Pin::new(&mut inner.stream).poll_shutdown(context)
    }
}
