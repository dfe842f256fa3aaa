//! Slows an object whose plans create without end, as when a webhook or a taint undoes each pod that it makes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use coracle_model::ObjectKey;

/// After a hundred plans that create, an object gets twenty a second.
const COST: Duration = Duration::from_millis(50);
const CREDIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Brake(HashMap<ObjectKey, Account>);

struct Account {
    /// When the object will have paid for its plans.
    paid: Instant,
    progress: i32,
}

impl Brake {
    /// Charges for a plan that creates, and gives the time to wait after it. One that follows progress is free.
    pub fn charge(&mut self, key: &ObjectKey, progress: i32, now: Instant) -> Duration {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, account| account.paid > now);
            self.0.reserve(self.0.len());
        }
        let account = self.0.entry(key.clone()).or_insert(Account { paid: now, progress });
        let cost = if progress > account.progress { Duration::ZERO } else { COST };
        *account = Account { paid: now.max(account.paid) + cost, progress };
        (account.paid - now).saturating_sub(CREDIT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_object_that_keeps_creating_waits() {
        let (mut brake, storm, now) = (Brake::default(), ObjectKey::new("ns", "storm"), Instant::now());
        assert!((0..100).all(|_| brake.charge(&storm, 0, now).is_zero()));
        assert_eq!(brake.charge(&storm, 0, now), COST);
        assert!(brake.charge(&ObjectKey::new("ns", "other"), 0, now).is_zero());
        assert!(brake.charge(&storm, 0, now + CREDIT).is_zero());
    }

    #[test]
    fn an_object_waits_only_once_it_gets_no_further() {
        let (mut brake, set, now) = (Brake::default(), ObjectKey::new("ns", "set"), Instant::now());
        assert!((0..1000).all(|ready| brake.charge(&set, ready, now).is_zero()));
        assert!((0..300).any(|round| !brake.charge(&set, 1000 + round % 2, now).is_zero()));
    }
}
