//! A pod's life as a state machine with no I/O: [`Life::decide`] says what to do, and [`Life::apply`] takes in what
//! came of it. Time is an input.

mod apply;
mod conditions;
mod plan;
mod restore;
mod run;
mod status;
mod stop;
#[cfg(test)]
mod tests;

use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use coracle_model::Str;
use coracle_model::ending::EndedBy;
use coracle_runtime::{ContainerId, Exit, Sandbox, SandboxId};

pub use conditions::{DISRUPTION_TARGET, OWN_CONDITIONS, READY};
pub use plan::{Action, News, Outcome, Plan, Refusal, Scope, Task, Tended};
pub use restore::Found;
pub use status::Surroundings;

use crate::spec::{Member, Pod, Requirements, RestartPolicy, Role};

/// How long a failure shows as ErrImagePull, Error or OOMKilled before it shows as a back-off.
const FAILURE_SHOWN: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Life {
    pub start_time: SystemTime,
    sandbox: Option<SandboxRef>,
    pub ip: Option<IpAddr>,
    ground: Ground,
    /// One for each of [`Pod::members`].
    pub tracks: Vec<Track>,
    /// How many init containers have done their part in this sandbox.
    initialized: usize,
    end: Option<Box<End>>,
    /// The pod is no longer in the API.
    pub gone: bool,
    /// It is a static pod, which a deletion in the API does not stop.
    pub outlives_mirror: bool,
    /// The pod has a limit on what it writes to disk.
    pub limits_storage: bool,
    /// Why the node has not granted the resources that the spec now asks for.
    resize_refusal: Option<Box<Refusal>>,
    /// A digest of the pod's own fields that volumes and variables can show.
    inputs: u64,
}

#[derive(Clone, Debug)]
pub struct SandboxRef {
    pub id: SandboxId,
    pub network_namespace: Option<Box<Path>>,
    /// From a runtime that links pods itself.
    pub address: Option<Ipv4Addr>,
}

impl From<Sandbox> for SandboxRef {
    fn from(sandbox: Sandbox) -> Self {
        let address = sandbox.addresses.iter().find_map(|ip| if let IpAddr::V4(ip) = ip { Some(*ip) } else { None });
        Self { id: sandbox.id, network_namespace: sandbox.network_namespace.map(Into::into), address }
    }
}

/// What containers stand on: the sandbox, its link and the volumes.
#[derive(Debug, Default)]
struct Ground {
    linked: bool,
    ready: bool,
    busy: bool,
    released: bool,
    failures: u8,
    /// When to prepare it, or to bring its volumes up to date.
    due: Option<SystemTime>,
}

/// Why all of a pod's containers are being stopped for good.
#[derive(Debug)]
struct End {
    by: EndedBy,
    /// When what still runs is killed.
    deadline: SystemTime,
    /// Fails the pod whatever its containers' exit codes.
    failure: Option<Refusal>,
    /// The node never took the pod.
    rejected: bool,
    /// The node took the pod away through no fault of its own.
    disrupted: bool,
}

/// One container through all of its runs.
#[derive(Debug, Default)]
pub struct Track {
    step: Step,
    /// It is to run whatever the restart policy says: it never has, or its definition changed.
    due: bool,
    /// A source changed after its start began.
    sources_changed: bool,
    runs: u32,
    /// Ends in a row that came too soon.
    crashes: u8,
    wait: Option<Box<Wait>>,
    pub last: Option<Box<Ended>>,
    pub before_last: Option<Box<Ended>>,
    /// The resources that the node has granted.
    allocated: Arc<Requirements>,
}

#[derive(Debug, Default)]
enum Step {
    #[default]
    Idle,
    Fetching(Str),
    Starting,
    Running(Box<Run>),
}

/// Why a container is not started now.
#[derive(Debug)]
struct Wait {
    why: Refusal,
    /// Until then, the status shows the failure itself rather than the back-off.
    fresh_until: Option<SystemTime>,
    until: SystemTime,
    failures: u8,
    /// The image that was asked for; another one ends the wait.
    image: Str,
}

/// What is known of a run from its start.
#[derive(Clone, Debug)]
pub struct Launch {
    pub id: ContainerId,
    /// As the spec gave it.
    pub image: Str,
    pub image_id: Box<str>,
    pub started_at: SystemTime,
    pub resources: Arc<Requirements>,
}

#[derive(Debug)]
struct Run {
    launch: Launch,
    watched: bool,
    post_start: Progress,
    /// Its startup probe has passed, or it has none.
    started: bool,
    ready: bool,
    was_ready: bool,
    /// By [`crate::spec::ProbeKind`].
    probing: [bool; 3],
    resizing: bool,
    resize_failure: Option<Box<(String, SystemTime)>>,
    stop: Option<Box<Stop>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Progress {
    Due,
    Begun,
    Done,
}

#[derive(Debug)]
struct Stop {
    by: EndedBy,
    deadline: SystemTime,
    pre_stop: Progress,
    /// The deadline that the runtime was last given.
    signalled: Option<SystemTime>,
    /// Part of the grace period went on a hook, or on waiting for other containers.
    delayed: bool,
}

/// A run that is over.
#[derive(Debug)]
pub struct Ended {
    pub launch: Launch,
    exit: Exit,
    by: EndedBy,
    message: String,
}

impl Wait {
    fn new(why: Refusal, image: Str, failures: u8, now: SystemTime, delay: Duration) -> Box<Self> {
        let fresh_until = Some(now + FAILURE_SHOWN.min(delay / 2));
        Box::new(Self { why, fresh_until, until: now + delay, failures, image })
    }
}

impl Track {
    pub fn running(&self) -> Option<&Launch> {
        self.run().map(|run| &run.launch)
    }

    fn run(&self) -> Option<&Run> {
        if let Step::Running(run) = &self.step { Some(run) } else { None }
    }

    fn run_mut(&mut self) -> Option<&mut Run> {
        if let Step::Running(run) = &mut self.step { Some(run) } else { None }
    }

    /// It has a process, or may be about to.
    fn is_active(&self) -> bool {
        matches!(self.step, Step::Starting | Step::Running(_))
    }

    /// Its first run counts only once the postStart hook has let it go on.
    fn has_run(&self) -> bool {
        self.last.is_some() || self.run().is_some_and(|run| run.post_start == Progress::Done)
    }

    fn has_succeeded(&self) -> bool {
        self.last.as_ref().is_some_and(|last| last.exit.code == 0)
    }

    fn wants_run(&self, role: Role, policy: RestartPolicy) -> bool {
        let killed_as_unhealthy = |last: &Ended| matches!(last.by, EndedBy::LivenessProbe | EndedBy::StartupProbe);
        self.due
            || match (role, policy) {
                (Role::Sidecar, _) | (Role::App, RestartPolicy::Always) => true,
                (Role::Ephemeral, _) | (_, RestartPolicy::Never) => false,
                _ => !self.has_succeeded() || self.last.as_deref().is_some_and(killed_as_unhealthy),
            }
    }

    /// It has ended and will not run again.
    fn is_finished(&self, role: Role, policy: RestartPolicy) -> bool {
        matches!(self.step, Step::Idle) && !self.wants_run(role, policy)
    }
}

impl Run {
    fn new(launch: Launch, member: Member) -> Self {
        Self {
            launch,
            watched: false,
            post_start: if member.spec.lifecycle.post_start.is_some() { Progress::Due } else { Progress::Done },
            started: member.spec.startup_probe.is_none(),
            ready: false,
            was_ready: false,
            probing: [false; 3],
            resizing: false,
            resize_failure: None,
            stop: None,
        }
    }

    fn has_started(&self) -> bool {
        self.started && self.post_start == Progress::Done
    }

    fn is_ready(&self) -> bool {
        self.has_started() && self.ready
    }
}

impl Life {
    fn members<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = (Member<'a>, &'a Track)> {
        pod.members().zip(&self.tracks)
    }

    pub fn sandbox_id(&self) -> Option<SandboxId> {
        self.sandbox.as_ref().map(|sandbox| sandbox.id.clone())
    }

    /// The pod is being stopped, or has been.
    pub fn is_ending(&self) -> bool {
        self.end.is_some()
    }

    /// An eviction has begun, and has not yet freed all that it will.
    pub fn is_being_evicted(&self) -> bool {
        !self.ground.released && self.end.as_ref().is_some_and(|end| end.by == EndedBy::Eviction)
    }

    /// Nothing of the pod runs or will run, and it holds nothing that another pod could need.
    pub fn is_over(&self, pod: &Pod) -> bool {
        let ports_are_free = self.ground.released || pod.host_ports().next().is_none();
        self.is_ending() && !self.tracks.iter().any(Track::is_active) && ports_are_free
    }

    /// It is over, and none of its volumes is still mounted by a driver.
    pub fn may_leave(&self, pod: &Pod) -> bool {
        self.is_over(pod) && (self.ground.released || !pod.spec.volumes.iter().any(|volume| volume.may_have_driver()))
    }

    /// Nothing is left to do for the pod but to remove its logs.
    pub fn is_spent(&self) -> bool {
        self.gone && self.ground.released
    }

    /// The status is about to change again, so writing it now would likely be wasted.
    pub fn is_in_motion(&self, pod: &Pod) -> bool {
        let moves = |track: &Track| match &track.step {
            Step::Idle => false,
            Step::Fetching(_) | Step::Starting => true,
            Step::Running(run) => run.resizing || !(run.was_ready || run.is_ready()),
        };
        if self.is_ending() {
            return !self.is_over(pod);
        }
        (self.ground.busy && !self.ground.ready) || self.tracks.iter().any(moves)
    }

    /// Whether work begun for `scope` still has a purpose.
    pub fn wants(&self, scope: &Scope) -> bool {
        match scope {
            Scope::Pod => true,
            Scope::Run(id) => self.tracks.iter().filter_map(Track::running).any(|launch| launch.id == *id),
            Scope::Fetch(fetch) => {
                matches!(self.tracks.get(fetch.0), Some(Track { step: Step::Fetching(image), .. }) if *image == fetch.1)
            }
        }
    }

    /// The spec asks for other resources than the node has granted.
    pub fn wants_resize(&self, pod: &Pod) -> bool {
        let changed = |(member, track): (Member, &Track)| member.spec.resources != *track.allocated;
        !self.is_ending() && (self.resize_refusal.is_some() || self.members(pod).any(changed))
    }
}
