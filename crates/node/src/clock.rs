//! Moments on the wall clock, which the runtime reports and the API records.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use coracle_model::Time;

/// Longer than any pod lives, and short enough to add to any moment.
const CENTURY_SECONDS: i64 = 100 * 365 * 24 * 3600;

/// A period that a user gave, held to what can be added to a moment.
pub fn seconds(count: impl TryInto<i64>) -> Duration {
    Duration::from_secs(count.try_into().unwrap_or(CENTURY_SECONDS).clamp(0, CENTURY_SECONDS).unsigned_abs())
}

/// Zero if `to` comes first.
pub fn between(from: SystemTime, to: SystemTime) -> Duration {
    to.duration_since(from).unwrap_or_default()
}

pub fn to_api(moment: SystemTime) -> Time {
    Time::default() + between(UNIX_EPOCH, moment)
}

pub fn from_api(time: Time) -> SystemTime {
    UNIX_EPOCH + (time - Time::default())
}

pub async fn sleep_until(moment: SystemTime) {
    tokio::time::sleep(between(SystemTime::now(), moment)).await;
}

/// A duration as Go prints it, such as `202ms`, `40s` or `1m20s`, since people search for the kubelet's messages.
pub fn go_duration(duration: Duration) -> String {
    let millis = duration.as_millis();
    let (hours, minutes, seconds) = (millis / 3_600_000, millis / 60_000 % 60, (millis % 60_000) as f64 / 1000.0);
    match (hours, minutes) {
        _ if (1..1000).contains(&millis) => format!("{millis}ms"),
        (0, 0) => format!("{seconds}s"),
        (0, _) => format!("{minutes}m{seconds}s"),
        _ => format!("{hours}h{minutes}m{seconds}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_period_can_be_added_to_a_moment() {
        assert!(SystemTime::now().checked_add(seconds(u64::MAX)).is_some());
        assert_eq!(seconds(-1), Duration::ZERO);
    }
}
