//! `--apply`: applies manifests on the server's side, each after what it depends on.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use coracle_client::discovery::{group_of, resource_of};
use coracle_client::{Client, PatchKind, Request, Verb};
use coracle_model::json::Read;
use coracle_model::{Resource, Status};
use coracle_schema::Manifest;

/// What admission looks up when it judges other objects, by group and kind, in the order that they are applied.
const FIRST: [(&str, &str); 8] = [
    ("", "Namespace"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("", "ServiceAccount"),
    ("", "LimitRange"),
    ("scheduling.k8s.io", "PriorityClass"),
    ("node.k8s.io", "RuntimeClass"),
    ("storage.k8s.io", "StorageClass"),
    ("networking.k8s.io", "IngressClass"),
];
/// What `kubectl get -o yaml` saves of the cluster that the object came from.
const SET_BY_A_SERVER: [&str; 5] = ["uid", "resourceVersion", "creationTimestamp", "generation", "managedFields"];
/// How long a webhook's pods may take to answer.
const SERVER_PATIENCE: Duration = Duration::from_secs(120);
/// How long the control loops may take to serve a new kind, or to furnish a new namespace.
const LOOP_PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Files, folders, and `-` for standard input.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Manifest>> {
    let manifests = Manifest::all_in(coracle_files::read_all(paths)?)?;
    let names = paths.iter().map(|path| path.display().to_string());
    ensure!(paths.is_empty() || !manifests.is_empty(), "found no objects in {}", names.collect::<Vec<_>>().join(", "));
    Ok(manifests)
}

pub async fn apply(client: &Client, mut manifests: Vec<Manifest>) -> Result<()> {
    manifests.sort_by_key(|manifest| FIRST.iter().position(|first| *first == type_of(manifest)).unwrap_or(FIRST.len()));
    let definitions = manifests.iter().filter(|manifest| manifest.object["kind"] == "CustomResourceDefinition");
    let defined: Vec<_> = definitions
        .map(|manifest| (manifest.object.at("spec.group").text(), manifest.object.at("spec.names.kind").text()))
        .collect();
    for manifest in &manifests {
        if manifest.object.at("metadata.name").text().is_empty() {
            return Err(manifest.mistake("metadata", "an object that is applied needs a metadata.name").into());
        }
        let (began, mut pause) = (Instant::now(), Duration::from_millis(1));
        while let Err(refusal) = apply_one(client, manifest).await {
            if began.elapsed() >= patience(&refusal, defined.contains(&type_of(manifest))) {
                return Err(manifest.refused(&refusal).into());
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
    Ok(())
}

fn type_of(manifest: &Manifest) -> (&str, &str) {
    (group_of(manifest.object["apiVersion"].text()), manifest.object["kind"].text())
}

/// For how long a refusal may be one that passes by itself.
fn patience(refusal: &Status, is_defined_here: bool) -> Duration {
    let says = |words| refusal.message.contains(words);
    if says("failed calling webhook") || says("conversion webhook") || refusal.code == 503 {
        SERVER_PATIENCE
    } else if (is_defined_here && says("no matches for kind"))
        || says("serviceaccount \"default\" not found")
        || says("status unknown for quota")
    {
        LOOP_PATIENCE
    } else {
        Duration::ZERO
    }
}

async fn apply_one(client: &Client, Manifest { object, .. }: &Manifest) -> Result<(), Status> {
    let resource = resource_of(client, object["apiVersion"].text(), object["kind"].text()).await?;
    let namespace = match object.at("metadata.namespace").text() {
        _ if !resource.namespaced => "",
        "" => "default",
        given => given,
    };
    let request = request(&resource, namespace, object.at("metadata.name").text()).param("fieldValidation", "Strict");
    let mut object = object.clone();
    if let Some(metadata) = object.get_mut("metadata").and_then(serde_json::Value::as_object_mut) {
        metadata.retain(|field, _| !SET_BY_A_SERVER.contains(&field.as_str()));
    }
    client.call(request.body(object)).await.map(drop)
}

/// An apply in Coracle's own name, which still needs its body.
pub fn request(resource: &Resource, namespace: &str, name: &str) -> Request {
    let request = Request::new(Verb::Patch(PatchKind::Apply), resource, namespace, name);
    request.param("fieldManager", "coracle").param("force", "true")
}
