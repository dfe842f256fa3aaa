//! The watches' way to any cluster. It tells whether they can be opened, of which a cache says nothing.

use std::sync::Arc;

use coracle_client::{Change, Changes, Reply, Request, Transport, Verb};
use coracle_model::{Meta, Resource, Status, null_as_default};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;

/// The resources whose watch is down, and why. Each change of the cluster is announced through it too.
pub(super) type Outages = watch::Sender<Vec<(Resource, Status)>>;

pub(super) struct Observed {
    pub transport: Arc<dyn Transport>,
    pub outages: Outages,
}

impl Observed {
    /// For a server that cannot open a watch with the objects that exist, which needs the feature WatchList.
    async fn list_then_watch(&self, mut request: Request) -> Result<Changes, Status> {
        request.params.retain(|(name, _)| !["sendInitialEvents", "resourceVersionMatch"].contains(name));
        #[derive(Deserialize)]
        struct List {
            metadata: Meta,
            #[serde(default, deserialize_with = "null_as_default")]
            items: Vec<Box<RawValue>>,
        }
        let list: List = self.call(Request { verb: Verb::List, ..request.clone() }).await?.decode()?;
        let (revision, kind) = (list.metadata.resource_version, request.resource.kind.clone());
        // The items of a list do not say what they are.
        let typed = move |item: Box<RawValue>| item.get().replacen('{', &format!(r#"{{"kind":"{kind}","#), 1);
        let existing = list.items.into_iter().map(move |item| Change::Added(typed(item).into()));
        let opening = existing.chain([Change::Bookmark { revision, ends_initial_events: true }]).map(Ok);
        let later = self.transport.watch(request.param("resourceVersion", revision.to_string())).await?;
        Ok(stream::iter(opening).chain(later).boxed())
    }
}

impl Transport for Observed {
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Reply, Status>> {
        self.transport.call(request)
    }

    fn watch(&self, request: Request) -> BoxFuture<'_, Result<Changes, Status>> {
        async move {
            let resource = request.resource.clone();
            let opened = match self.transport.watch(request.clone()).await {
                Err(refusal) if refusal.code == 422 => self.list_then_watch(request).await,
                opened => opened,
            };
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

#[cfg(test)]
mod tests {
    use coracle_client::{Cache, Client, Scope, Whole};
    use coracle_model::resource::PODS;

    use super::*;

    struct OlderServer;

    impl Transport for OlderServer {
        fn call(&self, _: Request) -> BoxFuture<'_, Result<Reply, Status>> {
            self.get_path("")
        }

        fn watch(&self, request: Request) -> BoxFuture<'_, Result<Changes, Status>> {
            let later = Change::Added(r#"{"kind": "Pod", "metadata": {"name": "b", "resourceVersion": "8"}}"#.into());
            let changes = match request.params.as_slice() {
                [("allowWatchBookmarks", _), ("resourceVersion", from)] if from == "7" => {
                    Ok(stream::iter([Ok(later)]).chain(stream::pending()).boxed())
                }
                _ => Err(Status::new(422, "Invalid", "sendInitialEvents is forbidden")),
            };
            std::future::ready(changes).boxed()
        }

        fn get_path<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<Reply, Status>> {
            let list = r#"{"metadata": {"resourceVersion": "7"}, "items": [{"metadata": {"name": "a"}}]}"#;
            std::future::ready(Ok(Reply { body: list.into(), revision: 0 })).boxed()
        }
    }

    #[tokio::test]
    async fn an_older_server_is_listed_and_then_watched() {
        let client = Client::new(Arc::new(Observed { transport: Arc::new(OlderServer), outages: Outages::default() }));
        let cache = Cache::<Whole>::start(&client, PODS, Scope::default());
        cache.try_synced().await.unwrap();
        cache.reached(8).await;
        assert_eq!(Vec::from_iter(cache.all().iter().map(|pod| pod.value["kind"].clone())), ["Pod", "Pod"]);
    }
}
