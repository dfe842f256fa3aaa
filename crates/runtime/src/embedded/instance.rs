//! One container on this machine: its files, its start and its end.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::planning::{plan, signal_number};
use super::pod::{Pod, workable};
use super::{Host, SMALLEST_MEMORY, overlay};
use crate::cgroup::Cgroup;
use crate::error::Context;
use crate::files::{create_private, measure, read_json, remove_file, remove_tree, write_json};
use crate::supervisor::plan::{Plan, Program};
use crate::supervisor::protocol::{Ask, Pids, Request, Run, Socket, Wanted};
use crate::{Container, ContainerId, ContainerSpec, DiskUsage, Error, Exit, ImageStore, PidNamespace, Result, log};

pub(super) const RECORD: &str = "container.json";
const EXIT: &str = "exit.json";

#[derive(Serialize, Deserialize)]
pub(super) struct Instance {
    pub about: Container,
    pub stop_signal: i32,
    #[serde(skip)]
    exit: OnceLock<Exit>,
}

fn folder(host: &Host, id: &str) -> PathBuf {
    host.layout.containers().join(id)
}

/// The program is kept for exec, in memory since its environment holds secrets. The supervisor writes the exit
/// there too, where a full disk cannot lose it.
fn live_files(host: &Host, id: &str) -> [PathBuf; 2] {
    ["program", "exit"].map(|kind| host.layout.live().join(format!("{id}.{kind}")))
}

/// Removes a container's files, also those of one that was only half made.
pub(super) fn remove_files(host: &Host, images: &ImageStore, id: &str) -> Result<()> {
    remove_file(&folder(host, id).join(RECORD))?;
    overlay::remove(&folder(host, id))?;
    live_files(host, id).iter().try_for_each(|file| remove_file(file))?;
    images.release(id)?;
    remove_tree(&folder(host, id))
}

impl Instance {
    /// Makes all that a container needs but its process.
    pub fn create(
        host: &Host,
        images: &ImageStore,
        pod: &Pod,
        id: ContainerId,
        spec: &ContainerSpec,
    ) -> Result<(Self, Plan)> {
        let cgroup = pod.cgroup(host).child(&id);
        let create = || {
            create_private(&folder(host, &id))?;
            let (image, layers) = images.lease(&spec.image, &id)?;
            let root = overlay::mount(&folder(host, &id), &layers).context("mount the image")?;
            let plan = plan(host, pod, spec, &image.config, root)?;
            let stop_signal = signal_number(spec.stop_signal.as_ref().unwrap_or(&image.config.stop_signal))?;
            let about = Container {
                id: id.clone(),
                sandbox: pod.id.clone(),
                name: spec.name.clone(),
                attempt: spec.attempt,
                image: image.id,
                started_at: SystemTime::now(),
                uid: plan.program.uid,
                gid: plan.program.gid,
                groups: plan.program.groups.clone(),
                annotations: spec.annotations.clone(),
                exit: None,
            };
            let instance = Self { about, stop_signal, exit: OnceLock::new() };
            let [program, _] = live_files(host, &id);
            write_json(&program, &plan.program)?;
            cgroup.create_leaf(&workable(spec.resources), spec.security.privileged, &spec.devices)?;
            write_json(&folder(host, &id).join(RECORD), &instance)?;
            Ok((instance, plan))
        };
        create().or_else(|error| cgroup.remove().and(remove_files(host, images, &id)).and(Err(error)))
    }

    pub fn folder(&self, host: &Host) -> PathBuf {
        folder(host, &self.about.id)
    }

    /// The supervisor makes the log as it forks. Before that, a daemon that is killed leaves only files.
    pub fn has_begun(&self, host: &Host) -> bool {
        log::exists(&self.folder(host)) || self.folder(host).join(EXIT).exists()
    }

    pub fn cgroup(&self, host: &Host) -> Cgroup {
        super::pod::cgroup(host, &self.about.sandbox).child(&self.about.id)
    }

    pub fn program(&self, host: &Host) -> Result<Program> {
        let [program, _] = live_files(host, &self.about.id);
        if self.exit.get().is_some() || !program.exists() { Err(Error::NotRunning) } else { read_json(&program) }
    }

    pub fn describe(&self) -> Container {
        Container { exit: self.exit.get().cloned(), ..self.about.clone() }
    }

    /// A failure becomes the container's exit.
    pub async fn start(&self, host: &Arc<Host>, pod: &Pod, spec: &ContainerSpec, plan: &Plan) {
        let failed = |why: String| Exit { start_error: Some(why), ..Exit::now(128) };
        if let Some(bytes) = spec.resources.memory_limit_bytes.filter(|&bytes| bytes < SMALLEST_MEMORY) {
            let why = format!(
                "the memory limit of {bytes} bytes is too small to start a container (128m is 0.128 bytes; 128Mi is mebibytes)"
            );
            self.settle(host, Exit { oom_killed: true, ..failed(why) });
        } else if let Err(error) = self.launch(host, pod, spec, plan).await {
            let unrecorded = match error {
                Error::NotRunning => failed("the supervisor ended while starting it".into()),
                error => failed(error.to_string()),
            };
            self.settle(host, unrecorded);
        }
    }

    async fn launch(&self, host: &Arc<Host>, pod: &Pod, spec: &ContainerSpec, plan: &Plan) -> Result<()> {
        host.revive()?;
        let pids = match (pod.pid_namespace, &spec.pid_target) {
            (PidNamespace::Host, _) => Pids::Host,
            (PidNamespace::Pod, _) => Pids::Of(super::pause::ensure(host, pod).await?),
            (PidNamespace::Container, Some(target)) => Pids::Of(target.to_string()),
            (PidNamespace::Container, None) => Pids::Own,
        };
        let [_, exit] = live_files(host, &self.about.id);
        let run = Run {
            id: self.about.id.to_string(),
            cgroup: self.cgroup(host),
            pids,
            streams: Wanted { standard: [spec.stdin, true, true], terminal: spec.tty },
            stdin_once: spec.stdin_once,
            records: Some((self.folder(host), exit)),
        };
        host.layout.request(Request::Run(Box::new(run)), Some(plan)).await.map(drop)
    }

    /// A connection that closes when the container ends, unless it has.
    pub async fn watch(&self, host: &Host, ask: Ask) -> Result<Option<Socket>> {
        if self.exit.get().is_some() {
            return Ok(None);
        }
        let socket = host.layout.ask(&self.about.id, ask).await?;
        if socket.is_none() {
            self.settle(host, Exit { lost: true, ..Exit::now(255) });
        }
        Ok(socket)
    }

    pub async fn wait(&self, host: &Host) -> Result<Exit> {
        while let Some(socket) = self.watch(host, Ask::Wait).await? {
            socket.closed().await;
        }
        self.exit.get().cloned().ok_or(Error::NotRunning)
    }

    /// Takes the exit that is on file. With none, ends what may still run, and takes `unrecorded`.
    fn settle(&self, host: &Host, unrecorded: Exit) {
        self.exit.get_or_init(|| {
            let ([_, live], lasting) = (live_files(host, &self.about.id), self.folder(host).join(EXIT));
            read_json(&lasting).unwrap_or_else(|_| {
                let exit = read_json(&live).unwrap_or_else(|_| {
                    self.cgroup(host).kill();
                    unrecorded
                });
                if let Err(error) = write_json(&lasting, &exit) {
                    tracing::warn!("{error}");
                }
                exit
            })
        });
    }

    pub async fn stop(&self, host: &Host, grace: Duration) -> Result<Exit> {
        if !grace.is_zero() {
            self.watch(host, Ask::Signal(self.stop_signal)).await?;
            if let Ok(exit) = tokio::time::timeout(grace, self.wait(host)).await {
                return exit;
            }
        }
        self.watch(host, Ask::Signal(libc::SIGKILL)).await?;
        self.wait(host).await
    }

    /// Frees all but the record and the log of a container that has ended.
    pub fn free(&self, host: &Host) -> Result<()> {
        let [program, _] = live_files(host, &self.about.id);
        remove_file(&program)?;
        self.cgroup(host).remove()?;
        overlay::remove(&self.folder(host))
    }

    pub fn disk_usage(&self, host: &Host) -> DiskUsage {
        let (writable_bytes, writable_inodes) = measure(&overlay::writable_layer(&self.folder(host)));
        DiskUsage { writable_bytes, writable_inodes, log_bytes: log::size(&self.folder(host)) }
    }
}
