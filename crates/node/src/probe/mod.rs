//! Runs one probe of one container on its schedule.

mod check;
mod connection;
mod grpc;
mod http;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use check::Check;
use check::Failure;
use tokio::time::Instant;

use crate::clock::{between, seconds};
use crate::pod::Handle;
use crate::spec::{Probe, ProbeKind};

/// The shortest gaps between early probes. A command costs a hundred times what a connection does.
const EARLY_NETWORK_GAP: Duration = Duration::from_millis(2);
const EARLY_COMMAND_GAP: Duration = Duration::from_millis(50);
/// A container that is not ready by now has it recorded, however long the period.
const FIRST_READINESS_VERDICT: Duration = Duration::from_secs(2);

pub struct Prober {
    kind: ProbeKind,
    check: Check,
    field_path: String,
    started_at: SystemTime,
    timeout: Duration,
    schedule: Schedule,
    successes_needed: u32,
    failures_allowed: u32,
}

/// When to probe, in time since the container started.
#[derive(Clone, Copy)]
struct Schedule {
    delay: Duration,
    period: Duration,
    first_counted: Duration,
    least_early_gap: Duration,
}

impl Schedule {
    fn next_counted(self, age: Duration) -> Duration {
        let Some(past_first) = age.checked_sub(self.first_counted) else { return self.first_counted };
        age + self.period - Duration::from_millis((past_first.as_millis() % self.period.as_millis()) as u64)
    }

    /// The gap grows with the wait, so readiness is seen at most a quarter late, with few probes in all.
    fn next_early(self, age: Duration) -> Duration {
        age + (age.saturating_sub(self.delay) / 4).max(self.least_early_gap)
    }
}

impl Prober {
    pub fn new(kind: ProbeKind, probe: &Probe, check: Check, field_path: String, started_at: SystemTime) -> Self {
        let (delay, period) = (seconds(probe.initial_delay_seconds), seconds(probe.period_seconds.max(1)));
        let settling = if kind == ProbeKind::Readiness { period.min(FIRST_READINESS_VERDICT) } else { period };
        let least_early_gap = if probe.handler.exec.is_some() { EARLY_COMMAND_GAP } else { EARLY_NETWORK_GAP };
        Self {
            kind,
            check,
            field_path,
            started_at,
            timeout: seconds(probe.timeout_seconds.max(1)),
            schedule: Schedule { delay, period, first_counted: delay.max(settling), least_early_gap },
            successes_needed: probe.success_threshold.max(1),
            failures_allowed: probe.failure_threshold.max(1),
        }
    }

    /// Resolves with the first verdict that is news: any of a startup probe, and otherwise one against `passing`.
    pub async fn until_changed(self, handle: Arc<Handle>, passing: bool, early: bool) -> bool {
        if passing && matches!(self.check, Check::Simulated) {
            return std::future::pending().await;
        }
        let (began, age_then) = (Instant::now(), between(self.started_at, SystemTime::now()));
        let age = || age_then + began.elapsed();
        let mut counted_at = self.schedule.next_counted(age_then);
        let mut early_at = (early && self.successes_needed == 1).then_some(self.schedule.delay);
        let (mut successes, mut failures) = (0, 0);
        let warn = |how: &str, why: String| {
            handle.warn(&self.field_path, "Unhealthy", format!("{:?} probe {how}: {why}", self.kind));
        };
        loop {
            let is_counted = early_at.is_none_or(|early_at| counted_at <= early_at);
            let at = early_at.filter(|_| !is_counted).unwrap_or(counted_at);
            if at > age() {
                tokio::time::sleep_until(began + at.saturating_sub(age_then)).await;
            }
            match Box::pin(self.check.run_as_probe(self.timeout)).await {
                Ok(()) => (successes, failures) = (u32::saturating_add(successes, 1), 0),
                Err(_) if !is_counted => {}
                Err(Failure::NotRun(why)) => warn("errored and resulted in unknown state", why),
                Err(Failure::Unhealthy(why)) => {
                    warn("failed", why);
                    (successes, failures) = (0, u32::saturating_add(failures, 1));
                }
            }
            if !passing && successes >= self.successes_needed {
                return true;
            }
            if (passing || self.kind == ProbeKind::Startup) && failures >= self.failures_allowed {
                return false;
            }
            if is_counted {
                counted_at = self.schedule.next_counted(age().max(counted_at));
            }
            early_at = early_at.map(|_| self.schedule.next_early(age()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCHEDULE: Schedule = Schedule {
        delay: Duration::ZERO,
        period: Duration::from_secs(5),
        first_counted: Duration::from_secs(2),
        least_early_gap: EARLY_NETWORK_GAP,
    };

    #[test]
    fn counted_probes_keep_their_beat() {
        let next = |millis| SCHEDULE.next_counted(Duration::from_millis(millis)).as_millis();
        assert_eq!([0, 1999, 2000, 2900, 13_000].map(next), [2000, 2000, 7000, 7000, 17_000]);
    }

    #[test]
    fn early_probes_begin_dense_and_thin_out() {
        let times = std::iter::successors(Some(Duration::ZERO), |age| Some(SCHEDULE.next_early(*age)));
        let within = |millis| times.clone().take_while(|age| age.as_millis() < millis).count();
        assert!(within(10) >= 5 && within(20_000) < 45, "{} and {}", within(10), within(20_000));
    }
}
