//! A transport to a cluster of several servers, which moves on to the next when one fails.

use std::sync::Arc;
use std::time::Duration;

use coracle_model::Status;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{Access, Changes, Https, Reply, Request, Transport};

/// A server that has lost its store may accept a request and never answer.
const PATIENCE: Duration = Duration::from_secs(15);

pub struct Servers(Mutex<State>);

struct State {
    urls: Vec<String>,
    /// Its `server` is the one in use.
    access: Access,
    line: Line,
}

#[derive(Clone)]
struct Line {
    https: Https,
    /// Ends the watches, which on a server that is cut off would stay open and silent.
    abandoned: CancellationToken,
}

impl Line {
    fn open(access: &Access) -> anyhow::Result<Self> {
        Ok(Self { https: Https::new(access)?, abandoned: CancellationToken::new() })
    }
}

impl State {
    fn connect(&mut self) -> anyhow::Result<()> {
        let line = Line::open(&self.access)?;
        std::mem::replace(&mut self.line, line).abandoned.cancel();
        Ok(())
    }
}

impl Servers {
    /// It starts with `access.server`.
    pub fn new(access: Access, urls: Vec<String>) -> anyhow::Result<Arc<Self>> {
        let line = Line::open(&access)?;
        Ok(Arc::new(Self(Mutex::new(State { urls, access, line }))))
    }

    /// The server in use stays so until it fails.
    pub fn set_urls(&self, urls: Vec<String>) {
        self.0.lock().urls = urls;
    }

    pub fn set_certificate(&self, certificate: &str, key: &str) -> anyhow::Result<()> {
        let mut state = self.0.lock();
        (state.access.certificate, state.access.key) = (Some(certificate.into()), Some(key.into()));
        state.connect()
    }

    fn leave(&self, failed: &Line, cause: &Status) {
        let state = &mut *self.0.lock();
        if failed.abandoned.is_cancelled() {
            return;
        }
        let after = state.urls.iter().skip_while(|url| **url != state.access.server).nth(1);
        if let Some(next) = after.or(state.urls.first()).filter(|next| **next != state.access.server) {
            tracing::debug!("moving on to {next}: {cause}");
            state.access.server = next.clone();
        }
        state.connect().unwrap_or_else(|error| tracing::warn!("connecting to {}: {error:#}", state.access.server));
    }

    /// A read is tried on each server. A write may have been done, so its failure is the caller's to judge.
    async fn attempt<T, F>(&self, is_read: bool, ask: impl Fn(Line) -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let mut others = if is_read { self.0.lock().urls.len().saturating_sub(1) } else { 0 };
        loop {
            let line = self.0.lock().line.clone();
            let answer = tokio::time::timeout(PATIENCE, ask(line.clone())).await;
            match answer.unwrap_or_else(|_| Err(Status::unavailable("the server did not answer in time"))) {
                Err(failure) if matches!(failure.code, 502..=504) => {
                    self.leave(&line, &failure);
                    others = others.checked_sub(1).ok_or(failure)?;
                }
                answer => return answer,
            }
        }
    }
}

impl Transport for Servers {
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Reply, Status>> {
        let is_read = request.verb.is_read();
        let ask = move |line: Line| {
            let request = request.clone();
            async move { line.https.call(request).await }
        };
        self.attempt(is_read, ask).boxed()
    }

    fn watch(&self, request: Request) -> BoxFuture<'_, Result<Changes, Status>> {
        let ask = move |line: Line| {
            let request = request.clone();
            async move { Ok(line.https.watch(request).await?.take_until(line.abandoned.cancelled_owned()).boxed()) }
        };
        self.attempt(true, ask).boxed()
    }

    fn get_path<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Reply, Status>> {
        self.attempt(true, move |line: Line| async move { line.https.get_path(path).await }).boxed()
    }
}
