//! The default storage class, whose volumes are folders that each node makes under its data folder.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use coracle_client::{Context, Next, NodeGateway, Queue, full_body};
use coracle_model::node::{HOSTNAME_LABEL, Node};
use coracle_model::resource::{NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, STORAGE_CLASSES};
use coracle_model::storage::{DEFAULT_CLASS, SELECTED_NODE, StorageClass, Volume, VolumeClaim};
use coracle_model::{Meta, ObjectRef, Status, Time};
use futures::FutureExt;
use http::Method;
use http_body_util::{BodyExt, Limited};
use serde_json::json;

use super::{PROVISIONED_BY, PROVISIONER, claim_key};
use crate::plan::{Event, Plan, Write, ask_and_plan, carry_out};

pub const NAME: &str = "coracle.local/folders";
const CLASS: &str = "standard";
/// Keeps a volume that is deleted before its claim until its folder has been dealt with.
const FINALIZER: &str = "coracle.local/reclaim-folder";

const LARGEST_ANSWER: usize = 16 << 10;
const NODE_PATIENCE: Duration = Duration::from_secs(60);

type Gateway = Option<Arc<dyn NodeGateway>>;

pub async fn run(context: Context, gateway: Gateway, local_node: Option<String>) {
    tokio::join!(offer_class(&context), provision(&context, gateway.clone(), local_node), reclaim(&context, gateway));
}

/// Once for each start, so that the class can be edited or replaced.
async fn offer_class(context: &Context) {
    let (classes, once, shared) = (context.cache::<StorageClass>(STORAGE_CLASSES), Queue::default(), context.clone());
    once.add(());
    let offer = move |()| {
        let (context, plan) = (shared.clone(), default_class(&classes.all()));
        async move { carry_out(&context, &ObjectRef::default(), plan).await.map(|_| Next::Idle) }
    };
    once.run(context, 1, offer).await;
}

fn default_class(classes: &[Arc<StorageClass>]) -> Plan {
    let is_needed =
        StorageClass::default_among(classes).is_none() && classes.iter().all(|class| class.metadata.name != CLASS);
    let metadata = json!({"name": CLASS, "annotations": {DEFAULT_CLASS: "true"}});
    let class = json!({"metadata": metadata, "provisioner": NAME, "volumeBindingMode": "WaitForFirstConsumer"});
    Plan::of(is_needed.then(|| Write::create(STORAGE_CLASSES, "", class)))
}

fn volume_name(claim: &Meta) -> String {
    format!("pvc-{}", claim.uid)
}

async fn provision(context: &Context, gateway: Gateway, local_node: Option<String>) {
    let (claims, queue) = (context.cache::<VolumeClaim>(PERSISTENT_VOLUME_CLAIMS), Queue::default());
    let (volumes, nodes) = (context.cache::<Volume>(PERSISTENT_VOLUMES), context.cache::<Node>(NODES));
    let classes = context.cache::<StorageClass>(STORAGE_CLASSES);
    let is_asked = |claim: &VolumeClaim| {
        claim.metadata.annotations.get(PROVISIONER) == Some(NAME)
            && claim.spec.volume_name.is_empty()
            && !claim.metadata.is_deleting()
    };
    queue.follow(&claims, move |claim| is_asked(claim).then(|| claim.metadata.key()));
    let asked = claims.index(move |claim| is_asked(claim).then(Default::default).into_iter().collect());
    let waiting = move || asked.get("").into_iter().map(|claim| claim.metadata.key());
    let waiting_for_node = waiting.clone();
    queue.follow(&classes, move |_| waiting());
    queue.follow(&nodes, move |_| waiting_for_node());

    ask_and_plan(context, &claims, &queue, move |_, claim| {
        let name = volume_name(&claim.metadata);
        let class = classes.named("", claim.class()).filter(|_| is_asked(&claim) && volumes.named("", &name).is_none());
        let node = claim.selected_node().or(local_node.as_deref()).and_then(|node| nodes.named("", node));
        let gateway = gateway.clone();
        async move {
            let Some(class) = class else { return Ok(Plan::default()) };
            let node = match suitable(&claim, node.as_deref()) {
                Ok(node) => node,
                Err(cause) => return Ok(refusal(&class, cause)),
            };
            Ok(match ask_node(&gateway, &node.metadata.name, Method::PUT, &name).await {
                Ok(folder) => new_volume(&claim, &class, &node.metadata, &folder),
                Err(error) => {
                    Plan { wake: Some(Time::now().plus_seconds(2)), ..refusal(&class, &format!("{error:#}")) }
                }
            })
        }
        .boxed()
    })
    .await;
}

fn refusal(class: &StorageClass, cause: &str) -> Plan {
    let message = format!("failed to provision volume with StorageClass {:?}: {cause}", class.metadata.name);
    Plan::reporting(Event::warning("ProvisioningFailed", message))
}

/// The node on which a folder will do for the claim.
fn suitable<'a>(claim: &VolumeClaim, node: Option<&'a Node>) -> Result<&'a Node, &'static str> {
    if claim.spec.volume_mode == "Block" {
        Err("a folder cannot be a block device")
    } else if claim.spec.selector.is_some() {
        Err("a claim with a selector can only be bound to a volume that exists")
    } else if claim.spec.data_source_ref.is_some() {
        Err("a folder cannot be filled from a dataSource")
    } else {
        let node = node.filter(|node| node.metadata.labels.contains_key(HOSTNAME_LABEL));
        node.ok_or("no node was chosen for the folder: use volumeBindingMode WaitForFirstConsumer")
    }
}

fn new_volume(claim: &VolumeClaim, class: &StorageClass, node: &Meta, folder: &str) -> Plan {
    let hostname = node.labels.get(HOSTNAME_LABEL);
    let name = volume_name(&claim.metadata);
    let on_node = json!({"matchExpressions": [{"key": HOSTNAME_LABEL, "operator": "In", "values": [hostname]}]});
    let volume = json!({
        "metadata": {"name": name, "annotations": {PROVISIONED_BY: NAME, SELECTED_NODE: node.name}, "finalizers": [FINALIZER]},
        "spec": {
            "accessModes": claim.spec.access_modes,
            "capacity": {"storage": claim.size()},
            "claimRef": claim.metadata.object_ref(PERSISTENT_VOLUME_CLAIMS),
            "local": {"path": folder},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
            "persistentVolumeReclaimPolicy": class.reclaim_policy,
            "storageClassName": class.metadata.name,
        },
    });
    Plan::of([Write::create(PERSISTENT_VOLUMES, "", volume)
        .if_done("ProvisioningSucceeded", format!("Successfully provisioned volume {name}"))
        .if_refused("ProvisioningFailed", "Error creating the volume: ")])
}

/// Has the node make or remove a volume's folder, and returns its path.
async fn ask_node(gateway: &Gateway, node: &str, method: Method, volume: &str) -> anyhow::Result<String> {
    let ask = async {
        let request = http::Request::builder().method(method).uri(format!("/volumes/{volume}")).body(full_body(""))?;
        let response = gateway.as_ref().context("this server reaches no node")?.serve(node, request).await?;
        let (head, body) = response.into_parts();
        let body =
            Limited::new(body, LARGEST_ANSWER).collect().boxed().await.map_err(anyhow::Error::from_boxed)?.to_bytes();
        if !head.status.is_success() {
            bail!(serde_json::from_slice::<Status>(&body).map_or(head.status.to_string(), |status| status.message));
        }
        Ok(String::from_utf8(body.into())?)
    };
    let answer = tokio::time::timeout(NODE_PATIENCE, ask).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    answer.with_context(|| format!("asking node {node} about the folder {volume}"))
}

async fn reclaim(context: &Context, gateway: Gateway) {
    let (volumes, queue) = (context.cache::<Volume>(PERSISTENT_VOLUMES), Queue::default());
    let nodes = context.cache::<Node>(NODES);
    queue.follow(&volumes, |volume| Some(volume.metadata.key()));
    ask_and_plan(context, &volumes, &queue, move |context, volume| {
        // The folder of a Node that was deleted has left the cluster with its machine.
        let node = volume.metadata.annotations.get(SELECTED_NODE).and_then(|node| nodes.named("", node));
        let gateway = gateway.clone();
        async move {
            // The phase may be from before the volume was promised to another claim.
            let claim = match claim_key(&volume).filter(|_| is_to_be_deleted(&volume)) {
                Some(key) => context.client.get_if_exists(PERSISTENT_VOLUME_CLAIMS, &key).await?,
                None => None,
            };
            let (removes_data, write) = reclaiming(&volume, claim.as_ref());
            if removes_data {
                // The policy may just have been changed to Retain.
                match context.client.call(Write::confirm(PERSISTENT_VOLUMES, &volume.metadata).request).await {
                    Err(stale) if stale.is_conflict() || stale.is_not_found() => return Ok(Plan::default()),
                    confirmed => confirmed?,
                };
                if let Some(node) = node {
                    ask_node(&gateway, &node.metadata.name, Method::DELETE, &volume.metadata.name).await?;
                }
            }
            Ok(Plan::of(write))
        }
        .boxed()
    })
    .await;
}

/// A `claimRef` with no uid keeps the volume for a claim that is yet to come.
fn is_to_be_deleted(Volume { metadata, spec, status }: &Volume) -> bool {
    metadata.annotations.get(PROVISIONED_BY) == Some(NAME)
        && status.phase == "Released"
        && spec.claim_ref.as_ref().is_some_and(|claim| !claim.uid.is_empty())
        && spec.persistent_volume_reclaim_policy == "Delete"
}

/// Whether the volume's folder is to be removed, and the write that follows. `claim` has the name in its `claimRef`.
fn reclaiming(volume: &Volume, claim: Option<&VolumeClaim>) -> (bool, Option<Write>) {
    let metadata = &volume.metadata;
    let is_wanted = claim.is_some_and(|claim| {
        volume.is_reserved_for(&claim.metadata) && ["", &metadata.name].contains(&claim.spec.volume_name.as_str())
    });
    let removes_data = is_to_be_deleted(volume) && !is_wanted;
    let write = if !metadata.is_deleting() {
        removes_data.then(|| Write::delete(PERSISTENT_VOLUMES, metadata))
    } else {
        let is_done = metadata.has_finalizer(FINALIZER) && !super::volumes::is_taken(volume);
        is_done.then(|| Write::remove_finalizer(PERSISTENT_VOLUMES, metadata, FINALIZER))
    };
    (removes_data, write)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::testing::{claim, reserved, volume};
    use crate::testing::{Object, object};

    #[test]
    fn the_class_gives_way_to_another_default() {
        assert_eq!(default_class(&[object("fast").view()]).summary(), ["create storageclasses standard"]);
        assert!(!default_class(&[object("fast").annotated(DEFAULT_CLASS, "true").view()]).has_writes());
    }

    #[test]
    fn a_volume_is_made_only_where_a_folder_will_do() {
        let node: Arc<Node> = object("a").labelled(HOSTNAME_LABEL, "a").view();
        assert!(suitable(&claim("1Gi").view(), Some(&node)).is_ok());
        assert!(suitable(&claim("1Gi").view(), None).is_err());
        assert!(suitable(&claim("1Gi").with("spec.volumeMode", "Block").view(), Some(&node)).is_err());
        let plan = new_volume(&claim("1Gi").view(), &object(CLASS).view(), &node.metadata, "/v");
        assert_eq!(plan.summary(), ["create persistentvolumes pvc-data"]);
    }

    #[test]
    fn data_goes_only_from_a_released_volume_of_ours_whose_policy_says_so() {
        let goes = |phase, policy, maker| {
            let volume = reserved(volume("a", "1Gi")).phase(phase).annotated(PROVISIONED_BY, maker);
            reclaiming(&volume.with("spec.persistentVolumeReclaimPolicy", policy).deleting().view(), None).0
        };
        assert!(goes("Released", "Delete", NAME));
        assert!(
            !goes("Released", "Retain", NAME) && !goes("Bound", "Delete", NAME) && !goes("Released", "Delete", "other")
        );
    }

    #[test]
    fn a_released_volume_that_is_promised_to_a_new_claim_keeps_its_data() {
        let released = reserved(volume("a", "1Gi")).phase("Released").annotated(PROVISIONED_BY, NAME);
        let released = released.with("spec.persistentVolumeReclaimPolicy", "Delete");
        let goes = |volume: Object, claim: Object| reclaiming(&volume.view(), Some(&claim.view())).0;
        let namesake = || claim("1Gi").with("metadata.uid", "other");
        assert!(!goes(released.clone().with("spec.claimRef.uid", ""), namesake()));
        assert!(!goes(released.clone(), claim("1Gi")));
        assert!(!goes(released.clone(), claim("1Gi").with("spec.volumeName", "a")));
        assert!(goes(released.clone(), claim("1Gi").with("spec.volumeName", "b")));
        assert!(goes(released, namesake()));
    }
}
