//! Deletes the pods that do not tolerate a NoExecute taint of their node, or no longer do.

use std::collections::HashMap;
use std::sync::Arc;

use coracle_client::{Context, Queue};
use coracle_model::node::{Effect, Node, Taint};
use coracle_model::pod::Pod;
use coracle_model::resource::{NODES, PODS};
use coracle_model::{Str, Time};
use parking_lot::Mutex;

use super::{PodsByNode, disruption};
use crate::plan::{Plan, Write, plan_queued};
use crate::workload::pods::set_conditions;

pub async fn run(context: Context) {
    let (nodes, pods, queue) = (context.cache::<Node>(NODES), context.cache::<Pod>(PODS), Queue::default());
    // The NoExecute taints of each node that has some, each with the time that it was added or first seen.
    let tainted = Arc::new(Mutex::new(HashMap::<Str, Vec<Taint>>::new()));
    let (noting, by_node, affected) = (tainted.clone(), PodsByNode::new(&pods), queue.clone());
    nodes.subscribe(move |old, new| {
        let Some(name) = old.or(new).map(|node| &node.metadata.name) else { return };
        let mut tainted = noting.lock();
        let before = tainted.remove(name).unwrap_or_default();
        let after = new.map(|node| dated(node, &before, Time::now())).unwrap_or_default();
        if !after.is_empty() {
            let is_news = after != before;
            tainted.insert(name.clone(), after);
            drop(tainted);
            if is_news {
                by_node.on(name).iter().for_each(|pod| affected.add(pod.metadata.key()));
            }
        }
    });
    let known = tainted.clone();
    queue.follow(&pods, move |pod| known.lock().contains_key(&pod.node_name).then(|| pod.metadata.key()));
    plan_queued(&context, &pods, &queue, move |pod, now| {
        plan(pod, tainted.lock().get(&pod.node_name).map_or(&[], Vec::as_slice), now)
    })
    .await;
}

fn dated(node: &Node, known: &[Taint], now: Time) -> Vec<Taint> {
    let first_seen =
        |taint: &Taint| known.iter().find(|known| known.key == taint.key).and_then(|known| known.time_added);
    let evicting = node.spec.taints.iter().filter(|taint| taint.effect == Effect::NoExecute);
    evicting
        .map(|taint| Taint { time_added: taint.time_added.or(first_seen(taint)).or(Some(now)), ..taint.clone() })
        .collect()
}

fn plan(pod: &Pod, taints: &[Taint], now: Time) -> Plan {
    let arrived = pod.condition("PodScheduled").map_or(pod.metadata.creation_timestamp, |scheduled| scheduled.since);
    let must_go_at = |taint: &Taint| match pod.spec.tolerations.iter().find(|toleration| toleration.tolerates(taint)) {
        Some(toleration) => Some(arrived.max(taint.time_added?).plus_seconds(toleration.toleration_seconds?)),
        None => Some(now),
    };
    match taints.iter().filter_map(must_go_at).min().filter(|_| !pod.metadata.is_deleting()) {
        None => Plan::default(),
        Some(later) if later > now => Plan::waking_at(later),
        Some(_) => {
            let cause = disruption("DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint", now);
            let message = format!("Marking for deletion Pod {}", pod.metadata.key());
            let delete = Write::delete(PODS, &pod.metadata).if_done("TaintManagerEviction", message);
            Plan { stages: vec![vec![set_conditions(pod, &[cause])], vec![delete]], ..Plan::default() }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{NOW, ago, object, pod};

    #[test]
    fn a_pod_goes_at_once_or_when_its_toleration_runs_out() {
        let node = object("a").with("spec.taints", json!([{"key": "k", "effect": "NoExecute"}])).view();
        let taints = dated(&node, &dated(&node, &[], ago(100)), *NOW);
        let with = |tolerations: Value| plan(&pod("web").with("spec.tolerations", tolerations).build(), &taints, *NOW);
        let for_seconds = |seconds: Value| with(json!([{"operator": "Exists", "tolerationSeconds": seconds}]));
        assert_eq!(with(json!([])).summary(), ["patch pods web", "then", "delete pods web"]);
        assert_eq!(for_seconds(json!(300)).wake, Some(ago(-200)));
        assert!(for_seconds(json!(100)).has_writes());
        assert!(!for_seconds(Value::Null).has_writes());
    }
}
