//! Namespace deletion: empties a namespace, says what holds it, and lets it go.

use std::collections::{BTreeMap, HashSet};

use anyhow::Context as _;
use coracle_client::discovery::discover;
use coracle_client::{Change, Client, Context, MetaOnly, Next, Queue, Request, Scope, Verb, ignore_not_found};
use coracle_model::json::{Edit, Read};
use coracle_model::resource::{NAMESPACES, PODS};
use coracle_model::{Condition, Meta, ObjectKey, Resource, Status, Str, Time, null_as_default};
use futures::StreamExt;
use futures::future::{select_all, try_join_all};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::plan::{Plan, Write, carry_out};
use crate::views::Identity;

const FINALIZER: &str = "kubernetes";
/// A worker waits for as long as its namespace is held.
const WORKERS: usize = 4096;
/// How many objects are read or deleted at a time.
const PAGE: usize = 500;

/// The objects of one resource in the namespace.
struct Content {
    resource: Resource,
    objects: Vec<Meta>,
    revision: String,
}

pub async fn run(context: Context) {
    let (namespaces, queue) = (context.cache::<MetaOnly>(NAMESPACES), Queue::default());
    queue.follow(&namespaces, |MetaOnly { metadata }| metadata.is_deleting().then(|| metadata.key()));
    let shared = context.clone();
    let reconcile = move |key: ObjectKey| {
        let (context, namespaces) = (shared.clone(), namespaces.clone());
        async move {
            let Some(doomed) = namespaces.get(&key).filter(|it| it.metadata.is_deleting()) else {
                return Ok(Next::Idle);
            };
            let uid = doomed.metadata.uid.clone();
            let is_gone =
                namespaces.wait_for(|all| all.get(&key).is_none_or(|it| it.metadata.uid != uid).then_some(()));
            tokio::select! {
                outcome = remove(&context, &key, &uid) => outcome.map(|()| Next::Idle),
                () = is_gone => Ok(Next::Idle),
            }
        }
    };
    queue.run(&context, WORKERS, reconcile).await;
}

async fn remove(context: &Context, key: &ObjectKey, uid: &str) -> anyhow::Result<()> {
    let client = &context.client;
    let (mut tried, mut delete_failure) = (HashSet::new(), None);
    loop {
        let served = discover(client).await.context("listing the API's groups")?;
        let resources = served.with_verbs(&["list", "delete"]).filter(|resource| resource.namespaced);
        let mut contents = try_join_all(resources.map(|resource| list(client, resource, &key.name))).await?;
        contents.retain(|content| !content.objects.is_empty());

        // Read after the listing, so that what was listed cannot belong to a later namespace of the same name.
        let mut namespace: Value = client.get(NAMESPACES, key).await?;
        let meta = Meta::deserialize(namespace.at("metadata")).context("reading the namespace")?;
        if meta.uid != uid || !namespace.at("spec.finalizers").texts().contains(FINALIZER) {
            return Ok(());
        }
        if contents.is_empty() && served.failures.is_empty() {
            let others: Vec<String> =
                namespace.at("spec.finalizers").texts().filter(|each| *each != FINALIZER).map_into().collect();
            namespace.put("spec.finalizers", others);
            let finalize = Request::new(Verb::Update, NAMESPACES, "", &key.name).subresource("finalize");
            return client.call(finalize.body(namespace)).await.map(drop).context("removing the finalizer");
        }

        let subject = meta.object_ref(NAMESPACES);
        let due = due(&contents, &mut tried);
        if !due.is_empty() && delete_failure.is_none() {
            for some in due.chunks(PAGE) {
                let plan = Plan::of(some.iter().map(|(resource, meta)| Write::delete(resource, meta)));
                delete_failure = carry_out(context, Some(&subject), plan).await.err().or(delete_failure);
            }
            continue;
        }
        let failure = served.failures.first().map(|(group, failure)| anyhow::anyhow!("{group}: {failure}"));
        let old = Vec::<Condition>::deserialize(namespace.at("status.conditions")).unwrap_or_default();
        let new = conditions(old.clone(), &contents, failure.as_ref(), delete_failure.as_ref(), Time::now());
        let status = Write::status(NAMESPACES, &meta, &json!({"conditions": old}), &json!({"conditions": new}));
        carry_out(context, Some(&subject), Plan::of_status(status)).await?;
        if let Some(failure) = delete_failure.take().or(failure) {
            return Err(failure);
        }
        select_all(contents.iter().map(|content| Box::pin(half_gone(client, content, &key.name)))).await.0?;
    }
}

/// Pods go first and alone, so that none runs on without its network policies.
fn due<'a>(contents: &'a [Content], tried: &mut HashSet<Str>) -> Vec<(&'a Resource, &'a Meta)> {
    let has_pods = contents.iter().any(|content| content.resource.is(PODS));
    let due = contents.iter().filter(|content| !has_pods || content.resource.is(PODS));
    let objects = due.flat_map(|content| content.objects.iter().map(|meta| (&content.resource, meta)));
    objects.filter(|(_, meta)| !meta.is_deleting() && tried.insert(meta.uid.clone())).collect()
}

async fn list(client: &Client, resource: &Resource, namespace: &str) -> anyhow::Result<Content> {
    #[derive(Deserialize)]
    struct Page {
        metadata: Value,
        #[serde(default, deserialize_with = "null_as_default")]
        items: Vec<Identity>,
    }
    let mut content = Content { resource: resource.clone(), objects: Vec::new(), revision: String::new() };
    let first = Scope::namespace(namespace).request(Verb::List, resource).param("limit", PAGE.to_string());
    let mut next = Some(first.clone());
    while let Some(request) = next.take()
        && let Some(reply) =
            ignore_not_found(client.call(request).await).with_context(|| format!("listing {resource}"))?
    {
        let Page { metadata, items } = reply.decode()?;
        content.objects.extend(items.into_iter().map(|item| item.metadata));
        content.revision = metadata.at("resourceVersion").text().into();
        next = Some(metadata.at("continue").text())
            .filter(|rest| !rest.is_empty())
            .map(|rest| first.clone().param("continue", rest));
    }
    Ok(content)
}

/// Waking at each half keeps the conditions near the truth, and the work in proportion to the objects.
async fn half_gone(client: &Client, content: &Content, namespace: &str) -> Result<(), Status> {
    let request = Scope::namespace(namespace).request(Verb::Watch, &content.resource);
    let mut changes = client.watch(request.param("resourceVersion", &content.revision)).await?;
    let mut left = content.objects.len().div_ceil(2);
    while left > 0
        && let Some(change) = changes.next().await
    {
        left -= usize::from(matches!(change?, Change::Deleted(_)));
    }
    Ok(())
}

fn conditions(
    mut conditions: Vec<Condition>,
    contents: &[Content],
    discovery_failure: Option<&anyhow::Error>,
    delete_failure: Option<&anyhow::Error>,
    now: Time,
) -> Vec<Condition> {
    let resources = contents.iter().map(|Content { resource, objects, .. }| {
        format!("{}.{} has {} resource instances", resource.plural, resource.group, objects.len())
    });
    let mut finalizers: BTreeMap<&str, usize> = BTreeMap::new();
    for finalizer in contents.iter().flat_map(|content| &content.objects).flat_map(|meta| &meta.finalizers) {
        *finalizers.entry(finalizer).or_default() += 1;
    }
    let finalizers =
        finalizers.iter().map(|(finalizer, objects)| format!("{finalizer} in {objects} resource instances"));
    let listing =
        |start: &str, parts: Vec<String>| (!parts.is_empty()).then(|| format!("{start}: {}", parts.join(", ")));

    // The type, the reason and message if something is wrong, and those if nothing is.
    let all = [
        (
            "NamespaceDeletionDiscoveryFailure",
            ("DiscoveryFailed", discovery_failure.map(|cause| format!("Discovery failed for some groups: {cause:#}"))),
            ("ResourcesDiscovered", "All resources successfully discovered"),
        ),
        (
            "NamespaceDeletionGroupVersionParsingFailure",
            ("", None),
            ("ParsedGroupVersions", "All legacy kube types successfully parsed"),
        ),
        (
            "NamespaceDeletionContentFailure",
            (
                "ContentDeletionFailed",
                delete_failure.map(|cause| format!("Failed to delete all resource types: {cause:#}")),
            ),
            ("ContentDeleted", "All content successfully deleted, may be waiting on finalization"),
        ),
        (
            "NamespaceContentRemaining",
            ("SomeResourcesRemain", listing("Some resources are remaining", resources.sorted().collect())),
            ("ContentRemoved", "All content successfully removed"),
        ),
        (
            "NamespaceFinalizersRemaining",
            (
                "SomeFinalizersRemain",
                listing("Some content in the namespace has finalizers remaining", finalizers.collect()),
            ),
            ("ContentHasNoFinalizers", "All content-preserving finalizers finished"),
        ),
    ];
    for (kind, wrong, (reason, message)) in all {
        match wrong {
            (reason, Some(message)) => Condition::new(kind, true, reason, message, now),
            (_, None) => Condition::new(kind, false, reason, message, now),
        }
        .set_in(&mut conditions);
    }
    conditions
}

#[cfg(test)]
mod tests {
    use coracle_model::resource::CONFIG_MAPS;

    use super::*;
    use crate::testing::{NOW, Object, object, parse};

    fn content(resource: &Resource, object: Object) -> Content {
        Content {
            resource: resource.clone(),
            objects: vec![parse(object.0["metadata"].clone())],
            revision: String::new(),
        }
    }

    #[test]
    fn nothing_else_goes_while_a_pod_remains() {
        let map = || content(CONFIG_MAPS, object("map"));
        let names =
            |contents: &[Content]| due(contents, &mut HashSet::new()).iter().map(|(_, meta)| &meta.name).join(" ");
        assert_eq!(names(&[map(), content(PODS, object("pod"))]), "pod");
        assert_eq!(names(&[map(), content(PODS, object("pod").deleting())]), "");
        assert_eq!(names(&[map()]), "map");
    }

    #[test]
    fn the_conditions_say_what_holds_the_namespace() {
        let held = content(CONFIG_MAPS, object("map").with("metadata.finalizers", json!(["a.b/c"])));
        let all = conditions(Vec::new(), &[held], None, None, *NOW);
        let messages: Vec<_> = all.iter().filter(|each| each.is_true()).map(|each| &each.message).collect();
        let finalizers = "Some content in the namespace has finalizers remaining: a.b/c in 1 resource instances";
        assert_eq!(messages, ["Some resources are remaining: configmaps. has 1 resource instances", finalizers]);
    }
}
