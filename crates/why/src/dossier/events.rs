//! The Events of several objects, in the order that they happened.

use std::collections::HashSet;

use coracle_model::json::Read;
use jiff::Timestamp;
use serde_json::Value;

use crate::case::Case;
use crate::moment::{first_time, timestamp};
use crate::object::title;
use crate::rules::logs::secrets_of;
use crate::rules::timing::LAG;

const NEWEST: usize = 100;
/// Reasons that tell of a write, from the first of a rollout to the last.
const WRITES: [&str; 3] = ["ScalingReplicaSet", "SuccessfulCreate", "Scheduled"];

#[derive(Clone, Debug, Default)]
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
    put_causes_first(&mut all);
    all.split_off(all.len().saturating_sub(NEWEST))
}

/// Sorts by time. A write is recorded once the API has answered, when others may have acted on it already, so its
/// Event is moved back to the first thing that it caused.
fn put_causes_first(events: &mut [Event]) {
    let sort = |events: &mut [Event]| {
        events.sort_by_key(|event| {
            (event.at, WRITES.iter().position(|write| *write == event.reason).unwrap_or(WRITES.len()))
        });
    };
    for write in WRITES.into_iter().rev() {
        sort(events);
        let mut announced = HashSet::new();
        for position in (0..events.len()).filter(|position| events[*position].reason == write).collect::<Vec<_>>() {
            let cause = &events[position];
            let is_effect = |other: &&Event| {
                let name = other.object.rsplit('/').next();
                !(write == "Scheduled" && other.reason == "FailedScheduling")
                    && (write == "Scheduled") == (other.object == cause.object)
                    && cause.message.split([' ', '/']).any(|word| Some(word) == name)
            };
            let effect = events.iter().find(is_effect).filter(|effect| announced.insert(effect.object.clone()));
            if let Some(effect) = effect.filter(|effect| cause.at.duration_since(effect.at) < LAG) {
                events[position].at = cause.at.min(effect.at);
            }
        }
    }
    sort(events);
}

#[test]
fn a_write_that_was_recorded_late_comes_before_what_it_caused() {
    let recorded = [
        ("pod/web-1-a", "FailedScheduling", "0/1 nodes are available"),
        ("pod/web-1-a", "Started", "Started container app"),
        ("pod/web-1-a", "Scheduled", "Successfully assigned shop/web-1-a to node"),
        ("replicaset/web-1", "SuccessfulCreate", "Created pod: web-1-a"),
        ("deployment/web", "ScalingReplicaSet", "Scaled up replica set web-1 from 0 to 1"),
        ("deployment/web", "ScalingReplicaSet", "Scaled down replica set web-1 from 1 to 0"),
    ];
    let event = |((object, reason, message), second): ((&str, &str, &str), i64)| {
        let at = Timestamp::from_second(second).unwrap();
        Event { at, object: object.into(), reason: reason.into(), message: message.into(), ..Event::default() }
    };
    let mut events: Vec<_> = recorded.into_iter().zip(0..).map(event).collect();
    put_causes_first(&mut events);
    assert_eq!(Vec::from_iter(events.iter().map(|event| &event.message)), [4, 3, 0, 2, 1, 5].map(|n| recorded[n].2));
}
