//! Which changes could help a waiting pod.

use std::sync::Arc;

use coracle_model::Str;
use coracle_model::pod::Pod;

use crate::Snapshot;

/// Past this many pods that came or left, a new search costs less than a look at each.
const MOST_LISTED: usize = 64;

/// What, other than a change to a node, a refusal depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Hopes {
    pub pod_comes: bool,
    pub pod_leaves: bool,
    /// It depends on labels, and on pods beyond the node itself.
    pub topology: bool,
    pub storage: bool,
}

impl Hopes {
    pub fn add(&mut self, other: Self) {
        self.pod_comes |= other.pod_comes;
        self.pod_leaves |= other.pod_leaves;
        self.topology |= other.topology;
        self.storage |= other.storage;
    }
}

/// What has happened to a snapshot since the queue last looked.
#[derive(Default)]
pub(crate) struct Changes {
    pub nodes: bool,
    pub namespaces: bool,
    pub storage: bool,
    came: Vec<Arc<Pod>>,
    /// The nodes that a pod left, or now holds less of.
    freed: Vec<Str>,
}

impl Changes {
    pub fn pod_came(&mut self, pod: &Arc<Pod>) {
        self.came.extend((self.came.len() < MOST_LISTED).then(|| pod.clone()));
    }

    pub fn pod_left(&mut self, node: &Str) {
        self.freed.extend((self.freed.len() < MOST_LISTED).then(|| node.clone()));
    }

    pub fn is_empty(&self) -> bool {
        !(self.nodes || self.namespaces || self.storage) && self.came.is_empty() && self.freed.is_empty()
    }

    pub fn could_help(&self, pod: &Pod, hopes: Hopes, snapshot: &mut Snapshot) -> bool {
        self.nodes
            || (hopes.storage && self.storage)
            || (hopes.topology && self.namespaces)
            || (hopes.pod_comes && self.bring_company_for(pod))
            || ((hopes.pod_leaves || hopes.topology) && self.make_way_for(pod, hopes, snapshot))
    }

    fn bring_company_for(&self, pod: &Pod) -> bool {
        let terms = pod.spec.affinity.iter().flat_map(|affinity| &affinity.pod_affinity.required);
        let of_spread = pod.spec.spread.iter().map(|spread| &spread.label_selector);
        let mut selectors = terms.map(|term| &term.label_selector).chain(of_spread).flatten();
        self.came.len() == MOST_LISTED
            || selectors.any(|selector| self.came.iter().any(|other| selector.matches(&other.metadata.labels)))
    }

    fn make_way_for(&self, pod: &Pod, hopes: Hopes, snapshot: &mut Snapshot) -> bool {
        if self.freed.is_empty() {
            return false;
        }
        let may_preempt =
            snapshot.has_pods_below(pod.spec.priority) || snapshot.placement_of(&pod.metadata.key()).is_some();
        if self.freed.len() == MOST_LISTED || hopes.topology || hopes.storage || may_preempt {
            return true;
        }
        // Nothing else has changed for it, so only the freed nodes need a look. Pods of its group may have other
        // labels, so a node that now fails for labels alone must wake them too.
        snapshot.as_seen_by(pod, |snapshot| {
            let (demands, mut reasons) = (snapshot.demands_of(pod), Vec::new());
            self.freed.iter().filter_map(|node| snapshot.node_named(node)).any(|host| {
                snapshot.fits(&demands, &snapshot.hosts[host], &mut reasons)
                    || reasons.iter().any(|why| why.hopes().topology)
            })
        })
    }
}
