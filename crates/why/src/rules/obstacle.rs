//! Each of the scheduler's reasons, with its numbers and its fix.

use std::collections::BTreeSet;

use coracle_model::json::Read;
use coracle_model::node::{Node, Taint, ZONE_LABEL};
use coracle_model::pod::Pod;
use coracle_model::resource::PERSISTENT_VOLUMES;
use coracle_model::{Selector, nearest};
use coracle_scheduler::Reason;
use serde_json::{Value, json};

use super::claim;
use super::scheduling::Verdicts;
use super::shortage::amount;
use crate::case::Case;
use crate::facts::Placement;
use crate::object::{template, view};
use crate::remedy::{change_pods, kubectl};
use crate::words::{count, some_of};
use crate::{Cause, Finding, Hop};

/// For the line of one node.
pub(crate) fn briefly(reason: &Reason) -> String {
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

    pub fn add_nodes(&self, change: &str) -> String {
        format!("Add a node, run fewer replicas, or {change}.")
    }

    pub fn finding(&self, case: &mut Case, reason: &Reason) -> Finding {
        let name = self.node.metadata.name.as_str();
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
                let summary = format!("No node matches the pod's required node affinity: {}.", terms.join(", or "));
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
                let stored = case.get_if_allowed(PERSISTENT_VOLUMES, volume).flatten().unwrap_or(&Value::Null);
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
                    "The pod's required anti-affinity avoids {} in each {topology_key}, and no node is free of it.",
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
        some_of(terms.filter_map(|term| view::<Selector>(&term["labelSelector"])).map(|selector| selector.to_string()))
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
            return Finding::new(cause, format!("Node {name} {summary}, and no other fits."), fix).at(Hop::Scheduler);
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
        let is_a_slip = change.entries().any(|(_, value)| value.is_set());
        let correct = change_pods(self.workload, json!({"nodeSelector": change}));
        let fix = match is_a_slip {
            true => format!("Use the nearest label that a node has:{correct}"),
            false => format!("Label a node:{label}\nOr drop it from the selector:{correct}"),
        };
        let summary = format!("The pod's nodeSelector wants {key}={wanted}, which no node that fits has.");
        let evidence = (!values.is_empty()).then(|| format!("Values of {key} on nodes: {}", some_of(values)));
        Finding::new(Cause::NodeSelector, summary, fix).shown_by(evidence)
    }
}
