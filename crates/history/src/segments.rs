//! The history on disk: numbered files of JSON lines, of which the oldest are deleted.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;

use crate::{Entry, Page, Query};

/// Small, so that a question about one moment reads little.
const LARGEST_FILE: u64 = 1 << 20;
/// Files are dropped whole, so each holds at most this share of the size and of the time that are kept.
const SHARES: u32 = 8;
const ENDING: &str = "jsonl";

struct Segment {
    path: PathBuf,
    /// The time of its first entry, in milliseconds, which is its name.
    first: i64,
    written: SystemTime,
    size: u64,
}

struct Open {
    file: File,
    size: u64,
    began: SystemTime,
}

pub(crate) struct Folder {
    pub path: PathBuf,
    pub retention: Duration,
    pub capacity: u64,
}

impl Folder {
    /// Newest first.
    fn segments(&self) -> io::Result<Vec<Segment>> {
        let describe = |path: PathBuf| {
            let first = path.file_name()?.to_str()?.strip_suffix(ENDING)?.strip_suffix('.')?.parse().ok()?;
            let file = path.metadata().ok()?;
            Some(Segment { first, written: file.modified().ok()?, size: file.len(), path })
        };
        let mut found: Vec<_> = fs::read_dir(&self.path)?.filter_map(|file| describe(file.ok()?.path())).collect();
        found.sort_by_key(|segment| std::cmp::Reverse(segment.first));
        Ok(found)
    }

    fn file_size(&self) -> u64 {
        LARGEST_FILE.min(self.capacity / u64::from(SHARES))
    }

    /// Leaves room for one more file.
    fn prune(&self) -> io::Result<()> {
        let mut size = self.file_size();
        for segment in self.segments()? {
            size += segment.size;
            if size > self.capacity || segment.written.elapsed().is_ok_and(|age| age > self.retention) {
                fs::remove_file(&segment.path)
                    .unwrap_or_else(|error| tracing::warn!("removing {}: {error}", segment.path.display()));
            }
        }
        Ok(())
    }

    pub fn read(&self, query: &Query) -> io::Result<Page> {
        let query =
            Query { since: query.since.max(Timestamp::now().checked_sub(self.retention).ok()), ..query.clone() };
        let needles = [&query.about.name, &query.namespace].map(|name| format!(":\"{name}"));
        // An entry is written a moment after its time, so files overlap a little.
        let slack = Duration::from_secs(10);
        let may_hold = |segment: &Segment| {
            query.since.is_none_or(|since| Timestamp::try_from(segment.written + slack).is_ok_and(|last| last >= since))
                && query.until.is_none_or(|until| segment.first <= until.as_millisecond() + slack.as_millis() as i64)
        };
        let mut items = Vec::new();
        for segment in self.segments()?.into_iter().filter(may_hold) {
            let bytes = fs::read(&segment.path).unwrap_or_else(|error| {
                tracing::warn!("reading {}: {error}", segment.path.display());
                Vec::new()
            });
            let text = String::from_utf8_lossy(&bytes);
            let lines = text.lines().rev().filter(|line| needles.iter().all(|needle| line.contains(needle)));
            // A line that a crash has torn does not parse.
            let entries = lines.filter_map(|line| serde_json::from_str::<Entry>(line).ok());
            items.extend(entries.filter(|entry| query.admits(entry)).take(query.limit + 1 - items.len()));
            if items.len() > query.limit {
                break;
            }
        }
        let more = items.len() > query.limit;
        items.truncate(query.limit);
        items.reverse();
        items.sort_by_key(|entry| entry.at);
        Ok(Page { items, more, unseen: Vec::new() })
    }
}

/// Each process begins a file of its own, so that it never appends to a torn line.
#[derive(Default)]
pub(crate) struct Writer(Option<Open>);

impl Writer {
    pub fn append(&mut self, folder: &Folder, entries: &[Entry]) -> io::Result<()> {
        let is_young = |open: &Open| open.began.elapsed().is_ok_and(|age| age < folder.retention / SHARES);
        let (mut rest, mut current) = (entries, self.0.take().filter(is_young));
        while let Some(first) = rest.first() {
            let mut open = match current.filter(|open| open.size < folder.file_size()) {
                Some(open) => open,
                None => Self::begin(folder, first.at)?,
            };
            let mut lines = Vec::new();
            while let Some(entry) = rest.split_off_first() {
                serde_json::to_writer(&mut lines, entry)?;
                lines.push(b'\n');
                if open.size + lines.len() as u64 >= folder.file_size() {
                    break;
                }
            }
            open.file.write_all(&lines)?;
            open.size += lines.len() as u64;
            current = Some(open);
        }
        self.0 = current;
        Ok(())
    }

    fn begin(folder: &Folder, at: Timestamp) -> io::Result<Open> {
        folder.prune()?;
        let after_newest = folder.segments()?.first().map_or(0, |newest| newest.first.saturating_add(1));
        let file = File::create_new(folder.path.join(format!("{}.{ENDING}", at.as_millisecond().max(after_newest))))?;
        Ok(Open { file, size: 0, began: SystemTime::now() })
    }
}

#[cfg(test)]
mod tests {
    use coracle_model::Meta;

    use super::*;
    use crate::{Hop, HopState};

    fn entries(numbers: std::ops::Range<usize>) -> Vec<Entry> {
        numbers.map(|n| Entry::new("Pod", &Meta::default(), Hop::Node, HopState::Done, n.to_string())).collect()
    }

    fn details(folder: &Folder, limit: usize) -> Vec<String> {
        let page = folder.read(&Query { limit, ..Query::default() }).unwrap();
        page.items.iter().map(|entry| entry.detail.to_string()).collect()
    }

    fn folder(scratch: &tempfile::TempDir) -> Folder {
        Folder { path: scratch.path().into(), retention: Duration::from_secs(3600), capacity: 64 << 10 }
    }

    #[test]
    fn the_oldest_entries_make_way_at_the_cap() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = folder(&scratch);
        Writer::default().append(&folder, &entries(0..3000)).unwrap();
        let size: u64 = folder.segments().unwrap().iter().map(|segment| segment.size).sum();
        assert!((folder.capacity / 2..=folder.capacity).contains(&size), "{size}");
        assert_eq!(details(&folder, 2), ["2998", "2999"]);
    }

    #[test]
    fn a_torn_line_and_an_expired_entry_hide_only_themselves() {
        let scratch = tempfile::tempdir().unwrap();
        let (folder, mut writer, mut written) = (folder(&scratch), Writer::default(), entries(0..2));
        written[0].at -= Duration::from_secs(7200);
        writer.append(&folder, &written).unwrap();
        writer.0.unwrap().file.write_all(b"{\"at\":\"\xff").unwrap();
        Writer::default().append(&folder, &entries(2..3)).unwrap();
        assert_eq!(details(&folder, 9), ["1", "2"]);
    }
}
