//! Reads a container's log across its rotated files.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::LogOptions;
use crate::files::if_present;

/// Holds several of the longest entries.
const BLOCK: usize = 128 * 1024;

pub(crate) struct LogReader {
    folder: PathBuf,
    /// The file being read and the offset in it. There is none for a container that never started.
    place: Option<(File, u64)>,
    /// Without `follow`, the last file's inode and its length when reading began.
    end: Option<(u64, u64)>,
    since: Option<Timestamp>,
    timestamps: bool,
    bytes_left: u64,
    mid_line: bool,
}

struct Entry<'a> {
    time: &'a [u8],
    ends_line: bool,
    text: &'a [u8],
}

impl<'a> Entry<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(4, |&byte| byte == b' ');
        let (time, _stream, tag, text) = (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
        Some(Self { time, ends_line: tag != b"P", text })
    }

    fn time(&self) -> Option<Timestamp> {
        str::from_utf8(self.time).ok()?.parse().ok()
    }
}

/// The files that exist, newest first.
fn open_files(folder: &Path) -> io::Result<Vec<File>> {
    super::files(folder).iter().filter_map(|path| if_present(File::open(path)).transpose()).collect()
}

fn inode(file: &File) -> io::Result<u64> {
    Ok(file.metadata()?.ino())
}

impl LogReader {
    pub fn open(folder: &Path, options: LogOptions) -> io::Result<Self> {
        let mut files = open_files(folder)?;
        let newest = files.first().filter(|_| !options.follow).map(File::metadata).transpose()?;
        let place = match options.tail_lines {
            Some(lines) => start_of_tail(files, lines)?,
            None => files.pop().map(|oldest| (oldest, 0)),
        };
        Ok(Self {
            folder: folder.to_owned(),
            place,
            end: newest.map(|file| (file.ino(), file.len())),
            since: options.since.map(|since| Timestamp::try_from(since).unwrap_or(Timestamp::MAX)),
            timestamps: options.timestamps,
            bytes_left: options.limit_bytes.unwrap_or(u64::MAX),
            mid_line: false,
        })
    }

    /// Whether nothing more would be read, however the log grew.
    pub fn is_done(&self) -> bool {
        self.bytes_left == 0 || self.place.is_none()
    }

    /// The next piece of output, which is empty when there is no more for now.
    pub fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut output = Vec::new();
        while output.is_empty() && self.bytes_left > 0 {
            let Some(entries) = self.next_entries()? else { break };
            for entry in entries.split(|&byte| byte == b'\n').filter_map(Entry::parse) {
                if self.since.is_some() && entry.time() < self.since {
                    continue;
                }
                if self.timestamps && !self.mid_line {
                    output.extend_from_slice(entry.time);
                    output.push(b' ');
                }
                output.extend_from_slice(entry.text);
                output.extend(entry.ends_line.then_some(b'\n'));
                self.mid_line = !entry.ends_line;
            }
        }
        output.truncate(self.bytes_left.min(output.len() as u64) as usize);
        self.bytes_left -= output.len() as u64;
        Ok(output)
    }

    fn next_entries(&mut self) -> io::Result<Option<Vec<u8>>> {
        while let Some((file, offset)) = &mut self.place {
            let own = inode(file)?;
            if self.end.is_some_and(|(last, length)| last == own && *offset >= length) {
                break;
            }
            // Looked for before reading: once a newer file exists, this one grows no more.
            let mut newer = None;
            for other in open_files(&self.folder)? {
                if inode(&other)? == own {
                    break;
                }
                newer = Some(other);
            }
            let mut block = vec![0; BLOCK];
            let count = file.read_at(&mut block, *offset)?;
            if let Some(last) = memchr::memrchr(b'\n', &block[..count]) {
                block.truncate(last);
                *offset += last as u64 + 1;
                return Ok(Some(block));
            }
            let Some(newer) = newer else { break };
            self.place = Some((newer, 0));
        }
        Ok(None)
    }
}

/// Walks back from the end to where the last `wanted` lines begin.
fn start_of_tail(newest_first: Vec<File>, wanted: u64) -> io::Result<Option<(File, u64)>> {
    let (mut seen, mut oldest) = (0, None);
    let mut block = vec![0; BLOCK];
    for file in newest_first {
        let mut end = file.metadata()?.len();
        while end > 0 {
            let start = end.saturating_sub(BLOCK as u64);
            let block = &mut block[..(end - start) as usize];
            file.read_exact_at(block, start)?;
            // Each entry lies between two newlines, or begins the file.
            let mut bounds = memchr::memrchr_iter(b'\n', block).map(|at| at + 1).chain((start == 0).then_some(0));
            let Some(mut after) = bounds.next() else { break };
            for before in bounds {
                if seen == 0 || Entry::parse(&block[before..after]).is_some_and(|entry| entry.ends_line) {
                    if seen == wanted {
                        return Ok(Some((file, start + after as u64)));
                    }
                    seen += 1;
                }
                after = before;
            }
            end = if start + (after as u64) < end { start + after as u64 } else { start };
        }
        oldest = Some((file, 0));
    }
    Ok(oldest)
}
