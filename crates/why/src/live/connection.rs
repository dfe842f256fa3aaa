//! Tells whether the watches can be opened. A cache opens its watch again by itself, and says nothing of it.

use std::sync::Arc;

use coracle_client::{Changes, Reply, Request, Transport};
use coracle_model::{Resource, Status};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::watch;

/// The resources whose watch is down, and why. Each change of the cluster is announced through it too.
pub(super) type Outages = watch::Sender<Vec<(Resource, Status)>>;

pub(super) struct Observed {
    pub transport: Arc<dyn Transport>,
    pub outages: Outages,
}

impl Transport for Observed {
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Reply, Status>> {
        self.transport.call(request)
    }

    fn watch(&self, request: Request) -> BoxFuture<'_, Result<Changes, Status>> {
        async move {
            let resource = request.resource.clone();
            let opened = self.transport.watch(request).await;
            self.outages.send_modify(|outages| {
                outages.retain(|(other, _)| *other != resource);
                outages.extend(
                    opened.as_ref().err().filter(|status| status.code != 410).map(|status| (resource, status.clone())),
                );
            });
            opened
        }
        .boxed()
    }

    fn get_path<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Reply, Status>> {
        self.transport.get_path(path)
    }
}
