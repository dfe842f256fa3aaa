//! The file under the store: an append-only log, rewritten when most of it is dead.

mod frame;
mod replay;

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use coracle_model::Str;

pub(crate) use frame::Frame;

use crate::memory::Contents;
use crate::{Object, OpenError, Revision};

const SIGNATURE: &[u8] = b"coracle\n";
const FORMAT: u32 = 1;
pub(crate) const LOG: &str = "objects.log";
const NEXT_LOG: &str = "objects.log.new";

/// Small frames are written over zeros that are already on disk: syncing them then changes no file metadata, which
/// takes about half the time of syncing an append.
static ZEROS: [u8; 256 << 10] = [0; 256 << 10];
const SMALL_FRAME: usize = 64 << 10;
const REWRITE_FRAME: usize = 256 << 10;
/// A commit's sync can wait for all that other files have unsynced, so a new log is synced this often.
const REWRITE_SYNC: u64 = 4 << 20;
/// A rewrite that cannot catch up with the commits leaves the rest to the committer, which holds them up meanwhile.
const CATCH_UP_ROUNDS: usize = 16;

/// The objects of each collection.
pub(crate) type Live = Vec<(Str, Vec<Arc<Object>>)>;

pub(crate) struct Log {
    dir: PathBuf,
    file: File,
    /// Where the last durable frame ends.
    end: u64,
    /// The same, for a rewrite to read. What comes before it never changes.
    durable: Arc<AtomicU64>,
    /// Where the zeros after it end.
    zeroed: u64,
    /// Set while the disk may not match `end` or the file's name. Nothing is appended until that is mended.
    unsettled: bool,
}

impl Log {
    pub(crate) fn open(dir: &Path) -> Result<(Self, Contents), OpenError> {
        let path = dir.join(LOG);
        let failed = |cause| OpenError::Io { path: path.clone(), cause };
        let file = match File::options().read(true).write(true).open(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Self::create(dir),
            opened => opened,
        };
        let file = file.map_err(failed)?;
        let replay::Replayed { contents, end, torn } = replay::replay(&file, &path)?;
        if torn {
            tracing::warn!("dropped an unfinished write at the end of {}; it was never acknowledged", path.display());
        }
        let mut log = Self { dir: dir.into(), file, end, durable: Arc::default(), zeroed: end, unsettled: true };
        // A killed process may have left its last frame written but not synced.
        log.settle().map_err(failed)?;
        log.remove_next();
        Ok((log, contents))
    }

    fn create(dir: &Path) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        // Clients read revision 0 as "any", so an empty store is at 1.
        let mut file = write_next(dir, Vec::new(), 1)?;
        fs::rename(dir.join(NEXT_LOG), dir.join(LOG))?;
        File::open(dir.join(".."))?.sync_all()?;
        file.rewind()?;
        Ok(file)
    }

    pub(crate) fn len(&self) -> u64 {
        self.end
    }

    /// Makes the frame durable, and empties it either way.
    pub(crate) fn append(&mut self, frame: &mut Frame, revision: Revision) -> io::Result<()> {
        frame.flush(revision, |bytes| {
            self.settle()?;
            self.write(bytes).inspect_err(|_| {
                self.unsettled = true;
                // If this fails too, the next append reports it.
                self.settle().ok();
            })
        })
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let end = self.end + bytes.len() as u64;
        self.file.write_all_at(bytes, self.end)?;
        if end > self.zeroed && bytes.len() < SMALL_FRAME {
            self.file.write_all_at(&ZEROS, end)?;
            self.zeroed = end + ZEROS.len() as u64;
        }
        self.file.sync_data()?;
        self.end = end;
        self.durable.store(end, Ordering::Release);
        Ok(())
    }

    /// Cuts off what was not acknowledged, and makes the file and its name durable.
    fn settle(&mut self) -> io::Result<()> {
        if self.unsettled {
            self.file.set_len(self.end)?;
            self.zeroed = self.end;
            self.file.sync_all()?;
            File::open(&self.dir)?.sync_all()?;
            self.unsettled = false;
        }
        Ok(())
    }

    /// Plans a new log that holds only `live`, which must be the state at this log's end.
    pub(crate) fn rewrite(&self, live: Live, revision: Revision) -> Rewrite {
        self.durable.store(self.end, Ordering::Release);
        Rewrite { dir: self.dir.clone(), live, revision, covers: self.end, durable: self.durable.clone() }
    }

    /// Copies the last frames that came during the rewrite to the new log, and goes on in that one.
    pub(crate) fn adopt(&mut self, rewritten: io::Result<Rewritten>) -> io::Result<()> {
        let adopted = rewritten.and_then(|Rewritten { mut file, covers }| {
            copy(&self.file, covers..self.end, &mut file)?;
            let end = file.stream_position()?;
            fs::rename(self.dir.join(NEXT_LOG), self.dir.join(LOG))?;
            let old = std::mem::replace(&mut self.file, file);
            (self.end, self.unsettled) = (end, true);
            let settled = self.settle();
            // Freeing a large file takes far longer than a commit. If no thread starts, it is freed here.
            std::thread::Builder::new().name("store-free".into()).spawn(move || drop(old)).ok();
            settled
        });
        adopted.inspect_err(|_| self.remove_next())
    }

    fn remove_next(&self) {
        if let Err(cause) = fs::remove_file(self.dir.join(NEXT_LOG))
            && cause.kind() != ErrorKind::NotFound
        {
            tracing::warn!("cannot remove {}: {cause}", self.dir.join(NEXT_LOG).display());
        }
    }
}

pub(crate) struct Rewrite {
    dir: PathBuf,
    live: Live,
    revision: Revision,
    /// The length of the old log that `live` stands for.
    covers: u64,
    durable: Arc<AtomicU64>,
}

pub(crate) struct Rewritten {
    file: File,
    covers: u64,
}

impl Rewrite {
    pub(crate) fn run(self) -> io::Result<Rewritten> {
        let Self { dir, live, revision, mut covers, durable } = self;
        let (old, mut file) = (File::open(dir.join(LOG))?, write_next(&dir, live, revision)?);
        for _ in 0..CATCH_UP_ROUNDS {
            let end = durable.load(Ordering::Acquire);
            if end - covers < REWRITE_FRAME as u64 {
                break;
            }
            copy(&old, covers..end, &mut file)?;
            covers = end;
        }
        Ok(Rewritten { file, covers })
    }
}

/// Appends and syncs a part of another log.
fn copy(mut from: &File, part: Range<u64>, to: &mut File) -> io::Result<()> {
    from.seek(SeekFrom::Start(part.start))?;
    for start in part.clone().step_by(REWRITE_SYNC as usize) {
        let length = REWRITE_SYNC.min(part.end - start);
        if io::copy(&mut from.take(length), to)? < length {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        to.sync_data()?;
    }
    Ok(())
}

fn write_next(dir: &Path, live: Live, revision: Revision) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(true).mode(0o600);
    let mut file = options.open(dir.join(NEXT_LOG))?;
    write(&mut file, live, revision)?;
    Ok(file)
}

/// Writes and syncs a whole log.
pub(crate) fn write(file: &mut File, live: Live, revision: Revision) -> io::Result<()> {
    file.write_all(&[SIGNATURE, &FORMAT.to_le_bytes()].concat())?;
    let mut frame = Frame::default();
    let mut unsynced = 0;
    let mut flush = |frame: &mut Frame| {
        unsynced += frame.len() as u64;
        frame.flush(revision, |bytes| file.write_all(bytes))?;
        if unsynced >= REWRITE_SYNC {
            unsynced = 0;
            file.sync_data()?;
        }
        io::Result::Ok(())
    };
    for (collection, objects) in live {
        for object in objects {
            frame.put(&collection, &object);
            if frame.len() >= REWRITE_FRAME {
                flush(&mut frame)?;
            }
        }
    }
    flush(&mut frame)?;
    // An empty frame comes last, so that damage to the objects never reads as a torn tail.
    flush(&mut frame)?;
    file.sync_all()
}

/// Reads a log without changing it.
pub(crate) fn read(path: &Path) -> Result<Contents, OpenError> {
    let file = File::open(path).map_err(|cause| OpenError::Io { path: path.into(), cause })?;
    Ok(replay::replay(&file, path)?.contents)
}

/// Puts a log that holds `live` in the place of the one in `dir`, if there is one.
pub(crate) fn replace(dir: &Path, live: Live, revision: Revision) -> io::Result<()> {
    write_next(dir, live, revision)?;
    fs::rename(dir.join(NEXT_LOG), dir.join(LOG))?;
    File::open(dir)?.sync_all()
}
