//! The Events of several objects, in the order that they happened.

use coracle_model::json::Read;
use jiff::Timestamp;
use serde_json::Value;

use crate::case::Case;
use crate::moment::{first_time, timestamp};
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
