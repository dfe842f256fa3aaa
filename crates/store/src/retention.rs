//! What is kept and for how long: the bounded history, and objects with a time to live.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::{Change, Collection, Limits, Object, Revision, Write};

/// The order of all collections' remembered changes, so that the oldest goes first.
#[derive(Default)]
pub(crate) struct History {
    order: VecDeque<(Collection, Instant)>,
    bytes: usize,
    /// The time of the latest change that left the history large.
    last_burst: Option<Instant>,
}

impl History {
    /// Even this little, scattered over the heap, keeps many times as much from being given back.
    const BURST_BYTES: usize = 1 << 20;

    pub(crate) fn remember(&mut self, collection: &Collection, change: &Change, now: Instant) {
        self.bytes += change.size();
        self.order.push_back((collection.clone(), now));
        if self.bytes > Self::BURST_BYTES {
            self.last_burst = Some(now);
        }
    }

    fn lifetime(&self, limits: &Limits, made: Instant) -> Duration {
        if Some(made) <= self.last_burst { limits.burst_age } else { limits.history_age }
    }

    /// How long until the oldest change is well past its time, so that one waking drops many.
    pub(crate) fn wait(&self, limits: &Limits, now: Instant) -> Option<Duration> {
        let &(_, made) = self.order.front()?;
        let lifetime = self.lifetime(limits, made);
        Some((lifetime + lifetime / 16).saturating_sub(now - made))
    }

    pub(crate) fn trim(&mut self, limits: &Limits, now: Instant) {
        while let Some((collection, at)) = self.order.front()
            && (self.bytes > limits.history_bytes || now - *at > self.lifetime(limits, *at))
        {
            self.bytes -= collection.forget_oldest();
            self.order.pop_front();
        }
        if self.order.len() < self.order.capacity() / 4 {
            self.order.shrink_to(self.order.len() * 2);
        }
    }
}

/// The objects that have a time to live, soonest first.
#[derive(Default)]
pub(crate) struct Expiries {
    objects: BTreeMap<(u64, Revision), (Collection, Arc<Object>)>,
    not_before_ms: u64,
}

impl Expiries {
    /// Deletions come in rounds, which share a sync and do not spin while the disk refuses them.
    const ROUND_MS: u64 = 250;

    pub(crate) fn add(&mut self, collection: &Collection, object: &Arc<Object>) {
        if object.expires_at != 0 {
            self.objects.insert((object.expires_at, object.revision), (collection.clone(), object.clone()));
        }
    }

    pub(crate) fn remove(&mut self, object: &Object) {
        if object.expires_at != 0 {
            self.objects.remove(&(object.expires_at, object.revision));
        }
    }

    /// How long until something is due, if anything will be.
    pub(crate) fn wait(&self, now_ms: u64) -> Option<Duration> {
        let (&(soonest, _), _) = self.objects.first_key_value()?;
        Some(Duration::from_millis(soonest.max(self.not_before_ms).saturating_sub(now_ms)))
    }

    pub(crate) fn due(&mut self, now_ms: u64, limit: usize) -> Vec<Write> {
        if self.wait(now_ms) != Some(Duration::ZERO) {
            return Vec::new();
        }
        self.not_before_ms = now_ms + Self::ROUND_MS;
        let due = self.objects.range(..=(now_ms, Revision::MAX)).take(limit);
        due.map(|(_, (collection, object))| Write::delete(collection, object, None)).collect()
    }
}
