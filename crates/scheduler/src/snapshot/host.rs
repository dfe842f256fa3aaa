//! One node, with the sums of what its pods ask.

use std::sync::Arc;

use coracle_model::Str;
use coracle_model::node::Node;
use coracle_model::pod::{Container, Pod, Port, Role};
use coracle_model::resources::{self, CPU, MEMORY};

use super::{Mark, PodId, mark};

/// Sums are wide enough that no request can overflow them, so a pod's share can always be taken out again.
#[derive(Default)]
pub(crate) struct Host {
    pub node: Arc<Node>,
    /// False while pods are bound to a node that is not there.
    pub exists: bool,
    /// Neither tainted nor cordoned. This and the next are copied out, so that most checks stay within the `Host`.
    pub is_open: bool,
    /// Allocatable CPU and memory.
    pub size: [i64; 2],
    pub pod_limit: i64,
    pub pod_count: i64,
    pub requested: [i128; 2],
    /// The same, with a guess for each container that asks for none.
    pub scored: [i128; 2],
    others: Vec<(Str, i128)>,
    pub ports: Vec<(PodId, Port)>,
    /// The mark of each label's key, with that of the whole label.
    domains: Box<[(Mark, Mark)]>,
    pub pods: Vec<PodId>,
}

impl Host {
    pub(super) fn describe(&mut self, node: Arc<Node>, exists: bool) {
        let allocatable = &node.status.allocatable;
        self.exists = exists;
        self.is_open = node.spec.taints.is_empty() && !node.spec.unschedulable;
        self.size = [allocatable.cpu, allocatable.memory];
        self.pod_limit = allocatable.get(resources::PODS);
        let labels = node.metadata.labels.iter().filter(|_| exists);
        self.domains = labels.map(|(key, value)| (mark(key, ""), mark(key, value))).collect();
        self.node = node;
    }

    pub fn name(&self) -> &Str {
        &self.node.metadata.name
    }

    /// The domain that it is in, for the topology whose key has the mark `topology`.
    pub fn domain(&self, topology: Mark) -> Option<Mark> {
        self.domains.iter().find(|(key, _)| *key == topology).map(|(_, domain)| *domain)
    }

    /// How much of a resource it has in all, and how much of that is free.
    pub fn room(&self, resource: &str) -> (i64, i64) {
        let (allocatable, used) = match resource {
            CPU => (self.size[0], self.requested[0]),
            MEMORY => (self.size[1], self.requested[1]),
            _ => {
                let used = self.others.iter().find(|(name, _)| name == resource).map_or(0, |(_, used)| *used);
                (self.node.status.allocatable.get(resource), used)
            }
        };
        (allocatable, (i128::from(allocatable) - used).clamp(0, i64::MAX.into()) as i64)
    }

    /// Adds a pod's share with a `sign` of 1, and takes it out with -1.
    pub(super) fn weigh(&mut self, id: PodId, pod: &Pod, sign: i8) {
        let signed = |amount: i64| i128::from(amount) * i128::from(sign);
        self.pod_count += i64::from(sign);
        for (i, (asked, scored)) in
            [pod.requests.cpu, pod.requests.memory].into_iter().zip(scored_requests(pod)).enumerate()
        {
            self.requested[i] += signed(asked);
            self.scored[i] += signed(scored);
        }
        for (resource, amount) in pod.requests.others() {
            match self.others.iter_mut().find(|(name, _)| name == resource) {
                Some((_, used)) => *used += signed(amount),
                None => self.others.push((resource.into(), signed(amount))),
            }
        }
        self.others.retain(|(_, used)| *used != 0);
        if sign > 0 {
            self.ports.extend(pod.spec.host_ports().map(|port| (id, port.clone())));
        } else {
            self.ports.retain(|(holder, _)| *holder != id);
        }
    }
}

/// CPU and memory for scoring, in which a container that asks for none counts as 100m and 200Mi.
pub(crate) fn scored_requests(pod: &Pod) -> [i64; 2] {
    [(CPU, 100), (MEMORY, 200 << 20)].map(|(resource, guess)| {
        let is_silent = |container: &&Container| {
            container.role != Role::Init
                && container.requests.get(resource) == 0
                && pod.spec.pod_requests.get(resource) == 0
        };
        pod.requests.get(resource).saturating_add(guess * pod.spec.containers.iter().filter(is_silent).count() as i64)
    })
}
