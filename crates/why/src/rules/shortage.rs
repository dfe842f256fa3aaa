//! The arithmetic of a pod that asks for more than is free.

use std::collections::{BTreeMap, BTreeSet};

use coracle_model::json::{Edit, Read};
use coracle_model::nearest;
use coracle_model::pod::Pod;
use coracle_model::resources::Resources;
use coracle_scheduler::Reason;
use serde_json::json;

use super::obstacle::Scene;
use crate::remedy::change_container;
use crate::words::{count, some_of};
use crate::{Cause, Finding};

/// Memory is rounded down to mebibytes, since a node's is an odd number of kibibytes.
pub fn amount(resource: &str, amount: i64) -> String {
    if resource == "cpu" && amount % 1000 == 0 {
        return (amount.max(0) / 1000).to_string();
    }
    let is_bytes = matches!(resource, "memory" | "ephemeral-storage") && amount >= 1 << 20;
    Resources::quantity(resource, if is_bytes { amount >> 20 << 20 } else { amount.max(0) }).to_string()
}

impl Scene<'_> {
    pub fn insufficient(&self, resource: &str, asked: i64, free: i64) -> Finding {
        let (name, show) = (&self.node.metadata.name, |number| amount(resource, number));
        let biggest_node =
            self.placement.nodes.iter().map(|node| node.status.allocatable.get(resource)).max().unwrap_or_default();
        if biggest_node == 0 {
            let offered: BTreeSet<_> = self
                .placement
                .nodes
                .iter()
                .flat_map(|node| node.status.allocatable.iter())
                .map(|(name, _)| name)
                .collect();
            let fix = match nearest(resource, offered) {
                Some(meant) => format!(
                    "Did you mean {meant}, which a node offers? If not, install the device plugin for {resource}."
                ),
                None => format!(
                    "Install the device plugin that advertises {resource} on a node that has the hardware, or drop the request."
                ),
            };
            return Finding::new(
                Cause::ResourceNotAdvertised,
                format!("The pod asks for {} {resource}, which no node advertises at all.", show(asked)),
                fix,
            );
        }
        let summary = match asked > biggest_node {
            true => format!(
                "The pod requests {} {resource}, more than the largest node has in all ({}).",
                show(asked),
                show(biggest_node)
            ),
            false => format!(
                "The pod requests {} {resource}, but the most that is free is {}, on node {name}.",
                show(asked),
                show(free)
            ),
        };
        let mut holders: BTreeMap<String, i64> = BTreeMap::new();
        for pod in self.placement.pods.iter().filter(|pod| pod.node_name == *name) {
            let owner = pod.metadata.controller().map_or(&pod.metadata.name, |owner| &owner.name);
            let held = holders.entry(format!("{}/{owner}", pod.metadata.namespace)).or_default();
            *held = held.saturating_add(pod.requests.get(resource));
        }
        let mut holders: Vec<_> = holders.into_iter().filter(|(_, held)| *held > 0).collect();
        holders.sort_by_key(|(_, held)| std::cmp::Reverse(*held));
        let held = (!holders.is_empty()).then(|| {
            format!(
                "On {name} the rest is requested by {}.",
                some_of(holders.iter().map(|(owner, held)| format!("{owner} ({})", show(*held))))
            )
        });
        Finding::new(Cause::InsufficientResources, summary, self.lower_request(resource, asked)).shown_by(held)
    }

    /// Offers the largest request with which all replicas fit, once the present ones have made way.
    fn lower_request(&self, resource: &str, asked: i64) -> String {
        let is_sibling = |other: &Pod| {
            other.metadata.controller().is_some() && other.metadata.controller() == self.pod.metadata.controller()
        };
        let only_lacks_room =
            |reasons: &[Reason]| reasons.iter().all(|reason| matches!(reason, Reason::Insufficient { .. }));
        let mut room: BTreeMap<_, _> =
            (self.nodes.iter().filter(|(node, reasons)| only_lacks_room(reasons) || **node == *self.node))
                .map(|(node, _)| (&node.metadata.name, node.status.allocatable.get(resource)))
                .collect();
        let mut free = room.clone();
        for pod in &self.placement.pods {
            let take = |left: &mut i64| *left = left.saturating_sub(pod.requests.get(resource));
            free.entry(&pod.node_name).and_modify(take);
            if !is_sibling(pod) {
                room.entry(&pod.node_name).and_modify(take);
            }
        }
        let replicas = self.workload.at("spec.replicas").int().max(1);
        let fits =
            |request: i64| room.values().map(|left| (left / request).max(0)).fold(0, i64::saturating_add) >= replicas;
        // The first new pod must fit beside the old ones.
        let (mut low, mut high) = (0, free.values().copied().max().unwrap_or_default().min(asked));
        while low < high {
            let middle = high - (high - low) / 2;
            if fits(middle) { low = middle } else { high = middle - 1 }
        }
        let biggest = self.pod.spec.containers.iter().max_by_key(|container| container.requests.get(resource));
        let lowered = biggest
            .map(|container| (container, container.requests.get(resource) - (asked - low)))
            .filter(|(_, request)| *request > 0);
        let Some((container, request)) = lowered else { return self.add_nodes(&format!("free some {resource}")) };
        let mut resources = json!({"requests": {resource: amount(resource, request)}});
        if resource.contains('/') {
            resources.put("limits", resources["requests"].clone());
        }
        let change = change_container(self.workload, &container.name, json!({"resources": resources}));
        format!(
            "Requests count, not use. Add a node, or request at most {}, which fits {}:{change}",
            amount(resource, low),
            count(replicas, "replica")
        )
    }
}
