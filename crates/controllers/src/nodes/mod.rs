//! What follows for a node and its pods when it fails, is tainted or goes.

pub mod lifecycle;
pub mod pod_clean_up;
pub mod taint_eviction;

use std::sync::{Arc, OnceLock};

use coracle_client::{Cache, Index};
use coracle_model::pod::Pod;
use coracle_model::{Condition, Time};

/// The taint by which an operator says that a node is shut down, so that nothing need wait for it.
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";

/// The pods of each node. The index is made when a node first fails, so a healthy cluster does not pay for it.
#[derive(Clone)]
struct PodsByNode {
    pods: Cache<Pod>,
    index: Arc<OnceLock<Index<Pod>>>,
}

impl PodsByNode {
    fn new(pods: &Cache<Pod>) -> Self {
        Self { pods: pods.clone(), index: Arc::default() }
    }

    fn on(&self, node: &str) -> Vec<Arc<Pod>> {
        self.index.get_or_init(|| self.pods.index(|pod| vec![pod.node_name.clone()])).get(node)
    }
}

fn disruption(reason: &str, message: &str, now: Time) -> Condition {
    Condition::new("DisruptionTarget", true, reason, message, now)
}
