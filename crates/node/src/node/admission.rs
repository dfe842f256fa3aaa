//! Whether a node has a place for a pod that is bound to it.

use coracle_model::Str;
use coracle_model::node::{Effect, Taint};
use coracle_model::resources::{PODS, Resources};
use foldhash::HashMap;

use super::{Node, PodView, Tenant};
use crate::life::Refusal;
use crate::pressure::Shortage;
use crate::spec::CRITICAL_PRIORITY;

pub fn admit(node: &Node, pod: &PodView, tenants: &HashMap<Str, Tenant>) -> Result<(), Refusal> {
    let is_static = pod.is_mirror();
    if !is_static
        && pod.spec.priority < CRITICAL_PRIORITY
        && let Some(shortage) = node.shortages().into_iter().find(|shortage| turns_away(*shortage, pod))
    {
        return Err(Refusal::new("Evicted", format!("The node had condition: [{}]. ", shortage.condition())));
    }

    let shares: Vec<_> = tenants.values().filter_map(|tenant| tenant.share.as_ref()).collect();
    let allocatable = node.allocatable();
    let places = Lack { resource: PODS, asked: 1, used: shares.len() as i64, capacity: allocatable.get(PODS) };
    if let Some(lack) = Some(places).filter(Lack::is_real).or_else(|| lack_of(&pod.requests, &shares, &allocatable)) {
        return Err(lack.refusal(&format!("OutOf{}", lack.resource)));
    }

    let failed = |reason: &str, what: &str| Err(Refusal::new(reason, format!("Predicate {reason} failed: {what}")));
    for wanted in pod.spec.host_ports() {
        let mut residents = tenants.values().filter(|tenant| tenant.share.is_some());
        if residents.any(|tenant| tenant.handle.view().spec.host_ports().any(|held| wanted.collides_with(held))) {
            return failed("NodePorts", "node(s) didn't have free ports for the requested pod ports");
        }
    }
    let Some(view) = node.view() else { return Ok(()) };
    if !pod.spec.selects(&view.metadata) {
        return failed("NodeAffinity", "node(s) didn't match Pod's node affinity/selector");
    }
    if !is_static && pod.spec.untolerated(&view).any(|taint| taint.effect == Effect::NoExecute) {
        return failed("TaintToleration", "node(s) had taints that the pod didn't tolerate");
    }
    Ok(())
}

/// Short of memory, a node still takes pods that say what they need.
fn turns_away(shortage: Shortage, pod: &PodView) -> bool {
    let tolerates = pod.spec.tolerates(&Taint::new("node.kubernetes.io/memory-pressure", Effect::NoSchedule));
    shortage != Shortage::Memory || (pod.requests.cpu == 0 && pod.requests.memory == 0 && !tolerates)
}

pub fn fits_resized(wanted: &Resources, others: &[&Resources], allocatable: &Resources) -> Result<(), Refusal> {
    if let Some(Lack { resource, asked, capacity, .. }) = lack_of(wanted, &[], allocatable) {
        let message = format!("Node didn't have enough capacity: {resource}, requested: {asked}, capacity: {capacity}");
        return Err(Refusal::new("Infeasible", message));
    }
    lack_of(wanted, others, allocatable).map_or(Ok(()), |lack| Err(lack.refusal("Deferred")))
}

struct Lack<'a> {
    resource: &'a str,
    asked: i64,
    used: i64,
    capacity: i64,
}

impl Lack<'_> {
    fn is_real(&self) -> bool {
        self.asked.saturating_add(self.used) > self.capacity
    }

    fn refusal(&self, reason: &str) -> Refusal {
        let Self { resource, asked, used, capacity } = self;
        let amounts = format!("requested: {asked}, used: {used}, capacity: {capacity}");
        Refusal::new(reason, format!("Node didn't have enough resource: {resource}, {amounts}"))
    }
}

fn lack_of<'a>(wanted: &'a Resources, others: &[&Resources], allocatable: &Resources) -> Option<Lack<'a>> {
    let lack = |(resource, asked)| {
        let used = others.iter().fold(0, |used: i64, share| used.saturating_add(share.get(resource)));
        Lack { resource, asked, used, capacity: allocatable.get(resource) }
    };
    wanted.iter().map(lack).find(Lack::is_real)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_resize_is_deferred_while_others_hold_the_room() {
        let cpu = |amount: &str| from_value::<Resources>(json!({"cpu": amount})).unwrap();
        let reason = |asked| fits_resized(&cpu(asked), &[&cpu("1")], &cpu("2")).err().map(|why| why.reason);
        assert_eq!([reason("1"), reason("2"), reason("3")], [None, Some("Deferred".into()), Some("Infeasible".into())]);
    }
}
