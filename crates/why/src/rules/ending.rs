//! The container hop: who ended a container, and why.

use coracle_model::Quantity;
use coracle_model::ending::EndedBy;
use coracle_model::json::Read;
use serde_json::{Value, json};

use super::logs::Log;
use super::probe;
use crate::case::Case;
use crate::container::Container;
use crate::object::is_finished;
use crate::remedy::change_container;
use crate::words::{count, seconds};
use crate::{Cause, Finding, Hop};

/// No runtime starts a container in less.
const LEAST_MEMORY: i64 = 1 << 20;
/// A run this short ended at its start, and not under load.
const START_SECONDS: u64 = 10;
/// A container that has run this long since its last end has recovered.
const RECOVERED_SECONDS: u64 = 600;
/// How long an init container may run before it is suspected of never ending.
const INIT_PATIENCE: u64 = 20;

/// A memory limit that can only be a slip of the unit. Upstream's Events blame something else.
pub(super) fn unusable_limit(workload: &Value, container: Container) -> Option<Finding> {
    let limit = container
        .spec
        .at("resources.limits.memory")
        .quantity()
        .filter(|limit| (1..LEAST_MEMORY).contains(&limit.value()))?;
    if container.is_running() {
        return None;
    }
    let spelt = limit.to_string();
    let meant = format!("{}Mi", spelt.trim_end_matches(char::is_alphabetic));
    let summary = format!(
        "{} has a memory limit of {spelt}, which is {} bytes and probably means {meant}.",
        container.title(),
        limit.as_f64()
    );
    let mut resources = json!({"limits": {"memory": meant}});
    if container.spec.at("resources.requests.memory").quantity() == Some(limit) {
        resources["requests"] = json!({"memory": meant});
    }
    let fix =
        format!("Write {meant}:{}", change_container(workload, container.name(), json!({"resources": resources})));
    Some(Finding::new(Cause::MemoryUnit, summary, fix))
}

pub(super) fn judge<'a>(case: &mut Case<'a>, workload: &'a Value, container: Container<'a>) -> Option<Finding> {
    let end = container.last_end();
    let was_stopped_for_a_reason =
        container.ending().is_some_and(|ending| matches!(ending.by, EndedBy::NodeRestart | EndedBy::Update))
            || matches!(end["reason"].text(), "Unknown" | "ContainerStatusUnknown");
    if container.has_finished_well() || end.is_null() || (was_stopped_for_a_reason && container.is_running()) {
        return never_ending(case, workload, container);
    }
    let (running_for, lasted) = (case.age(container.started()), container.lasted());
    if container.is_running() && running_for > (2 * lasted + START_SECONDS).min(RECOVERED_SECONDS) {
        let (restarts, reason) = (count(container.restarts(), "time"), end["reason"].text());
        case.note(format!(
            "{} restarted {restarts} (last: {reason}), but has now run for {}.",
            container.title(),
            seconds(running_for)
        ));
        return None;
    }
    let finding = explain_end(case, workload, container);
    // One plain failure may be bad luck. It counts once it repeats.
    if container.is_running() && container.restarts() < 2 && finding.cause == Cause::Crashed && lasted < START_SECONDS {
        case.waiting(Hop::Container, format!("{} failed once and is running again", container.name()));
        return None;
    }
    let restarts =
        (container.restarts() > 0).then(|| format!("It has restarted {}.", count(container.restarts(), "time")));
    let may_heal = finding.cause == Cause::Crashed && container.restarts() < 2 && !is_finished(container.pod);
    Some(finding.healing(may_heal).shown_by(restarts))
}

fn explain_end<'a>(case: &mut Case<'a>, workload: &'a Value, container: Container<'a>) -> Finding {
    let (end, title) = (container.last_end(), container.title());
    let (code, by) = (end["exitCode"].int(), container.ending().map(|ending| ending.by));
    let log = Log::of_last_run(case, container);
    if end["reason"] == "OOMKilled" || by == Some(EndedBy::OutOfMemory) || end["message"].text().contains("OOM-killed")
    {
        return out_of_memory(workload, container);
    }
    if let Some(finding) = probe::explain_kill(case, workload, container, by, &log) {
        return finding;
    }
    // Some runtimes miss the kill of a short-lived process, and report only the signal.
    if code == 137
        && by.is_none()
        && container.spec.at("resources.limits.memory").is_set()
        && container.spec["lifecycle"].is_null()
    {
        return out_of_memory(workload, container).shown_by(["Inferred: it got SIGKILL (137), and no probe sent it."]);
    }
    let hook = case.event(container.pod, &["FailedPostStartHook"], |event| container.is_subject_of(event));
    if by.map_or(hook.is_some(), |by| by == EndedBy::PostStartHook) {
        let summary = format!(
            "{title} is killed because its postStart hook fails: {}.",
            container.spec.at("lifecycle.postStart")
        );
        let fix = format!(
            "Correct the hook, or remove it:{}",
            change_container(workload, container.name(), json!({"lifecycle": {"postStart": null}}))
        );
        return Finding::new(Cause::HookFailed, summary, fix).shown_by(hook.map(|message| log.redact(message)));
    }
    if matches!(end["reason"].text(), "StartError" | "ContainerCannotRun") {
        // The runtime wrote this, and the container printed nothing.
        let message = end["message"].text();
        return cannot_start(
            workload,
            container,
            &if log.is_withheld() { message.into() } else { log.redact(message) },
        );
    }
    exited(container, &log)
}

/// For a process that ended by itself.
fn exited(container: Container, log: &Log) -> Finding {
    let (end, title, lasted) = (container.last_end(), container.title(), container.lasted());
    let code = end["exitCode"].int();
    let after = if lasted <= 1 { "at once".into() } else { format!("after {}", seconds(lasted)) };
    if code == 0 {
        let summary =
            format!("{title} finishes {after} with status 0, but it is meant to keep running, so it is restarted.");
        let fix = "Keep the process in the foreground (no daemon mode, no trailing &). If it is meant to finish, run it as a Job.";
        return Finding::new(Cause::ExitsZero, summary, fix).shown_by(log.evidence());
    }
    let said = log
        .telling_line()
        .map(String::from)
        .or_else(|| Some(log.redact(end["message"].text().trim())).filter(|text| !text.is_empty()));
    let (cause, meaning) = match code {
        _ if said.as_deref().is_some_and(|line| line.contains("exec format error")) => {
            (Cause::ImageWrongPlatform, "The program is built for another processor, or is a script with no #! line.")
        }
        126 => (Cause::CommandNotFound, "Status 126 means that a command is not executable."),
        127 => (Cause::CommandNotFound, "Status 127 means that a command or library was not found in the image."),
        137 => (Cause::Crashed, "Status 137 is SIGKILL: look for a process inside that ran out of memory."),
        139 => (Cause::Crashed, "Status 139 is a segmentation fault."),
        _ if said.is_none() && !log.is_withheld() => {
            (Cause::Crashed, "It logged nothing, so check its command and arguments.")
        }
        _ => (Cause::Crashed, "Mend what it reports."),
    };
    let summary = format!(
        "{title} exits with status {code} {after}{}",
        said.map_or_else(|| ".".into(), |line| format!(": {line}"))
    );
    let fix = format!("{meaning} The whole log:{}", container.logs_command());
    Finding::new(cause, summary, fix).at(Hop::Container).shown_by(log.evidence())
}

fn cannot_start(workload: &Value, container: Container, message: &str) -> Finding {
    let reason = message.rsplit_once("exec: ").map_or(message, |(_, reason)| reason).trim_end_matches(": unknown");
    if !message.contains("exec") {
        let summary = format!("{} cannot be started: {reason}", container.title());
        return Finding::new(Cause::ContainerConfig, summary, "Correct the setting or mount that the message names.");
    }
    let image = container.spec["image"].text();
    let fix = match container.spec["command"][0].text() {
        joined if joined.contains(' ') => {
            let change = change_container(workload, container.name(), json!({"command": ["sh", "-c", joined]}));
            format!("`command` is a list of words, not a line. Split it, or give it to a shell:{change}")
        }
        "" if container.spec["args"].is_set() => {
            "With no entrypoint in the image, the first of `args` is run: set `command`.".into()
        }
        _ if message.contains("permission denied") => {
            "Make the file executable in the image, or by its volume's defaultMode.".into()
        }
        _ => format!("Correct `command`, or use an image that has the program; {image} does not."),
    };
    Finding::new(Cause::CommandNotFound, format!("{} cannot run its command: {reason}", container.title()), fix)
        .shown_by([message])
}

fn out_of_memory(workload: &Value, container: Container) -> Finding {
    let (title, lasted) = (container.title(), container.lasted());
    let when =
        if lasted < START_SECONDS { "as it starts".into() } else { format!("under load, after {}", seconds(lasted)) };
    let peak = container
        .ending()
        .and_then(|ending| ending.peak_memory_bytes)
        .map(|bytes| format!("Its memory peaked at {}Mi.", bytes >> 20));
    let Some(limit) = container.spec.at("resources.limits.memory").quantity() else {
        let summary =
            format!("{title} is OOM-killed {when}: it has no memory limit of its own, so its pod or node ran out.");
        return Finding::new(
            Cause::OutOfMemory,
            summary,
            "Request the memory that it needs, so that the node keeps it free.",
        )
        .shown_by(peak);
    };
    let doubled: Quantity = limit + limit;
    let raise = change_container(workload, container.name(), json!({"resources": {"limits": {"memory": doubled}}}));
    let advice =
        if lasted < START_SECONDS { "It needs more just to start" } else { "If it is not a leak, it needs more" };
    let summary = format!("{title} is OOM-killed {when}, for going over its memory limit of {limit}.");
    Finding::new(Cause::OutOfMemory, summary, format!("{advice}. Try {doubled}:{raise}")).shown_by(peak)
}

/// A container that should finish and does not.
fn never_ending<'a>(case: &mut Case<'a>, workload: &'a Value, container: Container<'a>) -> Option<Finding> {
    let running_for = case.age(container.started());
    if running_for < INIT_PATIENCE || !container.is_meant_to_finish() {
        return None;
    }
    let (name, time) = (container.name(), seconds(running_for));
    if container.is_init() {
        let log = Log::of_this_run(case, container);
        let sidecar = change_container(workload, name, json!({"restartPolicy": "Always"}));
        let said = log.telling_line().map(|line| format!(" (it last said: {line})")).unwrap_or_default();
        let summary =
            format!("Init container {name} has run for {time} without finishing{said}, so nothing after it starts.");
        let fix = format!("Mend what it waits for. If it is meant to keep running, make it a sidecar:{sidecar}");
        return Some(Finding::new(Cause::InitNeverEnds, summary, fix).shown_by(log.evidence()));
    }
    let is_long_done = |other: &Container| {
        !other.is_listed_as_init
            && other.has_finished_well()
            && case.age(other.last_end()["finishedAt"].time()) >= INIT_PATIENCE
    };
    let done = Container::all(container.pod).find(is_long_done)?;
    let summary =
        format!("Container {} has finished, but {name} keeps running, so the pod never completes.", done.name());
    let fix = format!(
        "Move {name} to initContainers with `restartPolicy: Always`. It is then a sidecar, which stops by itself."
    );
    Some(Finding::new(Cause::JobHeldBySidecar, summary, fix))
}
