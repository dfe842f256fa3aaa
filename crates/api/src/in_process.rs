//! The transport of loops in this process: the whole pipeline, with no socket and no encoding of the request.

use std::sync::Arc;

use bytes::Bytes;
use coracle_client::{Change, Changes, Https, Reply, Request, Transport, Verb};
use coracle_model::resource::LEASES;
use coracle_model::{Status, User};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::call::{Call, Content, Payload, Target};
use crate::params::Params;
use crate::served::Served;
use crate::verbs::watch::{Event, Happening};
use crate::{Api, encoded, paths, render, verbs};

pub(crate) const OWN_USER: &str = "system:apiserver";

pub(crate) struct InProcess {
    api: Arc<Api>,
    user: User,
}

/// A request that has been authorized.
enum Admitted {
    Local(Local),
    Remote(Box<Https>),
}

struct Local {
    served: Arc<Served>,
    params: Params,
    /// Nobody reads them: a loop cannot act on a warning.
    warnings: Mutex<Vec<String>>,
}

impl InProcess {
    pub fn new(api: Arc<Api>, user: User) -> Self {
        Self { api, user }
    }

    /// The field manager of upstream's program for this identity, since tools look for those names.
    fn manager(&self) -> &str {
        match self.user.name.as_str() {
            OWN_USER => "kube-apiserver",
            _ if self.user.as_node().is_some() => "kubelet",
            _ if self.user.as_service_account().is_some() => "kube-controller-manager",
            name => name.trim_start_matches("system:"),
        }
    }

    /// The server's own writes are part of other requests, and a late Lease would cost a node or the leadership.
    fn takes_turns(&self, request: &Request) -> bool {
        !matches!(request.verb, Verb::Get | Verb::List) && self.user.name != OWN_USER && !request.resource.is(LEASES)
    }

    async fn admit(&self, request: &Request, verb: Verb) -> Result<Admitted, Status> {
        let Request { resource, namespace, name, subresource, .. } = request;
        let params = Params::from(request.params.clone());
        if self.api.store.is_shared() {
            Box::pin(self.api.catch_up_for(verb, &params)).await?;
        }
        Target::new(resource, namespace, name, subresource).authorize(&self.api, &self.user, verb, &params).await?;
        Ok(match self.api.remote(&resource.group, &resource.version) {
            Some(remote) => Admitted::Remote(Box::new(remote.transport(&self.user)?)),
            None => Admitted::Local(Local { served: self.api.row(resource)?, params, warnings: Mutex::default() }),
        })
    }

    fn as_call<'a>(&'a self, request: &'a Request, local: &'a Local) -> Call<'a> {
        let Local { served, params, warnings } = local;
        let Request { namespace, name, subresource, .. } = request;
        let (agent, dry_run) = (self.manager(), params.flag("dryRun").is_some());
        Call {
            api: &self.api,
            served,
            user: &self.user,
            namespace,
            name,
            subresource,
            params,
            agent,
            dry_run,
            warnings,
        }
    }
}

impl Transport for InProcess {
    fn call(&self, mut request: Request) -> BoxFuture<'_, Result<Reply, Status>> {
        Box::pin(async move {
            if self.takes_turns(&request) {
                self.api.turnstile.pass().await;
            }
            let local = match self.admit(&request, request.verb).await? {
                Admitted::Local(local) => local,
                Admitted::Remote(remote) => return remote.call(request).await,
            };
            let payload = request.body.take().map(Payload::Value);
            let answer = verbs::answer(self.as_call(&request, &local), request.verb, payload).await?;
            let mut json = Vec::new();
            let body = match answer.content {
                Content::Object(object) => object.json,
                Content::Other(object) => {
                    encoded::write_json(&object, &mut json);
                    json.into()
                }
                Content::List(listing) => {
                    render::open_list(&local.served.api_version, &local.served.list_kind, &listing.metadata, &mut json);
                    let objects: Vec<_> = listing.objects.iter().map(|object| &*object.json).collect();
                    Bytes::from([&json[..], br#""items":["#, &objects.join(&b','), b"]}"].concat())
                }
            };
            Ok(Reply { body, revision: answer.revision })
        })
    }

    fn watch(&self, request: Request) -> BoxFuture<'_, Result<Changes, Status>> {
        Box::pin(async move {
            let batches = match self.admit(&request, Verb::Watch).await? {
                Admitted::Local(local) => verbs::watch::watch(self.as_call(&request, &local), None)?,
                Admitted::Remote(remote) => return remote.watch(request).await,
            };
            Ok(batches.map_ok(|events| stream::iter(events).map(|event| Ok(as_change(event)))).try_flatten().boxed())
        })
    }

    fn get_path<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Reply, Status>> {
        Box::pin(async move {
            paths::authorize(&self.api, &self.user, "get", path).await?;
            let page = paths::get(&self.api, path, &Params::default(), "").await?;
            Ok(Reply { body: page.body, revision: 0 })
        })
    }
}

fn as_change(event: Event) -> Change {
    match event {
        Event::Object(Happening::Added, object) => Change::Added(object.json),
        Event::Object(Happening::Modified, object) => Change::Modified(object.json),
        Event::Object(Happening::Deleted, object) => Change::Deleted(object.json),
        Event::Bookmark { revision, ends_initial_events } => Change::Bookmark { revision, ends_initial_events },
    }
}
