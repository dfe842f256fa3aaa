//! ReplicaSets and ReplicationControllers: keep a number of pods running.

use std::sync::Arc;

use coracle_client::{Context, Queue};
use coracle_model::pod::Pod;
use coracle_model::resource::PODS;
use coracle_model::{Condition, Meta, Resource, Status, Time};
use serde::{Deserialize, Serialize};

use crate::plan::{Plan, Write, plan_each};
use crate::workload::family::Family;
use crate::workload::pods::{self, Availability, BURST};
use crate::workload::template::Template;
use crate::workload::{PodSelector, amount, count, workload};

pub const REPLICA_FAILURE: &str = "ReplicaFailure";

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ReplicaSet {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: SetStatus,
}

workload!(ReplicaSet);

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: i32,
    pub min_ready_seconds: i32,
    pub selector: PodSelector,
    pub template: Template,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SetStatus {
    pub observed_generation: i64,
    pub replicas: i32,
    pub fully_labeled_replicas: i32,
    pub ready_replicas: i32,
    pub available_replicas: i32,
    pub conditions: Vec<Condition>,
}

pub async fn run(context: Context, resource: &'static Resource) {
    let (sets, queue) = (context.cache::<ReplicaSet>(resource), Queue::default());
    let family = Family::new(&context, PODS, &sets, &queue, pods::matters);
    plan_each(&context, &sets, &queue, move |set, now| family.plan(&**set, |pods| plan(set, resource, &pods, now)))
        .await;
}

fn plan(set: &Arc<ReplicaSet>, resource: &'static Resource, pods: &[Arc<Pod>], now: Time) -> Plan {
    let ReplicaSet { metadata, spec, .. } = &**set;
    let availability = Availability { min_ready_seconds: spec.min_ready_seconds, now };
    let mut active: Vec<_> = pods.iter().filter(|pod| pod.is_active()).collect();
    let template_labels = &spec.template.metadata.labels;
    let mut status = SetStatus {
        observed_generation: metadata.generation,
        replicas: count(&active),
        fully_labeled_replicas: count(active.iter().filter(|pod| pod.metadata.labels.contains_all(template_labels))),
        ready_replicas: count(active.iter().filter(|pod| pod.is_ready())),
        available_replicas: count(active.iter().filter(|pod| availability.holds(pod))),
        conditions: set.status.conditions.clone(),
    };

    let mut plan = Plan { wake: availability.next(pods), weight: pods.len(), ..Plan::default() };
    plan.progress = status.ready_replicas;
    let wanted = if metadata.is_deleting() { active.len() } else { amount(spec.replicas) };
    let surplus = active.len().saturating_sub(wanted);
    if surplus > 0 {
        pods::sort_for_deletion(&mut active, availability);
        plan.write_all(active.iter().take(surplus.min(BURST)).map(|pod| pods::delete(pod)));
    } else if active.len() < wanted {
        let not_deleted = pods.iter().filter(|pod| !pod.metadata.is_deleting());
        let held: Vec<Time> = not_deleted.filter_map(|pod| pods::replaceable_at(pod, now)).collect();
        plan.wake_at(held.iter().min().copied());
        let missing = wanted.saturating_sub(active.len() + held.len()).min(BURST);
        if missing > 0 {
            plan.write(
                pods::create(metadata, &metadata.name, spec.template.instance(metadata, resource)).copies(missing),
            );
        }
    }

    let (set_if_refused, mut refused) = (set.clone(), status.clone());
    plan.status_if_refused = Some(Box::new(move |refusal: &Status| {
        // The first message stays: each names another pod, and a write for each would defeat the back-off.
        if Condition::find(&refused.conditions, REPLICA_FAILURE).is_none() {
            let reason = if surplus > 0 { "FailedDelete" } else { "FailedCreate" };
            refused.conditions.push(Condition::new(REPLICA_FAILURE, true, reason, &refusal.message, now));
        }
        Write::status(resource, &set_if_refused.metadata, &set_if_refused.status, &refused)
    }));
    status.conditions.retain(|condition| condition.kind != REPLICA_FAILURE);
    plan.status = Write::status(resource, metadata, &set.status, &status);
    plan
}

#[cfg(test)]
mod tests {
    use coracle_model::resource::REPLICA_SETS;
    use serde_json::json;

    use super::*;
    use crate::testing::{NOW, Object, ago, object, pod};
    use crate::workload::Workload;

    fn set(replicas: i32) -> Object {
        let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": []}});
        object("web").with("spec.replicas", replicas).with("spec.template", template)
    }

    fn planned(set: Object, pods: &[Arc<Pod>]) -> Plan {
        plan(&set.view(), REPLICA_SETS, pods, *NOW)
    }

    #[test]
    fn replaces_pods_that_ended_or_are_being_deleted() {
        let pods = [pod("a").ready(9).build(), pod("b").ready(9).deleting().build(), pod("c").phase("Failed").build()];
        let plan = planned(set(3), &pods);
        assert_eq!(plan.summary(), ["create pods web- x2"]);
        assert_eq!(plan.body(0)["metadata"]["ownerReferences"][0]["kind"], "ReplicaSet");
        let counts = json!({"observedGeneration": 1, "replicas": 1, "readyReplicas": 1, "availableReplicas": 1});
        assert_eq!(plan.status_patch(), counts);
        assert!(!planned(set(3).deleting(), &pods).has_writes());
    }

    #[test]
    fn waits_before_it_replaces_a_pod_that_failed_at_once() {
        let plan = planned(set(1), &[pod("a").created(1).phase("Failed").build()]);
        assert_eq!((plan.has_writes(), plan.wake), (false, Some(ago(-4))));
    }

    #[test]
    fn scales_down_by_the_pod_that_is_not_ready() {
        let pods = [pod("a").ready(9).build(), pod("b").build()];
        assert_eq!(planned(set(1), &pods).summary(), ["delete pods b"]);
    }

    #[test]
    fn a_refusal_becomes_a_condition_once_and_goes_with_success() {
        let refused = |set| Plan::of_status(planned(set, &[]).status_if_refused.unwrap()(&Status::bad_request("no")));
        let first = refused(set(1));
        assert_eq!(first.condition(REPLICA_FAILURE), "True FailedCreate");
        let failing = set(1).with("status", first.status_patch());
        assert!(refused(failing.clone()).status.is_none());
        assert_eq!(planned(failing, &[]).status_patch(), json!({"conditions": []}));
    }

    #[test]
    fn reads_both_forms_of_selector() {
        for selector in [json!({"app": "web"}), json!({"matchLabels": {"app": "web"}})] {
            assert_eq!(set(1).with("spec.selector", selector).view::<ReplicaSet>().selector().to_string(), "app=web");
        }
    }
}
