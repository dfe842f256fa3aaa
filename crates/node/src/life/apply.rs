//! Taking in what came of an action, and what the node has decided about the pod.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use coracle_model::ending::EndedBy;
use coracle_runtime::Exit;

use super::stop::SHORTEST_GRACE;
use super::{Action, End, Ended, Launch, Life, News, Outcome, Plan, Progress, Refusal, Run, Step, Tended, Track, Wait};
use crate::clock::{between, go_duration, seconds};
use crate::retry::BackOff;
use crate::spec::{Member, Pod, ProbeKind};

const PREPARE_BACK_OFF: BackOff = BackOff::millis(500, 120_000);
const PULL_BACK_OFF: BackOff = BackOff::millis(10_000, 300_000);
const CREATE_BACK_OFF: BackOff = BackOff::millis(1_000, 15_000);
const RESIZE_RETRY: Duration = Duration::from_secs(10);
/// A run this long clears the count of crashes.
const STEADY_RUN: Duration = Duration::from_secs(600);

impl Life {
    /// `restarts` is the back-off of a crashing container.
    pub fn apply(&mut self, pod: &Pod, outcome: Outcome, restarts: BackOff, now: SystemTime, plan: &mut Plan) {
        match outcome {
            Outcome::Prepared { sandbox, ip, ready, renew_at } => {
                let ground = &mut self.ground;
                let next = if ready { renew_at } else { Some(now + PREPARE_BACK_OFF.after(ground.failures)) };
                ground.failures = if ready { 0 } else { ground.failures.saturating_add(1) };
                (ground.busy, ground.ready, ground.due) = (false, ground.ready || ready, ground.due.or(next));
                (self.sandbox, self.ip, ground.linked) = (sandbox, ip.or(self.ip), ip.is_some());
            }
            Outcome::Released => (self.ground.busy, self.ground.released) = (false, true),
            Outcome::RoomFreed | Outcome::SandboxLost => {}
            Outcome::SourcesChanged => self.reread_sources(pod, now),
            Outcome::Allotted(verdict) => {
                self.resize_refusal = verdict.err().map(Box::new);
                for (member, track) in pod.members().zip(&mut self.tracks) {
                    if self.resize_refusal.is_none() && member.spec.resources != *track.allocated {
                        track.allocated = Arc::new(member.spec.resources.clone());
                    }
                }
            }
            Outcome::Rejected(mut why) => {
                plan.warn(None, &why.reason, &why.message);
                why.message.insert_str(0, "Pod was rejected: ");
                self.end.insert(End::new(EndedBy::PodFinished, now, Some(why))).rejected = true;
            }
            Outcome::Evicted { message, pressure } => {
                let deadline = now + SHORTEST_GRACE;
                let end = self.end.get_or_insert_with(|| {
                    plan.warn(None, "Evicted", &message);
                    let mut end = End::new(EndedBy::Eviction, deadline, Some(Refusal::new("Evicted", message)));
                    end.disrupted = pressure;
                    end
                });
                end.deadline = end.deadline.min(deadline);
            }
            Outcome::Container { index, news } => {
                if let Some((member, track)) = pod.members().zip(&mut self.tracks).nth(index) {
                    let mut turn = Turn { pod, member, restarts, now, pod_is_ending: self.end.is_some(), plan };
                    track.take_in(news, &mut turn);
                    // A source that changed while the container was being configured may not have been read.
                    if let Some(wait) = track.wait.as_mut().filter(|_| std::mem::take(&mut track.sources_changed)) {
                        wait.end_if_curable(pod, now);
                    }
                }
            }
        }
    }
}

/// What a container's news is judged against.
struct Turn<'a> {
    pod: &'a Pod,
    member: Member<'a>,
    restarts: BackOff,
    now: SystemTime,
    pod_is_ending: bool,
    plan: &'a mut Plan,
}

impl Track {
    fn take_in(&mut self, news: News, turn: &mut Turn) {
        let Turn { member, now, .. } = *turn;
        match news {
            News::Fetched(image) => {
                if matches!(self.step, Step::Fetching(_)) && !turn.pod_is_ending {
                    (self.step, self.sources_changed) = (Step::Starting, false);
                    let (index, attempt, resources) = (member.index, self.runs, self.allocated.clone());
                    turn.plan.actions.push(Action::Start { index, attempt, image, resources });
                }
            }
            News::Refused(why) => {
                let same_kind = self.wait.as_ref().filter(|wait| wait.why.is_about_pull() == why.is_about_pull());
                let failures = same_kind.map_or(0, |wait| wait.failures.saturating_add(1));
                let delay = if why.is_about_pull() { PULL_BACK_OFF } else { CREATE_BACK_OFF }.after(failures);
                self.step = Step::Idle;
                self.wait = Some(Wait::new(why, member.spec.image.clone(), failures, now, delay));
            }
            News::Started { launch, failure } => {
                (self.runs, self.due, self.wait) = (self.runs.saturating_add(1), false, None);
                self.forget_older_runs(turn.plan);
                match failure {
                    None => self.step = Step::Running(Box::new(Run::new(launch, member))),
                    Some(exit) => self.end_run(launch, exit, EndedBy::Itself, String::new(), turn),
                }
            }
            News::Exited { exit, message } => {
                if let Some(Run { launch, stop, .. }) = self.run() {
                    let by = stop.as_ref().map_or(EndedBy::Itself, |stop| stop.by);
                    self.end_run(launch.clone(), exit, by, message, turn);
                }
            }
            News::Tended(result) => {
                if let Some(run) = self.run_mut() {
                    run.take_in(result, turn);
                }
            }
        }
    }

    /// Keeps the log of the run before the new one, and no older.
    fn forget_older_runs(&mut self, plan: &mut Plan) {
        if let Some(old) = self.before_last.take() {
            plan.actions.push(Action::Forget { id: old.launch.id });
        }
    }

    fn end_run(&mut self, launch: Launch, exit: Exit, by: EndedBy, message: String, turn: &mut Turn) {
        if between(launch.started_at, exit.finished_at) > STEADY_RUN || by == EndedBy::Update {
            self.crashes = 0;
        }
        let image = launch.image.clone();
        self.step = Step::Idle;
        self.before_last = self.last.replace(Ended::new(launch, exit, by, message));
        let Turn { pod, member, now, .. } = *turn;
        if turn.pod_is_ending || by == EndedBy::Update || !self.wants_run(member.role, pod.spec.restart_policy) {
            return;
        }
        // The first restart is immediate.
        if let Some(earlier) = self.crashes.checked_sub(1) {
            let (delay, name, pod) = (turn.restarts.after(earlier), &member.spec.name, pod.describe());
            let message = format!("back-off {} restarting failed container={name} pod={pod}", go_duration(delay));
            let why = Refusal::new("CrashLoopBackOff", message);
            self.wait = Some(Wait::new(why, image, 0, now, delay));
            let message = format!("Back-off restarting failed container {name} in pod {pod}");
            turn.plan.warn(Some(member.index), "BackOff", message);
        }
        self.crashes = self.crashes.saturating_add(1);
    }
}

impl Ended {
    pub(super) fn new(launch: Launch, exit: Exit, by: EndedBy, message: String) -> Box<Self> {
        let by = match exit {
            Exit { lost: true, .. } => EndedBy::NodeRestart,
            Exit { oom_killed: true, code: 1.., .. } if by == EndedBy::Itself => EndedBy::OutOfMemory,
            _ => by,
        };
        Box::new(Self { launch, exit, by, message })
    }
}

impl Run {
    fn take_in(&mut self, result: Tended, turn: &mut Turn) {
        let Turn { pod, member, now, .. } = *turn;
        match result {
            Tended::PostStarted { succeeded: true } => self.post_start = Progress::Done,
            Tended::PostStarted { succeeded: false } => {
                let deadline = now + seconds(pod.grace_seconds());
                self.begin_stop(member, EndedBy::PostStartHook, deadline, "FailedPostStartHook", turn.plan);
            }
            Tended::Probed { kind: ProbeKind::Readiness, passing } => {
                (self.ready, self.was_ready) = (passing, true);
                let [_, _, readiness] = &mut self.probing;
                *readiness = false;
            }
            Tended::Probed { passing: true, .. } => self.started = true,
            Tended::Probed { kind, passing: false } => {
                let (by, probe) = match kind {
                    ProbeKind::Startup => (EndedBy::StartupProbe, "startup"),
                    _ => (EndedBy::LivenessProbe, "liveness"),
                };
                let own_grace = member.spec.probe(kind).and_then(|probe| probe.termination_grace_period_seconds);
                let deadline = now + seconds(own_grace.unwrap_or(pod.grace_seconds()));
                let why = format!("Container {} failed {probe} probe, will be restarted", member.spec.name);
                if self.stop.is_none() {
                    self.begin_stop(member, by, deadline, &why, turn.plan);
                }
            }
            Tended::Resized(result) => {
                self.resizing = false;
                match result {
                    Ok(resources) => (self.launch.resources, self.resize_failure) = (resources, None),
                    Err(message) => self.resize_failure = Some(Box::new((message, now + RESIZE_RETRY))),
                }
            }
            Tended::PreStopped => self.stop.iter_mut().for_each(|stop| stop.pre_stop = Progress::Done),
        }
    }
}
