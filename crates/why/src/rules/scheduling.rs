//! The scheduler hop. It runs the scheduler's own filters again, to get every reason for every node.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_model::Time;
use coracle_model::json::Read;
use coracle_model::node::Node;
use coracle_model::pod::Pod;
use coracle_scheduler::{Explanation, Reason};
use serde_json::{Value, json};

use super::{claim, obstacle};
use crate::case::Case;
use crate::facts::Placement;
use crate::object::{condition, created, template, title, view};
use crate::remedy::{change_pods, kubectl_on};
use crate::words::{seconds, some_of};
use crate::{Cause, Finding, Hop};

/// A scheduler that has said nothing about a pod for this long is not there.
const SCHEDULER_PATIENCE: u64 = 10;

pub(super) type Verdicts = [(Arc<Node>, Vec<Reason>)];

pub(super) fn explain<'a>(case: &mut Case<'a>, workload: &'a Value, pod: &'a Value) -> Option<Vec<Finding>> {
    let (scheduled, age) = (condition(pod, "PodScheduled"), case.age(created(pod)));
    let gates: Vec<_> = pod.at("spec.schedulingGates").items().iter().map(|gate| gate["name"].text()).collect();
    if !gates.is_empty() {
        let lift = kubectl_on(pod, "patch", &["--type=merge", "-p", r#"{"spec":{"schedulingGates":null}}"#]);
        let summary = format!("The scheduling gate {} keeps the scheduler from looking at the pod.", some_of(gates));
        return Some(vec![Finding::new(
            Cause::SchedulingGated,
            summary,
            format!("Start what lifts the gate, or lift it yourself:{lift}"),
        )]);
    }
    // A pod whose volumes are being provisioned has been looked at, and still has no condition.
    let claims: Vec<_> = view::<Pod>(pod)?.claim_names().collect();
    if scheduled.is_null() && !claims.iter().any(|name| claim::is_being_provisioned(case, name)) {
        return (age >= SCHEDULER_PATIENCE).then(|| vec![no_scheduler(workload, pod, age)]);
    }
    if let Some(node) = pod.at("status.nominatedNodeName").as_str() {
        case.waiting(Hop::Scheduler, format!("is making room on {node}"));
        return None;
    }
    let message = scheduled["message"].text();
    let in_its_words =
        || Finding::new(Cause::Unschedulable, format!("The scheduler finds no node: {message}"), "Mend what it names.");
    // Its refusal is known even where the nodes cannot be read.
    let (Some(placement), Some(view)) = (case.placement(), view::<Pod>(pod)) else {
        return (!message.is_empty()).then(|| vec![in_its_words()]);
    };
    let explanation = placement.snapshot.borrow_mut().explain(&view);
    let mut findings = match obstacles(case, workload, placement, &view, &explanation) {
        Some(findings) => findings,
        // It fits, so it is about to be placed or waits for a volume.
        None => match claims.iter().find_map(|name| claim::explain_unbound(case, name)) {
            Some(finding) => vec![finding],
            None if age < SCHEDULER_PATIENCE => Vec::new(),
            None => Vec::from_iter((!message.is_empty()).then(in_its_words)),
        },
    };
    if let Some(root) = findings.first_mut().filter(|root| !message.is_empty() && root.cause != Cause::Unschedulable) {
        root.evidence
            .push(format!("The scheduler says: {}", message.split(" no new claims").next().unwrap_or(message)));
    }
    Some(findings)
}

fn no_scheduler(workload: &Value, pod: &Value, age: u64) -> Finding {
    let scheduler = pod.at("spec.schedulerName").text();
    let fix = match scheduler {
        coracle_scheduler::NAME => "Start the scheduler. On Coracle, do not --disable it.".into(),
        _ => format!(
            "Start it, or use the default one:{}",
            change_pods(workload, json!({"schedulerName": coracle_scheduler::NAME}))
        ),
    };
    let finding = Finding::new(
        Cause::NoScheduler,
        format!("The pod asks for the scheduler {scheduler}, and none of that name is running."),
        fix,
    );
    finding.shown_by([format!("No scheduler has looked at it in {}.", seconds(age))])
}

/// `None` if the pod fits somewhere. Empty if it will once pods that are stopping have gone.
pub(super) fn obstacles<'a>(
    case: &mut Case<'a>,
    workload: &'a Value,
    placement: &Placement,
    pod: &Pod,
    explanation: &Explanation,
) -> Option<Vec<Finding>> {
    if let Some(blocker) = explanation.blockers.first() {
        return Some(Vec::from_iter(claim::explain_blocker(case, blocker)));
    }
    let nodes = &explanation.nodes;
    let Some((node, reasons)) = closest(nodes) else {
        let fix = "Add a node. On Coracle, start without --no-local-node, or with --simulated-nodes.";
        return Some(vec![Finding::new(Cause::NoNodes, "The cluster has no nodes.", fix)]);
    };
    if reasons.is_empty() {
        return None;
    }
    if fits_when_stopped_pods_go(placement, pod, case.now()) {
        case.waiting(Hop::Scheduler, "waits for pods that are stopping");
        return Some(Vec::new());
    }
    let scene = obstacle::Scene { workload, placement, pod, nodes, node };
    let mut findings: Vec<_> = reasons.iter().map(|reason| scene.finding(case, reason)).collect();
    findings[0].evidence.splice(..0, per_node(nodes));
    Some(findings)
}

/// The node with the least in the way. One that the pod does not ask for is further than one that is merely full.
fn closest(nodes: &Verdicts) -> Option<&(Arc<Node>, Vec<Reason>)> {
    let weight = |reason: &Reason| match reason {
        Reason::NotNamed | Reason::NodeName => 100,
        Reason::NodeSelector { .. } | Reason::NodeAffinity => 10,
        Reason::Taint(taint) if !taint.key.starts_with("node.kubernetes.io/") => 5,
        _ => 1,
    };
    let missing = |reason: &Reason| {
        if let Reason::Insufficient { asked, free, .. } = reason { asked.saturating_sub(*free) } else { 0 }
    };
    nodes.iter().min_by_key(|(_, reasons)| {
        (reasons.iter().map(weight).sum::<u32>(), reasons.iter().map(missing).find(|amount| *amount > 0))
    })
}

fn fits_when_stopped_pods_go(placement: &Placement, pod: &Pod, now: Time) -> bool {
    let is_stopping = |other: &Pod| other.metadata.deletion_timestamp.is_some_and(|deadline| deadline >= now);
    let stopping: Vec<_> = placement.pods.iter().filter(|other| is_stopping(other)).collect();
    !stopping.is_empty()
        && placement
            .without(&stopping, |snapshot| snapshot.explain(pod).nodes.iter().any(|(_, reasons)| reasons.is_empty()))
}

/// A line for each set of nodes that have the same reasons.
fn per_node(nodes: &Verdicts) -> Vec<String> {
    let mut alike: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (node, reasons) in nodes.iter().filter(|(_, reasons)| !reasons.contains(&Reason::NotNamed)) {
        let reasons: Vec<_> = reasons.iter().map(obstacle::briefly).collect();
        alike.entry(reasons.join("; ")).or_default().push(&node.metadata.name);
    }
    alike.into_iter().map(|(reasons, names)| format!("{}: {reasons}", some_of(names))).collect()
}

/// For a DaemonSet that wants no pod anywhere.
pub(super) fn explain_unwanted<'a>(case: &mut Case<'a>, set: &'a Value) -> Option<()> {
    let (placement, pod) = (case.placement()?, view::<Pod>(template(set))?);
    let mut explanation = placement.snapshot.borrow_mut().explain(&pod);
    explanation.blockers.clear();
    // Only these decide where a DaemonSet wants a pod.
    let decides = |reason: &Reason| {
        matches!(reason, Reason::NodeSelector { .. } | Reason::NodeAffinity | Reason::NodeName | Reason::Taint(_))
    };
    explanation.nodes.iter_mut().for_each(|(_, reasons)| reasons.retain(decides));
    let Some(root) = obstacles(case, set, placement, &pod, &explanation).into_iter().flatten().next() else {
        case.waiting(Hop::Controller, "has not yet seen the nodes");
        return None;
    };
    let summary = format!("{} is wanted on no node. {}", title(set), root.summary);
    case.find(Finding { cause: Cause::WantedOnNoNode, summary, ..root });
    Some(())
}
