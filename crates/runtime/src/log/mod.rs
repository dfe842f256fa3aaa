//! Container logs, in CRI's format: each entry is `TIME STREAM TAG TEXT`, where the tag is `F` for the end of a
//! line and `P` for a part of one.

mod follow;
mod read;
mod write;

use std::path::{Path, PathBuf};

pub(crate) use follow::stream;
pub(crate) use write::{LogWriter, Output, ROTATE_AT};

/// The file being written and the one before it, in a container's folder.
pub(crate) fn files(folder: &Path) -> [PathBuf; 2] {
    [folder.join("log"), folder.join("log.1")]
}

pub(crate) fn exists(folder: &Path) -> bool {
    files(folder).iter().any(|file| file.exists())
}

pub(crate) fn size(folder: &Path) -> u64 {
    files(folder).iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum()
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::read::LogReader;
    use super::*;
    use crate::LogOptions;

    fn drain(reader: &mut LogReader) -> String {
        let pieces = std::iter::from_fn(|| Some(reader.read().unwrap()).filter(|piece| !piece.is_empty()));
        String::from_utf8(pieces.flatten().collect()).unwrap()
    }

    fn read(folder: &Path, options: LogOptions) -> String {
        drain(&mut LogReader::open(folder, options).unwrap())
    }

    #[test]
    fn lines_stay_whole_across_streams_and_can_be_chosen() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = LogWriter::create(folder.path()).unwrap();
        let (mut out, mut err) = (Output::new("stdout"), Output::new("stderr"));
        let long = "x".repeat(40_000);
        log.write(&mut out, b"one\ntw");
        log.write(&mut err, b"\n");
        let since = Some(SystemTime::now());
        log.write(&mut out, format!("o\n{long}\nunfinished").as_bytes());
        log.finish(&mut out);

        let read = |options| read(folder.path(), options);
        let all = LogOptions::default();
        assert_eq!(read(all), format!("one\n\ntwo\n{long}\nunfinished"));
        assert_eq!(read(LogOptions { since, ..all }), format!("two\n{long}\nunfinished"));
        assert_eq!(read(LogOptions { tail_lines: Some(2), ..all }), format!("{long}\nunfinished"));
        assert_eq!(read(LogOptions { tail_lines: Some(0), ..all }), "");
        assert_eq!(read(LogOptions { tail_lines: Some(99), limit_bytes: Some(2), ..all }), "on");
        let stamped = read(LogOptions { timestamps: true, ..all });
        assert_eq!(stamped.matches("Z ").count(), 5);
        assert!(stamped.lines().all(|line| line[..30].parse::<jiff::Timestamp>().is_ok()));
    }

    #[test]
    fn rotation_bounds_the_size_and_a_follower_misses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = LogWriter::create(folder.path()).unwrap();
        let mut follower = LogReader::open(folder.path(), LogOptions { follow: true, ..Default::default() }).unwrap();
        let (mut out, mut followed) = (Output::new("stdout"), 0);
        let line = |number: usize| format!("{number:9999}\n");
        for number in 0..3000 {
            log.write(&mut out, line(number).as_bytes());
            if number % 1400 == 0 {
                followed += drain(&mut follower).len();
            }
        }
        assert_eq!(followed + drain(&mut follower).len(), 3000 * line(0).len());
        assert!(size(folder.path()) <= 2 * write::ROTATE_AT + 20_000);
        let tail = read(folder.path(), LogOptions { tail_lines: Some(1500), ..Default::default() });
        assert!(tail == (1500..3000).map(line).collect::<String>());
    }
}
