//! Deciding what a pod needs in order to run: its ground, then each container in its turn.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use coracle_model::ending::EndedBy;

use super::{Action, Life, Plan, Progress, Run, Step, Task, Track, Wait};
use crate::clock::{between, seconds};
use crate::digest::fingerprint;
use crate::spec::{CPU, MEMORY, Member, Pod, ProbeKind, Requirements, Role};

/// How long a container with no readiness probe must stay up to be ready. Otherwise one that crashes at once would
/// be ready for a moment, which is enough for a rollout to remove the pods that work.
const SETTLING: Duration = Duration::from_millis(30);
/// The same, after a run that ended within this time.
const SETTLING_AFTER_CRASH: Duration = Duration::from_secs(1);

impl Life {
    /// Adds to `plan` all that can be done now, and counts it as begun.
    pub fn decide(&mut self, pod: &Pod, now: SystemTime, plan: &mut Plan) {
        self.follow_spec(pod, now);
        self.pass_init_containers(pod);
        self.notice_end(pod, now, plan);
        if !self.is_ending() {
            self.prepare(now, plan);
            self.start_containers(pod, now, plan);
        }
        for (member, track) in pod.members().zip(&mut self.tracks) {
            let settling = track.settling();
            if let Step::Running(run) = &mut track.step {
                if self.end.is_none() && run.stop.is_none() {
                    track.due |= run.follow_definition(pod, member, &track.allocated, now, plan);
                }
                run.tend(member, track.runs.saturating_sub(1), settling, self.end.is_some(), plan);
            }
        }
        self.stop_containers(pod, now, plan);
    }

    fn follow_spec(&mut self, pod: &Pod, now: SystemTime) {
        let added = pod.members().skip(self.tracks.len());
        self.tracks.extend(added.map(Track::new));
        let inputs = inputs_of(pod);
        if std::mem::replace(&mut self.inputs, inputs) != inputs {
            self.reread_sources(pod, now);
        }
    }

    /// Ends the waits that a changed ConfigMap, Secret or field could have cured.
    pub(super) fn reread_sources(&mut self, pod: &Pod, now: SystemTime) {
        self.ground.due = Some(now);
        for track in &mut self.tracks {
            track.sources_changed = true;
            track.wait.iter_mut().for_each(|wait| wait.end_if_curable(pod, now));
        }
    }

    fn pass_init_containers(&mut self, pod: &Pod) {
        let has_passed = |(member, track): &(Member, &Track)| match member.role {
            Role::Init => track.is_finished(Role::Init, pod.spec.restart_policy) && track.has_succeeded(),
            Role::Sidecar => track.run().is_some_and(Run::has_started),
            Role::App | Role::Ephemeral => false,
        };
        self.initialized += self.members(pod).skip(self.initialized).take_while(has_passed).count();
    }

    fn prepare(&mut self, now: SystemTime, plan: &mut Plan) {
        if !self.ground.busy && self.ground.due.is_some_and(|due| plan.reached(due, now)) {
            (self.ground.busy, self.ground.due) = (true, None);
            let is_first = !self.ground.ready && !self.tracks.iter().any(Track::is_active);
            plan.actions.push(Action::Prepare {
                sandbox: self.sandbox.clone(),
                ip: self.ip.filter(|_| self.ground.linked),
                is_first,
            });
        }
    }

    fn start_containers(&mut self, pod: &Pod, now: SystemTime, plan: &mut Plan) {
        if !self.ground.ready {
            return;
        }
        // People rely on a postStart hook to hold back the containers after it.
        let mut held_back = self.initialized < pod.spec.init_containers.len();
        for (member, track) in pod.members().zip(&mut self.tracks) {
            let has_turn = match member.role {
                Role::Init => member.index == self.initialized,
                Role::Sidecar => member.index <= self.initialized,
                Role::App => !held_back,
                Role::Ephemeral => true,
            };
            if matches!(&track.step, Step::Fetching(image) if *image != member.spec.image) {
                track.step = Step::Idle;
            }
            if has_turn && matches!(track.step, Step::Idle) && track.wants_run(member.role, pod.spec.restart_policy) {
                track.start(member, now, plan);
            }
            held_back |= member.role == Role::App && member.spec.lifecycle.post_start.is_some() && track.is_launching();
        }
    }
}

pub(super) fn inputs_of(pod: &Pod) -> u64 {
    fingerprint((&pod.metadata.labels, &pod.metadata.annotations, pod.metadata.generation))
}

impl Track {
    pub(super) fn new(member: Member) -> Self {
        Self { due: true, allocated: Arc::new(member.spec.resources.clone()), ..Self::default() }
    }

    fn start(&mut self, member: Member, now: SystemTime, plan: &mut Plan) {
        if self.wait.as_ref().is_some_and(|wait| wait.image != member.spec.image) {
            (self.wait, self.crashes) = (None, 0);
        }
        match &mut self.wait {
            Some(wait) if !plan.reached(wait.until, now) => wait.age(member, now, plan),
            _ => {
                self.step = Step::Fetching(member.spec.image.clone());
                plan.actions.push(Action::Fetch { index: member.index });
            }
        }
    }

    fn settling(&self) -> Duration {
        let lasted = self.last.as_ref().map(|last| between(last.launch.started_at, last.exit.finished_at));
        if lasted.is_some_and(|lasted| lasted < SETTLING_AFTER_CRASH) { SETTLING_AFTER_CRASH } else { SETTLING }
    }

    fn is_launching(&self) -> bool {
        match &self.step {
            Step::Idle => false,
            Step::Fetching(_) | Step::Starting => true,
            Step::Running(run) => run.post_start != Progress::Done,
        }
    }
}

impl Wait {
    /// Ends the wait if a ConfigMap or a Secret could be its cause.
    pub(super) fn end_if_curable(&mut self, pod: &Pod, now: SystemTime) {
        let may_need_login = self.why.is_about_pull() && !pod.spec.image_pull_secrets.is_empty();
        if may_need_login || self.why.reason == "CreateContainerConfigError" {
            self.until = now;
        }
    }

    fn age(&mut self, member: Member, now: SystemTime, plan: &mut Plan) {
        let has_aged = self.fresh_until.take_if(|until| plan.reached(*until, now)).is_some();
        if has_aged && self.why.reason == "ErrImagePull" {
            let message = format!("Back-off pulling image {:?}", self.image);
            self.why.reason = "ImagePullBackOff".into();
            self.why.message = format!("{message}: ErrImagePull: {}", self.why.message);
            plan.tell(Some(member.index), "BackOff", message);
            plan.warn(Some(member.index), "Failed", "Error: ImagePullBackOff");
        }
    }
}

impl Run {
    /// Brings the run in line with its image and resources. Returns whether that takes a restart.
    fn follow_definition(
        &mut self,
        pod: &Pod,
        member: Member,
        allocated: &Arc<Requirements>,
        now: SystemTime,
        plan: &mut Plan,
    ) -> bool {
        let applied = &self.launch.resources;
        let changed = |name: &str| {
            applied.limits.get(name) != allocated.limits.get(name)
                || applied.requests.get(name) != allocated.requests.get(name)
        };
        let mut policies = member.spec.resize_policy.iter();
        let cause = if self.launch.image != member.spec.image {
            Some("definition changed, will be restarted")
        } else if policies.any(|policy| policy.restart_policy == "RestartContainer" && changed(&policy.resource_name)) {
            Some("resize requires restart")
        } else {
            None
        };
        if let Some(cause) = cause {
            let message = format!("Container {} {cause}", member.spec.name);
            self.begin_stop(member, EndedBy::Update, now + seconds(pod.grace_seconds()), &message, plan);
        } else if !changed(CPU) && !changed(MEMORY) {
            self.resize_failure = None;
        } else if !self.resizing && self.resize_failure.as_ref().is_none_or(|failure| plan.reached(failure.1, now)) {
            self.resizing = true;
            plan.tend(member.index, &self.launch, Task::Resize(allocated.clone()));
        }
        cause.is_some()
    }

    /// Begins whichever of the watch for its exit, its hook and its probes are due.
    fn tend(&mut self, member: Member, attempt: u32, settling: Duration, pod_is_ending: bool, plan: &mut Plan) {
        if !std::mem::replace(&mut self.watched, true) {
            plan.tend(member.index, &self.launch, Task::AwaitExit { attempt });
        }
        if pod_is_ending && !self.was_ready {
            return;
        }
        if self.post_start == Progress::Due {
            self.post_start = Progress::Begun;
            plan.tend(member.index, &self.launch, Task::PostStart);
        }
        let is_kept = self.stop.is_none() && !pod_is_ending;
        let probes = [
            (ProbeKind::Startup, is_kept && !self.started && self.post_start == Progress::Done, false),
            (ProbeKind::Liveness, is_kept && self.has_started(), true),
            (ProbeKind::Readiness, self.has_started(), self.ready),
        ];
        for ((kind, is_due, passing), probing) in probes.into_iter().zip(&mut self.probing) {
            let (early, started_at) = (!passing && !self.was_ready, self.launch.started_at);
            let task = match member.spec.probe(kind) {
                Some(_) => Task::Probe { kind, passing, early, started_at },
                None if kind == ProbeKind::Readiness && !passing => Task::Settle(settling),
                None => continue,
            };
            if is_due && !std::mem::replace(probing, true) {
                plan.tend(member.index, &self.launch, task);
            }
        }
    }
}
