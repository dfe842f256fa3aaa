//! Pods that their node ended or turned away.

use coracle_model::json::Read;
use coracle_model::resources::PodResources;
use serde_json::{Value, json};

use super::plug_ins;
use crate::case::Case;
use crate::container::Container;
use crate::object::{condition, created, name};
use crate::remedy::{change_container, change_pods};
use crate::words::{between, seconds};
use crate::{Cause, Finding, Hop};

/// Once a replacement has outlived a failed pod by this much, that failure is history.
const SETTLED: u64 = 120;

/// `is_replaced` says that its workload has live pods.
pub(super) fn explain(case: &mut Case, workload: &Value, pod: &Value, is_replaced: bool) -> Option<Finding> {
    let (reason, message) = (pod.at("status.reason").text(), pod.at("status.message").text().trim());
    let ended = condition(pod, "Ready")["lastTransitionTime"].time().or(created(pod));
    // What the pod's own spec brought on will happen to its replacement too.
    let will_recur = !reason.is_empty() && !message.contains("was low on") && !message.contains("shutdown");
    if is_replaced && !(will_recur && case.age(ended) < SETTLED) {
        case.note(format!("Pod {} failed {} ago and was replaced. {message}", name(pod), seconds(case.age(ended))));
        return None;
    }
    let finding = match reason {
        "Evicted" => evicted(workload, pod, message),
        "UnexpectedAdmissionError" if message.contains("Allocate failed") => plug_ins::allocation_failed(pod, message),
        "DeadlineExceeded" => {
            let summary = format!(
                "The pod ran past its activeDeadlineSeconds of {}, and was stopped.",
                pod.at("spec.activeDeadlineSeconds")
            );
            Finding::new(Cause::DeadlineExceeded, summary, "Raise the deadline, and create the pod again.")
                .at(Hop::Container)
        }
        _ => {
            let summary = format!("Node {} turned the pod away ({reason}): {message}", pod.at("spec.nodeName").text());
            Finding::new(
                Cause::NodeRefused,
                summary,
                "Mend what it names. A pod with nodeName skips the scheduler, which would check first.",
            )
        }
    };
    Some(finding.shown_by([message]))
}

fn evicted(workload: &Value, pod: &Value, message: &str) -> Finding {
    if let Some(name) = between(message, "EmptyDir volume \"", "\"") {
        let limit = pod.at("spec.volumes").find("name", name).at("emptyDir.sizeLimit").quantity().unwrap_or_default();
        let raise =
            change_pods(workload, json!({"volumes": [{"name": name, "emptyDir": {"sizeLimit": limit + limit}}]}));
        let summary = format!(
            "The pod was evicted for writing more than the sizeLimit of {limit} to its emptyDir volume {name}."
        );
        return Finding::new(Cause::Evicted, summary, format!("Write less, or raise the limit:{raise}"));
    }
    let limit_of = |container: Container| container.spec.at("resources.limits")["ephemeral-storage"].quantity();
    let limited = Container::all(pod).find_map(|container| Some((container, limit_of(container)?)));
    if let Some((container, limit)) = limited.filter(|_| message.contains("ephemeral") && message.contains("limit")) {
        let raise = change_container(
            workload,
            container.name(),
            json!({"resources": {"limits": {"ephemeral-storage": limit + limit}}}),
        );
        let summary = format!("The pod was evicted for writing more than its ephemeral-storage limit of {limit}.");
        return Finding::new(Cause::Evicted, summary, format!("Write less, use a volume, or raise the limit:{raise}"));
    }
    let node = pod.at("spec.nodeName").text();
    let Some(resource) = between(message, "low on resource: ", ".") else {
        return Finding::new(
            Cause::Evicted,
            format!("Node {node} evicted the pod: {message}"),
            format!("Ask about the node: `coracle why node/{node}`."),
        );
    };
    let resources = PodResources::from_spec(&pod["spec"]);
    let why_this_pod = match resources.requests().get(resource) {
        None => format!("it requests no {resource}"),
        Some(request) if message.contains("larger consumption") => {
            format!("it used more than the {request} that it requests")
        }
        Some(_) => format!("it has the lowest priority ({})", pod.at("spec.priority").int()),
    };
    let summary = format!("Node {node} ran low on {resource} and evicted this pod first, because {why_this_pod}.");
    let fix = format!(
        "Request as much {resource} as it uses, or free some on the node. Its QoS class is {:?}.",
        resources.qos()
    );
    Finding::new(Cause::Evicted, summary, fix).healing(workload["kind"] != "Pod")
}
