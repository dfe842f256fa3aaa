//! What the rules read of every pod, and not only of the few that they examine.

use std::cell::RefCell;
use std::sync::Arc;

use coracle_model::Time;
use coracle_model::json::Read;
use foldhash::HashMap;
use serde_json::Value;

use super::progress::POD_HOPS;
use crate::container::Container;
use crate::object::{created, holds, is_deleting, is_finished};

pub(super) struct Outline {
    /// Pods with the same looks are judged once.
    pub looks: String,
    pub created: Option<Time>,
    pub is_deleting: bool,
    pub is_finished: bool,
    pub is_ready: bool,
    pub restarts: i64,
    /// An item for each of [`POD_HOPS`] that it has passed, with the time if that is known.
    pub passed: Vec<Option<Time>>,
}

impl Outline {
    fn of(pod: &Value) -> Self {
        Self {
            looks: looks(pod),
            created: created(pod),
            is_deleting: is_deleting(pod),
            is_finished: is_finished(pod),
            is_ready: holds(pod, "Ready"),
            restarts: Container::all(pod).map(Container::restarts).sum(),
            passed: POD_HOPS.into_iter().map_while(|(_, _, passed)| passed(pod)).map(|at| at.time()).collect(),
        }
    }

    pub fn is_active(&self) -> bool {
        !self.is_deleting && !self.is_finished
    }
}

/// Saves reading thousands of pods again each time that the rules run. It knows a pod by its place in memory, so it
/// must be replaced whenever a fact is dropped.
#[derive(Default)]
pub(crate) struct Outlines(RefCell<HashMap<usize, Arc<Outline>>>);

impl Outlines {
    pub(super) fn of(&self, pod: &Value) -> Arc<Outline> {
        let mut known = self.0.borrow_mut();
        known.entry(std::ptr::from_ref(pod).addr()).or_insert_with(|| Arc::new(Outline::of(pod))).clone()
    }
}

fn looks<'v>(pod: &'v Value) -> String {
    let state = |container: Container<'v>| {
        (container.state_name(), container.waiting_reason(), container.is_ready(), container.restarts().min(2))
    };
    let states: Vec<_> = Container::all(pod).map(state).collect();
    let is_placed = !pod.at("spec.nodeName").is_blank();
    let revision =
        ["pod-template-hash", "controller-revision-hash"].map(|label| pod.at("metadata.labels")[label].text());
    format!(
        "{:?}",
        (
            holds(pod, "Ready"),
            pod.at("status.phase").text(),
            pod.at("status.reason").text(),
            is_placed,
            revision,
            states
        )
    )
}
