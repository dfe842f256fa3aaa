//! Deployments: move pods from one template to the next through ReplicaSets.

mod plan;
mod sets;
mod sizes;
mod status;
#[cfg(test)]
mod tests;

use coracle_client::{Context, Queue};
use coracle_model::pod::Pod;
use coracle_model::resource::{DEPLOYMENTS, PODS, REPLICA_SETS};
use coracle_model::{IntOrString, Meta};
use serde::Deserialize;

use crate::plan::plan_each;
use crate::replica_set::ReplicaSet;
use crate::workload::family::{Family, controller_key};
use crate::workload::template::Template;
use crate::workload::{PodSelector, RollingUpdate, Strategy, workload};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Deployment {
    pub metadata: Meta,
    pub spec: Spec,
    status: status::DeploymentStatus,
}

workload!(Deployment);

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: i32,
    selector: PodSelector,
    template: Template,
    strategy: Strategy,
    min_ready_seconds: i32,
    revision_history_limit: Option<i32>,
    progress_deadline_seconds: Option<i32>,
    paused: bool,
}

impl Spec {
    fn recreates(&self) -> bool {
        self.strategy.kind == "Recreate"
    }

    fn bounds(&self) -> sizes::Bounds {
        let RollingUpdate { max_surge, max_unavailable, .. } = &self.strategy.rolling_update;
        let scaled = |bound: &IntOrString, up| i64::from(bound.scaled(self.replicas, up).unwrap_or(0).max(0));
        let (surge, unavailable) = match (scaled(max_surge, true), scaled(max_unavailable, false)) {
            _ if self.recreates() || self.replicas == 0 => (0, 0),
            // Percentages can round to bounds that allow no step at all.
            (0, 0) => (0, 1),
            bounds => bounds,
        };
        let wanted = i64::from(self.replicas);
        sizes::Bounds { wanted, most: wanted + surge, fewest_available: (wanted - unavailable).max(0) }
    }
}

pub async fn run(context: Context) {
    let (deployments, queue) = (context.cache::<Deployment>(DEPLOYMENTS), Queue::default());
    let family = Family::<ReplicaSet>::new(&context, REPLICA_SETS, &deployments, &queue, |_, _| true);
    let pods = context.cache::<Pod>(PODS);

    // Recreate waits for the old pods to end, which no ReplicaSet's status shows.
    let (sets, owners, waiting) = (family.members.clone(), deployments.clone(), queue.clone());
    pods.subscribe(move |old, new| {
        let ended = old.filter(|old| !old.is_finished() && new.is_none_or(|new| new.is_finished()));
        let set = ended.and_then(|pod| sets.get(&controller_key(&pod.metadata, REPLICA_SETS)?));
        let owner = set.and_then(|set| owners.get(&controller_key(&set.metadata, DEPLOYMENTS)?));
        if let Some(owner) = owner.filter(|owner| owner.spec.recreates()) {
            waiting.add(owner.metadata.key());
        }
    });

    plan_each(&context, &deployments, &queue, move |deployment, now| {
        family.plan(&**deployment, |sets| {
            let observed = plan::Observed {
                deployment,
                sets,
                has_running_pods: &|set| pods.owned_by(&set.metadata.uid).iter().any(|pod| !pod.is_finished()),
                is_taken: &|name| family.members.named(&deployment.metadata.namespace, name).is_some(),
            };
            plan::plan(observed, now)
        })
    })
    .await;
}
