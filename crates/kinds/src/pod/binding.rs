//! Assigning a pod to a node.

use coracle_model::Status;

use crate::Findings;
use crate::prelude::*;

pub(super) fn validate(binding: Field) {
    let kind = binding.at("target.kind");
    if kind.is_set() && kind.text() != "Node" {
        kind.unsupported(&["Node", "<empty>"]);
    }
    binding.at("target.name").required();
}

/// Carries out a Binding on its pod: `nodeName`, annotations and the PodScheduled condition. Refuses an invalid
/// Binding, and a pod that is bound, gated or being deleted. The pod needs no further preparing or validation.
pub fn bind(pod: &mut Value, binding: &Value, now: Time) -> Result<(), Status> {
    let name = pod.at("metadata.name").text();
    let mut findings = Findings::default();
    Field::check(binding, &mut findings, |binding| {
        validate(binding);
        binding.at("metadata").labels_and_annotations();
    });
    if !findings.errors.is_empty() {
        return Err(Status::invalid("", "Binding", name, &findings.errors));
    }
    if let Some(obstacle) = obstacle(pod, binding) {
        let mut endpoint = resource::PODS.clone();
        endpoint.plural = "pods/binding".into();
        return Err(Status::conflict(&endpoint, name, obstacle));
    }
    pod.put("spec.nodeName", binding.at("target.name").clone());
    for (key, value) in binding.at("metadata.annotations").entries() {
        pod.place("metadata.annotations").map_mut().insert(key.into(), value.clone());
    }
    let scheduled = json!({"type": "PodScheduled", "status": "True", "lastProbeTime": null, "lastTransitionTime": now});
    match pod.items_mut("status.conditions").iter_mut().find(|condition| condition["type"] == "PodScheduled") {
        Some(condition) => *condition = scheduled,
        None => pod.append("status.conditions", scheduled),
    }
    Ok(())
}

fn obstacle(pod: &Value, binding: &Value) -> Option<String> {
    let (name, uid, wanted) = (pod.at("metadata.name").text(), pod.at("metadata.uid"), binding.at("metadata.uid"));
    if wanted.is_set() && wanted != uid {
        Some(format!("Precondition failed: UID in precondition: {}, UID in object meta: {}", wanted.text(), uid.text()))
    } else if pod.at("metadata.deletionTimestamp").is_set() {
        Some(format!("pod {name} is being deleted, cannot be assigned to a host"))
    } else if pod.at("spec.nodeName").is_set() {
        Some(format!("pod {name} is already assigned to node {}", pod.at("spec.nodeName")))
    } else {
        pod.at("spec.schedulingGates").is_set().then(|| format!("pod {name} has non-empty .spec.schedulingGates"))
    }
}
