//! The current and the previous log of a pod's containers.

use coracle_model::json::Read;
use serde_json::Value;

use crate::case::Case;
use crate::container::Container;
use crate::object::name;
use crate::rules::logs::{WITHHELD, secrets_of};

const MOST_CONTAINERS: usize = 6;

#[derive(Clone, Debug)]
pub struct ContainerLog {
    pub pod: String,
    pub container: String,
    /// Whether it is of the run before the last restart.
    pub previous: bool,
    /// `None` if they could not be read, or are withheld.
    pub lines: Option<Vec<String>>,
}

pub(super) fn of(case: &mut Case, pod: &Value) -> Vec<ContainerLog> {
    let (secrets, mut logs) = (secrets_of(case, pod), Vec::new());
    for container in Container::all(pod).filter(|container| container.has_run()).take(MOST_CONTAINERS) {
        let has_previous = container.status.at("lastState.terminated").is_set();
        for previous in [false].into_iter().chain(has_previous.then_some(true)) {
            let text = case.log(pod, container.name(), previous);
            if secrets.is_none() && text.is_some() {
                case.note(WITHHELD.into());
            }
            let lines = secrets.as_ref().zip(text).map(|(secrets, text)| secrets.log_lines(text));
            logs.push(ContainerLog { pod: name(pod).into(), container: container.name().into(), previous, lines });
        }
    }
    logs
}
