//! The parts of a pod's status that loops read.

use serde::{Deserialize, Serialize};

use crate::{Condition, Str, Time, null_as_default};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

impl Phase {
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

/// A [`Condition`] in a quarter of the space.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Condition")]
pub struct PodCondition {
    pub kind: Str,
    /// `lastTransitionTime`.
    pub since: Time,
    /// `None` for Unknown.
    holds: Option<bool>,
    reason_and_message: Option<Box<(Str, String)>>,
}

impl PodCondition {
    pub fn is_true(&self) -> bool {
        self.holds == Some(true)
    }

    pub fn status(&self) -> &'static str {
        self.holds.map_or("Unknown", |holds| if holds { "True" } else { "False" })
    }

    pub fn reason(&self) -> &str {
        self.reason_and_message.as_ref().map_or("", |both| &both.0)
    }

    pub fn message(&self) -> &str {
        self.reason_and_message.as_ref().map_or("", |both| &both.1)
    }
}

impl From<Condition> for PodCondition {
    fn from(full: Condition) -> Self {
        // Every running pod has this one, and it is a byte too long to be kept inline.
        const LONG: &str = "PodReadyToStartContainers";
        let explained = !full.reason.is_empty() || !full.message.is_empty();
        Self {
            holds: (full.is_true() || full.status == "False").then_some(full.is_true()),
            kind: if full.kind == LONG { Str::const_new(LONG) } else { full.kind },
            since: full.last_transition_time.unwrap_or_default(),
            reason_and_message: explained.then(|| Box::new((full.reason, full.message))),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerStatus {
    pub name: Str,
    pub restart_count: i32,
    pub ready: bool,
    pub running: bool,
    /// `state.terminated`.
    pub terminated: Option<Box<Terminated>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Terminated {
    pub exit_code: i32,
    pub reason: Str,
    #[serde(deserialize_with = "null_as_default")]
    pub finished_at: Time,
}
