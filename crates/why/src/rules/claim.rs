//! PersistentVolumeClaims that do not bind.

use std::sync::Arc;

use coracle_model::json::Read;
use coracle_model::nearest;
use coracle_model::resource::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, STORAGE_CLASSES};
use coracle_model::storage::{NO_PROVISIONER, SELECTED_NODE, StorageClass};
use coracle_scheduler::Blocker;
use serde_json::Value;

use super::references;
use crate::case::Case;
use crate::object::{created, name, view};
use crate::words::{seconds, some_of};
use crate::{Cause, Finding, Hop};

/// How long a claim may take to be matched with a volume that exists.
const MATCHING_PATIENCE: u64 = 2;
/// How long binding or provisioning may take in silence.
const BINDING_PATIENCE: u64 = 30;

pub(super) fn explain_blocker(case: &mut Case, blocker: &Blocker) -> Option<Finding> {
    match blocker {
        Blocker::EphemeralClaimMissing { .. } => None,
        Blocker::ClaimUnbound { claim } => explain_unbound(case, claim),
        Blocker::ClaimMissing { claim } => Some(missing(case, claim)),
        Blocker::ResourceClaims => Some(Finding::new(
            Cause::Unschedulable,
            "The pod's resourceClaims are not allocated.",
            "Install their driver, or use a device plugin.",
        )),
        Blocker::ClaimLost { .. } | Blocker::ClaimDeleting { .. } | Blocker::ClaimNotOwned { .. } => {
            Some(Finding::new(
                Cause::ClaimUnusable,
                format!("The pod cannot use its claim: {blocker}."),
                "Delete the pods that use it, and create the claim again.",
            ))
        }
    }
}

pub(super) fn missing(case: &mut Case, claim: &str) -> Finding {
    let finding = references::missing_object(case, PERSISTENT_VOLUME_CLAIMS, claim, "the pod");
    Finding { cause: Cause::ClaimMissing, ..finding.at(Hop::Scheduler) }
}

pub(super) fn is_being_provisioned(case: &mut Case, claim: &str) -> bool {
    let claim = case.get(PERSISTENT_VOLUME_CLAIMS, claim).flatten();
    claim.is_some_and(|claim| {
        claim.at("metadata.annotations")[SELECTED_NODE].is_set() && claim.at("status.phase") != "Bound"
    })
}

/// `None` if it is bound, or is on its way.
pub(super) fn explain_unbound(case: &mut Case, claim_name: &str) -> Option<Finding> {
    let claim = case.get(PERSISTENT_VOLUME_CLAIMS, claim_name)?.filter(|claim| claim.at("status.phase") != "Bound")?;
    let (classes, wanted) = (case.list(STORAGE_CLASSES)?, claim.at("spec.storageClassName").text());
    let views: Vec<Arc<StorageClass>> = classes.iter().copied().filter_map(view).collect();
    let default = StorageClass::default_among(&views).map(|class| class.metadata.name.as_str());
    let chosen = claim.at("spec.storageClassName").as_str().or(default);
    let Some(class) = classes.iter().copied().find(|class| Some(name(class)) == chosen) else {
        // Volumes may carry a class that is only a name.
        let volumes = case.list_if_allowed(PERSISTENT_VOLUMES);
        if wanted.is_empty() || volumes.iter().any(|volume| volume.at("spec.storageClassName") == wanted) {
            return (case.age(created(claim)) >= MATCHING_PATIENCE).then(|| no_volume(case, claim_name));
        }
        let names = || classes.iter().map(|class| name(class));
        let fix = match nearest(wanted, names()).or(default) {
            Some(other) => format!("Create that class, or create the claim again with storageClassName: {other}."),
            None => "Create that class with a provisioner, or a PersistentVolume of that class.".into(),
        };
        let summary = format!("The claim {claim_name} asks for the StorageClass {wanted}, which does not exist.");
        return Some(
            Finding::new(Cause::StorageClassMissing, summary, fix)
                .shown_by([format!("Classes that exist: {}", some_of(names()))]),
        );
    };
    if class["volumeBindingMode"] == "WaitForFirstConsumer" && claim.at("metadata.annotations")[SELECTED_NODE].is_null()
    {
        return None;
    }
    let (provisioner, waited) = (class["provisioner"].text(), case.age(created(claim)));
    if provisioner == NO_PROVISIONER {
        return (waited >= MATCHING_PATIENCE).then(|| no_volume(case, claim_name));
    }
    let (summary, fix) = match case.event(claim, &["ProvisioningFailed"], |_| true) {
        Some(failure) => (
            format!("The provisioner {provisioner} fails for the claim {claim_name}: {failure}"),
            "Mend what it reports.".into(),
        ),
        None if waited < BINDING_PATIENCE => return None,
        None => (
            format!(
                "The provisioner {provisioner} of class {} has made no volume for the claim {claim_name}.",
                name(class)
            ),
            format!("Install or start {provisioner}, or use another class."),
        ),
    };
    Some(
        Finding::new(Cause::ClaimUnbound, summary, fix)
            .shown_by([format!("The claim has waited {}.", seconds(waited))]),
    )
}

/// For a claim that must be met by an existing volume.
pub(super) fn no_volume(case: &mut Case, claim_name: &str) -> Finding {
    let describe = |object: &Value, size: &str| {
        let class = object.at("spec.storageClassName").as_str().filter(|class| !class.is_empty());
        let class = class.map_or_else(|| "no storage class".into(), |class| format!("class {class}"));
        format!("{} {}, {class}", object.at(size).text(), some_of(object.at("spec.accessModes").texts()))
    };
    let claim = case.get(PERSISTENT_VOLUME_CLAIMS, claim_name).flatten().unwrap_or(&Value::Null);
    let volumes = case.list_if_allowed(PERSISTENT_VOLUMES);
    let unbound = volumes.iter().filter(|volume| volume.at("status.phase") != "Bound");
    let evidence = unbound.map(|volume| {
        format!(
            "Volume {} is {}: {}",
            name(volume),
            volume.at("status.phase").text(),
            describe(volume, "spec.capacity.storage")
        )
    });
    let summary = format!(
        "No PersistentVolume suits the claim {claim_name} ({}), and nothing provisions one.",
        describe(claim, "spec.resources.requests.storage")
    );
    Finding::new(
        Cause::ClaimUnbound,
        summary,
        "Create a volume of that size, mode and class, or use a StorageClass that provisions.",
    )
    .shown_by(evidence)
}

pub(super) fn judge_alone(case: &mut Case, claim: &Value) {
    match claim.at("status.phase").text() {
        "Bound" => case.done(Hop::Scheduler, format!("bound to {}", claim.at("spec.volumeName").text()), None),
        "Lost" => {
            let summary =
                format!("The volume {} of claim {} is gone.", claim.at("spec.volumeName").text(), name(claim));
            case.find(Finding::new(Cause::ClaimUnusable, summary, "Restore the volume, or create the claim again."));
        }
        _ => match explain_unbound(case, name(claim)) {
            Some(finding) => case.find(finding),
            None => case.waiting(Hop::Scheduler, "waits for a pod to use it, or for its volume"),
        },
    }
}
