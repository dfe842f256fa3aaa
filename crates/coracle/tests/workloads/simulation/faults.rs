//! A way to the API that refuses some writes and is late with some changes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use coracle_client::{Changes, Client, Reply, Request, Transport, Verb};
use coracle_model::Status;
use fastrand::Rng;
use futures::StreamExt;
use futures::future::BoxFuture;

struct Unreliable {
    inner: Arc<dyn Transport>,
    rng: Mutex<Rng>,
}

pub fn unreliable(client: &Client, rng: Rng) -> Client {
    Client::new(Arc::new(Unreliable { inner: client.transport().clone(), rng: Mutex::new(rng) }))
}

impl Unreliable {
    fn fork(&self) -> Rng {
        self.rng.lock().expect("an unpoisoned lock").fork()
    }
}

async fn sometimes_wait(mut rng: Rng) {
    if rng.u8(..20) == 0 {
        tokio::time::sleep(Duration::from_millis(rng.u64(..80))).await;
    }
}

impl Transport for Unreliable {
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Reply, Status>> {
        Box::pin(async move {
            sometimes_wait(self.fork()).await;
            match self.fork().u8(..40) {
                0 => Err(Status::unavailable("simulated")),
                1 | 2 if !matches!(request.verb, Verb::Get | Verb::List) => {
                    Err(Status::conflict(&request.resource, &request.name, "simulated"))
                }
                _ => self.inner.call(request).await,
            }
        })
    }

    fn watch(&self, request: Request) -> BoxFuture<'_, Result<Changes, Status>> {
        Box::pin(async move {
            let mut rng = self.fork();
            let late = self.inner.watch(request).await?.then(move |change| {
                let wait = sometimes_wait(rng.fork());
                async move {
                    wait.await;
                    change
                }
            });
            Ok(late.boxed())
        })
    }

    fn get_path<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Reply, Status>> {
        self.inner.get_path(path)
    }
}
