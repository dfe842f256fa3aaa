//! The time for which a leader may act, and the clients that stop working when it is over.

use std::sync::Arc;

use coracle_client::{Changes, Client, RETIRED, Reply, Request, Transport};
use coracle_model::Status;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

/// Holds when it ends. That is judged by the clock at each call, so a process that was frozen writes nothing when it
/// thaws.
#[derive(Clone)]
pub struct Term(watch::Sender<Instant>);

impl Term {
    pub fn until(end: Instant) -> Self {
        Self(watch::Sender::new(end))
    }

    fn is_over(&self) -> bool {
        Instant::now() >= *self.0.borrow()
    }

    /// A term that is over stays so.
    pub fn move_end(&self, to: Instant) {
        if !self.is_over() {
            self.0.send_replace(to);
        }
    }

    pub async fn over(self) {
        let mut end = self.0.subscribe();
        while !self.is_over() {
            let at = *end.borrow_and_update();
            timeout_at(at, end.changed()).await.ok();
        }
    }

    pub fn limit(&self, client: &Client) -> Client {
        Client::new(Arc::new(Limited { inner: client.transport().clone(), term: self.clone() }))
    }
}

struct Limited {
    inner: Arc<dyn Transport>,
    term: Term,
}

impl Limited {
    fn within_term<'a, T: 'a>(&'a self, work: BoxFuture<'a, Result<T, Status>>) -> BoxFuture<'a, Result<T, Status>> {
        Box::pin(async {
            tokio::select! {
                biased;
                () = self.term.clone().over() => Err(Status::new(503, RETIRED, "this server is no longer the leader")),
                outcome = work => outcome,
            }
        })
    }
}

impl Transport for Limited {
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Reply, Status>> {
        self.within_term(self.inner.call(request))
    }

    fn watch(&self, request: Request) -> BoxFuture<'_, Result<Changes, Status>> {
        let cut_short = |changes: Changes| changes.take_until(self.term.clone().over()).boxed();
        self.within_term(self.inner.watch(request).map(move |changes| changes.map(cut_short)).boxed())
    }

    fn get_path<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Reply, Status>> {
        self.within_term(self.inner.get_path(path))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use coracle_client::{Access, Https};
    use coracle_model::resource::PODS;

    use super::*;

    #[tokio::test]
    async fn a_leader_that_was_frozen_past_its_term_neither_writes_nor_renews_it() {
        let term = Term::until(Instant::now() + Duration::from_millis(1));
        let nowhere = Access { server: "no address".into(), trust_any_server: true, ..Access::default() };
        let client = term.limit(&Https::new(&nowhere).unwrap().client());
        std::thread::sleep(Duration::from_millis(2));
        term.move_end(Instant::now() + Duration::from_secs(3600));
        assert_eq!(client.create(PODS, "default", serde_json::json!({})).await.unwrap_err().reason, RETIRED);
    }
}
