//! Makes a folder and a volume for each claim that asks for one.

use coracle_client::{Context, Queue};
use coracle_model::node::{HOSTNAME_LABEL, Node};
use coracle_model::resource::{NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, STORAGE_CLASSES};
use coracle_model::storage::{SELECTED_NODE, StorageClass, Volume, VolumeClaim};
use coracle_model::{Meta, Time};
use futures::FutureExt;
use http::Method;
use serde_json::json;

use super::{FINALIZER, Gateway, NAME, ask_node};
use crate::lookup::Filtered;
use crate::plan::{Event, Plan, Write, ask_and_plan};
use crate::storage::{PROVISIONED_BY, PROVISIONER};

const RETRY_SECONDS: i64 = 2;

fn volume_name(claim: &Meta) -> String {
    format!("pvc-{}", claim.uid)
}

fn is_asked(claim: &VolumeClaim) -> bool {
    claim.metadata.annotations.get(PROVISIONER) == Some(NAME)
        && claim.spec.volume_name.is_empty()
        && !claim.metadata.is_deleting()
}

pub async fn run(context: &Context, gateway: Gateway, local_node: Option<String>) {
    let (claims, queue) = (context.cache::<VolumeClaim>(PERSISTENT_VOLUME_CLAIMS), Queue::default());
    let (volumes, nodes) = (context.cache::<Volume>(PERSISTENT_VOLUMES), context.cache::<Node>(NODES));
    let classes = context.cache::<StorageClass>(STORAGE_CLASSES);
    queue.follow(&claims, |claim| is_asked(claim).then(|| claim.metadata.key()));
    let waiting = Filtered::new(&claims, is_asked);
    let waiting_for_node = waiting.clone();
    queue.follow(&classes, move |_| waiting.keys());
    queue.follow(&nodes, move |_| waiting_for_node.keys());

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
                Err(error) => Plan {
                    wake: Some(Time::now().plus_seconds(RETRY_SECONDS)),
                    ..refusal(&class, &format!("{error:#}"))
                },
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
    } else if !claim.spec.volume_attributes_class_name.is_empty() {
        Err("a folder cannot have a volumeAttributesClassName")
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::storage::testing::claim;
    use crate::testing::object;

    #[test]
    fn a_volume_is_made_only_where_a_folder_will_do() {
        let node: Arc<Node> = object("a").labelled(HOSTNAME_LABEL, "a").view();
        assert!(suitable(&claim("1Gi").view(), Some(&node)).is_ok());
        assert!(suitable(&claim("1Gi").view(), None).is_err());
        assert!(suitable(&claim("1Gi").with("spec.volumeMode", "Block").view(), Some(&node)).is_err());
        assert!(suitable(&claim("1Gi").with("spec.volumeAttributesClassName", "gold").view(), Some(&node)).is_err());
        let plan = new_volume(&claim("1Gi").view(), &object("standard").view(), &node.metadata, "/v");
        assert_eq!(plan.summary(), ["create persistentvolumes pvc-data"]);
    }
}
