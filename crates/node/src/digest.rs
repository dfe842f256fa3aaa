//! Short names for contents.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// In hexadecimal. For a name that other programs, or other releases of this one, must arrive at.
pub fn sha256(text: &str) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, text.as_bytes()))
}

/// Tells whether a value has changed, also after a restart of the same program.
pub fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
