//! Reads the log back at start, and tells a write that a crash tore from damage.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use coracle_model::Str;

use super::{FORMAT, SIGNATURE, frame};
use crate::{Key, Object, OpenError, Revision};

#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) collections: foldhash::HashMap<Str, BTreeMap<Key, Arc<Object>>>,
    pub(crate) revision: Revision,
    /// Where the last whole frame ends.
    pub(super) end: u64,
    /// Whether anything but zeros follows it.
    pub(super) torn: bool,
}

impl Contents {
    fn apply(&mut self, mut records: &[u8]) -> Option<()> {
        while !records.is_empty() {
            let record = frame::record(&mut records)?;
            let objects = self.collections.entry(record.collection.into()).or_default();
            match record.object {
                Some(object) => objects.insert(record.key, Arc::new(object)),
                None => objects.remove(&record.key),
            };
        }
        Some(())
    }
}

pub(super) fn replay(file: &File, path: &Path) -> Result<Contents, OpenError> {
    let failed = |cause| OpenError::Io { path: path.into(), cause };
    let damaged = |offset| OpenError::Damaged { path: path.into(), offset };
    let mut reader = BufReader::with_capacity(64 << 10, file);
    let mut bytes = Vec::new();
    let mut read = |bytes: &mut Vec<u8>, count: usize| reader.by_ref().take(count as u64).read_to_end(bytes);

    read(&mut bytes, SIGNATURE.len() + 4).map_err(failed)?;
    let format = bytes.strip_prefix(SIGNATURE).and_then(|format| format.try_into().ok()).map(u32::from_le_bytes);
    match format {
        Some(FORMAT) => {}
        Some(found) => return Err(OpenError::Format { path: path.into(), found, known: FORMAT }),
        None => return Err(damaged(0)),
    }

    let mut contents = Contents { end: bytes.len() as u64, ..Contents::default() };
    loop {
        bytes.clear();
        read(&mut bytes, frame::HEADER_LEN).map_err(failed)?;
        let Some(length) = frame::length(&bytes) else { break };
        read(&mut bytes, length - frame::HEADER_LEN).map_err(failed)?;
        let Some((revision, records)) = frame::verify(&bytes) else { break };
        contents.apply(records).ok_or_else(|| damaged(contents.end))?;
        contents.revision = revision;
        contents.end += length as u64;
    }

    // A frame is written only once the one before it is synced, so a crash cannot tear any but the last. A file is
    // named only once its first frame is synced.
    bytes.clear();
    reader.seek(SeekFrom::Start(contents.end)).and_then(|_| reader.read_to_end(&mut bytes)).map_err(failed)?;
    let mut later_frames =
        memchr::memmem::find_iter(&bytes, &frame::MAGIC).filter_map(|at| frame::verify(&bytes[at..]));
    if later_frames.next().is_some() || contents.revision == 0 {
        return Err(damaged(contents.end));
    }
    contents.torn = bytes.iter().any(|byte| *byte != 0);
    Ok(contents)
}
