//! Keeps a pod running for each manifest in a folder, through its mirror in the API.

mod manifests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use coracle_client::{Request, Verb, ignore_not_found, keep_alive};
use coracle_model::Status;
use coracle_model::pod::{NAME_STAYS_FREE, STATIC_RUN_ANNOTATION};
use coracle_model::resource::PODS;
use coracle_runtime::Changes;
use coracle_schema::Manifest;
use futures::future::OptionFuture;
use manifests::{Manifests, Origin};
use rustix::fs::inotify::WatchFlags;
use serde_json::json;
use tokio::sync::Notify;

use crate::node::{Node, PodView};
use crate::pod::Handle;

const RETRY: Duration = Duration::from_secs(10);
const EDITS: WatchFlags = WatchFlags::CLOSE_WRITE.union(WatchFlags::MOVE_SELF);

/// A mirror that is in the API.
struct Mirror {
    origin: Origin,
    /// Its pod has been changed or removed, and is stopping.
    is_outdated: bool,
}

/// With no folder, it still removes the mirrors of an earlier run.
pub fn start(node: &Arc<Node>) -> anyhow::Result<()> {
    let files = node.cluster.flags.static_pods.is_some().then(Changes::new).transpose();
    let files = files.context("watching the folder of --static-pods")?;
    watch(node, files.as_ref())?;
    let mirrors = Arc::new(Notify::new());
    let (node, changed, name) = (node.clone(), mirrors.clone(), node.identity.name.clone());
    node.cluster.pods.subscribe(move |old, new| {
        let is_news = old.is_none() || new.is_none_or(|pod| pod.metadata.is_deleting());
        if is_news && new.or(old).is_some_and(|pod| pod.node_name == name && pod.is_mirror()) {
            changed.notify_one();
        }
    });
    tokio::spawn(async move { keep_alive("static-pods", || follow(&node, files.as_ref(), &mirrors)).await });
    Ok(())
}

/// Can be repeated, which takes up a folder that has been replaced.
fn watch(node: &Node, files: Option<&Changes>) -> anyhow::Result<()> {
    let Some((files, folder)) = files.zip(node.cluster.flags.static_pods.as_deref()) else { return Ok(()) };
    files.watch(folder, EDITS).with_context(|| format!("watching {} for --static-pods", folder.display()))
}

async fn follow(node: &Arc<Node>, files: Option<&Changes>, mirrors: &Notify) {
    loop {
        let is_complete = reconcile(node, files).await.inspect_err(|error| report(node, error)).unwrap_or(false);
        tokio::select! {
            Some(Ok(())) = OptionFuture::from(files.map(Changes::next)) => {}
            () = mirrors.notified() => tokio::time::sleep(NAME_STAYS_FREE).await,
            () = tokio::time::sleep(RETRY), if !is_complete => {}
        }
    }
}

fn report(node: &Node, error: &anyhow::Error) {
    tracing::warn!("static pods: {error:#}");
    node.warn("InvalidStaticPod", format!("{error:#}"));
}

/// Returns whether the API took every pod.
async fn reconcile(node: &Arc<Node>, files: Option<&Changes>) -> anyhow::Result<bool> {
    watch(node, files)?;
    let mut manifests = read(node).await?;
    let mut running: Vec<_> = node.pods.lock().values().map(|tenant| tenant.handle.clone()).collect();
    running.retain(|handle| handle.view().is_mirror());
    for handle in &running {
        check_edit(node, Origin::of_mirror(&handle.view()), &mut manifests).await;
    }
    let mut mirrors = Vec::new();
    for handle in &running {
        mirrors.extend(keep_or_retire(node, handle, &mut manifests).await.context("deleting a mirror pod")?);
    }
    Ok(create_missing(node, manifests, &mirrors).await)
}

async fn read(node: &Node) -> anyhow::Result<Manifests> {
    let (Some(host), Some(folder)) = (&node.host, node.cluster.flags.static_pods.clone()) else {
        return Ok(Manifests::new());
    };
    let view = node.view().context("the Node is missing")?;
    host.slow.run(move || manifests::read_folder(&folder, &view.metadata)).await
}

/// If the API finds the edited file of a running pod invalid, it counts as one that cannot be read, and the pod stays.
async fn check_edit(node: &Node, running: Origin, manifests: &mut Manifests) {
    let Some(Ok(pods)) = manifests.get(&running.file) else { return };
    if pods.iter().any(|pod| Origin::of_manifest(pod) == running) {
        return;
    }
    for pod in pods {
        if let Err(refusal) = node.client.call(creation(pod).param("dryRun", "All")).await
            && matches!(refusal.code, 400 | 422)
        {
            let mistake = pod.refused(&refusal);
            manifests.insert(running.file, Err(mistake.into()));
            return;
        }
    }
}

/// Holds one pod of the node against the manifests. Returns its mirror, if it has one.
async fn keep_or_retire(node: &Node, handle: &Handle, manifests: &mut Manifests) -> Result<Option<Mirror>, Status> {
    let last = handle.view();
    let origin = Origin::of_mirror(&last);
    let mirror = node.cluster.pods.get(&last.metadata.key()).filter(|pod| pod.metadata.uid == last.metadata.uid);
    let (is_broken, manifest) = match manifests.get_mut(&origin.file) {
        Some(Ok(pods)) => (false, pods.iter_mut().find(|pod| Origin::of_manifest(pod) == origin)),
        unread => (unread.is_some(), None),
    };
    let is_wanted = manifest.is_some() || (is_broken && mirror.is_some());
    if !is_wanted {
        handle.retire();
    }
    // A pod that runs on gets a new mirror from its manifest.
    let successor = manifest.filter(|_| handle.outlives_mirror());
    let Some(mirror) = mirror else {
        match successor {
            Some(pod) => {
                let run = last.metadata.annotations.get(STATIC_RUN_ANNOTATION).unwrap_or_default();
                pod.object["metadata"]["annotations"][STATIC_RUN_ANNOTATION] = run.into();
            }
            None => node.withdraw(&last.local_uid()),
        }
        return Ok(None);
    };
    let must_go = if mirror.metadata.is_deleting() { successor.is_some() } else { !is_wanted };
    if must_go {
        delete(node, &mirror, is_wanted).await?;
    }
    Ok(Some(Mirror { origin, is_outdated: !is_wanted }))
}

async fn delete(node: &Node, mirror: &PodView, at_once: bool) -> Result<(), Status> {
    let options = json!({"gracePeriodSeconds": at_once.then_some(0), "preconditions": {"uid": mirror.metadata.uid}});
    ignore_not_found(node.client.delete_with(PODS, &mirror.metadata.key(), options).await).map(drop)
}

/// Returns whether the API took them all.
async fn create_missing(node: &Node, manifests: Manifests, mirrors: &[Mirror]) -> bool {
    let mut is_complete = true;
    for (file, pods) in manifests {
        // A changed pod is made once its old mirror has gone.
        if mirrors.iter().any(|mirror| mirror.is_outdated && mirror.origin.file == file) {
            continue;
        }
        let mut pods = pods.inspect_err(|error| report(node, error)).unwrap_or_default();
        pods.retain(|pod| mirrors.iter().all(|mirror| mirror.origin != Origin::of_manifest(pod)));
        for pod in pods {
            match node.client.call(creation(&pod)).await {
                Ok(reply) => node.cluster.pods.reached(reply.revision).await,
                Err(refusal) => {
                    is_complete = false;
                    report(node, &pod.refused(&refusal).into());
                }
            }
        }
    }
    is_complete
}

fn creation(pod: &Manifest) -> Request {
    let namespace = pod.object["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty());
    let request = Request::new(Verb::Create, PODS, namespace.unwrap_or("default"), "");
    request.param("fieldValidation", "Strict").body(pod.object.clone())
}
