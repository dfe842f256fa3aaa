//! Reads the log back at start, and tells a write that a crash tore from damage.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use parking_lot::Mutex;

use super::frame::{self, Record};
use super::{FORMAT, SIGNATURE};
use crate::memory::Contents;
use crate::{OpenError, Revision};

/// About how much of the log one thread takes at a time.
const RUN_BYTES: usize = 512 << 10;
const MOST_THREADS: u64 = 4;

pub(super) struct Replayed {
    pub(super) contents: Contents,
    /// Where the last whole frame ends.
    pub(super) end: u64,
    /// Whether anything but zeros follows it.
    pub(super) torn: bool,
}

/// Frames that follow one another, decoded.
#[derive(Default)]
struct Run {
    records: Vec<Record>,
    revision: Option<Revision>,
    length: u64,
    /// No whole frame comes next.
    is_last: bool,
    /// The next frame is whole, but not made of records.
    ends_in_damage: bool,
}

type Promise = Receiver<io::Result<Run>>;

impl Run {
    fn decode(mut bytes: &[u8]) -> Self {
        let mut run = Self { is_last: bytes.len() < RUN_BYTES, ..Self::default() };
        while let Some((revision, mut records)) = frame::verify(bytes) {
            let length = frame::HEADER_LEN + records.len();
            while !records.is_empty() {
                let Some(record) = frame::record(&mut records) else { return Self { ends_in_damage: true, ..run } };
                run.records.push(record);
            }
            (run.revision, run.length, bytes) = (Some(revision), run.length + length as u64, &bytes[length..]);
        }
        run.is_last |= !bytes.is_empty();
        run
    }
}

fn read(reader: &mut impl Read, bytes: &mut Vec<u8>, count: usize) -> io::Result<usize> {
    reader.take(count as u64).read_to_end(bytes)
}

/// Reads frames until there are enough for a run, or until something else comes.
fn read_run(reader: &mut impl Read, bytes: &mut Vec<u8>) -> io::Result<()> {
    bytes.clear();
    while bytes.len() < RUN_BYTES {
        let start = bytes.len();
        read(reader, bytes, frame::HEADER_LEN)?;
        let Some(length) = frame::length(&bytes[start..]) else { break };
        read(reader, bytes, length - frame::HEADER_LEN)?;
    }
    Ok(())
}

/// Takes turns with other threads to read a run, and promises each in the log's order, until none is wanted.
fn decode_runs(reader: &Mutex<impl Read>, promises: &SyncSender<Promise>) {
    let mut bytes = Vec::new();
    loop {
        let ((fulfil, promise), mut reader) = (sync_channel(1), reader.lock());
        if promises.send(promise).is_err() {
            return;
        }
        let read = read_run(&mut *reader, &mut bytes);
        drop(reader);
        fulfil.send(read.map(|()| Run::decode(&bytes))).ok();
    }
}

/// Applies the runs to `contents` up to the last, moving `end` along. False if they end in damage.
fn apply_runs(promises: Receiver<Promise>, contents: &mut Contents, end: &mut u64) -> io::Result<bool> {
    loop {
        let run = promises.recv().and_then(|promise| promise.recv()).map_err(io::Error::other)??;
        for Record { collection, key, object } in run.records {
            let objects = contents.collections.entry(collection).or_default();
            match object {
                Some(object) => objects.insert(key, object),
                None => objects.remove(&key),
            };
        }
        contents.revision = run.revision.unwrap_or(contents.revision);
        *end += run.length;
        if run.is_last || run.ends_in_damage {
            return Ok(!run.ends_in_damage);
        }
    }
}

pub(super) fn replay(file: &File, path: &Path) -> Result<Replayed, OpenError> {
    let failed = |cause| OpenError::Io { path: path.into(), cause };
    let damaged = |offset| OpenError::Damaged { path: path.into(), offset };
    let mut reader = BufReader::with_capacity(64 << 10, file);
    let mut bytes = Vec::new();
    read(&mut reader, &mut bytes, SIGNATURE.len() + 4).map_err(failed)?;
    let format = bytes.strip_prefix(SIGNATURE).and_then(|format| format.try_into().ok()).map(u32::from_le_bytes);
    match format {
        Some(FORMAT) => {}
        Some(found) => return Err(OpenError::Format { path: path.into(), found, known: FORMAT }),
        None => return Err(damaged(0)),
    }

    let (mut contents, mut end) = (Contents::default(), bytes.len() as u64);
    // Most of the time goes to touching new memory, which cores can do side by side.
    let threads = (1 + file.metadata().map_err(failed)?.len() / RUN_BYTES as u64).min(MOST_THREADS);
    let turns = &Mutex::new(&mut reader);
    let is_sound = thread::scope(|scope| {
        let (sender, promises) = sync_channel(threads as usize);
        for sender in std::iter::repeat_n(sender, threads as usize) {
            thread::Builder::new().spawn_scoped(scope, move || decode_runs(turns, &sender))?;
        }
        apply_runs(promises, &mut contents, &mut end)
    });
    if !is_sound.map_err(failed)? {
        return Err(damaged(end));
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
