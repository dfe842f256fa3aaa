//! Keeps a pod running for each manifest in a folder, through its mirror in the API.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, ensure};
use coracle_client::{Request, Verb, ignore_not_found, keep_alive};
use coracle_model::pod::{NAME_STAYS_FREE, STATIC_RUN_ANNOTATION};
use coracle_model::resource::PODS;
use coracle_model::{Meta, Status};
use coracle_runtime::Changes;
use coracle_schema::Manifest;
use rustix::fs::inotify::WatchFlags;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::node::{Node, PodView};
use crate::spec::MIRROR_ANNOTATION;

/// The file that a mirror came from, so that its pod outlives a mistake in that file.
const FILE_ANNOTATION: &str = "coracle.local/manifest";
const LARGEST_MANIFEST: u64 = 3 << 20;
const RETRY: Duration = Duration::from_secs(10);

/// Each file's mirror pods, or why it has none.
type Manifests = BTreeMap<String, anyhow::Result<Vec<Manifest>>>;

pub fn start(node: &Arc<Node>) -> anyhow::Result<()> {
    let folder = node.cluster.flags.static_pods.as_deref();
    let watch = |folder: &Path| {
        Changes::in_folder(folder, WatchFlags::CLOSE_WRITE)
            .with_context(|| format!("watching {} for --static-pods", folder.display()))
    };
    let (files, mirrors) = (folder.map(watch).transpose()?, Arc::new(Notify::new()));
    let (node, changed, name) = (node.clone(), mirrors.clone(), node.identity.name.clone());
    node.cluster.pods.subscribe(move |old, new| {
        let is_news = old.is_none() || new.is_none_or(|pod| pod.metadata.is_deleting());
        if is_news && new.or(old).is_some_and(|pod| pod.node_name == name && is_mirror(pod)) {
            changed.notify_one();
        }
    });
    tokio::spawn(async move { keep_alive("static-pods", || follow(&node, files.as_ref(), &mirrors)).await });
    Ok(())
}

async fn follow(node: &Arc<Node>, files: Option<&Changes>, mirrors: &Notify) {
    loop {
        let outcome = reconcile(node).await;
        if let Err(error) = &outcome {
            report(node, error);
        }
        let edited = futures::future::OptionFuture::from(files.map(Changes::next));
        tokio::select! {
            Some(Ok(_)) = edited => {}
            () = mirrors.notified() => tokio::time::sleep(NAME_STAYS_FREE).await,
            () = tokio::time::sleep(RETRY), if !matches!(outcome, Ok(true)) => {}
        }
    }
}

fn is_mirror(pod: &PodView) -> bool {
    pod.metadata.annotations.contains_key(MIRROR_ANNOTATION)
}

fn report(node: &Node, error: &anyhow::Error) {
    tracing::warn!("static pods: {error:#}");
    node.warn("InvalidStaticPod", format!("{error:#}"));
}

/// Returns whether the API took every pod.
async fn reconcile(node: &Arc<Node>) -> anyhow::Result<bool> {
    let (Some(host), reader) = (&node.host, node.clone()) else { return Ok(true) };
    let mut manifests = host.slow.run(move || read_folder(&reader)).await?;
    let mut handles: Vec<_> = node.pods.lock().values().map(|tenant| tenant.handle.clone()).collect();
    handles.retain(|handle| is_mirror(&handle.view()));
    let (mut mirrored, mut changing) = (Vec::new(), Vec::new());
    for handle in handles {
        let last = handle.view();
        let annotation = |name| last.metadata.annotations.get(name).unwrap_or_default();
        let (file, hash) = (annotation(FILE_ANNOTATION), annotation(MIRROR_ANNOTATION));
        let mirror = node.cluster.pods.get(&last.metadata.key()).filter(|pod| pod.metadata.uid == last.metadata.uid);
        let is_broken = manifests.get(file).is_some_and(Result::is_err);
        let manifest = manifests.get_mut(file).into_iter().flatten().flatten().find(|pod| hash_of(pod) == hash);
        let is_wanted = manifest.is_some() || (is_broken && mirror.is_some());
        if !is_wanted {
            handle.retire();
        }
        match (mirror, manifest.filter(|_| handle.outlives_mirror())) {
            (None, Some(pod)) => {
                pod.object["metadata"]["annotations"][STATIC_RUN_ANNOTATION] = annotation(STATIC_RUN_ANNOTATION).into();
            }
            (None, None) => node.withdraw(&last.local_uid()),
            (Some(mirror), lasting) => {
                let must_go = if mirror.metadata.is_deleting() { lasting.is_some() } else { !is_wanted };
                if must_go {
                    delete(node, &mirror, is_wanted).await.context("deleting a mirror pod")?;
                }
                mirrored.push((file.to_owned(), hash.to_owned()));
                changing.extend((!is_wanted).then(|| file.to_owned()));
            }
        }
    }
    let mut is_complete = true;
    // A changed pod is made once its old mirror has gone.
    for (file, pods) in manifests.into_iter().filter(|(file, _)| !changing.contains(file)) {
        for pod in pods.inspect_err(|error| report(node, error)).unwrap_or_default() {
            if !mirrored.contains(&(file.clone(), hash_of(&pod).into()))
                && let Err(refusal) = create(node, pod.object.clone()).await
            {
                is_complete = false;
                report(node, &pod.refused(&refusal).into());
            }
        }
    }
    Ok(is_complete)
}

fn hash_of(pod: &Manifest) -> &str {
    pod.object["metadata"]["annotations"][MIRROR_ANNOTATION].as_str().unwrap_or_default()
}

async fn delete(node: &Node, mirror: &PodView, at_once: bool) -> Result<(), Status> {
    let Meta { namespace, name, uid, .. } = &mirror.metadata;
    let options = json!({"gracePeriodSeconds": at_once.then_some(0), "preconditions": {"uid": uid}});
    ignore_not_found(node.client.call(Request::new(Verb::Delete, PODS, namespace, name).body(options)).await).map(drop)
}

async fn create(node: &Node, pod: Value) -> Result<(), Status> {
    let request = Request::new(Verb::Create, PODS, pod["metadata"]["namespace"].as_str().unwrap_or("default"), "");
    let revision = node.client.call(request.param("fieldValidation", "Strict").body(pod)).await?.revision;
    node.cluster.pods.reached(revision).await;
    Ok(())
}

fn read_folder(node: &Node) -> anyhow::Result<Manifests> {
    let Some(folder) = &node.cluster.flags.static_pods else { return Ok(Manifests::new()) };
    let uid = node.view().context("the Node is missing")?.metadata.uid.clone();
    let read = |path: &Path, file: &str| {
        ensure!(path.metadata()?.len() <= LARGEST_MANIFEST, "{}: it is larger than 3 MiB", path.display());
        let mut pods = Manifest::all_in(coracle_files::read(path)?)?;
        // An editor empties a file before it writes it.
        ensure!(!pods.is_empty(), "{}: it holds no Pod", path.display());
        for pod in &mut pods {
            pod.object = mirror(pod.object.take(), file, node.name(), &uid).map_err(|error| pod.mistake("", error))?;
        }
        Ok(pods)
    };
    let entry = |path: &PathBuf| {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        (file.to_string(), read(path, &file))
    };
    Ok(coracle_files::files_in(folder)?.iter().map(entry).collect())
}

fn mirror(mut pod: Value, file: &str, node: &str, node_uid: &str) -> anyhow::Result<Value> {
    ensure!(pod["kind"] == "Pod" && pod["spec"].is_object(), "it is not a Pod with a spec");
    let name = format!("{}-{node}", pod["metadata"]["name"].as_str().context("it has no metadata.name")?);
    let digest = ring::digest::digest(&ring::digest::SHA256, pod.to_string().as_bytes());
    let hash = hex::encode(&digest.as_ref()[..16]);
    let metadata = &mut pod["metadata"];
    ensure!(metadata["annotations"].is_object() || metadata["annotations"].is_null(), "its annotations are not a map");
    metadata["name"] = name.into();
    metadata["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "Node", "name": node, "uid": node_uid, "controller": true}]);
    let run = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros().to_string();
    let own = [
        (STATIC_RUN_ANNOTATION, run.as_str()),
        (MIRROR_ANNOTATION, hash.as_str()),
        ("kubernetes.io/config.hash", &hash),
        ("kubernetes.io/config.source", "file"),
        (FILE_ANNOTATION, file),
    ];
    own.into_iter().for_each(|(key, value)| metadata["annotations"][key] = value.into());
    pod["spec"]["nodeName"] = node.into();
    if pod["spec"]["tolerations"].is_null() {
        pod["spec"]["tolerations"] = json!([]);
    }
    let tolerations = pod["spec"]["tolerations"].as_array_mut().context("its tolerations are not a list")?;
    tolerations.push(json!({"operator": "Exists", "effect": "NoExecute"}));
    Ok(pod)
}
