//! The status that a pod's life shows as.

use std::net::IpAddr;
use std::time::SystemTime;

use coracle_model::ending::{EndedBy, Ending, Endings};
use coracle_runtime::ImageName;

use super::{Ended, Life, Progress, Run, Track, Wait};
use crate::clock::to_api;
use crate::spec::{ContainerStatus, Detail, MEMORY, Member, MountStatus, Phase, Pod, PodStatus, Role, State};

const KILLED: i32 = 137;

/// What a status says of the node.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub host_ip: IpAddr,
    /// The scheme of container ids.
    pub runtime: &'a str,
}

impl Life {
    /// Conditions that others wrote are carried over from the pod's present status.
    pub fn status(&self, pod: &Pod, node: Surroundings, now: SystemTime) -> PodStatus {
        let phase = self.phase(pod);
        let mut status = PodStatus {
            phase,
            observed_generation: pod.metadata.generation,
            conditions: pod.status.conditions.clone(),
            start_time: Some(to_api(self.start_time)),
            ..PodStatus::default()
        };
        if let Some(failure) = self.end.as_ref().and_then(|end| end.failure.as_ref()).filter(|_| phase.is_terminal()) {
            (status.reason, status.message) = (failure.reason.clone(), failure.message.clone());
        }
        if self.end.as_ref().is_some_and(|end| end.rejected) {
            return status;
        }
        let has_begun = self.ground.ready || self.tracks.iter().any(|track| track.runs > 0);
        status.host_ip = Some(node.host_ip);
        status.pod_ip = if pod.spec.host_network { Some(node.host_ip) } else { self.ip.filter(|_| has_begun) };
        for (member, track) in self.members(pod) {
            let list = match member.role {
                Role::Init | Role::Sidecar => &mut status.init_container_statuses,
                Role::App => &mut status.container_statuses,
                Role::Ephemeral => &mut status.ephemeral_container_statuses,
            };
            list.push(self.container_status(pod, member, track, node.runtime));
        }
        self.set_conditions(pod, &mut status, to_api(now));
        status
    }

    fn phase(&self, pod: &Pod) -> Phase {
        let mut apps = self.members(pod).filter(|(member, _)| member.role == Role::App).map(|(_, track)| track);
        if pod.status.phase.is_terminal() {
            pod.status.phase
        } else if self.is_over(pod) {
            let failed = self.end.as_ref().is_some_and(|end| end.failure.is_some());
            if !failed && apps.all(Track::has_succeeded) { Phase::Succeeded } else { Phase::Failed }
        } else if apps.all(Track::has_run) {
            Phase::Running
        } else {
            Phase::Pending
        }
    }

    pub fn container_status(&self, pod: &Pod, member: Member, track: &Track, runtime: &str) -> ContainerStatus {
        let ended = |ended: &Option<Box<Ended>>| State {
            terminated: ended.as_ref().map(|ended| ended.detail(runtime)),
            ..State::default()
        };
        let waiting = |reason: &str, message: &str| State {
            waiting: Some(Detail { reason: reason.into(), message: message.into(), ..Detail::default() }),
            ..State::default()
        };
        let creating =
            || waiting(if pod.spec.init_containers.is_empty() { "ContainerCreating" } else { "PodInitializing" }, "");
        let failed_start = track.last.as_ref().and_then(|last| match &last.exit.start_error {
            Some(error) => Some(waiting("RunContainerError", error)),
            None => (last.by == EndedBy::PostStartHook).then(|| waiting("PostStartHookError", "PostStartHook failed")),
        });
        let (state, last_state) = match (track.run(), track.wait.as_deref().filter(|_| !self.is_over(pod))) {
            (Some(run), _) if run.post_start != Progress::Done => (creating(), ended(&track.last)),
            (Some(run), _) => {
                let running = Some(Detail { started_at: Some(to_api(run.launch.started_at)), ..Detail::default() });
                (State { running, ..State::default() }, ended(&track.last))
            }
            (None, Some(wait)) if !wait.shows_exit() => {
                (waiting(&wait.why.reason, &wait.why.message), ended(&track.last))
            }
            (None, Some(_)) if failed_start.is_some() => (failed_start.unwrap_or_default(), ended(&track.last)),
            _ if track.last.is_some() => (ended(&track.last), ended(&track.before_last)),
            _ if self.is_over(pod) && self.was_cut_short(pod, member) => (never_ran(), State::default()),
            _ => (creating(), State::default()),
        };
        let launch = track.running().or(track.last.as_ref().map(|last| &last.launch));
        let has_resources = launch.is_some() && member.role != Role::Ephemeral;
        let mounts = member.spec.volume_mounts.iter().map(|mount| MountStatus {
            name: mount.name.clone(),
            mount_path: mount.mount_path.clone(),
            read_only: mount.read_only,
            recursive_read_only: match mount.read_only {
                true if mount.is_recursively_read_only() => "Enabled".into(),
                true => "Disabled".into(),
                false => "".into(),
            },
        });
        ContainerStatus {
            name: member.spec.name.clone(),
            state,
            last_state,
            ready: match member.role {
                Role::Init => track.running().is_none() && track.has_succeeded(),
                Role::Ephemeral => false,
                Role::App | Role::Sidecar => track.run().is_some_and(Run::is_ready),
            },
            started: track.run().is_some_and(Run::has_started),
            restart_count: track.runs.saturating_sub(1),
            image: launch.map_or_else(|| member.spec.image.to_string(), |launch| whole_name(&launch.image)),
            image_id: launch.map(|launch| launch.image_id.to_string()).unwrap_or_default(),
            container_id: launch.map(|launch| container_url(runtime, &launch.id)).unwrap_or_default(),
            allocated_resources: if has_resources { track.allocated.requests.clone() } else { Default::default() },
            resources: launch.filter(|_| has_resources).map(|launch| (*launch.resources).clone()),
            volume_mounts: mounts.collect(),
        }
    }

    /// The pod ended while this container could have run, rather than before its turn.
    fn was_cut_short(&self, pod: &Pod, member: Member) -> bool {
        let next_init = self.tracks.get(self.initialized).filter(|_| self.initialized < pod.spec.init_containers.len());
        member.index <= self.initialized || next_init.is_none()
    }

    /// The last end of each container, where there is more to it than a wanted, clean exit.
    pub fn endings(&self, pod: &Pod, runtime: &str) -> Endings {
        let noted = self.members(pod).filter_map(|(member, track)| {
            let last = track.last.as_ref()?;
            let is_plain = match last.by {
                EndedBy::Itself => last.exit.code == 0,
                EndedBy::Deletion | EndedBy::PodFinished | EndedBy::Update => last.exit.code != KILLED,
                _ => false,
            };
            let ending = Ending {
                by: last.by,
                container_id: container_url(runtime, &last.launch.id),
                exit_code: last.exit.code,
                finished_at: to_api(last.exit.finished_at),
                peak_memory_bytes: last.exit.peak_memory_bytes,
                memory_limit: last.launch.resources.limits.get(MEMORY),
            };
            (!is_plain).then(|| (member.spec.name.clone(), ending))
        });
        noted.collect()
    }
}

impl Wait {
    fn shows_exit(&self) -> bool {
        self.fresh_until.is_some() && self.why.reason == "CrashLoopBackOff"
    }
}

impl Ended {
    fn detail(&self, runtime: &str) -> Detail {
        let reason = match self.by {
            _ if self.exit.start_error.is_some() => "StartError",
            EndedBy::OutOfMemory => "OOMKilled",
            EndedBy::NodeRestart => "Unknown",
            _ if self.exit.code == 0 => "Completed",
            _ => "Error",
        };
        Detail {
            reason: reason.into(),
            message: self.exit.start_error.clone().unwrap_or_else(|| self.message.clone()),
            exit_code: Some(self.exit.code),
            started_at: Some(to_api(self.launch.started_at)),
            finished_at: Some(to_api(self.exit.finished_at)),
            container_id: container_url(runtime, &self.launch.id),
        }
    }
}

fn never_ran() -> State {
    let detail = Detail {
        reason: "ContainerStatusUnknown".into(),
        message: "The container could not be located when the pod was terminated".into(),
        exit_code: Some(KILLED),
        ..Detail::default()
    };
    State { terminated: Some(detail), ..State::default() }
}

fn container_url(runtime: &str, id: &str) -> String {
    format!("{runtime}://{id}")
}

pub(super) fn whole_name(image: &str) -> String {
    image.parse::<ImageName>().map_or_else(|_| image.to_owned(), |name| name.to_string())
}
