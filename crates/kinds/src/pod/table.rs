//! A pod's row in `kubectl get`.

use coracle_model::human_duration;

use crate::prelude::*;

pub(super) const CELLS: &[Cell] = &[
    NAME,
    Cell::new("Ready", With(ready)).reading(STATE),
    Cell::new("Status", With(status)).reading(STATE),
    Cell::new("Restarts", Timed(restarts)).reading(STATE),
    AGE,
    Cell::new("IP", TextOr("status.podIP", NONE)).wide(),
    Cell::new("Node", TextOr("spec.nodeName", NONE)).wide(),
    Cell::new("Nominated Node", TextOr("status.nominatedNodeName", NONE)).wide(),
    Cell::new("Readiness Gates", With(readiness_gates)).reading(STATE).wide(),
];

/// All that the functions below read.
const STATE: &[&str] = &[
    "metadata.deletionTimestamp",
    "spec.containers.restartPolicy",
    "spec.initContainers.name",
    "spec.initContainers.restartPolicy",
    "spec.readinessGates",
    "status.conditions.reason",
    "status.conditions.status",
    "status.conditions.type",
    "status.containerStatuses.lastState",
    "status.containerStatuses.ready",
    "status.containerStatuses.restartCount",
    "status.containerStatuses.state",
    "status.initContainerStatuses",
    "status.phase",
    "status.reason",
];

fn is_sidecar(pod: &Value, status: &Value) -> bool {
    pod.at("spec.initContainers").find("name", status["name"].text())["restartPolicy"] == "Always"
}

/// The statuses of the init containers that are done or running as sidecars, and the one that the pod waits for.
fn initialization(pod: &Value) -> (&[Value], Option<&Value>) {
    let statuses = pod.at("status.initContainerStatuses").items();
    let is_past = |status: &Value| {
        status.at("state.terminated.exitCode") == 0 || (status["started"].flag() && is_sidecar(pod, status))
    };
    let (past, rest) = statuses.split_at(statuses.iter().take_while(|status| is_past(status)).count());
    (past, rest.first())
}

/// The statuses of the main containers, once they count.
fn main_statuses(pod: &Value) -> Option<&[Value]> {
    (initialization(pod).1.is_none() || holds(pod, "Initialized")).then(|| pod.at("status.containerStatuses").items())
}

fn is_serving(status: &Value) -> bool {
    status["ready"].flag() && status.at("state.running").is_set()
}

fn ready(pod: &Value) -> String {
    let sidecars = pod.at("spec.initContainers").items().iter().filter(|each| each["restartPolicy"] == "Always");
    let ready_sidecars =
        initialization(pod).0.iter().filter(|status| status["ready"].flag() && status.at("state.terminated").is_null());
    let ready_main = main_statuses(pod).unwrap_or_default().iter().filter(|status| is_serving(status));
    format!(
        "{}/{}",
        ready_sidecars.count() + ready_main.count(),
        sidecars.count() + pod.at("spec.containers").items().len()
    )
}

/// Why a container waits or has ended.
fn trouble(status: &Value) -> Option<String> {
    let ended = status.at("state.terminated");
    let reason = status.at("state.waiting.reason").as_str().or(ended["reason"].as_str()).map(String::from);
    reason.or_else(|| match ended["signal"].int() {
        _ if ended.is_null() => None,
        0 => Some(format!("ExitCode:{}", ended["exitCode"].int())),
        signal => Some(format!("Signal:{signal}")),
    })
}

fn status(pod: &Value) -> String {
    let (phase, reason) = (pod.at("status.phase").text(), pod.at("status.reason").as_str());
    if pod.at("metadata.deletionTimestamp").is_set() {
        match (reason, phase) {
            (Some("NodeLost"), _) => return "Unknown".into(),
            (_, "Succeeded" | "Failed") => {}
            _ => return "Terminating".into(),
        }
    }
    let gated = pod.at("status.conditions").find("type", "PodScheduled")["reason"] == "SchedulingGated";
    let mut shown = if gated { "SchedulingGated" } else { reason.unwrap_or(phase) }.to_owned();
    if let (past, Some(awaited)) = initialization(pod) {
        let progress = || format!("{}/{}", past.len(), pod.at("spec.initContainers").items().len());
        shown =
            format!("Init:{}", trouble(awaited).filter(|reason| reason != "PodInitializing").unwrap_or_else(progress));
    }
    let statuses = main_statuses(pod).unwrap_or_default();
    shown = statuses.iter().find_map(trouble).unwrap_or(shown);
    match shown == "Completed" && statuses.iter().any(is_serving) {
        true if holds(pod, "Ready") => "Running".into(),
        true => "NotReady".into(),
        false => shown,
    }
}

fn restarts(pod: &Value, now: Time) -> String {
    let (past, awaited) = initialization(pod);
    let begun = past.iter().chain(awaited);
    let counted: Vec<_> = match main_statuses(pod) {
        Some(main) => begun.filter(|status| is_sidecar(pod, status)).chain(main).collect(),
        None => begun.collect(),
    };
    let count: i64 = counted.iter().map(|status| status["restartCount"].int()).sum();
    match counted.iter().filter_map(|status| status.at("lastState.terminated.finishedAt").time()).max() {
        Some(last) if count != 0 => format!("{count} ({} ago)", human_duration(now - last)),
        _ => count.to_string(),
    }
}

fn readiness_gates(pod: &Value) -> String {
    match pod.at("spec.readinessGates").items() {
        [] => NONE.into(),
        gates => {
            format!("{}/{}", gates.iter().filter(|gate| holds(pod, gate["conditionType"].text())).count(), gates.len())
        }
    }
}
