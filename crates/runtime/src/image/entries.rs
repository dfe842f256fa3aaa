//! Walks the entries of a tar, in bounded memory.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use tar::{Archive, Header};

/// The most that the headers of one entry may take, since they are held in memory.
const HEADER_LIMIT: usize = 1 << 20;
const BLOCK: usize = 512;

pub(crate) type Entry<'a, 'b> = tar::Entry<'a, Recording<'b>>;

/// The keys and values of an entry's PAX header. The `tar` crate ends a record at any newline, which a binary
/// extended attribute may hold.
#[derive(Default)]
pub(crate) struct Extensions<'a>(pub Vec<(&'a [u8], &'a [u8])>);

/// Calls `visit` with each entry of a tar.
pub(crate) fn each_entry(
    source: &mut dyn Read,
    mut visit: impl FnMut(&mut Entry<'_, '_>, Extensions<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let recorded = RefCell::new(Some(Vec::new()));
    let mut archive = Archive::new(Recording { source, recorded: &recorded });
    for entry in archive.entries()? {
        let (mut entry, headers) = (entry?, recorded.take().unwrap_or_default());
        // The padding of the entry before comes first.
        let extensions = Extensions::among(&headers[headers.len() % BLOCK..]);
        visit(&mut entry, extensions.ok_or_else(|| io::Error::other("an entry's extended header is malformed"))?)?;
        io::copy(&mut entry, &mut io::sink())?;
        recorded.replace(Some(Vec::new()));
    }
    Ok(())
}

/// A reader that keeps a copy of what lies between the entries' contents.
pub(crate) struct Recording<'a> {
    source: &'a mut dyn Read,
    recorded: &'a RefCell<Option<Vec<u8>>>,
}

impl Read for Recording<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        if let Some(recorded) = &mut *self.recorded.borrow_mut() {
            if recorded.len() + count > HEADER_LIMIT {
                return Err(io::Error::other("an entry's headers take more than 1 MiB"));
            }
            recorded.extend_from_slice(&buffer[..count]);
        }
        Ok(count)
    }
}

impl<'a> Extensions<'a> {
    fn among(mut headers: &'a [u8]) -> Option<Self> {
        loop {
            let (header, rest) = headers.split_at_checked(BLOCK)?;
            let header = Header::from_byte_slice(header);
            let (kind, size) = (header.entry_type(), usize::try_from(header.entry_size().ok()?).ok()?);
            if kind.is_pax_local_extensions() {
                return Self::parse(rest.get(..size)?);
            }
            if !kind.is_gnu_longname() && !kind.is_gnu_longlink() {
                return Some(Self::default());
            }
            headers = rest.get(size.checked_next_multiple_of(BLOCK)?..)?;
        }
    }

    /// Each record is `LENGTH KEY=VALUE` and a newline, and its length counts all of that.
    fn parse(mut text: &'a [u8]) -> Option<Self> {
        let mut records = Vec::new();
        while !text.is_empty() {
            let space = memchr::memchr(b' ', text)?;
            let record;
            (record, text) = text.split_at_checked(str::from_utf8(&text[..space]).ok()?.parse().ok()?)?;
            let pair = record.get(space + 1..)?.strip_suffix(b"\n")?;
            let equals = memchr::memchr(b'=', pair)?;
            records.push((&pair[..equals], &pair[equals + 1..]));
        }
        Some(Self(records))
    }

    /// The record `path` or `linkpath`, which replaces the entry's own field.
    pub fn path(&self, key: &str) -> Option<PathBuf> {
        self.0.iter().rfind(|record| record.0 == key.as_bytes()).map(|record| OsStr::from_bytes(record.1).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_may_hold_newlines() {
        let records = [("SCHILY.xattr.security.capability", &b"\x01\n\n=\n"[..]), ("path", b"long")];
        let mut tar = tar::Builder::new(Vec::new());
        for name in ["short".to_owned(), "n".repeat(200)] {
            let mut header = Header::new_gnu();
            header.set_size(3);
            tar.append_pax_extensions(records).unwrap();
            tar.append_data(&mut header, name, &b"odd"[..]).unwrap();
        }
        let mut seen = 0;
        let visit = |_: &mut Entry<'_, '_>, extensions: Extensions<'_>| {
            assert_eq!(extensions.0, records.map(|(key, value)| (key.as_bytes(), value)));
            assert_eq!(extensions.path("path"), Some("long".into()));
            seen += 1;
            Ok(())
        };
        each_entry(&mut &tar.into_inner().unwrap()[..], visit).unwrap();
        assert_eq!(seen, 2);
        assert!([&b"0 a=b\n"[..], b"99 a=b\n", b"5 ab\n"].iter().all(|text| Extensions::parse(text).is_none()));
    }
}
