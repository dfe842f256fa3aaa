//! The program's own log. It goes to standard error, which for a daemon in the background is a file in its folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, StderrLock};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tracing::level_filters::LevelFilter;

use crate::folder::{Folder, ignoring};

const ROTATE_AT: i64 = 10 << 20;

/// The file that standard error is, and the name that it gets once it is full.
static ROTATED: OnceLock<[PathBuf; 2]> = OnceLock::new();

pub fn start(level: LevelFilter) {
    // Its report of a failed write would go to standard error too, and panic when that fails.
    let log = tracing_subscriber::fmt().log_internal_errors(false);
    log.with_writer(writer).with_target(false).with_max_level(level).init();
}

/// For a process whose standard error is the folder's log.
pub fn keep_bounded(folder: &Folder) {
    ROTATED.get_or_init(|| [folder.log(), folder.earlier_log()]);
}

fn writer() -> StderrLock<'static> {
    let stderr = io::stderr().lock();
    if let Some([current, earlier]) = ROTATED.get()
        && rustix::fs::fstat(&stderr).is_ok_and(|file| file.st_size >= ROTATE_AT)
    {
        // After a failure, this line goes to the full file and the next one tries again.
        let _ = rotate(current, earlier);
    }
    stderr
}

fn rotate(current: &Path, earlier: &Path) -> io::Result<()> {
    ignoring(ErrorKind::NotFound, fs::rename(current, earlier))?;
    Ok(rustix::stdio::dup2_stderr(open(current)?)?)
}

pub fn open(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(path)
}

/// A place in a log.
pub struct Bookmark {
    path: PathBuf,
    file: File,
}

impl Bookmark {
    pub fn at_end(path: PathBuf) -> io::Result<Self> {
        let mut file = File::open(&path)?;
        file.seek(SeekFrom::End(0))?;
        Ok(Self { path, file })
    }

    /// What was written after it, also if the log has rotated.
    pub fn read_on(&self) -> io::Result<String> {
        let (mut text, own) = (io::read_to_string(&self.file)?, self.file.metadata()?.ino());
        if self.path.metadata().is_ok_and(|newest| newest.ino() != own) {
            text += &fs::read_to_string(&self.path)?;
        }
        Ok(text)
    }
}
