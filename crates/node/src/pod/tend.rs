//! Work on a running container: waiting for its exit, hooks, probes, resizing and stopping.

use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;

use anyhow::bail;
use coracle_runtime::{ContainerId, Exit, LogOptions, Resources, SandboxId};
use futures::future::{BoxFuture, OptionFuture};
use futures::{FutureExt, StreamExt};
use serde_json::json;

use super::Handle;
use super::act::about;
use super::worker::Done;
use crate::container::resources;
use crate::life::{Life, News, Task, Tended};
use crate::probe::{Check, Prober};
use crate::retry::persist;
use crate::spec::{Handler, Member, Pod, ProbeKind};

const LONGEST_MESSAGE: usize = 4096;
/// The most that all of a pod's termination messages may take together.
const LONGEST_MESSAGES: usize = 12 * 1024;
const LONGEST_LOG_MESSAGE: usize = 2048;
const LOG_MESSAGE_LINES: u64 = 80;

/// No future here holds the pod, since some last as long as the container.
pub fn begin(
    handle: Arc<Handle>,
    pod: &Pod,
    life: &Life,
    member: Member,
    id: ContainerId,
    task: Task,
) -> BoxFuture<'static, Done> {
    let index = member.index;
    let tended = move |result| about(index, News::Tended(result));
    let is_probe = matches!(task, Task::Probe { .. });
    let check = |handler: &Handler| Check::new(&handle.node, handler, member.spec, life.ip, &id, is_probe);
    let hook = |handler: &Option<Box<Handler>>, name: &'static str| {
        let (check, handle, path) = (handler.as_deref().map(check), handle.clone(), member.field_path());
        async move {
            let Some(Err(failure)) = OptionFuture::from(check.as_ref().map(Check::run_as_hook)).await else {
                return true;
            };
            // A hook's output may hold secrets, so only its failure is told.
            handle.warn(&path, &format!("Failed{name}Hook"), format!("{name}Hook failed: {failure}"));
            false
        }
    };
    match task {
        Task::AwaitExit { attempt } => {
            let longest = LONGEST_MESSAGE.min(LONGEST_MESSAGES / life.tracks.len().max(1));
            let uses_log = member.spec.termination_message_policy == "FallbackToLogsOnError";
            let name = member.spec.name.clone();
            async move {
                let exit = exit_of(&handle, &id).await;
                let message = Box::pin(async {
                    match written_message(&handle, &name, attempt, longest).await {
                        written if written.is_empty() && uses_log && exit.code != 0 => end_of_log(&handle, &id).await,
                        written => written,
                    }
                });
                let message = message.await;
                about(index, News::Exited { exit, message })
            }
            .boxed()
        }
        Task::PostStart => {
            let succeeded = hook(&member.spec.lifecycle.post_start, "PostStart");
            succeeded.map(move |succeeded| tended(Tended::PostStarted { succeeded })).boxed()
        }
        Task::PreStop => {
            hook(&member.spec.lifecycle.pre_stop, "PreStop").map(move |_| tended(Tended::PreStopped)).boxed()
        }
        Task::Probe { kind, passing, early, started_at } => {
            let Some(probe) = member.spec.probe(kind) else { return std::future::ready(Done::Quietly).boxed() };
            let prober = Prober::new(kind, probe, check(&probe.handler), member.field_path(), started_at);
            let changed = prober.until_changed(handle, passing, early);
            changed.map(move |passing| tended(Tended::Probed { kind, passing })).boxed()
        }
        Task::Settle(duration) => async move {
            if handle.node.host.is_some() {
                tokio::time::sleep(duration).await;
            }
            tended(Tended::Probed { kind: ProbeKind::Readiness, passing: true })
        }
        .boxed(),
        Task::Resize(wanted) => {
            let (own, whole, sandbox) = (resources::of_container(&wanted), resources::of_pod(pod), life.sandbox_id());
            let path = member.field_path();
            async move {
                let resized = resize(&handle, sandbox, &id, own, whole).await;
                if resized.is_ok() {
                    handle.note_unenforced(&path, &own);
                    handle.note(&path, "ResizeCompleted", format!("Pod resize completed: {}", json!(wanted)));
                }
                tended(Tended::Resized(resized.map(|()| wanted).map_err(|error| error.to_string())))
            }
            .boxed()
        }
        Task::Signal { grace } => async move {
            persist("stopping a container", || handle.node.runtime.stop_container(&id, grace)).await;
            Done::Quietly
        }
        .boxed(),
    }
}

/// `own` is the container's part of the pod's `whole`.
async fn resize(
    handle: &Handle,
    sandbox: Option<SandboxId>,
    id: &ContainerId,
    own: Resources,
    whole: Resources,
) -> anyhow::Result<()> {
    let runtime = &handle.node.runtime;
    if let Some(sandbox) = &sandbox {
        runtime.update_sandbox(sandbox, whole).await?;
    }
    // The kernel would kill the container to meet a limit below its use.
    let used = runtime.container_stats(id).await.map_or(0, |stats| stats.working_set_bytes);
    if let Some(limit) = own.memory_limit_bytes.filter(|limit| *limit < used) {
        bail!("cannot lower the memory limit to {limit} bytes while {used} are in use");
    }
    runtime.update_container(id, own).await?;
    Ok(())
}

async fn exit_of(handle: &Handle, id: &ContainerId) -> Exit {
    match handle.node.runtime.wait_container(id).await {
        Ok(exit) => exit,
        Err(error) => {
            tracing::warn!("waiting for container {id}: {error}");
            // It must not run on beside its successor.
            let runtime = &handle.node.runtime;
            Box::pin(persist("removing a lost container", || runtime.remove_container(id))).await;
            Exit { lost: true, ..Exit::now(255) }
        }
    }
}

/// The end of what the container wrote to its `terminationMessagePath`.
async fn written_message(handle: &Handle, name: &str, attempt: u32, longest: usize) -> String {
    let Some(host) = &handle.node.host else { return String::new() };
    let path = host.folders(&handle.view().local_uid()).termination_log(name, attempt);
    let read = move || {
        let (mut file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(longest as u64)))?;
        file.take(longest as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    String::from_utf8_lossy(&host.quick.run(read).await.unwrap_or_default()).into_owned()
}

async fn end_of_log(handle: &Handle, id: &ContainerId) -> String {
    let options = LogOptions { tail_lines: Some(LOG_MESSAGE_LINES), ..LogOptions::default() };
    let Ok(mut log) = handle.node.runtime.logs(id, options).await else { return String::new() };
    let mut end = Vec::new();
    while let Some(Ok(chunk)) = log.next().await {
        end.extend_from_slice(&chunk);
        end.drain(..end.len().saturating_sub(LONGEST_LOG_MESSAGE));
    }
    String::from_utf8_lossy(&end).into_owned()
}
