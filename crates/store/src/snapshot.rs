//! A copy of a whole store, which either back end can give and take. Its file is a log with a note as its last record.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::memory::{Contents, now_ms};
use crate::{Draft, Etcd, Key, OpenError, Revision, log};

/// No resource's name has a space.
const NOTES: &str = "snapshot notes";
const NOTE: &str = "note";

pub struct Snapshot(Contents);

impl Snapshot {
    /// Holds every write that the store in `dir` has acknowledged. It may be open in another process.
    pub fn of_folder(dir: &Path) -> Result<Self, OpenError> {
        Ok(Self(log::read(&dir.join(log::LOG))?))
    }

    pub async fn of_etcd(etcd: &Etcd) -> Result<Self, OpenError> {
        Ok(Self(etcd.contents().await?))
    }

    /// Gives the note that was written with it.
    pub fn read(path: &Path) -> Result<(Self, Vec<u8>), OpenError> {
        let not_whole = || OpenError::NotASnapshot { path: path.into() };
        let mut contents = match log::read(path) {
            Err(OpenError::Damaged { .. }) => return Err(not_whole()),
            read => read?,
        };
        let note = contents.collections.remove(NOTES).and_then(|mut notes| notes.remove(NOTE));
        Ok((Self(contents), note.ok_or_else(not_whole)?.around_version().1.to_vec()))
    }

    pub fn write(&self, note: &[u8], file: &mut File) -> io::Result<()> {
        let note = Draft { json: note.into(), ..Draft::default() }.finish(Key::from(NOTE), self.revision(), 0);
        let mut live = self.live();
        live.push((NOTES.into(), vec![Arc::new(note)]));
        log::write(file, live, self.revision())
    }

    pub fn revision(&self) -> Revision {
        self.0.revision
    }

    pub fn count(&self) -> usize {
        self.0.collections.values().map(|objects| objects.len()).sum()
    }

    /// Moves the revision past `known` and past any that the cluster can have reached since the copy was made, so that
    /// no client takes a later state for one that it has seen. No cluster counts faster than microseconds pass.
    pub fn leap_past(&mut self, known: Revision) {
        self.0.revision = self.0.revision.max(known).saturating_add(1).max(now_ms().saturating_mul(1000));
    }

    /// Takes the place of the store in `dir`, which no process may have open.
    pub fn restore_to_folder(&self, dir: &Path) -> Result<(), OpenError> {
        log::replace(dir, self.live(), self.revision()).map_err(|cause| OpenError::Io { path: dir.into(), cause })
    }

    /// Makes a cluster with this `note` under a prefix that holds none.
    pub async fn restore_to_etcd(&self, etcd: &Etcd, note: &[u8]) -> Result<(), OpenError> {
        Ok(etcd.restore(&self.0, note).await?)
    }

    fn live(&self) -> log::Live {
        self.0.collections.iter().map(|(name, objects)| (name.clone(), objects.values().cloned().collect())).collect()
    }
}
