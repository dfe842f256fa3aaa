//! An object at rest: shared bytes and a small header.

use std::borrow::Borrow;
use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use coracle_model::{Labels, Str};

use crate::Revision;

/// `namespace/name`, or the name alone. Lists are in the order of these bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(Str);

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        let mut key = Str::with_capacity(namespace.len() + 1 + name.len());
        if !namespace.is_empty() {
            key.push_str(namespace);
            key.push('/');
        }
        key.push_str(name);
        Self(key)
    }

    pub fn namespace(&self) -> &str {
        self.0.split_once('/').map_or("", |(namespace, _)| namespace)
    }

    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, name)| name)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Key {
    fn from(key: &str) -> Self {
        Self(key.into())
    }
}

impl Borrow<str> for Key {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What selectors read. It is not written to disk, so that a release may change which fields can be selected.
#[derive(Clone, Debug, Default)]
pub struct Header {
    pub labels: Labels,
    /// The values of the kind's selectable fields, in the kind's order.
    pub fields: Box<[Str]>,
}

/// An object that has no revision yet.
#[derive(Debug, Default)]
pub struct Draft {
    pub json: Vec<u8>,
    /// Where in `json` the digits of the revision go.
    pub version_at: usize,
    /// Bytes that most readers skip: `managedFields`.
    pub aside: Bytes,
    /// The node that the object is bound to, by which watches are indexed. Empty if there is none.
    pub node: Str,
    pub header: Option<Header>,
    /// The store deletes the object this long after the write.
    pub time_to_live: Option<Duration>,
}

#[derive(Debug)]
pub struct Object {
    pub key: Key,
    pub revision: Revision,
    pub json: Bytes,
    pub version_at: usize,
    pub aside: Bytes,
    pub node: Str,
    /// In milliseconds since 1970; zero for never.
    pub(crate) expires_at: u64,
    pub(crate) header: OnceLock<Header>,
}

impl Object {
    /// The header that came with the write or, for an object read from disk, the one that `read` makes now.
    pub fn header(&self, read: impl FnOnce(&Self) -> Header) -> &Header {
        self.header.get_or_init(|| read(self))
    }

    /// The bytes before and after the digits of the revision.
    pub fn around_version(&self) -> (&[u8], &[u8]) {
        let (before, rest) = self.json.split_at(self.version_at);
        let digits = self.revision.checked_ilog10().unwrap_or(0) as usize + 1;
        (before, rest.get(digits..).unwrap_or_default())
    }

    /// The same state under a later revision, which is how it is shown leaving.
    pub fn at(&self, revision: Revision) -> Self {
        let (before, after) = self.around_version();
        Self {
            key: self.key.clone(),
            revision,
            json: splice(before, revision, after),
            aside: self.aside.clone(),
            node: self.node.clone(),
            header: self.header.clone(),
            ..*self
        }
    }

    /// Roughly the memory that it holds.
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + self.json.len() + self.aside.len()
    }
}

impl Draft {
    /// Whether the two differ at most in their revision and in what is kept aside.
    pub fn has_json_of(&self, object: &Object) -> bool {
        self.json.split_at_checked(self.version_at) == Some(object.around_version())
    }

    pub(crate) fn finish(self, key: Key, revision: Revision, now_ms: u64) -> Object {
        let (before, after) = self.json.split_at(self.version_at.min(self.json.len()));
        let expiry = |time: Duration| now_ms.saturating_add(time.as_millis().try_into().unwrap_or(u64::MAX));
        Object {
            key,
            revision,
            json: splice(before, revision, after),
            version_at: before.len(),
            aside: self.aside,
            node: self.node,
            expires_at: self.time_to_live.map_or(0, expiry),
            header: self.header.map_or_else(OnceLock::new, OnceLock::from),
        }
    }
}

fn splice(before: &[u8], revision: Revision, after: &[u8]) -> Bytes {
    [before, revision.to_string().as_bytes(), after].concat().into()
}
