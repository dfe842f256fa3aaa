//! The words between the state machine and the task that acts for it.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use coracle_model::Str;
use coracle_runtime::{ContainerId, Exit, Image};

use super::{Launch, SandboxRef};
use crate::spec::{ProbeKind, Requirements};

#[derive(Debug, Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    /// When to decide again, if nothing happens before.
    pub wake_at: Option<SystemTime>,
}

/// Containers are named by their [`crate::spec::Member::index`].
#[derive(Debug)]
pub enum Action {
    /// Makes what is missing of the sandbox, its link and the volumes, and brings the volumes up to date.
    Prepare {
        sandbox: Option<SandboxRef>,
        ip: Option<IpAddr>,
        is_first: bool,
    },
    Fetch {
        index: usize,
    },
    Start {
        index: usize,
        attempt: u32,
        image: Box<Image>,
        resources: Arc<Requirements>,
    },
    /// Work on a running container, which is dropped when the container ends.
    Tend {
        index: usize,
        id: ContainerId,
        task: Task,
    },
    /// Removes an old run and its log.
    Forget {
        id: ContainerId,
    },
    /// Frees all that the pod holds, except its logs.
    Release,
    Note {
        index: Option<usize>,
        warning: bool,
        reason: Str,
        message: String,
    },
}

#[derive(Debug, PartialEq)]
pub enum Task {
    AwaitExit {
        attempt: u32,
    },
    PostStart,
    /// Probes until the verdict is no longer `passing`. `early` adds probes that can only bring good news.
    Probe {
        kind: ProbeKind,
        passing: bool,
        early: bool,
        started_at: SystemTime,
    },
    /// Stands in for a readiness probe, and passes once the container has stayed up this long.
    Settle(Duration),
    Resize(Arc<Requirements>),
    PreStop,
    Signal {
        grace: Duration,
    },
}

/// How long a piece of work has a purpose.
#[derive(Debug)]
pub enum Scope {
    Pod,
    Run(ContainerId),
    Fetch(Box<(usize, Str)>),
}

#[derive(Debug)]
pub enum Outcome {
    Prepared {
        sandbox: Option<SandboxRef>,
        ip: Option<IpAddr>,
        ready: bool,
        renew_at: Option<SystemTime>,
    },
    Container {
        index: usize,
        news: News,
    },
    Released,
    /// The node's answer to [`super::Life::wants_resize`].
    Allotted(Result<(), Refusal>),
    /// An object that the pod refers to has changed.
    SourcesChanged,
    /// Another pod has given up resources, so a deferred resize is worth asking for again.
    RoomFreed,
    /// The runtime lost the sandbox, and all that was left of it has been removed.
    SandboxLost,
    /// The node will not take the pod.
    Rejected(Refusal),
    /// `pressure` tells the node's shortage from the pod's own excess.
    Evicted {
        message: String,
        pressure: bool,
    },
}

/// What has happened to one container.
#[derive(Debug)]
pub enum News {
    Fetched(Box<Image>),
    /// It could not be fetched, configured or created.
    Refused(Refusal),
    Started {
        launch: Launch,
        failure: Option<Exit>,
    },
    Exited {
        exit: Exit,
        message: String,
    },
    Tended(Tended),
}

/// What came of a [`Task`] that leaves the container running.
#[derive(Debug)]
pub enum Tended {
    PostStarted { succeeded: bool },
    Probed { kind: ProbeKind, passing: bool },
    Resized(Result<Arc<Requirements>, String>),
    PreStopped,
}

/// A reason as the API shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub reason: Str,
    pub message: String,
}

impl Refusal {
    pub fn new(reason: &str, message: impl ToString) -> Self {
        Self { reason: reason.into(), message: message.to_string() }
    }

    pub(super) fn is_about_pull(&self) -> bool {
        matches!(self.reason.as_str(), "ErrImagePull" | "ImagePullBackOff")
    }
}

impl Plan {
    /// Whether `moment` has come. If it has not, the machine is woken then.
    pub fn reached(&mut self, moment: SystemTime, now: SystemTime) -> bool {
        if moment > now {
            self.wake_at = Some(self.wake_at.map_or(moment, |other| other.min(moment)));
        }
        moment <= now
    }

    pub(super) fn tend(&mut self, index: usize, launch: &Launch, task: Task) {
        self.actions.push(Action::Tend { index, id: launch.id.clone(), task });
    }

    pub(super) fn tell(&mut self, index: Option<usize>, reason: &str, message: impl Into<String>) {
        self.actions.push(Action::Note { index, warning: false, reason: reason.into(), message: message.into() });
    }

    pub(super) fn warn(&mut self, index: Option<usize>, reason: &str, message: impl Into<String>) {
        self.actions.push(Action::Note { index, warning: true, reason: reason.into(), message: message.into() });
    }
}
