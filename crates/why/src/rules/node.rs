//! Nodes that are not ready, or are short of something.

use coracle_model::json::Read;
use coracle_model::resource::NODES;
use serde_json::Value;

use super::plug_ins;
use crate::case::Case;
use crate::object::{condition, created, holds, name};
use crate::remedy::kubectl;
use crate::words::seconds;
use crate::{Cause, Finding, Hop};

const PRESSURES: [(&str, &str); 3] =
    [("MemoryPressure", "memory"), ("DiskPressure", "disk"), ("PIDPressure", "process ids")];
/// A pod that its node has said nothing about for this long has no agent behind it.
const AGENT_PATIENCE: u64 = 30;

fn not_ready(case: &Case, node: &Value) -> Option<Finding> {
    let (name, ready) = (name(node), condition(node, "Ready"));
    let since = seconds(case.age(ready["lastTransitionTime"].time().or(created(node))));
    let (state, advice) = match ready["status"].text() {
        "True" => return None,
        "False" if let Some(finding) = plug_ins::runtime_down(node) => return Some(finding),
        "False" => (format!("is not ready ({})", ready["message"].text()), "Mend what it reports"),
        _ => ("has stopped reporting".into(), "Start the machine and its agent"),
    };
    let fix = format!("{advice}. If it is gone for good, free its pods:{}", kubectl("", &["delete", "node", name]));
    Some(
        Finding::new(Cause::NodeNotReady, format!("Node {name} {state}."), fix)
            .shown_by([format!("It has been so for {since}.")]),
    )
}

/// Finds that the pod's node is what holds it up.
pub(super) fn is_down_under(case: &mut Case, pod: &Value) -> bool {
    let node_name = pod.at("spec.nodeName").text();
    let is_unreported = pod.at("status.startTime").is_null() && case.age(created(pod)) >= AGENT_PATIENCE;
    let finding = match case.get_if_allowed(NODES, node_name) {
        None => None,
        Some(None) => Some(Finding::new(
            Cause::NodeNotReady,
            format!("The pod is bound to node {node_name}, which does not exist."),
            "Correct or remove nodeName, so that the scheduler picks a node.",
        )),
        Some(Some(node)) => not_ready(case, node).or_else(|| {
            let summary = format!("Node {node_name} looks ready, but has not picked the pod up.");
            is_unreported.then(|| {
                Finding::new(Cause::NodeNotReady, summary, "Start its agent. A Node object made by a client has none.")
            })
        }),
    };
    let Some(finding) = finding else { return false };
    case.find(finding.for_pod(name(pod)));
    true
}

pub(super) fn judge_alone(case: &mut Case, node: &Value) {
    let name = name(node);
    case.find_all(not_ready(case, node));
    for (kind, resource) in PRESSURES.into_iter().filter(|(kind, _)| holds(node, kind)) {
        let summary = format!("Node {name} is low on {resource} ({kind}), so it evicts pods and takes no new ones.");
        let finding = Finding::new(Cause::NodePressure, summary, format!("Free {resource} on it, or move pods away."));
        case.find(finding.shown_by([condition(node, kind)["message"].text()]));
    }
    if node.at("spec.unschedulable").flag() {
        let fix = format!("Uncordon it:{}", kubectl("", &["uncordon", name]));
        case.find(Finding::new(Cause::NodeCordoned, format!("Node {name} is cordoned, so it takes no new pods."), fix));
    }
    case.done(Hop::Node, "ready", condition(node, "Ready")["lastTransitionTime"].time());
}
