//! Which pod uses which volume. A use is on disk before the driver hears of it, so that a later run can undo it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::digest::sha256;
use crate::plugins::Root;
use crate::plugins::root::{PODS, create_folder};

const VOLUMES: &str = "volumes/kubernetes.io~csi";
const RECORD: &str = "vol_data.json";

/// A pod's uid and the volume's name.
pub(super) type Key = (String, String);

/// The file's name and keys are the kubelet's, since some drivers read it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    #[serde(rename = "specVolID")]
    pub name: String,
    pub driver_name: String,
    pub volume_handle: String,
    pub volume_lifecycle_mode: String,
    /// The name of the VolumeAttachment, if it needs one.
    #[serde(rename = "attachmentID", default, skip_serializing_if = "Option::is_none")]
    pub attachment: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Progress {
    /// Only wanted: the driver has heard nothing.
    Wanted,
    /// The driver may have done any part of it.
    Begun,
    /// Published, in this run of the daemon.
    Done,
}

/// Held during each call about a volume, whichever pod it is for.
pub(super) type Turn = Arc<tokio::sync::Mutex<()>>;

struct Use {
    record: Record,
    progress: Progress,
    turn: Turn,
}

#[derive(Default)]
pub struct Ledger(Mutex<BTreeMap<Key, Use>>);

/// Within the kubelet's folder.
pub(super) fn target(uid: &str, name: &str) -> PathBuf {
    Path::new(PODS).join(uid).join(VOLUMES).join(name).join("mount")
}

impl Record {
    /// As the Node's status has it.
    pub fn unique_name(&self) -> String {
        format!("kubernetes.io/csi/{}^{}", self.driver_name, self.volume_handle)
    }

    /// Within the kubelet's folder.
    pub fn staging(&self) -> PathBuf {
        format!("plugins/kubernetes.io/csi/{}/{}/globalmount", self.driver_name, sha256(&self.volume_handle)).into()
    }

    fn is_same_volume(&self, other: &Self) -> bool {
        (&self.driver_name, &self.volume_handle) == (&other.driver_name, &other.volume_handle)
    }

    pub fn write(&self, target: &Path) -> anyhow::Result<()> {
        let (path, draft) = (target.with_file_name(RECORD), target.with_file_name("draft"));
        create_folder(target.parent().unwrap_or(target))?;
        let written = fs::write(&draft, serde_json::to_vec(self)?).and_then(|()| fs::File::open(&draft)?.sync_data());
        written.and_then(|()| fs::rename(draft, &path)).with_context(|| format!("writing {}", path.display()))
    }

    pub fn remove(target: &Path) -> std::io::Result<()> {
        fs::remove_file(target.with_file_name(RECORD))
    }
}

impl Ledger {
    pub fn read(root: &Root) -> Self {
        let (ledger, entries) =
            (Self::default(), |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten());
        for pod in entries(root.real(PODS)) {
            let files =
                entries(pod.path().join(VOLUMES)).filter_map(|volume| fs::read(volume.path().join(RECORD)).ok());
            for record in files.filter_map(|json| serde_json::from_slice::<Record>(&json).ok()) {
                let key = (pod.file_name().to_string_lossy().into_owned(), record.name.clone());
                ledger.enter(&key, &record);
                ledger.advance(&key, Progress::Begun);
            }
        }
        ledger
    }

    pub fn holders(&self) -> Vec<String> {
        self.0.lock().keys().map(|(uid, _)| uid.clone()).collect()
    }

    pub fn attached_in_use(&self) -> BTreeSet<String> {
        let uses = self.0.lock();
        uses.values().filter(|it| it.record.attachment.is_some()).map(|it| it.record.unique_name()).collect()
    }

    /// Notes that a pod wants a volume, unless that is known.
    pub(super) fn enter(&self, key: &Key, record: &Record) -> Turn {
        let mut uses = self.0.lock();
        let turn = uses.values().find(|it| it.record.is_same_volume(record)).map(|it| it.turn.clone());
        let (turn, progress) = (turn.unwrap_or_default(), Progress::Wanted);
        let known = uses.entry(key.clone()).or_insert_with(|| Use { record: record.clone(), progress, turn });
        known.record = record.clone();
        known.turn.clone()
    }

    pub(super) fn advance(&self, key: &Key, progress: Progress) {
        self.0.lock().get_mut(key).into_iter().for_each(|known| known.progress = progress);
    }

    pub(super) fn progress(&self, key: &Key) -> Progress {
        self.0.lock().get(key).map_or(Progress::Wanted, |known| known.progress)
    }

    /// How far any other use of the same volume has come.
    pub(super) fn progress_of_others(&self, key: &Key, record: &Record) -> Progress {
        let uses = self.0.lock();
        let others = uses.iter().filter(|(other, it)| *other != key && it.record.is_same_volume(record));
        others.map(|(_, it)| it.progress).max().unwrap_or(Progress::Wanted)
    }

    pub(super) fn of_pod(&self, uid: &str) -> Vec<(Key, Record, Turn)> {
        let uses = self.0.lock();
        let own = uses.range((uid.to_owned(), String::new())..).take_while(|((owner, _), _)| owner == uid);
        own.map(|(key, it)| (key.clone(), it.record.clone(), it.turn.clone())).collect()
    }

    pub(super) fn leave(&self, key: &Key) {
        self.0.lock().remove(key);
    }
}
