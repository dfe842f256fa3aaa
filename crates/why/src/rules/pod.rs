//! Walks pods from the scheduler to readiness. Pods that look alike are judged once.

use std::collections::BTreeMap;

use coracle_model::json::Read;
use serde_json::{Value, json};

use super::{deletion, ending, eviction, image, node, probe, progress, references, scheduling};
use crate::case::Case;
use crate::container::Container;
use crate::object::{condition, created, holds, is_deleting, is_finished, name};
use crate::remedy::{change_pods, seconds, some_of};
use crate::{Cause, Finding};

/// How many different-looking groups of pods are examined.
const MOST_GROUPS: usize = 8;
/// How long something may take to set a readiness gate.
const GATE_PATIENCE: u64 = 15;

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
    deletion::note_slow_stops(case, pods);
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
    progress::mark_hops(case, &counted);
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
        let finding = ending::unusable_limit(workload, container).or_else(|| match container.waiting_reason() {
            "" | "CrashLoopBackOff" | "RunContainerError" => ending::judge(case, workload, container),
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
