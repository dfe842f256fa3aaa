//! The nodes: what each offers, what is requested and used, and how a Pending pod compares.

use std::collections::{HashMap, HashSet};

use coracle_model::ObjectKey;
use coracle_model::json::Read;
use coracle_model::node::Node;
use coracle_model::pod::Pod;
use coracle_model::resource::NODE_METRICS;
use coracle_model::resources::{CPU, MEMORY, PODS, ResourceList, Resources};

use crate::case::Case;
use crate::object::name;
use crate::rules::obstacle::briefly;

const MOST_PENDING: usize = 12;

#[derive(Clone, Debug, Default)]
pub struct FleetQuery {
    /// Text in a node's name.
    pub search: String,
    /// The pod to draw beside the nodes. By default, the first that is Pending.
    pub pod: Option<ObjectKey>,
    pub skip: usize,
    pub limit: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Fleet {
    pub machines: Vec<Machine>,
    /// How many nodes match the search.
    pub matching: usize,
    /// One pod of each owner that has pods with no node.
    pub pending: Vec<ObjectKey>,
    pub chosen: Option<ObjectKey>,
    pub has_metrics: bool,
}

#[derive(Clone, Debug)]
pub struct Machine {
    pub name: String,
    pub is_ready: bool,
    pub taints: Vec<String>,
    pub gauges: Vec<Gauge>,
    /// The scheduler's reasons against the chosen pod.
    pub obstacles: Vec<String>,
}

/// In millicores for CPU, and in bytes or a count for the rest.
#[derive(Clone, Debug)]
pub struct Gauge {
    pub resource: String,
    pub allocatable: i64,
    pub requested: i64,
    pub used: Option<i64>,
    /// By the chosen pod.
    pub asked: i64,
}

/// A pod takes one of a node's places, besides what it requests.
fn request(pod: &Pod, resource: &str) -> i64 {
    if resource == PODS { 1 } else { pod.requests.get(resource) }
}

impl Fleet {
    pub(crate) fn of(case: &mut Case, query: &FleetQuery) -> Option<Self> {
        let metrics = case.if_allowed(|case| case.list(NODE_METRICS));
        let placement = case.placement()?;
        let usage = |node| (name(node), Resources::from(ResourceList::from_value(node.at("usage"))));
        let usage: HashMap<_, _> = metrics.iter().flatten().copied().map(usage).collect();

        let unplaced = || placement.pods.iter().filter(|pod| !pod.is_bound() && pod.is_active());
        let chosen = unplaced().find(|pod| Some(pod.metadata.key()) == query.pod).or_else(|| unplaced().next());
        let mut owners = HashSet::new();
        let pending = unplaced()
            .filter(|pod| owners.insert(pod.metadata.controller().map_or(&pod.metadata.uid, |owner| &owner.uid)));
        let explanation = chosen.map(|pod| placement.snapshot.borrow_mut().explain(pod));
        let against = explanation.iter().flat_map(|explanation| &explanation.nodes);
        let against: HashMap<_, _> = against.map(|(node, reasons)| (&node.metadata.name, reasons)).collect();
        let mut guests: HashMap<_, Vec<&Pod>> = HashMap::new();
        placement.pods.iter().for_each(|pod| guests.entry(&pod.node_name).or_default().push(pod));

        let mut nodes: Vec<_> =
            placement.nodes.iter().filter(|node| node.metadata.name.contains(&query.search)).collect();
        // Numbered names come in their order.
        nodes.sort_by_key(|node| (node.metadata.name.len(), &node.metadata.name));
        let machine = |node: &Node| {
            let name = &node.metadata.name;
            let others = chosen.iter().flat_map(|pod| pod.requests.others()).map(|(resource, _)| resource);
            let gauge = |resource: &str| Gauge {
                resource: resource.into(),
                allocatable: node.status.allocatable.get(resource),
                requested: (guests.get(name).into_iter().flatten())
                    .fold(0, |sum: i64, pod| sum.saturating_add(request(pod, resource))),
                used: usage
                    .get(name.as_str())
                    .filter(|_| [CPU, MEMORY].contains(&resource))
                    .map(|used| used.get(resource)),
                asked: chosen.map_or(0, |pod| request(pod, resource)),
            };
            let blockers = explanation.iter().flat_map(|explanation| &explanation.blockers).map(ToString::to_string);
            Machine {
                name: name.to_string(),
                is_ready: node.is_ready(),
                taints: node.spec.taints.iter().map(ToString::to_string).collect(),
                gauges: [CPU, MEMORY].into_iter().chain(others).chain([PODS]).map(gauge).collect(),
                obstacles: blockers.chain(against.get(name).into_iter().copied().flatten().map(briefly)).collect(),
            }
        };
        Some(Self {
            machines: nodes.iter().skip(query.skip).take(query.limit).map(|node| machine(node)).collect(),
            matching: nodes.len(),
            pending: pending.take(MOST_PENDING).map(|pod| pod.metadata.key()).collect(),
            chosen: chosen.map(|pod| pod.metadata.key()),
            has_metrics: metrics.is_some(),
        })
    }
}
