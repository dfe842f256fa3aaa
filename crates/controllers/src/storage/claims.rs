//! A claim's side of binding. The volume is written first, so that two claims cannot both take it.

use std::sync::Arc;

use coracle_model::resource::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES};
use coracle_model::storage::{BIND_COMPLETED, BOUND_BY_CONTROLLER, NO_PROVISIONER, StorageClass, Volume, VolumeClaim};
use serde_json::{Value, json};

use super::{PROVISIONER, folders};
use crate::plan::{Event, Plan, Write};

const BETA_PROVISIONER: &str = "volume.beta.kubernetes.io/storage-provisioner";

fn patch(claim: &VolumeClaim, patch: Value) -> Write {
    Write::patch(PERSISTENT_VOLUME_CLAIMS, &claim.metadata, patch)
}

/// For a claim that names no volume yet.
pub fn find_volume(claim: &VolumeClaim, candidates: &[Arc<Volume>], classes: &[Arc<StorageClass>]) -> Plan {
    if claim.metadata.is_deleting() {
        return Plan::default();
    }
    let class = classes.iter().find(|class| class.metadata.name == claim.class());
    let waits = class.is_some_and(|class| class.waits_for_consumer());
    // If the class waits for a pod, choosing among the free volumes is for the scheduler.
    let open = candidates.iter().map(|volume| &**volume).filter(|volume| !waits || volume.spec.claim_ref.is_some());
    if let Some(volume) = claim.best_match(open) {
        return bind(claim, volume);
    }
    let names_no_class = claim.spec.storage_class_name.is_none() && claim.class().is_empty();
    if let Some(default) = StorageClass::default_among(classes).filter(|_| names_no_class) {
        return Plan::of([patch(claim, json!({"spec": {"storageClassName": default.metadata.name}}))]);
    }
    let failed = |cause: String| Plan::reporting(Event::warning("ProvisioningFailed", cause));
    match class.map(|class| class.provisioner.as_str()) {
        None if claim.class().is_empty() => {
            let message = "no persistent volumes available for this claim and no storage class is set";
            Plan::reporting(Event::normal("FailedBinding", message))
        }
        None => failed(format!("storageclass.storage.k8s.io {:?} not found", claim.class())),
        Some(_) if waits && claim.selected_node().is_none() => Plan::reporting(Event::normal(
            "WaitForFirstConsumer",
            "waiting for first consumer to be created before binding",
        )),
        Some(NO_PROVISIONER) => failed(format!("no volume plugin matched name: {NO_PROVISIONER}")),
        Some(provisioner) if claim.metadata.annotations.get(PROVISIONER) != Some(provisioner) => Plan::of([patch(
            claim,
            json!({"metadata": {"annotations": {PROVISIONER: provisioner, BETA_PROVISIONER: provisioner}}}),
        )]),
        Some(folders::NAME) => Plan::default(),
        Some(provisioner) => {
            let message = format!(
                "Waiting for a volume to be created either by the external provisioner '{provisioner}' or manually by \
                 the system administrator. The built-in provisioner is '{}'.",
                folders::NAME
            );
            Plan::reporting(Event::normal("ExternalProvisioning", message))
        }
    }
}

/// For a claim that names `volume`, which may not exist.
pub fn with_volume(claim: &VolumeClaim, volume: Option<&Volume>) -> Plan {
    let lost = |reason, message| {
        let status =
            json!({"phase": "Lost", "accessModes": null, "capacity": null, "currentVolumeAttributesClassName": null});
        let write = || patch(claim, json!({"status": status})).on("status").announcing(Event::warning(reason, message));
        Plan::of_status((claim.status.phase != "Lost").then(write))
    };
    let name = &claim.spec.volume_name;
    let refused = |reason, message: String| Plan::reporting(Event::warning(reason, message));
    match (volume, claim.is_bound()) {
        (Some(volume), _) if volume.is_reserved_for(&claim.metadata) => bind(claim, volume),
        (Some(volume), true) if volume.spec.claim_ref.is_none() => bind(claim, volume),
        (Some(_), true) => {
            lost("ClaimMisbound", "Two claims are bound to the same volume, this one is bound incorrectly")
        }
        (None, true) => lost("ClaimLost", "Bound claim has lost its PersistentVolume. Data on the volume is lost!"),
        (None, false) => Plan::reporting(Event::normal("FailedBinding", format!("volume {name:?} does not exist yet"))),
        (Some(volume), false) if volume.spec.claim_ref.is_some() => {
            refused("FailedBinding", format!("volume {name:?} already bound to a different claim."))
        }
        (Some(volume), false) => match mismatch(claim, volume) {
            Some(cause) => refused("VolumeMismatch", format!("Cannot bind to requested volume {name:?}: {cause}")),
            None => bind(claim, volume),
        },
    }
}

fn mismatch(claim: &VolumeClaim, volume: &Volume) -> Option<&'static str> {
    let (asked, has) = (&claim.spec, &volume.spec);
    let faults = [
        (volume.metadata.is_deleting(), "the volume is marked for deletion"),
        (volume.size() < claim.size(), "requested PV is too small"),
        (volume.class() != claim.class(), "storageClassName does not match"),
        (
            has.volume_attributes_class_name != asked.volume_attributes_class_name,
            "volumeAttributesClassName does not match",
        ),
        (has.volume_mode != asked.volume_mode, "incompatible volumeMode"),
        (!asked.access_modes.iter().all(|mode| has.access_modes.contains(mode)), "incompatible accessMode"),
    ];
    faults.into_iter().find_map(|(holds, fault)| holds.then_some(fault))
}

/// The steps of binding that are still to be taken.
fn bind(claim: &VolumeClaim, volume: &Volume) -> Plan {
    let mut plan = Plan::default();
    let chosen_by_us = |chosen: bool| if chosen { json!({BOUND_BY_CONTROLLER: "yes"}) } else { json!({}) };
    if volume.spec.claim_ref.as_ref().is_none_or(|named| named.uid != claim.metadata.uid) {
        let claim_ref = claim.metadata.object_ref(PERSISTENT_VOLUME_CLAIMS);
        let reserve = Write::patch(PERSISTENT_VOLUMES, &volume.metadata, json!({"spec": {"claimRef": claim_ref}}));
        plan.write(reserve.with("metadata.annotations", chosen_by_us(volume.spec.claim_ref.is_none())));
        plan.then();
    }
    if !claim.is_bound() {
        let mut annotations = chosen_by_us(claim.spec.volume_name.is_empty());
        annotations[BIND_COMPLETED] = "yes".into();
        plan.write(patch(
            claim,
            json!({"metadata": {"annotations": annotations}, "spec": {"volumeName": volume.metadata.name}}),
        ));
    } else if claim.status.phase != "Bound" {
        let mut status =
            json!({"phase": "Bound", "accessModes": volume.spec.access_modes, "capacity": volume.spec.capacity});
        // After the first binding, this field is the resizer's to keep.
        if claim.status.phase != "Lost" && !volume.spec.volume_attributes_class_name.is_empty() {
            status["currentVolumeAttributesClassName"] = json!(volume.spec.volume_attributes_class_name);
        }
        plan.status = Some(patch(claim, json!({"status": status})).on("status"));
    }
    plan
}

#[cfg(test)]
mod tests {
    use coracle_model::storage::{DEFAULT_CLASS, SELECTED_NODE};

    use super::*;
    use crate::storage::testing::{claim, reserved, volume};
    use crate::testing::{Object, object, views};

    fn found(claim: Object, volumes: &[Object], classes: &[Object]) -> Plan {
        find_volume(&claim.view(), &views(volumes), &views(classes))
    }

    #[test]
    fn takes_the_smallest_volume_that_is_large_enough() {
        let plan = found(claim("2Gi"), &[volume("large", "9Gi"), volume("small", "1Gi"), volume("fit", "3Gi")], &[]);
        assert_eq!(plan.summary(), ["patch persistentvolumes fit", "then", "patch persistentvolumeclaims data"]);
        assert_eq!(found(claim("2Gi"), &[volume("small", "1Gi")], &[]).reasons(), ["FailedBinding"]);
    }

    #[test]
    fn a_class_that_waits_binds_only_what_the_scheduler_chose() {
        let classes = [object("late").with("volumeBindingMode", "WaitForFirstConsumer").with("provisioner", "a.b/c")];
        let (claim, volume) = (
            claim("1Gi").with("spec.storageClassName", "late"),
            volume("a", "1Gi").with("spec.storageClassName", "late"),
        );
        assert_eq!(found(claim.clone(), std::slice::from_ref(&volume), &classes).reasons(), ["WaitForFirstConsumer"]);
        assert_eq!(found(claim.clone(), &[reserved(volume)], &classes).body(0)["spec"]["volumeName"], "a");
        let placed = found(claim.annotated(SELECTED_NODE, "node"), &[], &classes);
        assert_eq!(placed.body(0)["metadata"]["annotations"][PROVISIONER], "a.b/c");
    }

    #[test]
    fn a_claim_with_no_class_gets_a_default_that_comes_later() {
        let classes = [object("standard").annotated(DEFAULT_CLASS, "true")];
        assert_eq!(found(claim("1Gi"), &[], &classes).body(0)["spec"]["storageClassName"], "standard");
        assert!(!found(claim("1Gi").with("spec.storageClassName", ""), &[], &classes).has_writes());
    }

    #[test]
    fn a_bound_claim_shows_the_attributes_class_of_its_volume() {
        let bound = claim("1Gi").with("spec.volumeName", "a").annotated(BIND_COMPLETED, "yes");
        let gold = reserved(volume("a", "1Gi")).with("spec.volumeAttributesClassName", "gold");
        let status = with_volume(&bound.view(), Some(&gold.view())).status_patch();
        assert_eq!(status["currentVolumeAttributesClassName"], "gold");
    }

    #[test]
    fn a_named_volume_must_fit_and_must_stay() {
        let naming = || claim("2Gi").with("spec.volumeName", "a");
        assert_eq!(with_volume(&naming().view(), Some(&volume("a", "1Gi").view())).reasons(), ["VolumeMismatch"]);
        let bound = naming().annotated(BIND_COMPLETED, "yes").view();
        assert_eq!(
            with_volume(&bound, Some(&reserved(volume("a", "3Gi")).view())).status_patch()["capacity"]["storage"],
            "3Gi"
        );
        assert_eq!(with_volume(&bound, None).reasons(), ["ClaimLost"]);
    }
}
