//! Garbage collection: objects go with their owners, or are set free, as the deletion asked.

mod graph;
mod plan;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use coracle_client::discovery::{discover, group_of};
use coracle_client::{Context, Next, Queue, view};
use coracle_model::resource::CUSTOM_RESOURCE_DEFINITIONS;
use coracle_model::{Meta, ObjectKey, OwnerReference, Status, Str};
use serde::Deserialize;

use crate::plan::{Plan, WORKERS, carry_out};
use crate::views::Identity;
use graph::Graph;
pub use plan::waits_for_collector;

const LONGEST_LISTING: Duration = Duration::from_secs(30);

/// An owner as its dependents name it. It may never have existed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Owner {
    group: Str,
    kind: Str,
    /// That of the dependents, or empty for an owner that is known to have none.
    namespace: Str,
    name: Str,
    uid: Str,
    /// A watch showed its deletion or its kind's, which settles the matter if its kind has gone too.
    was_deleted: bool,
}

impl Owner {
    fn named_by(reference: &OwnerReference, namespace: &str) -> Self {
        let OwnerReference { api_version, kind, name, uid, .. } = reference.clone();
        Self { group: group_of(&api_version).into(), kind, namespace: namespace.into(), name, uid, was_deleted: false }
    }
}

/// A CustomResourceDefinition.
#[derive(Deserialize)]
struct Definition {
    metadata: Meta,
    spec: DefinitionSpec,
}

view!(Definition);

#[derive(Deserialize)]
struct DefinitionSpec {
    group: Str,
    names: Names,
}

#[derive(Deserialize)]
struct Names {
    kind: Str,
}

pub async fn run(context: Context) {
    let (owners, kinds_changed) = (Queue::default(), Queue::default());
    let graph = Arc::new(Graph::new(&context, owners.clone(), kinds_changed.clone()));
    kinds_changed.add(());
    let told = Arc::downgrade(&graph);
    context.cache::<Definition>(CUSTOM_RESOURCE_DEFINITIONS).subscribe(move |old, new| {
        if let (Some(definition), None, Some(graph)) = (old, new, told.upgrade()) {
            graph.kind_deleted(definition);
        }
    });
    let tracking = graph.clone();
    tokio::join!(
        kinds_changed.run(&context, 1, move |()| track_served(tracking.clone())),
        owners.run(&context, WORKERS, move |owner| collect(graph.clone(), owner)),
    );
}

async fn track_served(graph: Arc<Graph>) -> anyhow::Result<Next> {
    let served = discover(&graph.context.client).await.context("listing the API's groups")?;
    graph.track(&served);
    match served.failures.into_iter().next() {
        Some((group, failure)) => bail!("listing the resources of {group}: {failure}"),
        None => Ok(Next::Idle),
    }
}

async fn collect(graph: Arc<Graph>, owner: Owner) -> anyhow::Result<Next> {
    let context = &graph.context;
    let resource = graph.resource_of(&owner.group, &owner.kind);
    let is_namespaced = resource.as_ref().is_none_or(|resource| resource.namespaced);
    let live = match &resource {
        Some(_) if is_namespaced && owner.namespace.is_empty() => {
            let plan = plan::misplaced(&owner, &graph.dependents(&owner, true));
            return carry_out(context, None, plan).await;
        }
        Some(resource) => {
            let key = ObjectKey::new(if is_namespaced { &owner.namespace } else { "" }, &owner.name);
            // A cache may be late, and a deletion cannot be taken back, so only the API is believed.
            existence(context.client.get::<Identity>(resource, &key).await, &owner)?
        }
        None if owner.was_deleted => None,
        // It is looked at again if its kind appears.
        None => return Ok(Next::Idle),
    };
    if live.as_ref().is_some_and(waits_for_collector) {
        // Letting the owner go needs all its dependents to be known, but a resource that never lists must not hold it.
        let _ = tokio::time::timeout(LONGEST_LISTING, graph.filled()).await;
    }
    let dependents = graph.dependents(&owner, is_namespaced);
    let subject = live.as_ref().zip(resource.as_ref());
    let plan =
        Plan { weight: dependents.len(), ..plan::plan(&owner.uid, subject, &dependents, &|uid| graph.owned_by(uid)) };
    let about = subject.or(dependents.first().map(|first| (&first.meta, &first.resource)));
    carry_out(context, about.map(|(meta, resource)| meta.object_ref(resource)).as_ref(), plan).await
}

fn existence(answer: Result<Identity, Status>, owner: &Owner) -> anyhow::Result<Option<Meta>> {
    // A 404 that names no object says only that this version of its kind is not served.
    let names_it = |status: &Status| status.details.as_ref().is_some_and(|details| details.name == owner.name);
    match answer {
        Ok(Identity { metadata }) => Ok((metadata.uid == owner.uid).then_some(metadata)),
        Err(status) if status.is_not_found() && (owner.was_deleted || names_it(&status)) => Ok(None),
        Err(status) => Err(status).with_context(|| format!("looking up {} {}", owner.kind, owner.name)),
    }
}
