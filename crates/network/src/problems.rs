//! Faults in an object's spec or surroundings, each told once in an Event.

use std::time::{Duration, Instant};

use coracle_client::Recorder;
use coracle_model::ObjectRef;

pub const PORT_IN_USE: &str = "PortInUse";

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
}

impl Problem {
    pub fn new(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }
}

/// Records those of `now` that are not among `before`.
pub fn report(recorder: &Recorder, object: &ObjectRef, before: &[Problem], now: &[Problem]) {
    for problem in now.iter().filter(|problem| !before.contains(problem)) {
        recorder.warning(object.clone(), problem.reason, &problem.message);
    }
}

/// Nothing tells when another program frees a port, so a loop that waits for one looks again, ever less often.
pub fn port_retry_delay(waiting_since: Instant) -> Duration {
    waiting_since.elapsed().clamp(Duration::from_millis(250), Duration::from_secs(30))
}
