//! Deciding when a pod ends, and stopping its containers in order.

use std::time::{Duration, SystemTime};

use coracle_model::ending::EndedBy;

use super::{Action, End, Life, Plan, Progress, Refusal, Run, Step, Stop, Task, Track};
use crate::clock::{between, seconds};
use crate::spec::{Member, Pod, Role};

/// What a container still gets when a hook, or waiting for other containers, has used up its grace period.
const GRACE_AFTER_DELAY: Duration = Duration::from_secs(2);
/// What a container gets in a forced deletion or an eviction.
pub(super) const SHORTEST_GRACE: Duration = Duration::from_secs(1);

impl End {
    pub(super) fn new(by: EndedBy, deadline: SystemTime, failure: Option<Refusal>) -> Box<Self> {
        Box::new(Self { by, deadline, failure, rejected: false, disrupted: false })
    }
}

impl Life {
    pub(super) fn notice_end(&mut self, pod: &Pod, now: SystemTime, plan: &mut Plan) {
        let after = |grace: i64| now + seconds(grace).max(SHORTEST_GRACE);
        if self.gone || (pod.metadata.deletion_timestamp.is_some() && !self.outlives_mirror) {
            let asked = pod.metadata.deletion_grace_period_seconds.unwrap_or(pod.grace_seconds());
            let deadline = after(if self.gone { 0 } else { asked });
            let end = self.end.get_or_insert_with(|| End::new(EndedBy::Deletion, deadline, None));
            end.deadline = end.deadline.min(deadline);
        }
        if self.is_ending() {
            return;
        }
        let deadline = after(pod.grace_seconds());
        let active_until = pod.spec.active_deadline_seconds.map(|active| self.start_time + seconds(active));
        if pod.status.phase.is_terminal() || self.has_run_its_course(pod) {
            self.end = Some(End::new(EndedBy::PodFinished, deadline, None));
        } else if active_until.is_some_and(|until| plan.reached(until, now)) {
            let why = Refusal::new("DeadlineExceeded", "Pod was active on the node longer than the specified deadline");
            plan.tell(None, &why.reason, &why.message);
            self.end = Some(End::new(EndedBy::Deadline, deadline, Some(why)));
        }
    }

    fn has_run_its_course(&self, pod: &Pod) -> bool {
        let of_role = |role| self.members(pod).filter(move |(member, _)| member.role == role).map(|(_, track)| track);
        let policy = pod.spec.restart_policy;
        of_role(Role::Init).any(|track| track.is_finished(Role::Init, policy) && !track.has_succeeded())
            || of_role(Role::App).all(|track| track.is_finished(Role::App, policy))
    }

    pub(super) fn stop_containers(&mut self, pod: &Pod, now: SystemTime, plan: &mut Plan) {
        // Sidecars go last, and in reverse order, so that they outlive all that may need them.
        let is_sidecar = |member: &Member| member.role == Role::Sidecar;
        let active = || self.members(pod).filter(|(_, track)| track.is_active()).map(|(member, _)| member);
        let next_sidecar = active().last().filter(|_| active().all(|member| is_sidecar(&member))).map(|m| m.index);

        for (member, track) in pod.members().zip(&mut self.tracks) {
            if self.end.is_some() && matches!(track.step, Step::Fetching(_)) {
                track.step = Step::Idle;
            }
            let Some(run) = track.run_mut() else { continue };
            if let Some(end) = &self.end {
                run.begin_stop(member, end.by, end.deadline, &format!("Stopping container {}", member.spec.name), plan);
            }
            let has_turn = self.end.is_none() || !is_sidecar(&member) || next_sidecar == Some(member.index);
            run.continue_stop(member, has_turn, now, plan);
        }

        let is_idle = !self.ground.busy && !self.tracks.iter().any(Track::is_active);
        if self.is_ending() && is_idle && !self.ground.released {
            self.ground.busy = true;
            plan.actions.push(Action::Release);
        }
    }
}

impl Run {
    /// A stop that is under way keeps its cause, and takes the earlier deadline.
    pub(super) fn begin_stop(&mut self, member: Member, by: EndedBy, deadline: SystemTime, why: &str, plan: &mut Plan) {
        let stop = self.stop.get_or_insert_with(|| {
            plan.tell(Some(member.index), "Killing", why);
            let pre_stop = if member.spec.lifecycle.pre_stop.is_some() { Progress::Due } else { Progress::Done };
            Box::new(Stop { by, deadline, pre_stop, signalled: None, delayed: false })
        });
        stop.deadline = stop.deadline.min(deadline);
    }

    fn continue_stop(&mut self, member: Member, has_turn: bool, now: SystemTime, plan: &mut Plan) {
        let Some(stop) = &mut self.stop else { return };
        if stop.pre_stop == Progress::Due {
            stop.pre_stop = Progress::Begun;
            plan.tend(member.index, &self.launch, Task::PreStop);
        }
        let may_signal = has_turn && stop.pre_stop == Progress::Done;
        if !may_signal && !plan.reached(stop.deadline, now) {
            stop.delayed = true;
        } else if stop.signalled.is_none_or(|given| stop.deadline < given) {
            stop.signalled = Some(stop.deadline);
            let least = if stop.delayed { GRACE_AFTER_DELAY } else { SHORTEST_GRACE };
            plan.tend(member.index, &self.launch, Task::Signal { grace: between(now, stop.deadline).max(least) });
        }
    }
}
