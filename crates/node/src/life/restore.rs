//! Where a life begins: from the pod's status, and from whatever of it the runtime still has.

use std::sync::Arc;
use std::time::SystemTime;

use coracle_model::ending::{self, EndedBy, Endings};
use coracle_runtime::{Container, ContainerId, Exit, Sandbox};

use super::run::inputs_of;
use super::status::whole_name;
use super::{Ended, Ground, Launch, Life, Progress, Run, Step, Track};
use crate::clock::from_api;
use crate::spec::{ContainerStatus, Detail, EPHEMERAL_STORAGE, Member, Pod, Role};

/// What an earlier run of the daemon left of a pod.
#[derive(Debug, Default)]
pub struct Found {
    pub sandbox: Option<Sandbox>,
    pub containers: Vec<Container>,
}

impl Life {
    pub fn begin(pod: &Pod, found: Found, now: SystemTime) -> Self {
        let endings = pod.metadata.annotations.get(ending::ANNOTATION).map(|text| ending::parse(text));
        let endings = endings.unwrap_or_default();
        let mut tracks: Vec<_> =
            pod.members().map(|member| Track::restore(pod, member, &found, &endings, now)).collect();
        tracks.shrink_to_fit();

        // A container that ran in this sandbox had its turn, so all init containers before it had theirs.
        let ran_here = |member: &Member| found.containers.iter().any(|container| member.spec.name == container.name);
        let furthest = pod.members().filter(|member| member.role != Role::Ephemeral).filter(ran_here).last();
        let initialized = furthest.map_or(0, |member| member.index.min(pod.spec.init_containers.len()));
        if !pod.status.phase.is_terminal() {
            for (member, track) in pod.members().zip(&mut tracks).skip(initialized) {
                track.due |= member.role == Role::Init && track.has_succeeded() && !ran_here(&member);
            }
        }
        // One that has stopped is here only to tell how its containers ended.
        let due = found.sandbox.as_ref().is_none_or(|sandbox| sandbox.ready).then_some(now);
        Self {
            start_time: pod.status.start_time.map_or(now, from_api),
            ip: pod.status.pod_ip.filter(|_| found.sandbox.is_some() || pod.status.phase.is_terminal()),
            sandbox: found.sandbox.map(Into::into),
            ground: Ground { due, ..Ground::default() },
            tracks,
            initialized,
            end: None,
            gone: false,
            outlives_mirror: false,
            limits_storage: pod.disk_volume_limits().next().is_some()
                || pod.members().any(|member| member.spec.resources.limits.get(EPHEMERAL_STORAGE).is_some()),
            resize_refusal: None,
            inputs: inputs_of(pod),
        }
    }
}

impl Track {
    fn restore(pod: &Pod, member: Member, found: &Found, endings: &Endings, now: SystemTime) -> Self {
        let mut track = Self::new(member);
        let unreported = ContainerStatus::default();
        let reported = pod.status.containers().find(|status| status.name == member.spec.name).unwrap_or(&unreported);
        let known = Known { member, reported, endings };

        if !reported.container_id.is_empty() {
            track.runs = reported.restart_count.saturating_add(1);
            let ends =
                [&reported.last_state, &reported.state].into_iter().filter_map(|state| state.terminated.as_ref());
            ends.for_each(|detail| track.before_last = track.last.replace(known.ended(detail, now)));
            if let Some(resources) = reported.resources.as_ref().filter(|_| reported.state.running.is_some()) {
                track.allocated = Arc::new(resources.clone());
            }
        }
        let own = found.containers.iter().filter(|container| member.spec.name == container.name);
        let newest = own.max_by_key(|container| container.attempt);
        let is_recorded = |id: &ContainerId| track.last.as_ref().is_some_and(|last| last.launch.id == *id);
        // One that waits for its postStart hook has an id, but is not shown as running.
        let id = bare_id(&reported.container_id);
        match newest {
            // Even if it has ended, since the watch for its exit then records that in the usual way.
            Some(container) if !is_recorded(&container.id) => {
                track.runs = track.runs.max(container.attempt.saturating_add(1));
                track.step = Step::Running(Box::new(known.run(container, &track)));
            }
            None if !id.is_empty() && !is_recorded(&id) => {
                let started_at = reported.state.running.as_ref().and_then(|running| running.started_at);
                let launch = known.launch(id, started_at.map_or(now, from_api));
                let exit = Exit { lost: true, finished_at: now, ..Exit::now(255) };
                track.before_last = track.last.replace(Ended::new(launch, exit, EndedBy::Itself, String::new()));
            }
            _ => {}
        }
        track.due = track.runs == 0;
        track
    }
}

/// What the API says of a container.
struct Known<'a> {
    member: Member<'a>,
    reported: &'a ContainerStatus,
    endings: &'a Endings,
}

impl Known<'_> {
    fn launch(&self, id: ContainerId, started_at: SystemTime) -> Launch {
        let spec = self.member.spec;
        let is_other_image =
            bare_id(&self.reported.container_id) == id && self.reported.image != whole_name(&spec.image);
        Launch {
            id,
            image: if is_other_image { self.reported.image.as_str().into() } else { spec.image.clone() },
            image_id: self.reported.image_id.as_str().into(),
            started_at,
            resources: Arc::new(self.reported.resources.clone().unwrap_or_else(|| spec.resources.clone())),
        }
    }

    fn run(&self, container: &Container, track: &Track) -> Run {
        let mut launch = self.launch(container.id.clone(), container.started_at);
        launch.resources = track.allocated.clone();
        if launch.image_id.is_empty() {
            launch.image_id = container.image.as_str().into();
        }
        let mut run = Run::new(launch, self.member);
        if bare_id(&self.reported.container_id) == container.id && self.reported.started {
            (run.post_start, run.started) = (Progress::Done, true);
            (run.ready, run.was_ready) = (self.reported.ready, self.reported.ready);
        }
        run
    }

    fn ended(&self, detail: &Detail, now: SystemTime) -> Box<Ended> {
        let noted = self.endings.get(&self.member.spec.name).filter(|noted| noted.container_id == detail.container_id);
        let exit = Exit {
            code: detail.exit_code.unwrap_or_default(),
            finished_at: detail.finished_at.map_or(now, from_api),
            oom_killed: detail.reason == "OOMKilled",
            peak_memory_bytes: noted.and_then(|noted| noted.peak_memory_bytes),
            start_error: (detail.reason == "StartError").then(|| detail.message.clone()),
            lost: detail.reason == "Unknown",
        };
        let launch = self.launch(bare_id(&detail.container_id), detail.started_at.map_or(now, from_api));
        Ended::new(launch, exit, noted.map_or(EndedBy::Itself, |noted| noted.by), detail.message.clone())
    }
}

fn bare_id(url: &str) -> ContainerId {
    url.split_once("://").map_or(url, |(_, id)| id).into()
}
