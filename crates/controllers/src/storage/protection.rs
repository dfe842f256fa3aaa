//! The finalizers that keep a claim while a pod uses it, a volume while a claim has it, and their attributes class.

use std::sync::Arc;

use coracle_client::{Cache, Context, Index, MetaOnly, Queue, View};
use coracle_model::pod::{Claim, Pod};
use coracle_model::resource::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS, VOLUME_ATTRIBUTES_CLASSES};
use coracle_model::storage::{Volume, VolumeClaim};
use coracle_model::{Meta, ObjectKey, Resource, Str};

use super::claim_keys;
use super::volumes::is_taken;
use crate::lookup::Referrers;
use crate::plan::{Plan, Write, plan_each};

pub async fn run_claims(context: Context) {
    let (claims, queue) = (context.cache::<VolumeClaim>(PERSISTENT_VOLUME_CLAIMS), Queue::default());
    let pods = context.cache::<Pod>(PODS);
    let users = Referrers::new(&pods, claim_keys);
    queue.follow(&pods, claim_keys);
    plan_each(&context, &claims, &queue, move |claim, _| {
        let is_in_use = || is_used(&claim.metadata, &users.of(&claim.metadata.key()));
        plan(PERSISTENT_VOLUME_CLAIMS, &claim.metadata, "kubernetes.io/pvc-protection", is_in_use)
    })
    .await;
}

pub async fn run_volumes(context: Context) {
    plan_each(&context, &context.cache::<Volume>(PERSISTENT_VOLUMES), &Queue::default(), |volume, _| {
        plan(PERSISTENT_VOLUMES, &volume.metadata, "kubernetes.io/pv-protection", || is_taken(volume))
    })
    .await;
}

pub async fn run_attributes_classes(context: Context) {
    let (classes, queue) = (context.cache::<MetaOnly>(VOLUME_ATTRIBUTES_CLASSES), Queue::default());
    let claims = users(&context.cache(PERSISTENT_VOLUME_CLAIMS), &queue, |it: &VolumeClaim| {
        &it.spec.volume_attributes_class_name
    });
    let volumes =
        users(&context.cache(PERSISTENT_VOLUMES), &queue, |it: &Volume| &it.spec.volume_attributes_class_name);
    plan_each(&context, &classes, &queue, move |class, _| {
        let is_in_use = || claims.count(&class.metadata.name) + volumes.count(&class.metadata.name) > 0;
        plan(VOLUME_ATTRIBUTES_CLASSES, &class.metadata, "kubernetes.io/vac-protection", is_in_use)
    })
    .await;
}

/// The objects of `cache` by the class that they name, which is added to `queue` when they change.
fn users<V: View>(cache: &Cache<V>, queue: &Queue<ObjectKey>, class: fn(&V) -> &Str) -> Index<V> {
    let named = move |object: &V| Some(class(object).clone()).filter(|name| !name.is_empty());
    queue.follow(cache, move |object| named(object).map(|name| ObjectKey::cluster(&name)));
    cache.index(move |object| named(object).into_iter().collect())
}

/// A pod that has no node will never get one with a claim that is being deleted.
fn is_used(claim: &Meta, pods: &[Arc<Pod>]) -> bool {
    pods.iter().filter(|pod| pod.is_bound()).any(|pod| {
        // A pod that has stopped may be waiting for its own claims to go first.
        let owns_it = claim.controller().is_some_and(|owner| owner.uid == pod.metadata.uid);
        let has_stopped = pod.metadata.deletion_grace_period_seconds == Some(0);
        if owns_it { !has_stopped } else { pod.spec.claims.contains(&Claim::Named(claim.name.clone())) }
    })
}

fn plan(resource: &Resource, meta: &Meta, finalizer: &str, is_in_use: impl Fn() -> bool) -> Plan {
    Plan::of(match (meta.is_deleting(), meta.has_finalizer(finalizer)) {
        (false, false) => Some(Write::add_finalizer(resource, meta, finalizer)),
        (true, true) if !is_in_use() => Some(Write::remove_finalizer(resource, meta, finalizer)),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::storage::testing::claim;
    use crate::testing::{Object, pod};

    #[test]
    fn a_claim_stays_while_a_pod_on_a_node_names_it() {
        let claim = claim("1Gi").deleting().with("metadata.finalizers", json!(["guard"])).view::<VolumeClaim>();
        let user =
            || pod("web").with("spec.volumes", json!([{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}]));
        let goes = |pod: Object| {
            let pods = [pod.build()];
            plan(PERSISTENT_VOLUME_CLAIMS, &claim.metadata, "guard", || is_used(&claim.metadata, &pods)).has_writes()
        };
        assert_eq!((goes(user().on("a")), goes(user())), (false, true));
    }
}
