//! A volume's phase, which follows its claim.

use coracle_model::resource::PERSISTENT_VOLUMES;
use coracle_model::storage::{BOUND_BY_CONTROLLER, Volume, VolumeClaim};
use serde_json::json;

use super::PROVISIONED_BY;
use crate::plan::{Event, Plan, Write};

/// Whether a claim has the volume, as far as the volume knows.
pub fn is_taken(volume: &Volume) -> bool {
    volume.spec.claim_ref.as_ref().is_some_and(|claim| !claim.uid.is_empty())
        && !matches!(volume.status.phase.as_str(), "Released" | "Failed")
}

/// `claim` is the one that the volume is reserved for, if it exists.
pub fn plan(volume: &Volume, claim: Option<&VolumeClaim>) -> Plan {
    let Volume { metadata, spec, status } = volume;
    let patch = |patch| Write::patch(PERSISTENT_VOLUMES, metadata, patch);
    let enter = |phase: &str, message: Option<&str>| {
        (status.phase != phase).then(|| patch(json!({"status": {"phase": phase, "message": message}})).on("status"))
    };
    let fail =
        |reason, message| enter("Failed", Some(message)).map(|write| write.announcing(Event::warning(reason, message)));
    let policy = spec.persistent_volume_reclaim_policy.as_str();
    let has_provisioner = metadata.annotations.contains_key(PROVISIONED_BY);

    Plan::of_status(match claim.map(|claim| claim.spec.volume_name.as_str()) {
        _ if spec.claim_ref.as_ref().is_none_or(|claim| claim.uid.is_empty()) => enter("Available", None),
        Some("") => None,
        Some(chosen) if chosen == metadata.name => enter("Bound", None),
        // The claim took another volume. One that was made for it is of no use, and any other is free again.
        Some(_) if has_provisioner && policy == "Delete" => enter("Released", None),
        Some(_) if metadata.annotations.contains_key(BOUND_BY_CONTROLLER) => {
            Some(patch(json!({"metadata": {"annotations": {BOUND_BY_CONTROLLER: null}}, "spec": {"claimRef": null}})))
        }
        Some(_) => Some(patch(json!({"spec": {"claimRef": {"uid": null}}}))),
        None if policy == "Recycle" => {
            fail("VolumeFailedRecycle", "the Recycle policy is not supported: the data is kept; use Delete or Retain")
        }
        None if policy == "Delete" && !has_provisioner => {
            fail("VolumeFailedDelete", "no provisioner made this volume, so none will delete it: the data is kept")
        }
        None => enter("Released", None),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::testing::{claim, reserved, volume};

    #[test]
    fn the_phase_follows_the_claim_and_the_policy() {
        let taken =
            |policy| reserved(volume("a", "1Gi")).with("spec.persistentVolumeReclaimPolicy", policy).view::<Volume>();
        let choosing = |name| claim("1Gi").with("spec.volumeName", name).view::<VolumeClaim>();
        assert_eq!(plan(&volume("a", "1Gi").phase("Pending").view(), None).status_patch()["phase"], "Available");
        assert_eq!(plan(&taken("Retain"), Some(&choosing("a"))).status_patch()["phase"], "Bound");
        assert_eq!(plan(&taken("Retain"), None).status_patch()["phase"], "Released");
        assert_eq!(plan(&taken("Delete"), None).reasons(), ["VolumeFailedDelete"]);
        let freed = plan(&taken("Retain"), Some(&choosing("other"))).status.unwrap().request.body.unwrap();
        assert_eq!(freed["spec"], json!({"claimRef": {"uid": null}}));
    }
}
