//! The log's bytes: frames of records, each frame with a checksum. Numbers are little-endian.
//!
//! ```text
//! file   = "coracle\n" format:u32 frame* zero*
//! frame  = ff 'F' 'R' ff crc32:u32 length:u32 revision:u64 record*     (the checksum covers all that follows it)
//! record = 1 collection key revision:u64 expires_at:u64 version_at:u64 node json aside  |  2 collection key
//! ```
//! Strings and bytes follow their length as a u32.

use std::sync::{Arc, OnceLock};

use bytes::{Buf, BufMut, Bytes};
use coracle_model::Str;

use crate::{Key, Object, Revision};

/// No text can forge this, since 0xff is not valid in UTF-8.
pub(super) const MAGIC: [u8; 4] = *b"\xffFR\xff";
pub(super) const HEADER_LEN: usize = 20;
const CHECKED_FROM: usize = 8;
const PUT: u8 = 1;
const DELETE: u8 = 2;

/// Records that reach the disk together or not at all.
pub(crate) struct Frame(Vec<u8>);

impl Default for Frame {
    fn default() -> Self {
        Self(vec![0; HEADER_LEN])
    }
}

impl Frame {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn put(&mut self, collection: &str, object: &Object) {
        self.start(PUT, collection, &object.key);
        for number in [object.revision, object.expires_at, object.version_at as u64] {
            self.0.put_u64_le(number);
        }
        for bytes in [object.node.as_bytes(), &object.json, &object.aside] {
            self.bytes(bytes);
        }
    }

    pub(crate) fn delete(&mut self, collection: &str, key: &Key) {
        self.start(DELETE, collection, key);
    }

    fn start(&mut self, tag: u8, collection: &str, key: &Key) {
        self.0.push(tag);
        self.bytes(collection.as_bytes());
        self.bytes(key.as_str().as_bytes());
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.0.put_u32_le(bytes.len() as u32);
        self.0.put_slice(bytes);
    }

    /// Hands the finished frame to `write`, and starts the next. `revision` is the store's once it is applied.
    pub(super) fn flush<T>(&mut self, revision: Revision, write: impl FnOnce(&[u8]) -> T) -> T {
        let length = (self.0.len() - HEADER_LEN) as u32;
        let mut checked = &mut self.0[CHECKED_FROM..];
        checked.put_u32_le(length);
        checked.put_u64_le(revision);
        let checksum = crc32fast::hash(&self.0[CHECKED_FROM..]);
        let mut header = &mut self.0[..];
        header.put_slice(&MAGIC);
        header.put_u32_le(checksum);
        let written = write(&self.0);
        self.0.truncate(HEADER_LEN);
        self.0.shrink_to(256 << 10);
        written
    }
}

/// The whole length of the frame that starts with `header`.
pub(super) fn length(header: &[u8]) -> Option<usize> {
    let mut length = header.strip_prefix(&MAGIC)?.get(4..)?;
    (length.try_get_u32_le().ok()? as usize).checked_add(HEADER_LEN)
}

/// The revision and the records of the frame at the start of `bytes`, if it is whole.
pub(super) fn verify(bytes: &[u8]) -> Option<(Revision, &[u8])> {
    let mut rest = bytes.get(MAGIC.len()..length(bytes)?)?;
    if rest.try_get_u32_le().ok()? != crc32fast::hash(rest) {
        return None;
    }
    rest.try_get_u32_le().ok()?;
    Some((rest.try_get_u64_le().ok()?, rest))
}

pub(super) struct Record {
    pub(super) collection: Str,
    pub(super) key: Key,
    /// `None` for a deletion.
    pub(super) object: Option<Arc<Object>>,
}

/// Takes one record from the front of `rest`.
pub(super) fn record(rest: &mut &[u8]) -> Option<Record> {
    let tag = rest.try_get_u8().ok()?;
    let (collection, key) = (Str::from(text(rest)?), Key::from(text(rest)?));
    if tag != PUT {
        return (tag == DELETE).then_some(Record { collection, key, object: None });
    }
    let object = Object {
        key: key.clone(),
        revision: rest.try_get_u64_le().ok()?,
        expires_at: rest.try_get_u64_le().ok()?,
        version_at: rest.try_get_u64_le().ok()?.try_into().ok()?,
        node: text(rest)?.into(),
        json: Bytes::copy_from_slice(bytes(rest)?),
        aside: Bytes::copy_from_slice(bytes(rest)?),
        header: OnceLock::new(),
    };
    (object.version_at <= object.json.len()).then(|| Record { collection, key, object: Some(Arc::new(object)) })
}

fn bytes<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = rest.try_get_u32_le().ok()? as usize;
    rest.split_off(..length)
}

fn text<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    str::from_utf8(bytes(rest)?).ok()
}
