//! DaemonSets: one pod on each node that suits it.

mod daemon;
mod plan;
#[cfg(test)]
mod tests;

use coracle_client::{Context, Queue};
use coracle_model::Meta;
use coracle_model::node::Node;
use coracle_model::resource::{CONTROLLER_REVISIONS, DAEMON_SETS, NODES, PODS};
use serde::{Deserialize, Serialize};

use crate::plan::plan_each;
use crate::workload::family::Family;
use crate::workload::history::Revision;
use crate::workload::template::Template;
use crate::workload::{PodSelector, Strategy, pods, workload};

#[derive(Default, Deserialize)]
#[serde(default)]
struct DaemonSet {
    metadata: Meta,
    spec: Spec,
    status: SetStatus,
}

workload!(DaemonSet);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selector: PodSelector,
    template: Template,
    update_strategy: Strategy,
    min_ready_seconds: i32,
    revision_history_limit: Option<i32>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SetStatus {
    observed_generation: i64,
    desired_number_scheduled: i32,
    current_number_scheduled: i32,
    updated_number_scheduled: i32,
    number_misscheduled: i32,
    number_ready: i32,
    number_available: i32,
    number_unavailable: i32,
    collision_count: Option<i32>,
}

pub async fn run(context: Context) {
    let (sets, queue) = (context.cache::<DaemonSet>(DAEMON_SETS), Queue::default());
    let pods = Family::new(&context, PODS, &sets, &queue, pods::matters);
    let revisions = Family::<Revision>::new(&context, CONTROLLER_REVISIONS, &sets, &queue, |_, _| true);
    let nodes = context.cache::<Node>(NODES);
    let (all, affected) = (sets.clone(), queue.clone());
    nodes.subscribe(move |old, new| {
        let [before, after] = [old, new].map(|node| node.map(|node| (&node.metadata.labels, &node.spec.taints)));
        if before != after {
            all.all().iter().for_each(|set| affected.add(set.metadata.key()));
        }
    });

    plan_each(&context, &sets, &queue, move |set, now| {
        let is_taken = &|name: &str| revisions.members.named(&set.metadata.namespace, name).is_some();
        revisions.plan(&**set, |revisions| {
            pods.plan(&**set, |pods| {
                plan::plan(
                    &plan::Observed { set, nodes: &nodes.all(), pods: &pods, revisions: &revisions, is_taken },
                    now,
                )
            })
        })
    })
    .await;
}
