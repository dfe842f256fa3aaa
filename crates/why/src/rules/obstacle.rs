//! Each of the scheduler's reasons, with its numbers and its fix.

use std::collections::{BTreeMap, BTreeSet};

use coracle_model::json::{Edit, Read};
use coracle_model::nearest;
use coracle_model::node::{Node, Taint, ZONE_LABEL};
use coracle_model::pod::Pod;
use coracle_model::resource::PERSISTENT_VOLUMES;
use coracle_model::resources::Resources;
use coracle_scheduler::Reason;
use serde_json::{Value, json};

use super::claim;
use super::scheduling::Verdicts;
use crate::case::Case;
use crate::facts::Placement;
use crate::remedy::{change_container, change_pods, count, kubectl, some_of, template};
use crate::{Cause, Finding};

/// Memory is rounded down to mebibytes, since a node's is an odd number of kibibytes.
fn amount(resource: &str, amount: i64) -> String {
    let is_bytes = matches!(resource, "memory" | "ephemeral-storage") && amount >= 1 << 20;
    Resources::quantity(resource, if is_bytes { amount >> 20 << 20 } else { amount.max(0) }).to_string()
}

/// For the line of one node.
pub(super) fn briefly(reason: &Reason) -> String {
    match reason {
        Reason::Insufficient { resource, asked, free, allocatable } => {
            let [asked, free, all] = [asked, free, allocatable].map(|number| amount(resource, *number));
            format!("{resource}: {asked} asked, {free} free of {all}")
        }
        Reason::Taint(taint) => format!("taint {taint}"),
        Reason::Cordoned => "cordoned".into(),
        Reason::NodeSelector { key, found: Some(found), .. } => format!("has {key}={found}"),
        Reason::NodeSelector { key, .. } => format!("has no label {key}"),
        Reason::HostPort { port, holder } => format!("host port {} is held by {holder}", port.host_port),
        Reason::Skew { topology_key, here, fewest, max_skew } => {
            format!("its {topology_key} has {here}, the emptiest {fewest}, maxSkew {max_skew}")
        }
        other => other.to_string().replace("node(s) ", ""),
    }
}

pub(super) struct Scene<'s> {
    pub workload: &'s Value,
    pub placement: &'s Placement,
    pub pod: &'s Pod,
    pub nodes: &'s Verdicts,
    /// The node that comes closest to fitting.
    pub node: &'s Node,
}

impl Scene<'_> {
    fn spec(&self) -> &Value {
        &template(self.workload)["spec"]
    }

    fn add_nodes(&self, change: &str) -> String {
        format!("Add a node, run fewer replicas, or {change}.")
    }

    pub fn finding(&self, case: &mut Case, reason: &Reason) -> Finding {
        let (name, nodes) = (self.node.metadata.name.as_str(), count(self.nodes.len(), "node"));
        let (cause, summary, fix) = match reason {
            Reason::Insufficient { resource, asked, free, .. } => return self.insufficient(resource, *asked, *free),
            Reason::Taint(taint) => return self.tainted(taint),
            Reason::NodeSelector { key, wanted, .. } => return self.unlabelled(key, wanted),
            Reason::NoVolume { claim } => return claim::no_volume(case, claim),
            Reason::Cordoned => (
                Cause::NodeCordoned,
                format!("Node {name} is cordoned, and no other fits."),
                format!("Uncordon it:{}", kubectl("", &["uncordon", name])),
            ),
            Reason::NodeAffinity | Reason::NotNamed | Reason::NodeName => {
                let terms = self
                    .pod
                    .spec
                    .required_node_affinity()
                    .into_iter()
                    .flat_map(|required| &required.node_selector_terms);
                let terms: Vec<_> = terms
                    .map(|term| {
                        some_of(term.match_expressions.iter().chain(&term.match_fields).map(ToString::to_string))
                    })
                    .collect();
                let summary =
                    format!("None of {nodes} matches the pod's required node affinity: {}.", terms.join(", or "));
                (
                    Cause::NodeSelector,
                    summary,
                    format!(
                        "Label a node to match, or correct the affinity. The labels:{}",
                        kubectl("", &["get", "nodes", "--show-labels"])
                    ),
                )
            }
            Reason::HostPort { port, holder } => (
                Cause::HostPortTaken,
                format!(
                    "The hostPort {} is taken on every node that would fit; on {name}, by {holder}.",
                    port.host_port
                ),
                self.add_nodes("drop the hostPort and use a Service. For updates, set maxSurge to 0"),
            ),
            Reason::TooManyPods { allocatable } => (
                Cause::TooManyPods,
                format!("Node {name} already holds its most pods, {allocatable}, and no other fits."),
                self.add_nodes("raise the node's --max-pods"),
            ),
            Reason::ClaimInUse { claim, holder } => (
                Cause::ClaimUnusable,
                format!("The claim {claim} is ReadWriteOncePod, and {holder} has it."),
                "Run one replica with the Recreate strategy, or give each pod a claim of its own.".into(),
            ),
            Reason::VolumeMissing { claim, volume } => (
                Cause::ClaimUnusable,
                format!("The claim {claim} is bound to the volume {volume}, which is gone."),
                "Create the claim again.".into(),
            ),
            Reason::VolumeAffinity { claim, volume } | Reason::VolumeZone { claim, volume } => {
                let stored =
                    case.if_allowed(|case| case.get(PERSISTENT_VOLUMES, volume)).flatten().unwrap_or(&Value::Null);
                let terms = stored
                    .at("spec.nodeAffinity.required.nodeSelectorTerms")
                    .items()
                    .iter()
                    .flat_map(|term| term["matchExpressions"].items());
                let needs = terms.map(|term| format!("{} {}", term["key"].text(), some_of(term["values"].texts())));
                let zone = stored.at("metadata.labels")[ZONE_LABEL].as_str().map(|zone| format!("zone {zone}"));
                let summary = format!(
                    "The volume {volume} of claim {claim} has a node affinity for {}, where no node fits.",
                    some_of(needs.chain(zone))
                );
                (
                    Cause::VolumeZone,
                    summary,
                    "Add or free a node in the volume's zone. A class with WaitForFirstConsumer avoids this.".into(),
                )
            }
            Reason::SpreadLabel { topology_key } => (
                Cause::TopologySpread,
                format!("The pod's topology spread is over {topology_key}, a label that node {name} lacks."),
                format!(
                    "Use whenUnsatisfiable: ScheduleAnyway, or label the nodes:{}",
                    kubectl("", &["label", "node", name, &format!("{topology_key}=a")])
                ),
            ),
            Reason::Skew { topology_key, here, fewest, max_skew } => (
                Cause::TopologySpread,
                format!(
                    "The topology spread over {topology_key} allows a skew of {max_skew}, but {name}'s has {here} and the emptiest has {fewest}."
                ),
                "Make room in the emptiest one, raise maxSkew, or use whenUnsatisfiable: ScheduleAnyway.".into(),
            ),
            Reason::PodAffinity { topology_key } => (
                Cause::PodAffinity,
                format!(
                    "The pod's required pod affinity wants another pod in its {topology_key}, and no node that fits has one: {}.",
                    self.affinity("podAffinity")
                ),
                "Start that pod, correct the selector, or make the affinity preferred.".into(),
            ),
            Reason::PodAntiAffinity { topology_key, .. } => (
                Cause::PodAffinity,
                format!(
                    "The pod's required anti-affinity avoids {} in each {topology_key}, and among {nodes} none is free of it.",
                    self.affinity("podAntiAffinity")
                ),
                self.add_nodes("make the anti-affinity preferred. For updates, set maxSurge to 0"),
            ),
            Reason::AvoidedByOthers { topology_key, pods } => (
                Cause::PodAffinity,
                format!(
                    "The anti-affinity of {} keeps this pod out of the {topology_key} of node {name}.",
                    count(*pods, "running pod")
                ),
                self.add_nodes("make their anti-affinity preferred"),
            ),
        };
        let finding = Finding::new(cause, summary, fix);
        if cause == Cause::PodAffinity { finding.about("affinity") } else { finding }
    }

    fn affinity(&self, kind: &str) -> String {
        let terms = self.spec()["affinity"][kind]["requiredDuringSchedulingIgnoredDuringExecution"].items().iter();
        some_of(
            terms
                .filter_map(|term| crate::case::view::<coracle_model::Selector>(&term["labelSelector"]))
                .map(|selector| selector.to_string()),
        )
    }

    fn insufficient(&self, resource: &str, asked: i64, free: i64) -> Finding {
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
            *holders.entry(format!("{}/{owner}", pod.metadata.namespace)).or_default() += pod.requests.get(resource);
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
            free.entry(&pod.node_name).and_modify(|left| *left -= pod.requests.get(resource));
            room.entry(&pod.node_name)
                .and_modify(|left| *left -= if is_sibling(pod) { 0 } else { pod.requests.get(resource) });
        }
        let replicas = self.workload.at("spec.replicas").int().max(1);
        let fits = |request: i64| room.values().map(|left| (left / request).max(0)).sum::<i64>() >= replicas;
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

    fn tainted(&self, taint: &Taint) -> Finding {
        let name = self.node.metadata.name.as_str();
        if let Some(state) = taint.key.strip_prefix("node.kubernetes.io/") {
            let (cause, fix) = match state {
                "unschedulable" => (Cause::NodeCordoned, format!("Uncordon it:{}", kubectl("", &["uncordon", name]))),
                _ if state.ends_with("pressure") => {
                    (Cause::NodePressure, format!("Relieve it; see `coracle why node/{name}`."))
                }
                _ => (Cause::NodeNotReady, format!("Bring it back; see `coracle why node/{name}`.")),
            };
            let summary =
                if cause == Cause::NodeCordoned { "is cordoned".into() } else { format!("has the taint {taint}") };
            return Finding::new(cause, format!("Node {name} {summary}, and no other fits."), fix)
                .at(crate::Hop::Scheduler);
        }
        let mut tolerations = self.spec()["tolerations"].items().to_vec();
        tolerations.push(json!({"key": taint.key, "operator": "Equal", "value": taint.value, "effect": taint.effect}));
        let (tolerate, remove) = (
            change_pods(self.workload, json!({"tolerations": tolerations})),
            kubectl("", &["taint", "node", name, &format!("{taint}-")]),
        );
        let summary = format!("Node {name} has the taint {taint}, which the pod does not tolerate, and no other fits.");
        Finding::new(Cause::UntoleratedTaint, summary, format!("Tolerate it:{tolerate}\nOr remove it:{remove}"))
    }

    fn unlabelled(&self, key: &str, wanted: &str) -> Finding {
        let labels = || self.placement.nodes.iter().flat_map(|node| node.metadata.labels.iter());
        let values: BTreeSet<_> = labels().filter(|(name, _)| *name == key).map(|(_, value)| value).collect();
        let label =
            kubectl("", &["label", "--overwrite", "node", &self.node.metadata.name, &format!("{key}={wanted}")]);
        let change = match (nearest(wanted, values.iter().copied()), nearest(key, labels().map(|(name, _)| name))) {
            (Some(meant), _) => json!({key: meant}),
            (None, Some(meant)) if values.is_empty() => json!({key: null, meant: wanted}),
            _ => json!({key: null}),
        };
        let correct = change_pods(self.workload, json!({"nodeSelector": change}));
        let summary = format!("The pod's nodeSelector wants {key}={wanted}, which no node that fits has.");
        let evidence = (!values.is_empty()).then(|| format!("Values of {key} on nodes: {}", some_of(values)));
        Finding::new(Cause::NodeSelector, summary, format!("Label a node:{label}\nOr correct the selector:{correct}"))
            .shown_by(evidence)
    }
}
