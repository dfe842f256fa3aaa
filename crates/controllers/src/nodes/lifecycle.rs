//! Node lifecycle: notices a node that has gone silent, and turns conditions into taints.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use coracle_client::{Cache, Context, PatchKind, Queue, Scope};
use coracle_model::node::{Effect, Node, Taint, UNSCHEDULABLE_TAINT};
use coracle_model::pod::Pod;
use coracle_model::resource::{LEASES, NODES, PODS};
use coracle_model::{Condition, ObjectKey, Str, Time};
use parking_lot::Mutex;
use serde_json::json;

use super::PodsByNode;
use crate::lookup::Filtered;
use crate::plan::{Event, Plan, Write, plan_each};
use crate::views::Identity;
use crate::workload::pods::set_conditions;

/// A condition, the status that is trouble, and the taint for it.
const TROUBLES: [(&str, &str, &str); 6] = [
    ("Ready", "False", "node.kubernetes.io/not-ready"),
    ("Ready", "Unknown", "node.kubernetes.io/unreachable"),
    ("MemoryPressure", "True", "node.kubernetes.io/memory-pressure"),
    ("DiskPressure", "True", "node.kubernetes.io/disk-pressure"),
    ("PIDPressure", "True", "node.kubernetes.io/pid-pressure"),
    ("NetworkUnavailable", "True", "node.kubernetes.io/network-unavailable"),
];

struct Observed<'a> {
    node: &'a Node,
    /// How much longer the node may stay silent.
    patience: Duration,
    any_node_is_ready: bool,
    pods: &'a dyn Fn() -> Vec<Arc<Pod>>,
}

fn is_down(node: &Node) -> bool {
    node.condition("Ready").is_some_and(|ready| !ready.is_true())
}

/// When each node last gave a sign of life. By our own clock, so that neither a node's clock nor our own downtime or
/// sleep counts against it.
type Heard = Arc<Mutex<HashMap<Str, Instant>>>;

/// A sign of life is a new heartbeat in the node's status, its becoming ready, or the renewal of its Lease.
fn listen(nodes: &Cache<Node>, leases: &Cache<Identity>) -> Heard {
    let heard = Heard::default();
    let hearing = heard.clone();
    nodes.subscribe(move |old, new| {
        let heartbeat = |node: &Arc<Node>| node.condition("Ready").and_then(|ready| ready.last_heartbeat_time);
        match (old, new) {
            (Some(old), None) => drop(hearing.lock().remove(&old.metadata.name)),
            (Some(old), Some(new)) if heartbeat(old) == heartbeat(new) && (old.is_ready() || !new.is_ready()) => {}
            (_, new) => hearing.lock().extend(new.map(|new| (new.metadata.name.clone(), Instant::now()))),
        }
    });
    let hearing = heard.clone();
    leases.subscribe(move |_, lease| {
        if let Some(lease) = lease {
            hearing.lock().entry(lease.metadata.name.clone()).and_modify(|heard| *heard = Instant::now());
        }
    });
    heard
}

pub async fn run(context: Context, grace: Duration) {
    let (nodes, pods, queue) = (context.cache::<Node>(NODES), context.cache::<Pod>(PODS), Queue::default());
    let leases = Cache::<Identity>::start(context.caches.client(), LEASES, Scope::namespace("kube-node-lease"));
    let heard = listen(&nodes, &leases);

    let (ready, unready) = (Filtered::new(&nodes, Node::is_ready), Filtered::new(&nodes, |node| !node.is_ready()));
    let (counted, others, recorder) = (ready.clone(), queue.clone(), context.recorder.clone());
    nodes.subscribe(move |old, new| {
        // The first node to be ready and the last to fail decide whether the others lose their pods.
        let [was_ready, is_ready] = [old, new].map(|node| node.is_some_and(|node| node.is_ready()));
        if was_ready != is_ready && counted.count() == usize::from(is_ready) {
            unready.keys().into_iter().for_each(|key| others.add(key));
        }
        if let Some(new) = new.filter(|new| old.is_none() && Time::now() - new.metadata.creation_timestamp < grace) {
            let name = &new.metadata.name;
            let message = format!("Node {name} event: Registered Node {name} in Controller");
            recorder.normal(new.metadata.object_ref(NODES), "RegisteredNode", message);
        }
    });
    leases.synced().await;
    let all = nodes.clone();
    queue.follow(&pods, move |pod| {
        let node = pod.is_ready().then(|| ObjectKey::cluster(&pod.node_name));
        node.filter(|node| all.get(node).is_some_and(|node| is_down(&node)))
    });

    let by_node = PodsByNode::new(&pods);
    plan_each(&context, &nodes, &queue, move |node, now| {
        let silence = heard.lock().get(&node.metadata.name).map(Instant::elapsed).unwrap_or_default();
        let (patience, any_node_is_ready) = (grace.saturating_sub(silence), ready.count() > 0);
        plan(&Observed { node, patience, any_node_is_ready, pods: &|| by_node.on(&node.metadata.name) }, now)
    })
    .await;
}

fn plan(observed: &Observed, now: Time) -> Plan {
    let Observed { node, patience, .. } = *observed;
    let is_unknown = node.condition("Ready").is_some_and(|ready| ready.status == "Unknown");
    if patience.is_zero() && !is_unknown {
        return Plan::of([mark_unknown(node, now)]);
    }
    let mut plan = Plan { wake: (!is_unknown).then(|| (now + patience).plus_seconds(1)), ..Plan::default() };
    let taints = taints(observed, now);
    if taints != *node.spec.taints {
        plan.write(Write::patch(NODES, &node.metadata, json!({"spec": {"taints": taints}})));
    }
    if is_down(node) {
        // A node that still reports has the last word on its pods, or the two would undo each other for ever.
        let fell_at = node.condition("Ready").and_then(|ready| ready.last_transition_time).filter(|_| !is_unknown);
        let is_outdated = |since: Time| fell_at.is_none_or(|fell_at| since < fell_at);
        plan.write_all((observed.pods)().iter().filter(|pod| pod.ready_since().is_some_and(is_outdated)).map(|pod| {
            let event = Event::warning("NodeNotReady", "Node is not ready").about(pod.metadata.object_ref(PODS));
            set_conditions(pod, &[Condition::new("Ready", false, "", "", now)]).announcing(event)
        }));
    }
    plan
}

fn mark_unknown(node: &Node, now: Time) -> Write {
    let conditions = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"].map(|kind| {
        let (reason, message) = match node.condition(kind) {
            Some(_) => ("NodeStatusUnknown", "Kubelet stopped posting node status."),
            None => ("NodeStatusNeverUpdated", "Kubelet never posted node status."),
        };
        Condition { status: "Unknown".into(), ..Condition::new(kind, false, reason, message, now) }
    });
    Write::patch_as(PatchKind::Strategic, NODES, &node.metadata, json!({"status": {"conditions": conditions}}))
        .on("status")
        .if_done("NodeNotReady", format!("Node {} status is now: NodeNotReady", node.metadata.name))
}

fn taints(observed: &Observed, now: Time) -> Vec<Taint> {
    let node = observed.node;
    let mut managed = vec![(UNSCHEDULABLE_TAINT, Effect::NoSchedule, node.spec.unschedulable)];
    for (kind, status, key) in TROUBLES {
        let holds = node.condition(kind).is_some_and(|condition| condition.status == status);
        managed.push((key, Effect::NoSchedule, holds));
        if kind == "Ready" {
            // With every node down, the fault is likely our own, and the pods have nowhere to go.
            managed.push((key, Effect::NoExecute, holds && observed.any_node_is_ready));
        }
    }
    let mut taints = node.spec.taints.to_vec();
    for (key, effect, is_due) in managed {
        let is_it = |taint: &Taint| taint.key == key && taint.effect == effect;
        if !is_due {
            taints.retain(|taint| !is_it(taint));
        } else if !taints.iter().any(is_it) {
            taints.push(Taint { time_added: Some(now), ..Taint::new(key, effect) });
        }
    }
    taints
}

#[cfg(test)]
mod tests {
    use coracle_model::json::Read;

    use super::*;
    use crate::testing::{NOW, Object, ago, object, pod};

    fn node(ready: &str) -> Object {
        object("a").with("status.conditions", json!([{"type": "Ready", "status": ready}]))
    }

    fn planned(node: Object, patience: u64, any_node_is_ready: bool) -> Plan {
        let (patience, pods) =
            (Duration::from_secs(patience), &|| vec![pod("web").ready(9).build(), pod("starting").build()]);
        plan(&Observed { node: &node.view(), patience, any_node_is_ready, pods }, *NOW)
    }

    fn taints_of(plan: &Plan) -> Vec<String> {
        let written = plan.body(0).at("spec.taints").items().iter();
        written
            .map(|taint| {
                format!("{}:{}", taint["key"].text().trim_start_matches("node.kubernetes.io/"), taint["effect"].text())
            })
            .collect()
    }

    #[test]
    fn a_node_is_unknown_once_its_time_is_up() {
        let waiting = planned(node("True"), 30, true);
        assert_eq!((waiting.has_writes(), waiting.wake), (false, Some(ago(-31))));
        assert_eq!(planned(node("True"), 0, true).body(0)["status"]["conditions"][0]["reason"], "NodeStatusUnknown");
    }

    #[test]
    fn a_node_that_is_down_loses_its_pods_unless_all_are() {
        let plan = planned(node("Unknown"), 0, true);
        assert_eq!(plan.summary(), ["patch nodes a", "patch pods web"]);
        assert_eq!(taints_of(&plan), ["unreachable:NoSchedule", "unreachable:NoExecute"]);
        assert_eq!(taints_of(&planned(node("False"), 9, false)), ["not-ready:NoSchedule"]);
    }

    #[test]
    fn a_pod_that_its_node_has_since_called_ready_stays_so() {
        let writes = |seconds| {
            let ready = json!([{"type": "Ready", "status": "False", "lastTransitionTime": ago(seconds)}]);
            planned(object("a").with("status.conditions", ready), 9, false).summary().len()
        };
        assert_eq!([writes(5), writes(20)], [2, 1]);
    }

    #[test]
    fn taints_follow_the_node_and_those_of_users_stay() {
        let taints = json!([{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}, {"key": "gpu", "effect": "NoExecute"}]);
        let cordoned = node("True").with("spec", json!({"unschedulable": true, "taints": taints}));
        assert_eq!(taints_of(&planned(cordoned, 9, true)), ["gpu:NoExecute", "unschedulable:NoSchedule"]);
    }
}
