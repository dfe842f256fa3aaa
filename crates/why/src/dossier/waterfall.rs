//! Where each pod's time went.

use coracle_history::Page;
use coracle_model::json::Read;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::case::Case;
use crate::moment::{by_events, milliseconds_between};
use crate::object::{controller, created, is_finished, name};
use crate::rules::progress::POD_HOPS;
use crate::rules::timing::LAG;
use crate::{Hop, HopState, Report};

/// Pods of one owner that are made within this long of each other are drawn from one origin.
const WAVE: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Debug)]
pub struct Journey {
    pub pod: String,
    /// Milliseconds from the first pod of its rollout until it was made.
    pub delay: u64,
    /// From the scheduler on. Only the last may be unfinished.
    pub legs: Vec<Leg>,
}

#[derive(Clone, Copy, Debug)]
pub struct Leg {
    pub hop: Hop,
    pub state: HopState,
    /// Until now, if it is not done.
    pub milliseconds: u64,
    /// Whether both ends are known to the millisecond.
    pub exact: bool,
}

pub(super) fn journeys(case: &mut Case, pods: &[&Value], history: Option<&Page>, report: &Report) -> Vec<Journey> {
    let mut all: Vec<_> = pods.iter().filter_map(|pod| Some((*pod, journey(case, pod, history, report)?))).collect();
    let births: Vec<_> = all.iter().map(|(pod, (born, _))| (controller(pod), *born)).collect();
    let origin = |pod, born: Timestamp| {
        let wave =
            births.iter().filter(|(owner, other)| *owner == controller(pod) && born.duration_since(*other) < WAVE);
        wave.map(|(_, other)| *other).min().unwrap_or(born)
    };
    all.sort_by_key(|(pod, (born, _))| (std::cmp::Reverse(origin(pod, *born)), *born));
    let drawn = |(pod, (born, legs))| Journey {
        pod: name(pod).into(),
        delay: milliseconds_between(origin(pod, born), born),
        legs,
    };
    all.into_iter().map(drawn).collect()
}

/// When the pod was made, and its legs.
fn journey(case: &mut Case, pod: &Value, history: Option<&Page>, report: &Report) -> Option<(Timestamp, Vec<Leg>)> {
    let entries = history.iter().flat_map(|page| &page.items);
    let entries = entries.filter(|entry| entry.object.name == name(pod) && entry.state == HopState::Done);
    // An object gives the second, and the history the moment in it.
    let refined = |hop: Hop, second: Timestamp| {
        let alike = entries.clone().filter(|entry| entry.hop.max(Hop::Controller) == hop).map(|entry| entry.at);
        let exact = alike.filter(|at| (SignedDuration::ZERO..LAG).contains(&at.duration_since(second))).max();
        (exact.unwrap_or(second), exact.is_some())
    };
    let born = refined(Hop::Controller, created(pod)?.timestamp());
    let events = case.events(pod);
    let (mut previous, mut legs) = (born, Vec::new());
    for (hop, _, passed) in POD_HOPS {
        let Some(time) = passed(pod) else {
            let state = if report.blames(name(pod)) { HopState::Stopped } else { HopState::Waiting };
            let leg = Leg { hop, state, milliseconds: milliseconds_between(previous.0, case.facts.now), exact: false };
            legs.extend((!is_finished(pod)).then_some(leg));
            break;
        };
        let end = time.time().map_or((previous.0, false), |second| refined(hop, second.timestamp()));
        let end = (by_events(&events, hop, previous.0, end.0).filter(|_| end.1).unwrap_or(end.0), end.1);
        legs.push(Leg {
            hop,
            state: HopState::Done,
            milliseconds: milliseconds_between(previous.0, end.0),
            exact: previous.1 && end.1,
        });
        previous = (end.0.max(previous.0), end.1);
    }
    Some((born.0, legs))
}
