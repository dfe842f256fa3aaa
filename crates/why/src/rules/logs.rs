//! A container's last lines, with the pod's secrets taken out.

use coracle_history::Secrets;
use coracle_model::json::Edit;
use coracle_model::pod::Spec;
use coracle_model::resource::SECRETS;
use serde_json::Value;

use crate::case::Case;
use crate::container::Container;
use crate::object::view;

pub(crate) const WITHHELD: &str =
    "Log lines are withheld, since the pod has a Secret that could not be read to redact them.";
const EVIDENCE_LINES: usize = 4;
/// Words that mark a line as the reason for an exit, the most telling first.
const ALARMS: [&[&str]; 2] = [
    &["fatal", "panic", "emerg", "exception", "error", "critical"],
    &[
        "fail",
        "denied",
        "refused",
        "not found",
        "no such",
        "not set",
        "missing",
        "invalid",
        "cannot",
        "can't",
        "unable",
    ],
];

pub(super) struct Log {
    lines: Vec<String>,
    /// `None` if they may not be read, and then nothing that the container printed is shown.
    secrets: Option<Secrets>,
}

impl Log {
    pub fn of_last_run(case: &mut Case, container: Container) -> Self {
        Self::read(case, container, container.state_name() != "terminated")
    }

    pub fn of_this_run(case: &mut Case, container: Container) -> Self {
        Self::read(case, container, false)
    }

    fn read(case: &mut Case, container: Container, previous: bool) -> Self {
        let secrets = secrets_of(case, container.pod);
        let asked = case.log(container.pod, container.name(), previous);
        let text = asked.or_else(|| case.log(container.pod, container.name(), !previous));
        if secrets.is_none() {
            case.note(WITHHELD.into());
        }
        let lines = secrets.as_ref().zip(text).map(|(secrets, text)| secrets.log_lines(text));
        Self { lines: lines.unwrap_or_default(), secrets }
    }

    pub fn redact(&self, text: &str) -> String {
        self.secrets.as_ref().map(|secrets| secrets.redact(text)).unwrap_or_default()
    }

    pub fn is_withheld(&self) -> bool {
        self.secrets.is_none()
    }

    fn alarming(&self) -> Option<usize> {
        let last_with = |words: &[&str]| {
            let is_alarming = |line: &String| {
                !line.starts_with(char::is_whitespace) && words.iter().any(|word| line.to_lowercase().contains(word))
            };
            self.lines.iter().rposition(is_alarming)
        };
        ALARMS.into_iter().find_map(last_with)
    }

    fn telling(&self) -> Option<usize> {
        self.alarming().or(self.lines.len().checked_sub(1))
    }

    /// For a container that did not end by itself, whose last lines are no explanation.
    pub fn alarm(&self) -> Option<String> {
        self.alarming().map(|line| format!("log: {}", self.lines[line]))
    }

    /// The line most likely to say what went wrong.
    pub fn telling_line(&self) -> Option<&str> {
        self.telling().map(|line| self.lines[line].trim())
    }

    /// The telling line, with those around it.
    pub fn evidence(&self) -> impl Iterator<Item = String> {
        let end = self.telling().map_or(0, |line| (line + 2).min(self.lines.len()));
        self.lines[end.saturating_sub(EVIDENCE_LINES)..end].iter().map(|line| format!("log: {line}"))
    }
}

/// `None` if one of them may not be read.
pub(crate) fn secrets_of(case: &mut Case, pod: &Value) -> Option<Secrets> {
    let mut spec = pod["spec"].clone();
    // Containers never see these.
    spec.remove("imagePullSecrets");
    let names = view::<Spec>(&spec)?.secrets;
    let found: Vec<_> = names.iter().map(|name| case.get_if_allowed(SECRETS, name)).collect();
    Some(Secrets::of(found.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten()))
}

#[test]
fn the_error_is_picked_over_the_stack_trace_that_follows_it() {
    let lines = ["listening", "warn: retry failed", "Error: no DATABASE_URL", "    at connect (error.js:1)", "bye"];
    let log = Log { lines: lines.map(String::from).into(), secrets: None };
    assert_eq!(log.telling_line(), Some("Error: no DATABASE_URL"));
}
