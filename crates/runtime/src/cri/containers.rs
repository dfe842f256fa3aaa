//! Starting containers on a CRI runtime, and seeing them end.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::try_join_all;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::api::{self, Map, Text};
use super::endpoint::{PATIENCE, if_found};
use super::{Cri, config, pins};
use crate::container::grace_within;
use crate::files::{blocking, create_private, remove_tree};
use crate::{Container, ContainerSpec, Error, Exit, Result, SandboxId, log};

/// The runtime needs a moment to note an exit that the kernel has told us of.
const FIRST_LOOK: Duration = Duration::from_millis(5);
/// How often to ask about a container whose process we cannot see, or a runtime that does not answer.
const SLOWEST_LOOK: Duration = Duration::from_secs(1);

impl Cri {
    pub(super) async fn list_containers(&self, labels: Map) -> Result<Vec<api::ListedContainer>> {
        let request = api::ListContainers { filter: Some(api::ContainerFilter { labels }) };
        Ok(self.call::<api::Containers>("/runtime.v1.RuntimeService/ListContainers", request).await?.items)
    }

    /// With `verbose`, also what the runtime itself knows, whose keys are its own.
    pub(super) async fn inspect(&self, id: &str, verbose: bool) -> Result<(api::ContainerStatus, serde_json::Value)> {
        let request = api::Inquiry { id: id.into(), verbose };
        let about = if_found(self.call("/runtime.v1.RuntimeService/ContainerStatus", request).await)?;
        let api::AboutContainer { status, info } = about.ok_or_else(|| Error::NotFound(format!("container {id}")))?;
        let info = info.get("info").and_then(|json| serde_json::from_str(json).ok());
        Ok((status.unwrap_or_default(), info.unwrap_or_default()))
    }

    pub(super) async fn all_containers(&self) -> Result<Vec<Container>> {
        let listed = self.list_containers(self.endpoint.labels()).await?;
        let statuses = try_join_all(listed.iter().map(|container| self.inspect(&container.id, false))).await?;
        let mut containers = Vec::new();
        for (container, (status, _)) in listed.iter().zip(statuses) {
            // The daemon ended between creating it and starting it.
            if status.state == api::CONTAINER_CREATED {
                self.discard_container(&container.id).await?;
                continue;
            }
            self.rotation.include(&status);
            containers.push(describe(status, container.sandbox.as_str().into()));
        }
        Ok(containers)
    }

    pub(super) async fn start_container(&self, sandbox: &SandboxId, mut spec: ContainerSpec) -> Result<Container> {
        let sandbox_config = self.sandbox_config(sandbox).await?;
        self.refuse_what_is_ignored(&spec).await?;
        let image = if spec.security.run_as_group.is_some() { self.find_image(&spec.image).await? } else { None };
        let logs = PathBuf::from(format!("{}.{}", spec.name, spec.attempt));
        create_private(&Path::new(&sandbox_config.log_directory).join(&logs))?;
        let _pins = pins::hold(&self.endpoint.folder, &mut spec.mounts)?;

        let ([log, _], user) = (log::files(&logs), &image.unwrap_or_default().config.user.clone());
        let config = Some(config::container(spec, &sandbox_config, &log, user));
        let request =
            api::CreateContainer { sandbox: sandbox.to_string(), config, sandbox_config: Some(sandbox_config) };
        let id: Text = self.call("/runtime.v1.RuntimeService/CreateContainer", request).await?;
        let started = self.call::<()>("/runtime.v1.RuntimeService/StartContainer", id.clone()).await;
        let status = self.inspect_patiently(&id.text, false).await?.0;
        if let Some(failure) = started.err().filter(|_| status.state == api::CONTAINER_CREATED) {
            self.discard_container(&id.text).await?;
            return Err(failure.into());
        }
        self.rotation.include(&status);
        Ok(describe(status, sandbox.clone()))
    }

    /// An older runtime ignores the fields that it does not know.
    async fn refuse_what_is_ignored(&self, spec: &ContainerSpec) -> Result<()> {
        let (strict, recursive) = (spec.security.strict_groups, spec.mounts.iter().any(|it| it.recursive_read_only));
        if !strict && !recursive {
            return Ok(());
        }
        let api::Status { handlers, features, .. } = self.status().await?;
        let mut of_handlers = handlers.into_iter().filter_map(|handler| handler.features);
        let lacking = if strict && !features.unwrap_or_default().supplemental_groups_policy {
            "supplementalGroupsPolicy: Strict"
        } else if recursive && !of_handlers.any(|features| features.recursive_read_only_mounts) {
            "recursiveReadOnly"
        } else {
            return Ok(());
        };
        Err(Error::Refused(format!("{} {} cannot enforce {lacking}", self.endpoint.name, self.endpoint.version)))
    }

    /// Waits out a runtime that is down, since its containers run on meanwhile.
    async fn inspect_patiently(&self, id: &str, verbose: bool) -> Result<(api::ContainerStatus, serde_json::Value)> {
        loop {
            match self.inspect(id, verbose).await {
                Err(Error::Refused(_)) => tokio::time::sleep(SLOWEST_LOOK).await,
                answer => return answer,
            }
        }
    }

    pub(super) async fn exit_of(&self, id: &str) -> Result<Exit> {
        let (mut status, info) = self.inspect_patiently(id, true).await?;
        let pid = info["pid"].as_i64().and_then(|pid| Pid::from_raw(pid.try_into().ok().filter(|pid| *pid > 0)?));
        drop(info);
        if let Some(pid) = pid.filter(|_| status.state == api::CONTAINER_RUNNING) {
            end_of_process(pid, id).await;
        }
        let mut pause = FIRST_LOOK;
        while status.state == api::CONTAINER_RUNNING {
            tokio::time::sleep(pause).await;
            pause = SLOWEST_LOOK.min(pause * 3 / 2);
            status = self.inspect_patiently(id, false).await?.0;
        }
        self.rotation.leave_out(id);
        exit_in(&status).ok_or_else(|| Error::Refused("the runtime has lost track of it".into()))
    }

    pub(super) async fn halt_container(&self, id: &str, grace: Duration) -> Result<()> {
        let request = api::StopContainer { id: id.into(), seconds: grace.as_secs_f64().round() as u64 };
        let limit = grace.saturating_add(PATIENCE);
        if_found(self.call_within::<()>(limit, "/runtime.v1.RuntimeService/StopContainer", request).await)?;
        Ok(())
    }

    pub(super) async fn halt_all(&self, longest: Duration) -> Result<()> {
        let listed = self.list_containers(self.endpoint.labels()).await?;
        let halts = listed.iter().map(|it| self.halt_container(&it.id, grace_within(&it.annotations, longest)));
        try_join_all(halts).await.map(drop)
    }

    pub(super) async fn discard_container(&self, id: &str) -> Result<()> {
        let logs = match self.inspect(id, false).await {
            Err(Error::NotFound(_)) => return Ok(()),
            found => self.log_folder(&found?.0)?,
        };
        if_found(self.call::<()>("/runtime.v1.RuntimeService/RemoveContainer", Text::of(id)).await)?;
        self.rotation.leave_out(id);
        blocking(move || remove_tree(&logs)).await
    }

    pub(super) fn log_folder(&self, status: &api::ContainerStatus) -> Result<PathBuf> {
        let folder = Path::new(&status.log_path).parent().filter(|folder| folder.starts_with(&self.endpoint.folder));
        folder.map(Into::into).ok_or_else(|| Error::NotFound(format!("the log of container {}", status.id)))
    }
}

/// Returns at once if the number is not the container's here, as when the runtime is in another PID namespace.
async fn end_of_process(pid: Pid, container: &str) {
    let Ok(process) = pidfd_open(pid, PidfdFlags::empty()) else { return };
    let cgroups = std::fs::read_to_string(format!("/proc/{}/cgroup", pid.as_raw_nonzero())).unwrap_or_default();
    let is_containers = cgroups.contains(container);
    drop(cgroups);
    if is_containers && let Ok(process) = crate::pipe::watch(process) {
        let _ = process.readable().await;
    }
}

fn exit_in(status: &api::ContainerStatus) -> Option<Exit> {
    (status.state == api::CONTAINER_EXITED).then(|| Exit {
        finished_at: api::moment(status.finished_at),
        oom_killed: status.reason == "OOMKilled",
        start_error: (status.reason == "StartError").then(|| status.message.clone()),
        lost: status.reason == "Unknown",
        ..Exit::now(status.exit_code)
    })
}

fn describe(status: api::ContainerStatus, sandbox: SandboxId) -> Container {
    let exit = exit_in(&status);
    let api::ContainerMetadata { name, attempt } = status.metadata.unwrap_or_default();
    let api::LinuxUser { uid, gid, groups } = status.user.and_then(|user| user.linux).unwrap_or_default();
    let started_at = api::moment(status.started_at.max(status.created_at));
    let (id, image, annotations) = (status.id.into(), status.image, status.annotations);
    Container { id, sandbox, name, attempt, image, started_at, uid, gid, groups, annotations, exit }
}
