//! A CronJob's schedule: five fields, a name such as `@daily`, or `@every 1h30m`.

use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::{Time, go_duration};

const MONTHS: &[&str] = &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
/// Long enough to reach a 29 February across a century.
const DAYS_SEARCHED: usize = 8 * 366;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CronError(String);

#[derive(Clone, Debug)]
pub struct Schedule {
    zone: TimeZone,
    pattern: Pattern,
}

#[derive(Clone, Debug)]
enum Pattern {
    Every { seconds: i64 },
    Calendar { minutes: Choice, hours: Choice, days: Choice, months: Choice, weekdays: Choice },
}

/// The values that one field allows.
#[derive(Clone, Copy, Debug, Default)]
struct Choice {
    bits: u64,
    wildcard: bool,
}

/// The zone that `spec.timeZone` names.
pub fn time_zone(name: &str) -> Result<TimeZone, CronError> {
    // The database ignores case, which other servers do not.
    let zone = TimeZone::get(name).ok().filter(|zone| zone.iana_name() == Some(name));
    zone.or((name == "UTC").then_some(TimeZone::UTC)).ok_or_else(|| CronError(format!("unknown time zone {name}")))
}

impl Schedule {
    /// With no `zone`, and no `TZ=` before the fields, times are the machine's.
    pub fn new(text: &str, zone: Option<&str>) -> Result<Self, CronError> {
        let prefixed = text.strip_prefix("CRON_TZ=").or(text.strip_prefix("TZ=")).and_then(|rest| rest.split_once(' '));
        let (zone, text) = prefixed.map_or((zone, text), |(zone, rest)| (Some(zone), rest.trim()));
        Ok(Self { pattern: text.parse()?, zone: zone.map_or_else(|| Ok(TimeZone::system()), time_zone)? })
    }

    /// The first run strictly after `time`. `None` if there is none, as for 30 February.
    pub fn next_after(&self, time: Time) -> Option<Time> {
        let (minutes, hours, days, months, weekdays) = match self.pattern {
            Pattern::Every { seconds } => return Some(time.plus_seconds(seconds)),
            Pattern::Calendar { minutes, hours, days, months, weekdays } => (minutes, hours, days, months, weekdays),
        };
        let runs_on = |date: &Date| {
            let (day, weekday) = (days.has(date.day()), weekdays.has(date.weekday().to_sunday_zero_offset()));
            months.has(date.month()) && if days.wildcard || weekdays.wildcard { day && weekday } else { day || weekday }
        };
        let after = time.timestamp();
        let dates = std::iter::successors(Some(self.zone.to_datetime(after).date()), |date| date.tomorrow().ok());
        dates.take(DAYS_SEARCHED).filter(runs_on).find_map(|date| {
            let first_in = |hour| {
                let runs = (0..60).filter(|minute| minutes.has(*minute));
                runs.flat_map(|minute| self.moments(date, hour, minute)).filter(|moment| *moment > after).min()
            };
            // A clock that goes back does so by at most a few hours.
            let same_day = self.zone.to_datetime(after).date() == date;
            let earliest = if same_day { (self.zone.to_datetime(after).hour() - 3).max(0) } else { 0 };
            (earliest..24).filter(|hour| hours.has(*hour)).filter_map(first_in).take(2).min().map(Time::from)
        })
    }

    /// When the clock shows this time: never if it skips it, and twice if it goes back over it.
    fn moments(&self, date: Date, hour: i8, minute: i8) -> impl Iterator<Item = Timestamp> {
        let shown = date.at(hour, minute, 0, 0);
        let ambiguous = self.zone.to_ambiguous_timestamp(shown);
        let candidates = [ambiguous.earlier().ok(), ambiguous.later().ok()];
        candidates.into_iter().flatten().filter(move |moment| self.zone.to_datetime(*moment) == shown)
    }
}

impl FromStr for Pattern {
    type Err = CronError;

    fn from_str(text: &str) -> Result<Self, CronError> {
        if let Some(interval) = text.strip_prefix("@every ") {
            let length = go_duration(interval).ok_or_else(|| CronError(format!("failed to parse duration {text}")))?;
            return Ok(Self::Every { seconds: length.as_secs().max(1) });
        }
        let text = match text {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            _ if text.starts_with('@') => return Err(CronError(format!("unrecognized descriptor: {text}"))),
            _ => text,
        };
        let fields: Vec<_> = text.split_whitespace().collect();
        let [minutes, hours, days, months, weekdays] = fields[..] else {
            return Err(CronError(format!(
                "expected exactly 5 fields, found {}: [{}]",
                fields.len(),
                fields.join(" ")
            )));
        };
        Ok(Self::Calendar {
            minutes: Choice::parse(minutes, 0, 59, &[])?,
            hours: Choice::parse(hours, 0, 23, &[])?,
            days: Choice::parse(days, 1, 31, &[])?,
            months: Choice::parse(months, 1, 12, MONTHS)?,
            weekdays: Choice::parse(weekdays, 0, 6, WEEKDAYS)?,
        })
    }
}

impl Choice {
    fn has(self, value: i8) -> bool {
        self.bits >> value & 1 == 1
    }

    fn parse(field: &str, lowest: usize, highest: usize, names: &[&str]) -> Result<Self, CronError> {
        let number =
            |text: &str| text.parse::<usize>().map_err(|_| CronError(format!("failed to parse int from {text}")));
        let value = |text: &str| match names.iter().position(|name| name.eq_ignore_ascii_case(text)) {
            Some(index) => Ok(lowest + index),
            None => number(text),
        };
        let mut choice = Self::default();
        for term in field.split(',').filter(|term| !term.is_empty()) {
            let (range, step) = term.split_once('/').map_or((term, None), |(range, step)| (range, Some(step)));
            let wildcard = matches!(range, "*" | "?");
            let (first, last) = match range.split_once('-') {
                _ if wildcard => (lowest, highest),
                Some((first, last)) => (value(first)?, value(last)?),
                None => (value(range)?, if step.is_some() { highest } else { value(range)? }),
            };
            let step = step.map_or(Ok(1), number)?;
            let fault = if first < lowest {
                format!("beginning of range ({first}) below minimum ({lowest})")
            } else if last > highest {
                format!("end of range ({last}) above maximum ({highest})")
            } else if first > last {
                format!("beginning of range ({first}) beyond end of range ({last})")
            } else if step == 0 {
                "step of range should be a positive number".into()
            } else {
                choice.bits |= (first..=last).step_by(step).fold(0, |bits, value| bits | 1 << value);
                choice.wildcard |= wildcard && step == 1;
                continue;
            };
            return Err(CronError(format!("{fault}: {term}")));
        }
        Ok(choice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(text: &str, zone: TimeZone, after: &str) -> Option<String> {
        let schedule = Schedule { zone, pattern: text.parse().unwrap() };
        schedule.next_after(after.parse().unwrap()).map(|time| time.to_string())
    }

    #[test]
    fn finds_the_next_run() {
        for (text, wanted) in [
            ("*/15 * * * *", Some("2025-01-01T10:15:00Z")),
            ("0 10 * * *", Some("2025-01-02T10:00:00Z")),
            ("0 0 13 * FRI", Some("2025-01-03T00:00:00Z")),
            ("0 0 29 feb ?", Some("2028-02-29T00:00:00Z")),
            ("@monthly", Some("2025-02-01T00:00:00Z")),
            ("@every 1h30m", Some("2025-01-01T11:30:00Z")),
            ("@every 0", Some("2025-01-01T10:00:01Z")),
            ("0 0 30 2 *", None),
        ] {
            assert_eq!(next(text, TimeZone::UTC, "2025-01-01T10:00:00Z").as_deref(), wanted, "{text}");
        }
    }

    #[test]
    fn follows_a_clock_that_jumps() {
        let zone = || TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
        assert_eq!(next("30 2 * * *", zone(), "2025-03-09T05:00:00Z").unwrap(), "2025-03-10T06:30:00Z");
        assert_eq!(next("0 * * * *", zone(), "2025-11-02T05:00:00Z").unwrap(), "2025-11-02T06:00:00Z");
    }

    #[test]
    fn refuses_what_upstream_refuses() {
        for text in ["", "* * * *", "60 * * * *", "* * * * 7", "*/0 * * * *", "5-1 * * * *", "* * L * *", "@reboot"] {
            assert!(Schedule::new(text, Some("UTC")).is_err(), "{text}");
        }
        assert!(time_zone("Mars/Olympus").is_err());
    }
}
