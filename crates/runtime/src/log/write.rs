//! Writes a container's output to its log, and rotates it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

pub(crate) const ROTATE_AT: u64 = 10 << 20;
/// A longer line is written in parts, so that it need not be held.
const LONGEST_ENTRY: usize = 16 * 1024;

pub(crate) struct LogWriter {
    folder: PathBuf,
    file: File,
    size: u64,
}

/// One output stream, with the line that it has begun.
pub(crate) struct Output {
    name: &'static str,
    begun: Vec<u8>,
}

impl Output {
    pub fn new(name: &'static str) -> Self {
        Self { name, begun: Vec::new() }
    }

    fn entry(&mut self, entries: &mut Vec<u8>, time: &str, tag: char, text: &[u8]) {
        let _ = write!(entries, "{time} {} {tag} ", self.name);
        entries.extend(std::mem::take(&mut self.begun));
        entries.extend_from_slice(text);
        entries.push(b'\n');
    }
}

fn now() -> String {
    format!("{:.9}", Timestamp::now())
}

impl LogWriter {
    pub fn create(folder: &Path) -> io::Result<Self> {
        let [current, _] = super::files(folder);
        Ok(Self { folder: folder.to_owned(), file: File::create(current)?, size: 0 })
    }

    pub fn write(&mut self, output: &mut Output, mut piece: &[u8]) {
        let (mut entries, time) = (Vec::new(), now());
        loop {
            let room = LONGEST_ENTRY - output.begun.len();
            let (tag, length, taken) = match memchr::memchr(b'\n', &piece[..piece.len().min(room + 1)]) {
                Some(end) => ('F', end, end + 1),
                None if piece.len() > room => ('P', room, room),
                None => break,
            };
            output.entry(&mut entries, &time, tag, &piece[..length]);
            piece = &piece[taken..];
        }
        output.begun.extend_from_slice(piece);
        self.append(&entries);
    }

    /// Writes the line that a stream left unfinished.
    pub fn finish(&mut self, output: &mut Output) {
        if !output.begun.is_empty() {
            let mut entries = Vec::new();
            output.entry(&mut entries, &now(), 'P', b"");
            self.append(&entries);
        }
    }

    /// What a full disk refuses is dropped whole, so that the container keeps running and the log stays readable.
    fn append(&mut self, entries: &[u8]) {
        let [current, previous] = super::files(&self.folder);
        if self.size >= ROTATE_AT {
            let _ = fs::rename(current, previous);
            let Ok(fresh) = Self::create(&self.folder) else { return };
            *self = fresh;
        }
        match self.file.write_all_at(entries, self.size) {
            Ok(()) => self.size += entries.len() as u64,
            Err(_) => drop(self.file.set_len(self.size)),
        }
    }
}
