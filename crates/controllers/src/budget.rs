//! PodDisruptionBudgets: work out how many pods the eviction API may let go.

use std::collections::BTreeMap;
use std::sync::Arc;

use coracle_client::{Cache, Client, Context, Queue, View, view};
use coracle_model::pod::Pod;
use coracle_model::resource::{DEPLOYMENTS, POD_DISRUPTION_BUDGETS, PODS, REPLICA_SETS, STATEFUL_SETS};
use coracle_model::{Condition, IntOrString, Meta, ObjectKey, OwnerReference, Selector, Str, Time};
use futures::FutureExt;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::deployment::Deployment;
use crate::lookup::{Selecting, own_key};
use crate::plan::{Plan, Write, ask_and_plan};
use crate::replica_set::ReplicaSet;
use crate::scale;
use crate::stateful_set::StatefulSet;
use crate::workload::count;
use crate::workload::family::controller_key;

/// An evicted pod that shows no sign of going within this time counts as healthy again.
const EVICTION_SECONDS: i64 = 120;
const RETRY_SECONDS: i64 = 10;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Budget {
    metadata: Meta,
    spec: Spec,
    status: BudgetStatus,
}

view!(Budget);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: Option<Selector>,
    min_available: Option<IntOrString>,
    max_unavailable: Option<IntOrString>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BudgetStatus {
    observed_generation: i64,
    disrupted_pods: BTreeMap<Str, Time>,
    disruptions_allowed: i32,
    current_healthy: i32,
    desired_healthy: i32,
    expected_pods: i32,
    conditions: Vec<Condition>,
}

impl Spec {
    /// Whether the budget is a share of what the pods' controllers want, and not a plain number of pods.
    fn is_relative(&self) -> bool {
        self.max_unavailable.is_some() || matches!(self.min_available, Some(IntOrString::String(_)))
    }
}

#[derive(Clone)]
struct Controllers {
    deployments: Cache<Deployment>,
    replica_sets: Cache<ReplicaSet>,
    stateful_sets: Cache<StatefulSet>,
}

pub async fn run(context: Context) {
    let (budgets, queue) = (context.cache::<Budget>(POD_DISRUPTION_BUDGETS), Queue::default());
    let pods = context.cache::<Pod>(PODS);
    queue.follow(&budgets, own_key);
    let selecting = Selecting::new(&budgets, |budget| budget.spec.selector.clone());
    queue.follow(&pods, move |pod| {
        selecting.keys(pod, |budget| {
            budget.spec.selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels))
        })
    });
    let controllers = Controllers {
        deployments: follow_size(context.cache(DEPLOYMENTS), &budgets, &queue, |it: &Deployment| it.spec.replicas),
        replica_sets: follow_size(context.cache(REPLICA_SETS), &budgets, &queue, |it: &ReplicaSet| it.spec.replicas),
        stateful_sets: follow_size(context.cache(STATEFUL_SETS), &budgets, &queue, |it: &StatefulSet| it.spec.replicas),
    };
    ask_and_plan(&context, &budgets, &queue, move |context, budget| {
        let namespace = &budget.metadata.namespace;
        let pods = budget.spec.selector.as_ref().map(|selector| pods.selected(namespace, selector)).unwrap_or_default();
        let controllers = controllers.clone();
        async move {
            let expected = if budget.spec.is_relative() {
                controllers.wanted(&context.client, &pods).await
            } else {
                Ok(count(&pods))
            };
            Ok(plan(&budget, &pods, expected, Time::now()))
        }
        .boxed()
    })
    .await;
}

fn follow_size<V: View>(
    cache: Cache<V>,
    budgets: &Cache<Budget>,
    queue: &Queue<ObjectKey>,
    size: fn(&V) -> i32,
) -> Cache<V> {
    let (budgets, queue) = (budgets.clone(), queue.clone());
    cache.subscribe(move |old, new| {
        if let Some((_, new)) = old.zip(new).filter(|(old, new)| size(old) != size(new)) {
            let near = budgets.in_namespace(&new.meta().namespace);
            near.iter().filter(|budget| budget.spec.is_relative()).for_each(|budget| queue.add(budget.metadata.key()));
        }
    });
    cache
}

impl Controllers {
    /// How many pods the controllers of these pods want in all.
    async fn wanted(&self, client: &Client, pods: &[Arc<Pod>]) -> Result<i32, String> {
        let controlled = pods.iter().filter_map(|pod| Some((&pod.metadata, pod.metadata.controller()?)));
        let one_of_each: Vec<_> = controlled.unique_by(|(_, controller)| &controller.uid).collect();
        let mut sizes = BTreeMap::new();
        for (pod, controller) in one_of_each {
            let OwnerReference { api_version, kind, name, .. } = controller;
            let (uid, size) = match self.cached(pod) {
                Some(found) => found,
                None => scale::read(client, &pod.namespace, api_version, kind, name)
                    .await
                    .map(|(_, scale)| (scale.metadata.uid, scale.spec.replicas))
                    .map_err(|cause| {
                        format!("reading the scale of {kind} {name}, which controls pod {}: {cause}", pod.name)
                    })?,
            };
            sizes.insert(uid, size);
        }
        Ok(sizes.into_values().fold(0, i32::saturating_add))
    }

    /// The uid and the size of the outermost controller of a pod, if it is of a usual kind.
    fn cached(&self, pod: &Meta) -> Option<(Str, i32)> {
        if let Some(key) = controller_key(pod, STATEFUL_SETS) {
            return self.stateful_sets.get(&key).map(|set| (set.metadata.uid.clone(), set.spec.replicas));
        }
        let set = self.replica_sets.get(&controller_key(pod, REPLICA_SETS)?)?;
        Some(match controller_key(&set.metadata, DEPLOYMENTS).and_then(|key| self.deployments.get(&key)) {
            Some(deployment) => (deployment.metadata.uid.clone(), deployment.spec.replicas),
            None => (set.metadata.uid.clone(), set.spec.replicas),
        })
    }
}

fn plan(budget: &Budget, pods: &[Arc<Pod>], expected: Result<i32, String>, now: Time) -> Plan {
    let Budget { metadata, spec, status: before } = budget;
    let mut plan = Plan { weight: pods.len(), ..Plan::default() };
    // Evicted, but not yet seen to be going. A pod that is newer than the eviction only has the same name.
    let pending = pods.iter().map(|pod| &pod.metadata).filter_map(|pod| {
        let evicted = *before.disrupted_pods.get(&pod.name)?;
        let is_newer = pod.creation_timestamp > evicted || pod.resource_version > metadata.resource_version;
        (!pod.is_deleting() && !is_newer && evicted.plus_seconds(EVICTION_SECONDS) > now)
            .then(|| (pod.name.clone(), evicted))
    });
    let disrupted_pods: BTreeMap<Str, Time> = pending.collect();
    plan.wake_at(disrupted_pods.values().min().map(|evicted| evicted.plus_seconds(EVICTION_SECONDS)));
    let is_healthy = |pod: &&Arc<Pod>| {
        pod.is_ready() && !pod.metadata.is_deleting() && !disrupted_pods.contains_key(&pod.metadata.name)
    };
    let current_healthy = count(pods.iter().filter(is_healthy));
    let observed_generation = metadata.generation;
    let mut status =
        BudgetStatus { observed_generation, disrupted_pods, current_healthy, disruptions_allowed: 0, ..before.clone() };

    let (reason, message) = match expected {
        Ok(expected) => {
            let scaled = |bound: &IntOrString| bound.scaled(expected, true).unwrap_or(0);
            let all_but = spec.max_unavailable.as_ref().map(|bound| expected.saturating_sub(scaled(bound)));
            status.expected_pods = expected;
            status.desired_healthy = all_but.or(spec.min_available.as_ref().map(scaled)).unwrap_or(0).max(0);
            if expected > 0 && (all_but.is_some() || spec.min_available.is_some()) {
                status.disruptions_allowed = (current_healthy - status.desired_healthy).max(0);
            }
            (if status.disruptions_allowed > 0 { "SufficientPods" } else { "InsufficientPods" }, String::new())
        }
        Err(cause) => {
            plan.warning(
                "CalculateExpectedPodCountFailed",
                format!("Failed to calculate the number of expected pods: {cause}"),
            );
            plan.wake_at(now.plus_seconds(RETRY_SECONDS));
            ("SyncFailed", cause)
        }
    };
    let allowed = Condition::new("DisruptionAllowed", status.disruptions_allowed > 0, reason, message, now);
    Condition { observed_generation: Some(observed_generation), ..allowed }.set_in(&mut status.conditions);

    if pods.is_empty() {
        plan.normal("NoPods", "No matching pods found");
    }
    if let Some(unmanaged) = pods.iter().find(|pod| spec.is_relative() && pod.metadata.controller().is_none()) {
        let cure = "set spec.minAvailable to a whole number to count such pods";
        plan.warning(
            "UnmanagedPods",
            format!("Pod {} has no controller, so it is not expected; {cure}", unmanaged.metadata.name),
        );
    }
    plan.status = Write::status(POD_DISRUPTION_BUDGETS, metadata, before, &status);
    plan
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{NOW, Object, ago, object, pod};

    fn planned(budget: Object, expected: Result<i32, String>) -> Plan {
        let pods = [pod("a").ready(9), pod("b").ready(9), pod("c").ready(9), pod("d").ready(9).deleting(), pod("e")];
        plan(&budget.view(), &pods.map(Object::build), expected, *NOW)
    }

    fn allowed(budget: Object) -> i64 {
        planned(budget, Ok(4)).status_patch()["disruptionsAllowed"].as_i64().unwrap_or(0)
    }

    fn budget(spec: Value) -> Object {
        object("web").with("spec", spec)
    }

    #[test]
    fn allows_what_is_healthy_beyond_the_budget() {
        assert_eq!(allowed(budget(json!({"minAvailable": 1}))), 2);
        assert_eq!(allowed(budget(json!({"minAvailable": "30%"}))), 1);
        assert_eq!(allowed(budget(json!({"maxUnavailable": 1}))), 0);
        assert_eq!(allowed(budget(json!({"maxUnavailable": "30%"}))), 1);
    }

    #[test]
    fn an_eviction_counts_before_the_cache_shows_it() {
        let evicted = |seconds| budget(json!({"minAvailable": 2})).with("status.disruptedPods.a", json!(ago(seconds)));
        assert_eq!((allowed(evicted(1)), allowed(evicted(EVICTION_SECONDS))), (0, 1));
    }

    #[test]
    fn allows_nothing_if_the_controllers_cannot_be_read() {
        let plan =
            planned(budget(json!({"maxUnavailable": 9})).with("status.disruptionsAllowed", 3), Err("no scale".into()));
        assert_eq!(plan.status_patch()["disruptionsAllowed"], 0);
        assert_eq!(plan.condition("DisruptionAllowed"), "False SyncFailed");
    }
}
