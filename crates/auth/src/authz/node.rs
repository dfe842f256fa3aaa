//! Lets a node see what its own pods need, and no more. Admission then limits what it writes.

use coracle_client::Scope;
use coracle_model::json::Read;
use coracle_model::pod::Pod;
use coracle_model::resource::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS, VOLUME_ATTACHMENTS};
use coracle_model::storage::{Volume, VolumeClaim};
use coracle_model::{FieldSelector, ObjectKey, Status};
use serde_json::Value;

use super::{Access, Decision, Grant, built_in};
use crate::cluster::{Cluster, Objects};

pub(super) async fn decide(cluster: &Cluster, access: &Access<'_>) -> Decision {
    let Some(node) = access.user.as_node().filter(|node| !node.is_empty()) else {
        return Decision::NoOpinion(String::new());
    };
    let refuse = |reason: &str| Decision::NoOpinion(reason.into());
    if !built_in::node_rules().iter().any(|rule| rule.allows(access)) {
        return refuse("");
    }
    let selects_own = access.field_selector.and_then(|selector| selector.required("spec.nodeName")) == Some(node);
    let is_own = access.name == node || (access.verb == "create" && access.name.is_empty());
    match (access.resource, access.subresource) {
        ("nodes", _) if access.is_read() && access.name.is_empty() => {
            refuse(&format!("node '{node}' cannot read all nodes, only its own Node object"))
        }
        ("nodes", _) if access.is_read() && !is_own => {
            refuse(&format!("node '{node}' cannot read '{}', only its own Node object", access.name))
        }
        ("leases", _) if access.namespace != "kube-node-lease" => {
            refuse("can only access leases in the \"kube-node-lease\" system namespace")
        }
        ("leases", _) if !is_own => refuse("can only access node lease with the same name as the requesting node"),
        ("csinodes", _) if !is_own => refuse("can only access CSINode with the same name as the requesting node"),
        ("resourceslices", _) if !selects_own => refuse("can only delete resourceslices with nodeName field selector"),
        ("pods", _) if !access.is_read() || (selects_own && access.verb != "get") => Decision::Allow(Grant::Plain),
        ("pods", _) if access.name.is_empty() => refuse("can only list/watch pods with spec.nodeName field selector"),
        (
            "pods"
            | "secrets"
            | "configmaps"
            | "serviceaccounts"
            | "persistentvolumeclaims"
            | "persistentvolumes"
            | "resourceclaims"
            | "volumeattachments",
            _,
        ) => {
            if access.name.is_empty() {
                return refuse("No Object name found");
            }
            match Box::pin(is_related(cluster.objects().await, node, access)).await {
                Ok(true) => Decision::Allow(Grant::Plain),
                Ok(false) => refuse(&format!("no relationship found between node '{node}' and this object")),
                Err(status) => Decision::Failed(status.message),
            }
        }
        _ => Decision::Allow(Grant::Plain),
    }
}

async fn is_related(objects: &Objects, node: &str, access: &Access<'_>) -> Result<bool, Status> {
    let key = ObjectKey::new(access.namespace, access.name);
    match access.resource {
        "volumeattachments" => {
            let attachment = objects.client.get_if_exists::<Value>(VOLUME_ATTACHMENTS, &key).await?;
            Ok(attachment.is_some_and(|attachment| attachment["spec"]["nodeName"] == node))
        }
        "persistentvolumes" => {
            let volume = objects.client.get_if_exists::<Volume>(PERSISTENT_VOLUMES, &key).await?;
            let Some(claim) = volume.and_then(|volume| volume.spec.claim_ref) else { return Ok(false) };
            runs_a_user_of(objects, node, "persistentvolumeclaims", &ObjectKey::new(&claim.namespace, &claim.name))
                .await
        }
        "secrets" => {
            Ok(runs_a_user_of(objects, node, "secrets", &key).await? || mounts_with(objects, node, &key).await?)
        }
        resource => runs_a_user_of(objects, node, resource, &key).await,
    }
}

/// Whether a pod of the node has a CSI volume whose driver is given this Secret on the node.
async fn mounts_with(objects: &Objects, node: &str, secret: &ObjectKey) -> Result<bool, Status> {
    // A node makes mirror pods itself, so what they name proves nothing.
    for pod in objects.pods_on(node).iter().filter(|pod| !pod.is_mirror()) {
        for claim in pod.claim_names().collect::<Vec<_>>() {
            let key = ObjectKey::new(&pod.metadata.namespace, &claim);
            let claim = objects.client.get_if_exists::<VolumeClaim>(PERSISTENT_VOLUME_CLAIMS, &key).await?;
            let Some(claim) = claim.filter(|claim| !claim.spec.volume_name.is_empty()) else { continue };
            let volume = ObjectKey::cluster(&claim.spec.volume_name);
            let volume: Value = objects.client.get_if_exists(PERSISTENT_VOLUMES, &volume).await?.unwrap_or_default();
            let key_in = |named: &Value| ObjectKey::new(named["namespace"].text(), named["name"].text());
            let secrets = ["nodeStageSecretRef", "nodePublishSecretRef", "nodeExpandSecretRef"];
            let names_it = secrets.iter().any(|field| key_in(&volume.at("spec.csi")[field]) == *secret);
            // Anyone can write a claim that names a volume, but only the binder makes the volume name it back.
            if names_it && key_in(volume.at("spec.claimRef")) == key {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

async fn runs_a_user_of(objects: &Objects, node: &str, resource: &str, key: &ObjectKey) -> Result<bool, Status> {
    let uses_it = |pod: &Pod| {
        pod.metadata.namespace == key.namespace
            && match resource {
                "pods" => pod.metadata.name == key.name,
                _ if pod.is_mirror() => false,
                "secrets" => pod.spec.secrets.contains(&key.name),
                "configmaps" => pod.spec.config_maps.contains(&key.name),
                "serviceaccounts" => pod.spec.service_account == key.name,
                "persistentvolumeclaims" => pod.claim_names().any(|claim| claim == key.name),
                _ => false,
            }
    };
    if objects.pods_on(node).iter().any(|pod| uses_it(pod)) {
        return Ok(true);
    }
    // A node can hear of its new pod before the cache does.
    let scope = Scope::namespace(&key.namespace).fields(FieldSelector::equals("spec.nodeName", node));
    Ok(objects.client.list::<Pod>(PODS, &scope).await?.iter().any(uses_it))
}
