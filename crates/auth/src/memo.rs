//! A bounded memory of answers that were costly to get.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};

/// Of each of the two generations.
const CAPACITY: usize = 8192;
/// Keeps a flag's value within what a clock can add.
const LONGEST: Duration = Duration::from_secs(24 * 3600);

/// Stands for a secret, so that none is kept and none is compared byte by byte.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub fn of(text: &str) -> Self {
        let mut bytes = [0; 32];
        bytes.copy_from_slice(digest(&SHA256, text.as_bytes()).as_ref());
        Self(bytes)
    }
}

/// When the newer generation is full, the older one is dropped.
pub(crate) struct Memo<V>(Mutex<[HashMap<Fingerprint, (Instant, V)>; 2]>);

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<V: Clone> Memo<V> {
    pub fn get(&self, key: Fingerprint) -> Option<V> {
        let generations = self.0.lock();
        let (until, answer) = generations.iter().find_map(|generation| generation.get(&key))?;
        (Instant::now() < *until).then(|| answer.clone())
    }

    pub fn keep(&self, key: Fingerprint, answer: V, duration: Duration) {
        let [newer, older] = &mut *self.0.lock();
        if newer.len() >= CAPACITY {
            *older = std::mem::take(newer);
        }
        newer.insert(key, (Instant::now() + duration.min(LONGEST), answer));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forgets_what_is_old_or_expired() {
        let (memo, key) = (Memo::default(), |n: usize| Fingerprint::of(&n.to_string()));
        (0..=2 * CAPACITY).for_each(|n| memo.keep(key(n), n, LONGEST));
        assert_eq!((memo.get(key(0)), memo.get(key(CAPACITY))), (None, Some(CAPACITY)));
        memo.keep(key(CAPACITY), 1, Duration::ZERO);
        assert_eq!(memo.get(key(CAPACITY)), None);
    }
}
