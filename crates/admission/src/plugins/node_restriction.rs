//! NodeRestriction: a node writes only what is its own, and cannot make itself more attractive.

use coracle_model::json::Read;
use coracle_model::resource::PODS;
use coracle_model::{ObjectKey, Status};
use itertools::Itertools;
use serde_json::Value;

use super::certificates::requested_user;
use super::service_account::{is_mirror, secrets_of};
use crate::Operation::{Create, Delete, Update};
use crate::review::{Review, Verdict};

/// The labels of Kubernetes' own domains that a node may set on itself.
const OWN_LABELS: &[&str] = &[
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
];
const OWN_DOMAINS: &[&str] = &["kubelet.kubernetes.io", "node.kubernetes.io"];
const CLAIM_STATUS: &[&str] = &["capacity", "conditions", "allocatedResources", "allocatedResourceStatuses"];

/// `Ok` holds the reason to refuse, if there is one.
type Objection = Result<Option<String>, Status>;

fn unless(allowed: bool, reason: impl Into<String>) -> Option<String> {
    (!allowed).then(|| reason.into())
}

pub(super) async fn admit(review: &Review<'_>, object: &Value) -> Verdict {
    let node = review.user.as_node().unwrap_or_default();
    let is_own = review.name == node;
    let objection = match (review.resource.group.as_str(), review.resource.plural.as_str()) {
        ("", "pods") => pod(review, object, node).await?,
        ("", "nodes") if !is_own => Some(format!("node {node:?} is not allowed to modify node {:?}", review.name)),
        ("", "nodes") => own_node(review, object, node),
        ("", "persistentvolumeclaims") => claim(review, object, node),
        ("", "serviceaccounts") => token(review, object, node).await?,
        ("coordination.k8s.io", "leases") => unless(
            review.namespace == "kube-node-lease",
            r#"can only access leases in the "kube-node-lease" system namespace"#,
        )
        .or(unless(is_own, "can only access node lease with the same name as the requesting node")),
        ("storage.k8s.io", "csinodes") => {
            unless(is_own, "can only access CSINode with the same name as the requesting node")
        }
        ("resource.k8s.io", "resourceslices") => unless(
            review.old.unwrap_or(object).at("spec.nodeName") == node,
            "can only access ResourceSlices with the same NodeName as the requesting node",
        ),
        ("certificates.k8s.io", _)
            if review.operation == Create && object.at("spec.signerName").text().contains("kubelet") =>
        {
            let asks_for_itself = requested_user(object).is_some_and(|user| user.name == review.user.name);
            unless(asks_for_itself, format!("can only create a node CSR with CN={}", review.user.name))
        }
        _ => None,
    };
    objection.map_or(Ok(()), |reason| Err(review.forbid(object, reason)))
}

async fn stored_pod(review: &Review<'_>, name: &str) -> Result<Value, Status> {
    review.cluster.client().get(PODS, &ObjectKey::new(review.namespace, name)).await
}

async fn pod(review: &Review<'_>, pod: &Value, node: &str) -> Objection {
    let bound_here = |pod: &Value, verb: &str| {
        unless(
            pod.at("spec.nodeName") == node,
            format!("node {node:?} can only {verb} with spec.nodeName set to itself"),
        )
    };
    let old = review.before();
    Ok(match (review.operation, review.subresource) {
        (Create, "") => bound_here(pod, "create pods").or_else(|| mirror_pod(pod, node)),
        (Delete, "") => bound_here(old, "delete pods"),
        (Create, "eviction") => bound_here(&stored_pod(review, review.name).await?, "evict pods"),
        (Update, "status") => bound_here(old, "update pod status for pods").or_else(|| {
            let kept = |path| pod.at(path) == old.at(path);
            unless(kept("metadata.labels"), format!("node {node:?} cannot update labels through pod status")).or(
                unless(
                    kept("status.resourceClaimStatuses"),
                    format!("node {node:?} cannot update resource claim statuses"),
                ),
            )
        }),
        (operation, _) => Some(format!(
            "unexpected operation {:?}, node {node:?} can only create and delete mirror pods",
            operation.as_str()
        )),
    })
}

/// A node may read what its pods refer to, so its own pods may refer to nothing.
fn mirror_pod(pod: &Value, node: &str) -> Option<String> {
    const REFERENCES: &[&str] = &[
        "serviceAccountName",
        "imagePullSecrets",
        "resourceClaims",
        "configMap",
        "configMapRef",
        "configMapKeyRef",
        "persistentVolumeClaim",
        "ephemeral",
        "csi",
        "secretRef",
        "secretName",
        "serviceAccountToken",
    ];
    fn refers(value: &Value) -> bool {
        value.items().iter().any(refers)
            || value.entries().any(|(key, inner)| REFERENCES.contains(&key) || refers(inner))
    }
    let owned_by_node = pod
        .at("metadata.ownerReferences")
        .items()
        .iter()
        .all(|owner| owner["apiVersion"] == "v1" && owner["kind"] == "Node" && owner["name"] == node);
    unless(
        is_mirror(pod),
        format!(
            "pod does not have \"kubernetes.io/config.mirror\" annotation, node {node:?} can only create mirror pods"
        ),
    )
    .or(unless(owned_by_node, format!("node {node:?} can only create pods with an owner reference set to itself")))
    .or(unless(
        secrets_of(pod).next().is_none() && !refers(&pod["spec"]),
        format!("node {node:?} can not create pods that reference other API objects"),
    ))
}

fn is_reserved(label: &str) -> bool {
    let domain = label.split_once('/').map_or("", |(domain, _)| domain);
    let within = |parent: &&str| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    ["kubernetes.io", "k8s.io"].iter().any(within) && !OWN_DOMAINS.iter().any(within) && !OWN_LABELS.contains(&label)
}

fn own_node(review: &Review, object: &Value, node: &str) -> Option<String> {
    if review.operation == Delete {
        return None;
    }
    // The other nodes would send it the packets for that range.
    if review.subresource.is_empty() && object.at("spec.podCIDR").text() != review.before().at("spec.podCIDR").text() {
        return Some(format!("node {node:?} is not allowed to set its podCIDR"));
    }
    let [labels, were] = [object, review.before()].map(|node| node.at("metadata.labels"));
    let changed = labels.entries().chain(were.entries()).map(|(key, _)| key).filter(|key| labels[key] != were[key]);
    let reserved = changed.filter(|key| is_reserved(key)).sorted().dedup().join(", ");
    let Some(old) = review.old else {
        return unless(
            reserved.is_empty(),
            format!("node {node:?} is not allowed to set the following labels: {reserved}"),
        );
    };
    let kept = |path| review.subresource == "status" && path == "spec.taints" || object.at(path) == old.at(path);
    unless(kept("spec.taints"), format!("node {node:?} is not allowed to modify taints"))
        .or(unless(kept("metadata.ownerReferences"), format!("node {node:?} is not allowed to modify ownerReferences")))
        .or(unless(reserved.is_empty(), format!("is not allowed to modify labels: {reserved}")))
}

fn claim(review: &Review, claim: &Value, node: &str) -> Option<String> {
    let old = review.before();
    let mut fields = claim["status"].entries().chain(old["status"].entries()).map(|(field, _)| field);
    let only_sizes =
        fields.all(|field| CLAIM_STATUS.contains(&field) || claim["status"][field] == old["status"][field]);
    let same_metadata = ["labels", "annotations", "finalizers", "ownerReferences"]
        .iter()
        .all(|field| claim["metadata"][field] == old["metadata"][field]);
    unless(
        review.subresource == "status" && only_sizes && same_metadata,
        format!("node {node:?} is not allowed to update fields other than status.quantity and status.conditions"),
    )
}

async fn token(review: &Review<'_>, request: &Value, node: &str) -> Objection {
    let bound = request.at("spec.boundObjectRef");
    if bound["kind"] != "Pod" || bound["uid"].is_blank() {
        return Ok(Some("node requested token not bound to a pod".into()));
    }
    let pod = stored_pod(review, bound["name"].text()).await?;
    let is_here = pod.at("spec.nodeName") == node && *pod.at("metadata.uid") == bound["uid"];
    Ok(unless(is_here, "node requested token bound to a pod scheduled on a different node"))
}
