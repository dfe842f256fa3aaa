//! Keeps the snapshot's claims, volumes and classes.

use std::collections::BTreeSet;
use std::sync::Arc;

use coracle_model::storage::{StorageClass, Volume, VolumeClaim};
use coracle_model::{ObjectKey, Str};
use foldhash::HashMap;

#[derive(Default)]
pub(crate) struct Storage {
    pub claims: HashMap<ObjectKey, Arc<VolumeClaim>>,
    pub classes: HashMap<Str, Arc<StorageClass>>,
    pub volumes: HashMap<Str, Arc<Volume>>,
    /// Each volume's claim, which is empty if it is free, and its name.
    by_claim: BTreeSet<(ObjectKey, Str)>,
}

fn entry_of(volume: &Volume) -> (ObjectKey, Str) {
    (volume.claim_key().unwrap_or_default(), volume.metadata.name.clone())
}

impl Storage {
    pub(super) fn change_volume(&mut self, volume: Arc<Volume>, exists: bool) {
        let entry = entry_of(&volume);
        if let Some(old) = super::set_or_remove(&mut self.volumes, entry.1.clone(), exists.then_some(volume)) {
            self.by_claim.remove(&entry_of(&old));
        }
        self.by_claim.extend(exists.then_some(entry));
    }

    /// The volumes that are reserved for a claim, or if there are none, the free ones that suit it.
    pub fn candidates_for(&self, claim: &VolumeClaim) -> Vec<Arc<Volume>> {
        let held_by = |key: ObjectKey| -> Vec<_> {
            let entries = self.by_claim.range((key.clone(), Str::default())..).take_while(|(holder, _)| *holder == key);
            entries
                .filter_map(|(_, name)| self.volumes.get(name))
                .filter(|volume| volume.suits(claim))
                .cloned()
                .collect()
        };
        let reserved = held_by(claim.metadata.key());
        if reserved.is_empty() { held_by(ObjectKey::default()) } else { reserved }
    }
}
