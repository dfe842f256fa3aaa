//! Failures of what is plugged into a node: its container runtime, CSI drivers and device plug-ins.

use coracle_model::json::Read;
use coracle_model::resource::{CSI_NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, VOLUME_ATTACHMENTS};
use serde_json::Value;

use crate::case::Case;
use crate::object::{condition, created, name};
use crate::remedy::{kubectl, kubectl_on};
use crate::words::{between, seconds};
use crate::{Cause, Finding, Hop};

/// An attacher puts its finalizer on a VolumeAttachment well within this many seconds.
const ATTACHER_PATIENCE: u64 = 15;

pub(super) fn runtime_down(node: &Value) -> Option<Finding> {
    let (name, message) = (name(node), condition(node, "Ready")["message"].text());
    let version = node.at("status.nodeInfo.containerRuntimeVersion").text();
    let runtime = version.split("://").next().unwrap_or_default();
    let (summary, fix) = if message.contains("container runtime is down") {
        let fix = format!("Start {runtime} on that machine, and read its log if it does not stay up.");
        (format!("The container runtime of node {name} does not answer."), fix)
    } else if message.contains("container runtime network not ready") {
        let fix = "Install a network plug-in, or put a CNI configuration into the folder that the runtime reads \
            (/etc/cni/net.d by default).";
        (format!("Node {name} has no network for pods."), fix.into())
    } else {
        return None;
    };
    Some(Finding::new(Cause::RuntimeDown, summary, fix).shown_by([message]))
}

pub(super) fn allocation_failed(pod: &Value, message: &str) -> Finding {
    let node = pod.at("spec.nodeName").text();
    let cause = between(message, "Allocate failed due to ", ", which is unexpected").unwrap_or(message);
    let fix = if cause.contains("CDI") {
        "Set the device plug-in to pass devices as device nodes and mounts, and create the pod again.".into()
    } else {
        format!("Read the log of the device plug-in on that node, mend it, and create the pod again:{}", pods_on(node))
    };
    Finding::new(Cause::DeviceAllocationFailed, format!("Node {node} could not give the pod its devices: {cause}"), fix)
}

fn pods_on(node: &str) -> String {
    kubectl("", &["get", "pods", "-A", "--field-selector", &format!("spec.nodeName={node}")])
}

/// For a pod that its node holds until a driver has unmounted a volume.
pub(super) fn unmount_failed(case: &mut Case, pod: &Value) -> Option<Finding> {
    let message = case.if_allowed(|case| case.event(pod, &["FailedUnmount"], |_| true))?;
    let node = pod.at("spec.nodeName").text();
    let summary = format!("Pod {} stays until node {node} has unmounted its volumes: {message}", name(pod));
    let fix = format!("Start or mend the volume's CSI driver on that node:{}", pods_on(node));
    Some(Finding::new(Cause::UnmountFailed, summary, fix))
}

/// `complaint` is the pod's newest, which may be about a driver that has since registered.
pub(super) fn driver_missing(case: &mut Case, pod: &Value, complaint: &str) -> Option<Finding> {
    let driver = between(complaint, "driver name ", " not found in the list of registered CSI drivers")?;
    let node = pod.at("spec.nodeName").text();
    let listed = case.get_if_allowed(CSI_NODES, node).flatten();
    if listed.is_some_and(|listed| listed.at("spec.drivers").find("name", driver).is_set()) {
        return None;
    }
    let summary = format!("The CSI driver {driver} has not registered on node {node}.");
    let fix = format!("Install the driver, or find out why its DaemonSet's pod does not run there:{}", pods_on(node));
    Some(Finding::new(Cause::CsiDriverMissing, summary, fix).shown_by([complaint]))
}

/// The first VolumeAttachment that the pod waits for.
pub(super) fn awaited_attachment<'a>(case: &mut Case<'a>, pod: &Value) -> Option<&'a Value> {
    let claim_of = |volume: &Value| match volume.at("persistentVolumeClaim.claimName").as_str() {
        Some(claim) => Some(claim.to_owned()),
        None => volume["ephemeral"].is_set().then(|| format!("{}-{}", name(pod), volume["name"].text())),
    };
    pod.at("spec.volumes").items().iter().filter_map(claim_of).find_map(|claim| {
        case.if_allowed(|case| {
            let volume = case.get(PERSISTENT_VOLUME_CLAIMS, &claim)??.at("spec.volumeName").text();
            case.get(PERSISTENT_VOLUMES, volume)??.at("spec.csi").as_object()?;
            case.list(VOLUME_ATTACHMENTS)?.into_iter().find(|attachment| {
                attachment.at("spec.source.persistentVolumeName") == volume
                    && attachment.at("spec.nodeName") == pod.at("spec.nodeName")
                    && !attachment.at("status.attached").flag()
            })
        })
    })
}

pub(super) fn explain_attachment(case: &mut Case, attachment: &Value) -> Option<Finding> {
    let [driver, node, volume] =
        ["attacher", "nodeName", "source.persistentVolumeName"].map(|path| attachment["spec"].at(path).text());
    let waited = case.age(created(attachment));
    let (summary, advice) = match attachment.at("status.attachError.message").as_str() {
        Some(error) => (
            format!("The CSI driver {driver} cannot attach volume {volume} to node {node}: {error}"),
            "Mend what the driver reports; its attacher tries again by itself",
        ),
        None if waited >= ATTACHER_PATIENCE && attachment.at("metadata.finalizers").items().is_empty() => (
            format!("No attacher of the CSI driver {driver} has taken up volume {volume} in {}.", seconds(waited)),
            "Start the driver's controller. If its volumes need no attaching, give it a CSIDriver with attachRequired: false",
        ),
        None => {
            case.waiting(Hop::Node, format!("attaching volume {volume}"));
            return None;
        }
    };
    Some(Finding::new(Cause::AttachFailed, summary, format!("{advice}:{}", kubectl_on(attachment, "describe", &[]))))
}
