//! How long each hop took. Objects give whole seconds, and Coracle's history gives milliseconds.

use coracle_history::{Entry, Named, Query};
use coracle_model::json::Read;
use coracle_model::resource::EVENTS;
use coracle_model::{FieldSelector, Time};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::case::Case;
use crate::facts::{Answer, Facts, Question};
use crate::moment::{by_events, milliseconds_between};
use crate::object::created;
use crate::{Hop, HopState, Report, Step};

/// An entry is made within this long of the second that an object gives for the same transition.
pub(crate) const LAG: SignedDuration = SignedDuration::from_secs(30);
/// A pod that is made later than this after a change replaces another, and is no part of the rollout.
const LONGEST_ROLLOUT: SignedDuration = SignedDuration::from_mins(10);
const MOST_ENTRIES: usize = 500;

/// When a user last changed the object.
pub(super) fn last_change(object: &Value) -> Option<Time> {
    let managers = object.at("metadata.managedFields").items().iter().filter(|_| object["kind"] != "Pod");
    let changes = managers.filter(|manager| manager["subresource"] != "status").map(|manager| manager["time"].time());
    changes.max().flatten().or(created(object))
}

pub(crate) fn close(mut case: Case) -> Report {
    let (facts, workload) = (case.facts, case.workload.take());
    let mut report = case.close();
    let entries = workload.and_then(|workload| recorded(facts, &report, workload)).unwrap_or_default();
    let mut previous: Option<(Timestamp, bool)> = None;
    for step in &mut report.hops {
        let start = previous.map(|(at, _)| at);
        let exact = exact_end(step, start, entries).map(|entry| sooner(facts, entry, start).unwrap_or(entry.at));
        step.at = exact.or(step.at);
        let (now, end) = ((facts.now, true), step.at.map(|at| (at, exact.is_some())));
        let span = match step.state {
            HopState::Done if step.hop == Hop::Api => end.zip(Some(now)),
            HopState::Done => previous.zip(end),
            HopState::Waiting | HopState::Stopped => previous.zip(Some(now)),
            HopState::NotReached => None,
        };
        if let Some(((start, is_start_exact), (end, is_end_exact))) = span {
            let took = end.duration_since(start);
            let is_other_rollout = step.hop == Hop::Controller
                && step.state == HopState::Done
                && !(SignedDuration::from_secs(-1)..LONGEST_ROLLOUT).contains(&took);
            step.exact = is_start_exact && is_end_exact;
            step.milliseconds = (!is_other_rollout).then(|| milliseconds_between(start, end));
        }
        previous = end.or(previous);
    }
    report
}

/// Asked for last, when the hops are known, and only for a single report.
fn recorded<'a>(facts: &'a Facts, report: &Report, about: Named) -> Option<&'a [Entry]> {
    if facts.lists_whole.is_some() || !facts.wanted.borrow().is_empty() {
        return None;
    }
    let times = || report.hops.iter().filter_map(|step| step.at);
    let until = times().max()?.checked_add(LAG).ok()?;
    let since = times().min().max(until.checked_sub(LONGEST_ROLLOUT).ok());
    let query = Query {
        namespace: report.namespace.as_str().into(),
        about,
        since,
        until: Some(until),
        limit: MOST_ENTRIES,
        ..Query::default()
    };
    match facts.answer(Question::History(query))? {
        Ok(Answer::History(page)) => Some(&page.items),
        _ => None,
    }
}

fn exact_end<'a>(step: &Step, previous: Option<Timestamp>, entries: &'a [Entry]) -> Option<&'a Entry> {
    let is_alike = |entry: &&Entry| (entry.hop, entry.state, step.state) == (step.hop, HopState::Done, HopState::Done);
    let mut alike = entries.iter().filter(is_alike);
    match step.at {
        Some(second) => alike.rfind(|entry| (SignedDuration::ZERO..LAG).contains(&entry.at.duration_since(second))),
        None => alike.find(|entry| previous.is_some_and(|previous| entry.at >= previous)),
    }
}

/// An entry has the time of the node's report, and the pod's Events that of the step itself.
fn sooner(facts: &Facts, entry: &Entry, start: Option<Timestamp>) -> Option<Timestamp> {
    let start = start.filter(|_| matches!(entry.hop, Hop::Node | Hop::Container))?;
    let fields = FieldSelector::equals("involvedObject.name", &entry.object.name).to_string();
    match facts.answer(Question::list(EVENTS, &entry.namespace, String::new(), fields))? {
        Ok(Answer::Objects(events)) => by_events(&events.within(""), entry.hop, start, entry.at),
        _ => None,
    }
}
