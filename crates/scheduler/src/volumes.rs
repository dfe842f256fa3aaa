//! Where a pod's claims let it go, and what must be done for those that wait for their first consumer.

use std::sync::Arc;

use coracle_model::node::{REGION_LABEL, ZONE_LABEL};
use coracle_model::pod::{Claim, Pod};
use coracle_model::storage::{SELECTED_NODE, StorageClass, Volume, VolumeClaim};
use coracle_model::{Labels, ObjectKey, resource};

use crate::demands::Demands;
use crate::snapshot::{Host, Snapshot};
use crate::{Blocker, Object, Reason};

/// A write that starts a claim on its way to being bound.
#[derive(Clone, Debug, PartialEq)]
pub enum VolumeStep {
    /// Point a free volume at the claim.
    Reserve { volume: Arc<Volume>, claim: Arc<VolumeClaim> },
    /// Tell the claim's provisioner which node was chosen.
    Provision { claim: Arc<VolumeClaim> },
}

impl VolumeStep {
    /// The object as it will be after the step, so that no other pod is promised it meanwhile.
    pub(crate) fn outcome(&self, node: &str) -> Object {
        match self {
            Self::Reserve { volume, claim } => {
                let mut volume = Volume::clone(volume);
                volume.spec.claim_ref = Some(claim.metadata.object_ref(resource::PERSISTENT_VOLUME_CLAIMS));
                Object::Volume(volume.into())
            }
            Self::Provision { claim } => {
                let mut claim = VolumeClaim::clone(claim);
                claim.metadata.annotations = claim.metadata.annotations.with(SELECTED_NODE, node);
                Object::Claim(claim.into())
            }
        }
    }
}

pub(crate) struct Need {
    claim: Arc<VolumeClaim>,
    source: Source,
}

enum Source {
    /// `None` if its volume does not exist.
    Bound(Option<Arc<Volume>>),
    Unbound {
        class: Arc<StorageClass>,
        candidates: Vec<Arc<Volume>>,
    },
}

impl Snapshot {
    pub(crate) fn needs_of(&self, pod: &Pod) -> (Vec<Need>, Vec<Blocker>) {
        let (mut needs, mut blockers) = (Vec::<Need>::new(), Vec::new());
        for claim in &pod.spec.claims {
            match self.need_of(pod, claim) {
                Ok(need) if needs.iter().any(|known| Arc::ptr_eq(&known.claim, &need.claim)) => {}
                Ok(need) => needs.push(need),
                Err(blocker) => blockers.push(blocker),
            }
        }
        // The smallest first, so that it does not take the only volume that a larger one fits.
        needs.sort_by_key(|need| need.claim.size());
        (needs, blockers)
    }

    fn need_of(&self, pod: &Pod, mounted: &Claim) -> Result<Need, Blocker> {
        let (name, is_ephemeral) = (mounted.name(&pod.metadata.name), matches!(mounted, Claim::Ephemeral(_)));
        let Some(claim) = self.storage.claims.get(&ObjectKey::new(&pod.metadata.namespace, &name)).cloned() else {
            return Err(if is_ephemeral {
                Blocker::EphemeralClaimMissing { claim: name }
            } else {
                Blocker::ClaimMissing { claim: name }
            });
        };
        if claim.status.phase == "Lost" {
            return Err(Blocker::ClaimLost { claim: name, volume: claim.spec.volume_name.clone() });
        }
        if claim.metadata.is_deleting() {
            return Err(Blocker::ClaimDeleting { claim: name });
        }
        if is_ephemeral && claim.metadata.controller().is_none_or(|owner| owner.uid != pod.metadata.uid) {
            return Err(Blocker::ClaimNotOwned { claim: name, pod: pod.metadata.key() });
        }
        if claim.is_bound() {
            return Ok(Need {
                source: Source::Bound(self.storage.volumes.get(&claim.spec.volume_name).cloned()),
                claim,
            });
        }
        let class = self.storage.classes.get(claim.class());
        let class = class.filter(|class| class.waits_for_consumer() && claim.spec.volume_name.is_empty());
        let class = class.cloned().ok_or(Blocker::ClaimUnbound { claim: name })?;
        Ok(Need { source: Source::Unbound { class, candidates: self.storage.candidates_for(&claim) }, claim })
    }
}

pub(crate) fn in_use(snapshot: &Snapshot, demands: &Demands<'_>, _: &Host, reasons: &mut Vec<Reason>) {
    for Need { claim, .. } in &demands.volumes {
        if claim.spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod")
            && let Some(holder) = snapshot.user_of_claim(&claim.metadata.key())
        {
            reasons.push(Reason::ClaimInUse { claim: claim.metadata.name.clone(), holder: holder.metadata.key() });
        }
    }
}

pub(crate) fn reach(_: &Snapshot, demands: &Demands<'_>, host: &Host, reasons: &mut Vec<Reason>) {
    steps_on(demands, host, reasons);
}

pub(crate) fn are_all_bound(demands: &Demands<'_>) -> bool {
    demands.volumes.iter().all(|need| matches!(need.source, Source::Bound(_)))
}

/// The steps that are still to be taken if the pod goes to this node. Adds to `reasons` why it cannot.
pub(crate) fn steps_on(demands: &Demands<'_>, host: &Host, reasons: &mut Vec<Reason>) -> Vec<VolumeStep> {
    let mut steps = Vec::new();
    for Need { claim, source } in &demands.volumes {
        let node = &host.node.metadata;
        let (name, volume) = (|| claim.metadata.name.clone(), || claim.spec.volume_name.clone());
        match source {
            Source::Bound(None) => reasons.push(Reason::VolumeMissing { claim: name(), volume: volume() }),
            Source::Bound(Some(bound)) if !bound.is_reachable_from(node) => {
                reasons.push(Reason::VolumeAffinity { claim: name(), volume: volume() });
            }
            Source::Bound(Some(bound)) if !shares_zone(&bound.metadata.labels, &node.labels) => {
                reasons.push(Reason::VolumeZone { claim: name(), volume: volume() });
            }
            Source::Bound(Some(_)) => {}
            Source::Unbound { .. } if claim.selected_node() == Some(&node.name) => {}
            Source::Unbound { .. } if claim.selected_node().is_some() => {
                reasons.push(Reason::NoVolume { claim: name() })
            }
            Source::Unbound { class, candidates } => {
                let is_taken = |wanted| {
                    steps
                        .iter()
                        .any(|step| matches!(step, VolumeStep::Reserve { volume, .. } if Arc::ptr_eq(volume, wanted)))
                };
                let usable = candidates.iter().filter(|volume| volume.is_reachable_from(node) && !is_taken(volume));
                let is_promised = candidates.first().is_some_and(|volume| volume.spec.claim_ref.is_some());
                match usable.min_by_key(|volume| volume.size()) {
                    Some(_) if is_promised => {}
                    Some(volume) => steps.push(VolumeStep::Reserve { volume: volume.clone(), claim: claim.clone() }),
                    None if !is_promised && class.provisions_on(&node.labels) => {
                        steps.push(VolumeStep::Provision { claim: claim.clone() });
                    }
                    None => reasons.push(Reason::NoVolume { claim: name() }),
                }
            }
        }
    }
    steps
}

/// A volume's zone and region labels may each list several, joined by `__`. A node with neither is in them all.
fn shares_zone(volume: &Labels, node: &Labels) -> bool {
    let keys = [ZONE_LABEL, REGION_LABEL];
    let is_listed =
        |key: &&str| volume.get(key).is_none_or(|all| all.split("__").any(|one| node.get(key) == Some(one)));
    keys.iter().all(is_listed) || !keys.iter().any(|key| node.contains_key(key))
}
