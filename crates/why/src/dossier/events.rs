//! The Events of several objects, in the order that they happened.

use coracle_model::json::Read;
use jiff::Timestamp;
use serde_json::Value;

use crate::case::Case;
use crate::object::{created, name};
use crate::remedy::title;
use crate::rules::logs::secrets_of;

const NEWEST: usize = 100;

#[derive(Clone, Debug)]
pub struct Event {
    /// When it first happened.
    pub at: Timestamp,
    /// `pod/web-1`.
    pub object: String,
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
    pub count: i64,
    /// When it last happened, if more than once.
    pub last: Option<Timestamp>,
}

fn timestamp(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// `firstTimestamp` has whole seconds, in which most of a rollout happens. Recorders end an Event's name with the
/// nanosecond, in hexadecimal.
fn first_time(event: &Value) -> Timestamp {
    let second = timestamp(&event["firstTimestamp"]).or(created(event).map(|at| at.timestamp())).unwrap_or_default();
    let nanosecond = name(event).rsplit('.').next().and_then(|digits| i64::from_str_radix(digits, 16).ok());
    let named = nanosecond.and_then(|nanosecond| Timestamp::from_nanosecond(nanosecond.into()).ok());
    timestamp(&event["eventTime"])
        .or(named.filter(|at| (at.as_second() - second.as_second()).abs() <= 1))
        .unwrap_or(second)
}

pub(super) fn of<'a>(case: &mut Case<'a>, objects: impl Iterator<Item = &'a Value>) -> Vec<Event> {
    let mut all = Vec::new();
    for object in objects {
        let secrets = if object["kind"] == "Pod" { secrets_of(case, object) } else { Some(Default::default()) };
        for event in case.events(object) {
            let (reason, message) = (event["reason"].text(), event["message"].text().trim());
            let count = event["count"].int().max(event.at("series.count").int()).max(1);
            let message = match &secrets {
                Some(secrets) => secrets.redact(message),
                // A warning can quote what a probe, a hook or a failed start printed.
                None if event["type"] == "Warning" => format!("{} [withheld]", message.split(':').next().unwrap_or("")),
                None => message.into(),
            };
            let last = timestamp(event.at("series.lastObservedTime")).or(timestamp(&event["lastTimestamp"]));
            all.push(Event {
                at: first_time(event),
                object: title(object),
                is_warning: event["type"] == "Warning",
                reason: reason.into(),
                last: last.filter(|_| count > 1),
                message,
                count,
            });
        }
    }
    all.sort_by_key(|event| event.at);
    all.split_off(all.len().saturating_sub(NEWEST))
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
