//! Walks pods from the scheduler to readiness. Pods that look alike are judged once.

use std::collections::BTreeMap;

use coracle_model::Time;
use coracle_model::json::Read;
use serde_json::{Value, json};

use super::{deletion, ending, eviction, image, node, probe, progress, references, scheduling};
use crate::case::Case;
use crate::container::Container;
use crate::object::{condition, holds, is_finished, name};
use crate::remedy::change_pods;
use crate::words::{seconds, some_of};
use crate::{Cause, Finding};

/// How many different-looking groups of pods are examined.
const MOST_GROUPS: usize = 8;
/// How long something may take to set a readiness gate.
const GATE_PATIENCE: u64 = 15;

/// `workload` is what a fix must change.
pub(super) fn judge_all<'a>(case: &mut Case<'a>, workload: &'a Value, pods: &[&'a Value]) {
    let outlined = pods.iter().map(|pod| (*pod, case.facts.outlines.of(pod)));
    let (leaving, present): (Vec<_>, Vec<_>) = outlined.partition(|(_, outline)| outline.is_deleting);
    deletion::note_slow_stops(case, &Vec::from_iter(leaving.iter().map(|(pod, _)| *pod)));
    let is_replaced = present.iter().any(|(_, outline)| !outline.is_finished);
    let mut groups: BTreeMap<&str, Vec<(&'a Value, Option<Time>)>> = BTreeMap::new();
    for (pod, outline) in &present {
        case.report.restarts += outline.restarts;
        groups.entry(outline.looks.as_str()).or_default().push((*pod, outline.created));
    }
    for group in groups.values().take(MOST_GROUPS) {
        // The oldest has had the most time to show its fault, but of finished pods the newest tells the most.
        let telling = match is_finished(group[0].0) {
            true => group.iter().max_by_key(|(_, created)| *created),
            false => group.iter().min_by_key(|(_, created)| *created),
        };
        let Some(&(pod, _)) = telling else { continue };
        for mut finding in judge(case, workload, pod, is_replaced) {
            finding.pods = group.iter().map(|(pod, _)| name(pod).into()).collect();
            case.find(finding);
        }
    }
    let counted = present.iter().map(|(_, outline)| &**outline).filter(|pod| !is_replaced || !pod.is_finished);
    progress::mark_hops(case, &Vec::from_iter(counted));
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
