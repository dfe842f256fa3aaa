//! Walks pods from the scheduler to readiness. Pods that look alike are judged once.

use std::collections::BTreeMap;

use coracle_model::json::Read;
use serde_json::{Value, json};

use super::container::{self, Container};
use super::{eviction, image, node, probe, references, scheduling};
use crate::case::{Case, condition, created, holds, is_deleting, name};
use crate::remedy::{change_pods, count, seconds, some_of};
use crate::{Cause, Finding, Hop, HopState};

/// How many different-looking groups of pods are examined.
const MOST_GROUPS: usize = 8;
/// How long something may take to set a readiness gate.
const GATE_PATIENCE: u64 = 15;
/// How long a pod that ignores SIGTERM is given the benefit of the doubt.
const STOP_PATIENCE: i64 = 10;

pub(super) fn is_finished(pod: &Value) -> bool {
    matches!(pod.at("status.phase").text(), "Succeeded" | "Failed")
}

fn looks<'v>(pod: &'v Value) -> String {
    let state = |container: Container<'v>| {
        (container.state_name(), container.waiting_reason(), container.is_ready(), container.restarts().min(2))
    };
    let states: Vec<_> = Container::all(pod).map(state).collect();
    let is_placed = !pod.at("spec.nodeName").is_blank();
    let revision =
        ["pod-template-hash", "controller-revision-hash"].map(|label| pod.at("metadata.labels")[label].text());
    format!(
        "{:?}",
        (
            holds(pod, "Ready"),
            pod.at("status.phase").text(),
            pod.at("status.reason").text(),
            is_placed,
            revision,
            states
        )
    )
}

/// `workload` is what a fix must change.
pub(super) fn judge_all<'a>(case: &mut Case<'a>, workload: &'a Value, pods: &[&'a Value]) {
    note_slow_stops(case, pods);
    let present: Vec<_> = pods.iter().copied().filter(|pod| !is_deleting(pod)).collect();
    let is_replaced = present.iter().any(|pod| !is_finished(pod));
    let mut groups: BTreeMap<String, Vec<&Value>> = BTreeMap::new();
    for pod in &present {
        case.report.restarts += Container::all(pod).map(|container| container.restarts()).sum::<i64>();
        groups.entry(looks(pod)).or_default().push(pod);
    }
    for group in groups.values().take(MOST_GROUPS) {
        // The oldest has had the most time to show its fault, but of finished pods the newest tells the most.
        let by_age = group.iter().copied();
        let pod = if is_finished(group[0]) {
            by_age.max_by_key(|pod| created(pod))
        } else {
            by_age.min_by_key(|pod| created(pod))
        };
        for mut finding in pod.map(|pod| judge(case, workload, pod, is_replaced)).unwrap_or_default() {
            finding.pods = group.iter().map(|pod| name(pod).into()).collect();
            case.find(finding);
        }
    }
    let counted: Vec<_> = present.into_iter().filter(|pod| !is_replaced || !is_finished(pod)).collect();
    mark_hops(case, &counted);
}

fn judge<'a>(case: &mut Case<'a>, workload: &'a Value, pod: &'a Value, is_replaced: bool) -> Vec<Finding> {
    if pod.at("status.phase") == "Succeeded" {
        return Vec::new();
    }
    if pod.at("status.phase") == "Failed" && (pod.at("status.reason").is_set() || is_replaced) {
        return Vec::from_iter(eviction::explain(case, workload, pod, is_replaced));
    }
    if pod.at("spec.nodeName").is_blank() {
        return scheduling::explain(case, workload, pod).unwrap_or_default();
    }
    if !holds(pod, "Ready") && !is_finished(pod) && node::is_down_under(case, pod) {
        return Vec::new();
    }
    if holds(pod, "Ready") {
        references::note_unused_pull_secrets(case, pod);
    }
    let mut findings = Vec::new();
    for container in Container::all(pod) {
        let finding = container::unusable_limit(workload, container).or_else(|| match container.waiting_reason() {
            "" | "CrashLoopBackOff" | "RunContainerError" => container::judge(case, workload, container),
            "PodInitializing" | "ContainerCreating" => None,
            reason if reason.contains("Image") || reason.contains("Registry") => {
                image::explain(case, workload, container)
            }
            _ => references::explain_refusal(case, workload, container),
        });
        findings.extend(finding.map(|finding| finding.about(container.name())));
    }
    let has_begun = Container::all(pod).any(|container| container.has_run());
    if findings.is_empty() && !has_begun {
        findings.extend(references::explain_delay(case, workload, pod));
    }
    if findings.is_empty() && has_begun && !holds(pod, "Ready") {
        findings.extend(Container::all(pod).filter_map(|container| probe::explain_unready(case, workload, container)));
        findings.extend(unset_gate(case, workload, pod));
    }
    findings
}

fn unset_gate(case: &Case, workload: &Value, pod: &Value) -> Option<Finding> {
    let gates = pod.at("spec.readinessGates").items().iter().map(|gate| gate["conditionType"].text());
    let (met, unmet): (Vec<_>, Vec<_>) = gates.partition(|gate| holds(pod, gate));
    let waited = case.age(condition(pod, "ContainersReady")["lastTransitionTime"].time());
    if unmet.is_empty() || !holds(pod, "ContainersReady") || waited < GATE_PATIENCE {
        return None;
    }
    let evidence = unmet.iter().map(|gate| match condition(pod, gate) {
        Value::Null => format!("Nothing has set {gate} in {}.", seconds(waited)),
        set => format!("{gate} is {}: {}", set["status"].text(), set["message"].text()),
    });
    let kept: Vec<_> = met.iter().map(|gate| json!({"conditionType": gate})).collect();
    let summary =
        format!("The containers are ready, but the readiness gate {} is not met.", some_of(unmet.iter().copied()));
    let fix = format!(
        "Start the controller that sets it, or remove the gate:{}",
        change_pods(workload, json!({"readinessGates": kept}))
    );
    Some(Finding::new(Cause::ReadinessGate, summary, fix).shown_by(evidence))
}

/// A pod that is still running well after its SIGTERM slows every rollout, and holds up one that waits for it.
pub(super) fn note_slow_stops(case: &mut Case, pods: &[&Value]) {
    let now = case.facts.now.unix();
    let stopping_for = |pod: &Value| {
        let grace = pod.at("metadata.deletionGracePeriodSeconds").int();
        Some(now - pod.at("metadata.deletionTimestamp").time()?.unix() + grace)
            .filter(|waited| (STOP_PATIENCE..=grace).contains(waited))
    };
    let lingering = pods.iter().find_map(|pod| {
        let is_deaf =
            |container: &Container| container.is_running() && container.spec.at("lifecycle.preStop").is_null();
        Some((*pod, stopping_for(pod)?, Container::all(pod).find(is_deaf)?))
    });
    let Some((pod, waited, container)) = lingering else { return };
    let grace = pod.at("metadata.deletionGracePeriodSeconds").int();
    let summary = format!(
        "Container {} is still running {waited}s after SIGTERM, so each stop takes up to {grace}s.",
        container.name()
    );
    let fix = "Handle SIGTERM in the process. A shell passes it on only to a command started with `exec`.";
    if case.report.hops.iter().any(|step| step.hop == Hop::Controller && step.state == HopState::Waiting) {
        let finding = Finding::new(Cause::SigtermIgnored, summary, fix).about(container.name());
        case.find(Finding { pods: vec![name(pod).into()], ..finding });
    } else {
        case.note(format!("{summary} {fix}"));
    }
}

/// A hop is done when every pod has passed it, and waiting when some pod is at it.
fn mark_hops(case: &mut Case, pods: &[&Value]) {
    type Passed = fn(&Value) -> Option<&Value>;
    fn since<'v>(pod: &'v Value, kind: &str) -> Option<&'v Value> {
        holds(pod, kind).then(|| &condition(pod, kind)["lastTransitionTime"])
    }
    let hops: [(Hop, &str, Passed); 4] = [
        (Hop::Scheduler, "placed", |pod| {
            (!pod.at("spec.nodeName").is_blank()).then(|| &condition(pod, "PodScheduled")["lastTransitionTime"])
        }),
        (Hop::Node, "set up", |pod| {
            let is_held = |container: Container| {
                !container.has_run() && !matches!(container.waiting_reason(), "PodInitializing" | "RunContainerError")
            };
            let has_begun =
                Container::all(pod).any(|container| container.has_run()) && !Container::all(pod).any(is_held);
            has_begun.then(|| since(pod, "PodReadyToStartContainers").unwrap_or(&Value::Null))
        }),
        (Hop::Container, "running", |pod| {
            let all_up = Container::all(pod).all(|container| container.is_running() || container.has_finished_well());
            all_up.then(|| {
                Container::all(pod)
                    .map(|container| container.status.at("state.running.startedAt"))
                    .max_by_key(|at| at.time())
            })?
        }),
        (Hop::Readiness, "ready", |pod| {
            since(pod, "Ready").or((pod.at("status.phase") == "Succeeded").then_some(&Value::Null))
        }),
    ];
    let mut arrived = pods.to_vec();
    for (hop, word, passed) in hops {
        let came = arrived.len();
        arrived.retain(|pod| passed(pod).is_some());
        let is_past_a_stop = case.report.hops.iter().any(|step| step.hop < hop && step.state == HopState::Stopped);
        let state = match () {
            () if !pods.is_empty() && arrived.len() == pods.len() => HopState::Done,
            () if arrived.len() < came && !is_past_a_stop => HopState::Waiting,
            () => HopState::NotReached,
        };
        let detail =
            if came == 0 { String::new() } else { format!("{} of {} {word}", arrived.len(), count(pods.len(), "pod")) };
        let at = arrived.iter().filter_map(|pod| passed(pod)?.time()).max().filter(|_| state == HopState::Done);
        case.mark(hop, state, detail, at);
    }
}
