//! Reads the log back at start, and tells a write that a crash tore from damage.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use super::{FORMAT, SIGNATURE, frame};
use crate::OpenError;
use crate::memory::Contents;

pub(super) struct Replayed {
    pub(super) contents: Contents,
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

pub(super) fn replay(file: &File, path: &Path) -> Result<Replayed, OpenError> {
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

    let (mut contents, mut end) = (Contents::default(), bytes.len() as u64);
    loop {
        bytes.clear();
        read(&mut bytes, frame::HEADER_LEN).map_err(failed)?;
        let Some(length) = frame::length(&bytes) else { break };
        read(&mut bytes, length - frame::HEADER_LEN).map_err(failed)?;
        let Some((revision, records)) = frame::verify(&bytes) else { break };
        contents.apply(records).ok_or_else(|| damaged(end))?;
        contents.revision = revision;
        end += length as u64;
    }

    // A frame is written only once the one before it is synced, so a crash cannot tear any but the last. A file is
    // named only once its first frame is synced.
    let mut rest = || {
        let mut rest = Vec::new();
        reader.seek(SeekFrom::Start(end)).and_then(|_| reader.read_to_end(&mut rest)).map(|_| rest).map_err(failed)
    };
    let tail = rest()?;
    let has_later_frames =
        memchr::memmem::find_iter(&tail, &frame::MAGIC).any(|at| frame::verify(&tail[at..]).is_some());
    // If another process is appending, then the frame that seemed broken is whole by now.
    if contents.revision == 0 || (has_later_frames && frame::verify(&rest()?).is_none()) {
        return Err(damaged(end));
    }
    Ok(Replayed { contents, end, torn: tail.iter().any(|byte| *byte != 0) })
}
