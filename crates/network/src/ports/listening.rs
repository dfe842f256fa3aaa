//! The tasks that serve a port.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use socket2::Socket;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;

/// For each listener, so that a flood on one leaves descriptors for the others and for the API.
pub const MOST_CONNECTIONS: usize = 4096;
const BACKLOG: i32 = 4096;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// A listener that is being served. Dropping it closes the port soon; connections that it accepted go on.
pub struct Listening(Vec<AbortOnDropHandle<()>>);

impl Listening {
    pub fn spawn(serve: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(vec![AbortOnDropHandle::new(tokio::spawn(serve))])
    }

    /// Serves each connection in a task of its own, which keeps the permit for as long as the connection lasts.
    pub fn accept<F>(
        socket: Socket,
        serve: impl Fn(TcpStream, Ipv4Addr, OwnedSemaphorePermit) -> F + Send + 'static,
    ) -> io::Result<Self>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        socket.listen(BACKLOG)?;
        let listener = TcpListener::from_std(socket.into())?;
        let permits = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        Ok(Self::spawn(async move {
            while let Ok(permit) = permits.clone().acquire_owned().await {
                match listener.accept().await {
                    Ok((stream, SocketAddr::V4(client))) => drop(tokio::spawn(serve(stream, *client.ip(), permit))),
                    _ => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
                }
            }
        }))
    }

    pub(super) fn together(parts: Vec<Self>) -> Self {
        Self(parts.into_iter().flat_map(|part| part.0).collect())
    }

    /// Returns once the port is free.
    pub async fn close(self) {
        for task in self.0 {
            task.abort();
            let _cancelled = task.await;
        }
    }
}
