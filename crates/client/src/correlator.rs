//! Decides what each occurrence does to the stored Events: a new one, a higher count, or nothing.

use coracle_model::{ObjectRef, Str, Time};
use foldhash::HashMap;

/// From this many distinct messages with one reason on one object, they merge into one Event.
const MERGE_FROM: usize = 10;
/// Messages are similar when no more than this many seconds part them.
const SIMILAR_WITHIN: u64 = 600;
const BURST: u64 = 25;
/// After a burst, one more write is allowed each time that this many seconds pass.
const REFILL_SECONDS: u64 = 30;
const SUBJECTS_PER_GENERATION: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Subject {
    pub object: ObjectRef,
    pub is_warning: bool,
    pub reason: Str,
}

/// One stored Event.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Series {
    /// The Event's name ends in this.
    pub id: u64,
    pub message: String,
    pub count: i32,
    pub first: Time,
    pub last: Time,
}

struct History {
    /// The one at `MERGE_FROM - 1` is the merged one.
    series: Vec<Series>,
    last: Time,
    writes_left: u64,
    refilled: Time,
}

/// Remembers recent subjects in two generations, which bounds its memory.
#[derive(Default)]
pub(crate) struct Correlator {
    recent: HashMap<Subject, History>,
    older: HashMap<Subject, History>,
}

impl Correlator {
    /// The Event to write, or `None` while the subject repeats too fast; it is still counted.
    pub fn observe(&mut self, subject: &Subject, message: String, id: u64, now: Time) -> Option<Series> {
        if self.recent.len() >= SUBJECTS_PER_GENERATION {
            self.older = std::mem::take(&mut self.recent);
        }
        let history = self.recent.entry(subject.clone()).or_insert_with(|| {
            let fresh = || History { series: Vec::with_capacity(1), last: now, writes_left: BURST, refilled: now };
            self.older.remove(subject).unwrap_or_else(fresh)
        });

        let known = history.series.iter().position(|series| series.message == message);
        if known.is_none() && (now - history.last).as_secs() > SIMILAR_WITHIN {
            history.series.clear();
        }
        history.last = now;
        let position = known.unwrap_or(history.series.len().min(MERGE_FROM - 1));
        if position == history.series.len() {
            history.series.push(Series { id, message: String::new(), count: 0, first: now, last: now });
        }
        let series = &mut history.series[position];
        let merges = known.is_none() && position == MERGE_FROM - 1;
        series.message = if merges { format!("(combined from similar events): {message}") } else { message };
        (series.count, series.last) = (series.count.saturating_add(1), now);

        let refills = (now - history.refilled).as_secs() / REFILL_SECONDS;
        if refills > 0 {
            (history.writes_left, history.refilled) = ((history.writes_left + refills).min(BURST), now);
        }
        history.writes_left = history.writes_left.checked_sub(1)?;
        Some(series.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn observe(correlator: &mut Correlator, message: &str, id: u64, second: i64) -> Option<Series> {
        let subject = Subject { object: ObjectRef::default(), is_warning: true, reason: "Unhealthy".into() };
        correlator.observe(&subject, message.into(), id, Time::from_unix(second))
    }

    #[test]
    fn repeats_are_counted_even_while_they_are_too_fast_to_write() {
        let mut correlator = Correlator::default();
        let written = (0..40).filter_map(|id| observe(&mut correlator, "down", id, 0)).count();
        assert_eq!(written, 25);
        let later = observe(&mut correlator, "down", 40, 30).unwrap();
        assert_eq!((later.id, later.count, later.first.unix(), later.last.unix()), (0, 41, 0, 30));
    }

    #[test]
    fn the_tenth_distinct_message_starts_a_merged_event() {
        let mut correlator = Correlator::default();
        let all: Vec<_> = (1..=11).map(|id| observe(&mut correlator, &format!("pod {id}"), id, 0).unwrap()).collect();
        assert_eq!((all[8].id, all[8].message.as_str()), (9, "pod 9"));
        assert_eq!((all[10].id, all[10].count), (10, 2));
        assert_eq!(all[10].message, "(combined from similar events): pod 11");
        assert_eq!(observe(&mut correlator, "pod 12", 12, 601).unwrap().message, "pod 12");
    }
}
