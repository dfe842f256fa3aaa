//! What a loop decides, as data: writes, Events, and when to look again.

mod brake;
mod carry_out;
mod write;

use std::time::Duration;

use coracle_model::{ObjectRef, Status, Str, Time};

pub use carry_out::{WORKERS, ask_and_plan, carry_out, is_race, plan_each, plan_for_cluster, plan_queued};
pub use write::{Write, merge_diff};

type StatusAfterRefusal = Box<dyn FnOnce(&Status) -> Option<Write> + Send>;

#[derive(Default)]
pub struct Plan {
    /// The writes of a stage are sent together, once all those of the stage before it have succeeded.
    pub stages: Vec<Vec<Write>>,
    /// Written last, even if a write was refused.
    pub status: Option<Write>,
    /// Takes the place of `status` if a write was refused.
    pub status_if_refused: Option<StatusAfterRefusal>,
    /// Recorded once everything is written.
    pub events: Vec<Event>,
    pub wake: Option<Time>,
    /// How many objects had to be read. A loop rests after a heavy plan, so that its cost per change stays flat.
    pub weight: usize,
    /// Grows as the pods that were created do their part. An object that creates without progress is slowed.
    pub progress: i32,
    /// The least time to leave before the next plan for this object.
    pub pause: Duration,
}

impl Plan {
    pub fn of(writes: impl IntoIterator<Item = Write>) -> Self {
        let mut plan = Self::default();
        plan.write_all(writes);
        plan
    }

    pub fn of_status(status: Option<Write>) -> Self {
        Self { status, ..Self::default() }
    }

    pub fn waking_at(time: Time) -> Self {
        Self { wake: Some(time), ..Self::default() }
    }

    pub fn reporting(event: Event) -> Self {
        Self { events: vec![event], ..Self::default() }
    }

    pub fn write(&mut self, write: Write) {
        match self.stages.last_mut() {
            Some(stage) => stage.push(write),
            None => self.stages.push(vec![write]),
        }
    }

    pub fn write_all(&mut self, writes: impl IntoIterator<Item = Write>) {
        writes.into_iter().for_each(|write| self.write(write));
    }

    /// Makes the writes that follow wait for those before.
    pub fn then(&mut self) {
        self.stages.push(Vec::new());
    }

    pub fn has_writes(&self) -> bool {
        self.stages.iter().any(|stage| !stage.is_empty())
    }

    /// The earliest time that is asked for wins.
    pub fn wake_at(&mut self, time: impl Into<Option<Time>>) {
        self.wake = self.wake.into_iter().chain(time.into()).min();
    }

    pub fn normal(&mut self, reason: &str, message: impl Into<String>) {
        self.events.push(Event::normal(reason, message));
    }

    pub fn warning(&mut self, reason: &str, message: impl Into<String>) {
        self.events.push(Event::warning(reason, message));
    }
}

#[derive(Clone, Debug)]
pub struct Event {
    /// `None` for the object that the plan is about.
    pub about: Option<ObjectRef>,
    pub is_warning: bool,
    pub reason: Str,
    pub message: String,
}

impl Event {
    pub fn normal(reason: &str, message: impl Into<String>) -> Self {
        Self { about: None, is_warning: false, reason: reason.into(), message: message.into() }
    }

    pub fn warning(reason: &str, message: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::normal(reason, message) }
    }

    pub fn about(self, object: ObjectRef) -> Self {
        Self { about: Some(object), ..self }
    }
}
