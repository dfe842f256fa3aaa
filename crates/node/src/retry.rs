//! Trying again after a failure.

use std::fmt::Display;
use std::time::Duration;

const RETRY: BackOff = BackOff::millis(100, 60_000);

/// A delay that doubles with each failure.
#[derive(Clone, Copy, Debug)]
pub struct BackOff {
    pub first: Duration,
    pub longest: Duration,
}

impl BackOff {
    pub const fn millis(first: u64, longest: u64) -> Self {
        Self { first: Duration::from_millis(first), longest: Duration::from_millis(longest) }
    }

    pub fn after(self, earlier_failures: u8) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(earlier_failures.into())).min(self.longest)
    }
}

/// Repeats a step until it works, where giving up would leave something behind or untold.
pub async fn persist<T, E: Display, F: Future<Output = Result<T, E>>>(what: &str, attempt: impl Fn() -> F) -> T {
    let mut failures = 0;
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => tracing::warn!("{what}: {error:#}"),
        }
        tokio::time::sleep(RETRY.after(failures)).await;
        failures = failures.saturating_add(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::go_duration;

    #[test]
    fn back_off_doubles_up_to_its_limit() {
        let delays = [0, 1, 3, 5, 255].map(|failures| go_duration(BackOff::millis(10_000, 300_000).after(failures)));
        assert_eq!(delays, ["10s", "20s", "1m20s", "5m0s", "5m0s"]);
    }
}
