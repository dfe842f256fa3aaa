//! Lists, counts and times in words, and picking words out of a message.

use std::time::Duration;

use coracle_model::human_duration;

/// `a, b, c and 4 more`.
pub fn some_of(items: impl IntoIterator<Item = impl Into<String>>) -> String {
    const SHOWN: usize = 4;
    let mut items: Vec<String> = items.into_iter().map(Into::into).collect();
    if items.len() > SHOWN + 1 {
        let more = items.drain(SHOWN..).count();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        None => "none".into(),
        Some((only, [])) => only.clone(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
    }
}

/// `1 pod`, `3 pods`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or_default();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn seconds(seconds: u64) -> String {
    human_duration(Duration::from_secs(seconds))
}

/// The text between two markers of a message, or up to its end.
pub(crate) fn between<'a>(message: &'a str, start: &str, end: &str) -> Option<&'a str> {
    message.split_once(start)?.1.split(end).next()
}
