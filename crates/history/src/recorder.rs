//! Turns changes in the caches into entries.

use std::sync::Arc;

use coracle_client::{Cache, Caches, MetaOnly, NodeGateway, Scope, View, Whole, view};
use coracle_model::json::Read;
use coracle_model::pod::Pod;
use coracle_model::resource::*;
use coracle_model::service::{EndpointSlice, SERVICE_NAME_LABEL};
use coracle_model::{Meta, ObjectRef, Resource, Str};
use serde::Deserialize;

use crate::HopState::{Done, NotReached, Stopped, Waiting};
use crate::endings::{self, LastWords};
use crate::{Entry, Hop, HopState, Journal, Named};

const LONGEST_MESSAGE: usize = 500;
const LONGEST_NAME: usize = 253;

/// Records from now on. `nodes` gives the logs.
pub fn record(journal: &Arc<Journal>, caches: &Caches, nodes: Arc<dyn NodeGateway>) {
    let pods = caches.get::<Pod>(PODS);
    let last_words = LastWords::new(journal.clone(), caches.client().clone(), nodes);
    follow(pods.clone(), journal, move |old, new, add| {
        let Some(pod) = new.or(old) else { return };
        let mut note = |hop, state, detail: Str| add(Entry::new("Pod", &pod.metadata, hop, state, detail));
        let Some(new) = new else { return note(Hop::Api, NotReached, "gone".into()) };
        before_containers(old, new, &mut note);
        if let Some(old) = old {
            endings::between(old, new).into_iter().for_each(|end| last_words.record(new, end));
            from_containers_on(old, new, &mut note);
        }
    });
    for resource in [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS, JOBS] {
        follow(caches.get::<MetaOnly>(resource), journal, move |old, new, add| {
            stored(resource, old.map(View::meta), new.map(View::meta)).into_iter().for_each(add);
        });
    }
    follow(caches.get::<Whole>(INGRESSES), journal, |old, new, add| {
        let stored = stored(INGRESSES, old.map(View::meta), new.map(View::meta));
        stored.into_iter().chain(addressed(old, new)).for_each(add);
    });
    let owners = pods.clone();
    follow(caches.get::<EndpointSlice>(ENDPOINT_SLICES), journal, move |old, new, add| {
        endpoints(&owners, old, new).into_iter().for_each(add);
    });
    let warnings = Cache::<Warning>::start(caches.client(), EVENTS, Scope::default().fields("type=Warning"));
    // A repeat changes the Event that exists, and is left out.
    follow(warnings, journal, move |old, new, add| {
        new.filter(|_| old.is_none()).and_then(|warning| warning.entry(&pods)).into_iter().for_each(add);
    });
}

/// What the first listing brings is no transition. Keeps the cache for good.
fn follow<V: View>(
    cache: Cache<V>,
    journal: &Arc<Journal>,
    on_change: impl Fn(Option<&V>, Option<&V>, &mut dyn FnMut(Entry)) + Send + 'static,
) {
    let journal = journal.clone();
    tokio::spawn(async move {
        cache.synced().await;
        cache.subscribe_from_now(move |old, new| {
            on_change(old.map(Arc::as_ref), new.map(Arc::as_ref), &mut |entry| journal.add(entry));
        });
        std::future::pending::<()>().await;
    });
}

fn stored(resource: &Resource, old: Option<&Meta>, new: Option<&Meta>) -> Option<Entry> {
    let (state, detail) = match (old, new) {
        (_, None) => (NotReached, "deleted".into()),
        (None, _) => (Done, "created".into()),
        (Some(old), Some(new)) if old.generation != new.generation && !new.is_deleting() => {
            (Done, format!("changed to generation {}", new.generation))
        }
        _ => return None,
    };
    Some(Entry::new(&resource.kind, new.or(old)?, Hop::Api, state, detail))
}

fn before_containers(old: Option<&Pod>, new: &Pod, note: &mut dyn FnMut(Hop, HopState, Str)) {
    let became = |holds: fn(&Pod) -> bool| holds(new) && !old.is_some_and(holds);
    if old.is_none() {
        note(if new.metadata.controller().is_some() { Hop::Controller } else { Hop::Api }, Done, "created".into());
    }
    if became(Pod::is_bound) {
        note(Hop::Scheduler, Done, Str::const_new("placed on ") + &new.node_name);
    }
    if became(|pod| pod.condition("PodReadyToStartContainers").is_some_and(|condition| condition.is_true())) {
        note(Hop::Node, Done, "set up".into());
    }
    if became(|pod| pod.metadata.is_deleting()) {
        note(Hop::Api, NotReached, "being deleted".into());
    }
}

fn from_containers_on(old: &Pod, new: &Pod, note: &mut dyn FnMut(Hop, HopState, Str)) {
    for status in new.container_statuses.iter().filter(|status| status.running) {
        let before = old.container_statuses.iter().find(|before| before.name == status.name);
        if before.is_none_or(|before| !before.running || before.restart_count != status.restart_count) {
            let detail = if status.restart_count == 0 { " started" } else { " restarted" };
            note(Hop::Container, Done, status.name.clone() + detail);
        }
    }
    match (old.is_ready(), new.is_ready()) {
        (false, true) => note(Hop::Readiness, Done, "ready".into()),
        (true, false) if new.is_active() => note(Hop::Readiness, Waiting, "no longer ready".into()),
        _ => {}
    }
}

fn endpoints(pods: &Cache<Pod>, old: Option<&EndpointSlice>, new: Option<&EndpointSlice>) -> Option<Entry> {
    let ready = |slice: Option<&EndpointSlice>| {
        slice.map_or(0, |slice| slice.endpoints.iter().filter(|endpoint| endpoint.is_ready()).count())
    };
    let (before, after, meta) = (ready(old), ready(new), &new.or(old)?.metadata);
    let service = meta.labels.get(SERVICE_NAME_LABEL).filter(|_| before != after)?;
    let mut targets = new.into_iter().chain(old).flat_map(|slice| &slice.endpoints);
    let pod = targets.find_map(|endpoint| pods.named(&meta.namespace, &endpoint.target_ref.as_ref()?.name));
    let (state, detail) = (if after > before { Done } else { NotReached }, format!("endpoints {before} → {after}"));
    Some(Entry {
        object: Named::new("Service", service),
        owner: pod.and_then(|pod| Named::controller_of(&pod.metadata)),
        ..Entry::new("", meta, Hop::Service, state, detail)
    })
}

fn addressed(old: Option<&Whole>, new: Option<&Whole>) -> Option<Entry> {
    fn address(ingress: Option<&Whole>) -> Option<&str> {
        let first = &ingress?.value.at("status.loadBalancer.ingress")[0];
        first["ip"].as_str().or(first["hostname"].as_str())
    }
    let given = address(new).filter(|given| Some(*given) != address(old))?;
    Some(Entry::new("Ingress", &new?.metadata, Hop::Ingress, Done, format!("served at {given}")))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Warning {
    metadata: Meta,
    involved_object: ObjectRef,
    reason: Str,
    message: String,
}

view!(Warning);

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

impl Warning {
    fn entry(&self, pods: &Cache<Pod>) -> Option<Entry> {
        let ObjectRef { kind, name, .. } = &self.involved_object;
        let hop = match (kind.as_str(), self.reason.as_str()) {
            ("Pod", "FailedScheduling") | ("PersistentVolumeClaim", _) => Hop::Scheduler,
            ("Pod", "Unhealthy") if self.message.starts_with("Readiness") => Hop::Readiness,
            ("Pod", "Unhealthy" | "BackOff" | "FailedPostStartHook" | "FailedPreStopHook") => Hop::Container,
            ("Pod" | "Node", _) => Hop::Node,
            ("Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" | "Job" | "CronJob", _) => Hop::Controller,
            ("Service", _) => Hop::Service,
            ("Ingress", _) => Hop::Ingress,
            _ => return None,
        };
        let pod = (kind == "Pod").then(|| pods.named(&self.metadata.namespace, name)).flatten();
        // What a command printed may hold a secret. The container's own lines are redacted and kept when it ends.
        let is_output = self.reason == "Unhealthy" || self.reason.ends_with("Hook");
        let message = match pod.as_ref().is_none_or(|pod| !pod.spec.secrets.is_empty()) && is_output {
            true => self.message.split(':').next()?,
            false => self.message.trim(),
        };
        let detail = format!("{}: {}", cut(&self.reason, LONGEST_NAME), cut(message, LONGEST_MESSAGE));
        Some(Entry {
            object: Named::new(kind, cut(name, LONGEST_NAME)),
            owner: pod.and_then(|pod| Named::controller_of(&pod.metadata)),
            from_event: true,
            ..Entry::new("", &self.metadata, hop, Stopped, detail)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use coracle_client::{Change, Changes, Client, Reply, Request, Transport};
    use coracle_model::Status;
    use futures::future::{self, BoxFuture};
    use futures::{FutureExt, StreamExt, stream};
    use serde_json::json;

    use super::*;
    use crate::{Options, Query};

    /// An API in which objects appear one at a time, each named after its revision.
    struct Counting;

    impl Transport for Counting {
        fn watch(&self, _: Request) -> BoxFuture<'_, Result<Changes, Status>> {
            let added = stream::iter(1..1000).then(|revision: u32| async move {
                tokio::task::yield_now().await;
                let name = revision.to_string();
                Change::Added(json!({"metadata": {"name": name, "resourceVersion": name}}).to_string().into())
            });
            let listed = stream::iter([Change::Bookmark { revision: 0, ends_initial_events: true }]);
            let changes: Changes = listed.chain(added).map(Ok).chain(stream::pending()).boxed();
            future::ready(Ok(changes)).boxed()
        }

        fn call(&self, _: Request) -> BoxFuture<'_, Result<Reply, Status>> {
            future::pending().boxed()
        }

        fn get_path<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<Reply, Status>> {
            future::pending().boxed()
        }
    }

    #[tokio::test]
    async fn a_panic_loses_only_its_own_entry() {
        let scratch = tempfile::tempdir().unwrap();
        let options = Options { history_retention: Duration::from_secs(3600), history_size: 1 << 20 };
        let journal = Journal::new(scratch.path().into(), &options).unwrap();
        let cache = Cache::<MetaOnly>::start(&Client::new(Arc::new(Counting)), JOBS, Scope::default());
        follow(cache.clone(), &journal, |old, new, add| {
            assert_ne!(new.unwrap().metadata.name, "998");
            stored(JOBS, old.map(View::meta), new.map(View::meta)).into_iter().for_each(add);
        });
        cache.reached(999).await;

        let newest = journal.read(&Query { limit: 2, ..Query::default() }).unwrap().items;
        assert_eq!(newest.iter().map(|entry| entry.object.name.as_str()).collect::<Vec<_>>(), ["997", "999"]);
        assert_eq!(cache.len(), 999);
    }
}
