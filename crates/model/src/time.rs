//! Timestamps as the API writes them, durations as people type them, and ages as kubectl prints them.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A moment in whole seconds, so that it is equal to itself after a trip through the API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Time(i64);

impl Time {
    pub fn now() -> Self {
        Timestamp::now().into()
    }

    /// Seconds since 1970, held to the years that RFC 3339 can write.
    pub fn from_unix(seconds: i64) -> Self {
        const YEAR_ONE: i64 = -62_135_596_800;
        Self(seconds.clamp(YEAR_ONE, Timestamp::MAX.as_second()))
    }

    pub fn unix(self) -> i64 {
        self.0
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_second(self.0).unwrap_or_default()
    }

    /// The day in UTC, such as `2025-01-31`.
    pub fn date(self) -> String {
        self.timestamp().strftime("%F").to_string()
    }

    pub fn plus_seconds(self, seconds: i64) -> Self {
        Self::from_unix(self.0.saturating_add(seconds))
    }

    /// How long a loop must sleep, by the real clock, to reach this moment.
    pub fn from_now(self) -> Duration {
        self.timestamp().duration_since(Timestamp::now()).try_into().unwrap_or_default()
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self::from_unix(timestamp.as_second())
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, duration: Duration) -> Time {
        self.plus_seconds(duration.as_secs().try_into().unwrap_or(i64::MAX))
    }
}

/// Zero if `earlier` is in fact later.
impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Time) -> Duration {
        Duration::from_secs((self.0 - earlier.0).try_into().unwrap_or_default())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.timestamp())
    }
}

impl FromStr for Time {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, jiff::Error> {
        text.parse::<Timestamp>().map(Self::from)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // By way of `FromStr`, so that the parser is compiled once.
        crate::Str::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// A moment that is written with six decimals, as in Leases and Events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
pub struct MicroTime(pub Timestamp);

impl MicroTime {
    pub fn now() -> Self {
        Self(Timestamp::now())
    }
}

impl fmt::Display for MicroTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.6}", self.0)
    }
}

impl Serialize for MicroTime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Reads a flag such as `90s`, `1h30m` or a bare number of seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into()));
    let with_units = || text.parse::<SignedDuration>().ok()?.try_into().ok();
    seconds.or_else(with_units).ok_or("expected a duration, such as 90s or 1h30m")
}

/// Like [`duration`], for a value that needs its unit and cannot be zero.
pub fn positive_duration(text: &str) -> Result<Duration, &'static str> {
    let positive = duration(text).ok().filter(|length| !length.is_zero() && text.parse::<u32>().is_err());
    positive.ok_or("expected a positive duration, such as 90s or 1h30m")
}

/// A duration as Go spells it: `1h30m`, `-1.5s`, `0`.
pub fn go_duration(text: &str) -> Option<SignedDuration> {
    const UNITS: [(&str, f64); 8] =
        [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("μs", 1e3), ("ms", 1e6), ("s", 1e9), ("m", 6e10), ("h", 36e11)];
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    let mut nanos: i64 = 0;
    if rest == "0" {
        return Some(SignedDuration::ZERO);
    }
    loop {
        let (amount, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let (unit, size) = UNITS.iter().find(|(unit, _)| after.starts_with(unit))?;
        let part = match amount.parse::<i64>() {
            Ok(whole) => i128::from(whole) * *size as i128,
            Err(_) => (amount.parse::<f64>().ok()? * size).round() as i128,
        };
        nanos = nanos.checked_add(part.try_into().ok()?)?;
        rest = &after[unit.len()..];
        if rest.is_empty() {
            return Some(SignedDuration::from_nanos(if text.starts_with('-') { -nanos } else { nanos }));
        }
    }
}

/// An age as kubectl's AGE column gives it, such as `90s`, `5m30s` or `12d`.
pub fn human_duration(duration: Duration) -> String {
    const MINUTE: u64 = 60;
    const HOUR: u64 = 60 * MINUTE;
    const DAY: u64 = 24 * HOUR;
    const YEAR: u64 = 365 * DAY;
    // Below each bound: the unit, and the finer one that follows it.
    type Unit = (u64, char);
    const STEPS: [(u64, Unit, Option<Unit>); 8] = [
        (2 * MINUTE, (1, 's'), None),
        (10 * MINUTE, (MINUTE, 'm'), Some((1, 's'))),
        (3 * HOUR, (MINUTE, 'm'), None),
        (8 * HOUR, (HOUR, 'h'), Some((MINUTE, 'm'))),
        (2 * DAY, (HOUR, 'h'), None),
        (8 * DAY, (DAY, 'd'), Some((HOUR, 'h'))),
        (2 * YEAR, (DAY, 'd'), None),
        (8 * YEAR, (YEAR, 'y'), Some((DAY, 'd'))),
    ];
    let seconds = duration.as_secs();
    let (_, (unit, symbol), finer) = STEPS.into_iter().find(|step| seconds < step.0).unwrap_or((0, (YEAR, 'y'), None));
    match finer.map(|(finer, symbol)| (seconds % unit / finer, symbol)) {
        Some((rest @ 1.., finer_symbol)) => format!("{}{symbol}{rest}{finer_symbol}", seconds / unit),
        _ => format!("{}{symbol}", seconds / unit),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_written_in_utc_at_their_precision() {
        let text = "2026-03-04T06:06:07.25+01:00";
        assert_eq!(text.parse::<Time>().unwrap().to_string(), "2026-03-04T05:06:07Z");
        assert_eq!(MicroTime(text.parse().unwrap()).to_string(), "2026-03-04T05:06:07.250000Z");
    }

    #[test]
    fn ages_lose_detail_as_they_grow() {
        let ages = [0, 119, 120, 330, 600, 11_100, 30_000, 180_000, 900_000, 70_000_000];
        let ages = ages.map(|seconds| human_duration(Duration::from_secs(seconds)));
        assert_eq!(ages, ["0s", "119s", "2m", "5m30s", "10m", "3h5m", "8h", "2d2h", "10d", "2y80d"]);
    }
}
