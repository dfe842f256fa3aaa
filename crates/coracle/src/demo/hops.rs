//! Prints each hop of the demo's rollout as it completes.

use std::time::Instant;

use coracle_client::{Cache, Client, Scope};
use coracle_model::pod::Pod;
use coracle_model::resource::{ENDPOINT_SLICES, PODS};
use coracle_model::service::{EndpointSlice, SERVICE_NAME_LABEL};

use super::{NAME, NAMESPACE, REPLICAS};
use crate::output::say;

/// A hop, what it did, and how a pod shows that it has.
type PodHop = (&'static str, &'static str, fn(&Pod) -> bool);

const POD_HOPS: [PodHop; 4] = [
    ("controller", "made a ReplicaSet and its pods", |_| true),
    ("scheduler", "bound them to the node", |pod| !pod.node_name.is_empty()),
    ("node", "gave them addresses and started their containers", |pod| pod.phase == coracle_model::pod::Phase::Running),
    ("readiness", "saw them pass their probes", Pod::is_ready),
];

pub struct Watches {
    pods: Cache<Pod>,
    slices: Cache<EndpointSlice>,
}

impl Watches {
    pub async fn start(client: &Client) -> Self {
        let scope = Scope::namespace(NAMESPACE);
        let pods = Cache::start(client, PODS, scope.clone());
        let slices = Cache::start(client, ENDPOINT_SLICES, scope.labels(format!("{SERVICE_NAME_LABEL}={NAME}")));
        tokio::join!(pods.synced(), slices.synced());
        Self { pods, slices }
    }

    pub async fn follow(&self, applied: Instant) {
        for (hop, outcome, has_passed) in POD_HOPS {
            let passed = |pods: &Cache<Pod>| pods.all().iter().filter(|pod| has_passed(pod)).count();
            self.pods.wait_for(|pods| (passed(pods) == REPLICAS).then_some(())).await;
            report(applied, hop, outcome);
        }
        let ready = |slices: &Cache<EndpointSlice>| {
            slices.all().iter().flat_map(|slice| &slice.endpoints).filter(|endpoint| endpoint.is_ready()).count()
        };
        self.slices.wait_for(|slices| (ready(slices) == REPLICAS).then_some(())).await;
        report(applied, "service", "listed them as ready endpoints");
    }
}

pub fn report(applied: Instant, hop: &str, outcome: &str) {
    say(format!("  {:>6.1} ms  {hop:<11}{outcome}", applied.elapsed().as_secs_f64() * 1000.0));
}
