//! When something happened, more exactly than an object's status says.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::Hop;
use crate::object::{created, name};

/// Coracle's node reports the steps of a quick start together, up to this long after them.
const REPORTING_DELAY: SignedDuration = SignedDuration::from_secs(2);

pub(crate) fn timestamp(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// Zero if `end` comes first.
pub(crate) fn milliseconds_between(start: Timestamp, end: Timestamp) -> u64 {
    end.duration_since(start).as_millis().try_into().unwrap_or_default()
}

/// `firstTimestamp` has whole seconds, in which most of a rollout happens. Recorders end an Event's name with the
/// nanosecond, in hexadecimal.
pub(crate) fn first_time(event: &Value) -> Timestamp {
    let second = timestamp(&event["firstTimestamp"]).or(created(event).map(|at| at.timestamp())).unwrap_or_default();
    let nanosecond = name(event).rsplit('.').next().and_then(|digits| i64::from_str_radix(digits, 16).ok());
    let named = nanosecond.and_then(|nanosecond| Timestamp::from_nanosecond(nanosecond.into()).ok());
    timestamp(&event["eventTime"])
        .or(named.filter(|at| (at.as_second() - second.as_second()).abs() <= 1))
        .unwrap_or(second)
}

/// When a pod passed a hop by its own Events, if that is after `start` and shortly before the node `reported` it.
pub(crate) fn by_events(events: &[&Value], hop: Hop, start: Timestamp, reported: Timestamp) -> Option<Timestamp> {
    let times = |reason| events.iter().filter(move |event| event["reason"] == reason).map(|event| first_time(event));
    let passed = match hop {
        Hop::Node => times("Pulled").min(),
        Hop::Container => times("Started").max(),
        _ => None,
    };
    passed.filter(|at| (start..reported).contains(at) && reported.duration_since(*at) < REPORTING_DELAY)
}

#[test]
fn events_of_one_second_are_ordered_by_their_names_and_other_names_are_not_believed() {
    let at = |name: &str| {
        first_time(&serde_json::json!({"metadata": {"name": name}, "firstTimestamp": "1970-01-01T00:01:40Z"}))
            .as_millisecond()
    };
    assert_eq!(at(&format!("web.{:x}", 100_250_000_000_u64)), 100_250);
    assert_eq!([at("web.face"), at("web")], [100_000; 2]);
}

#[test]
fn a_late_report_gives_way_to_an_event_but_a_restart_does_not() {
    let started = serde_json::json!({"reason": "Started", "eventTime": "1970-01-01T00:00:01.5Z"});
    let second = |second| Timestamp::from_second(second).unwrap();
    let passed = |reported| by_events(&[&started], Hop::Container, second(1), second(reported));
    assert_eq!((passed(2).map(|at| at.as_millisecond()), passed(60)), (Some(1500), None));
}
