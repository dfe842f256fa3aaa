//! Slows an object whose plans create without end, as when a webhook or a taint undoes each pod that it makes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use coracle_model::ObjectKey;

/// After a hundred plans that create, an object gets twenty a second.
const COST: Duration = Duration::from_millis(50);
const CREDIT: Duration = Duration::from_secs(5);

/// When each object will have paid for its plans.
#[derive(Default)]
pub struct Brake(HashMap<ObjectKey, Instant>);

impl Brake {
    /// Charges for a plan that creates, and gives the time to wait after it.
    pub fn charge(&mut self, key: &ObjectKey, now: Instant) -> Duration {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, paid| *paid > now);
            self.0.reserve(self.0.len());
        }
        let paid = self.0.entry(key.clone()).or_insert(now);
        *paid = now.max(*paid) + COST;
        (*paid - now).saturating_sub(CREDIT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_object_that_keeps_creating_waits() {
        let (mut brake, storm, now) = (Brake::default(), ObjectKey::new("ns", "storm"), Instant::now());
        assert!((0..100).all(|_| brake.charge(&storm, now).is_zero()));
        assert_eq!(brake.charge(&storm, now), COST);
        assert!(brake.charge(&ObjectKey::new("ns", "other"), now).is_zero());
        assert!(brake.charge(&storm, now + CREDIT).is_zero());
    }
}
