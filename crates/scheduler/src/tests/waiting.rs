//! The queue: the order of pods, and what wakes those that wait.

use super::*;
use crate::act::Task;
use crate::queue::Queue;

impl Queue {
    fn take(&mut self, objects: impl IntoIterator<Item = Object>) {
        objects.into_iter().for_each(|object| self.observe(object, true));
    }

    fn tasks(&mut self) -> Vec<Task> {
        std::iter::from_fn(|| self.has_work().then(|| self.step())).flatten().collect()
    }

    fn binds(&mut self) -> Vec<String> {
        let binds = self.tasks().into_iter().filter(|task| matches!(task.decision, Decision::Bind { .. }));
        binds.map(|task| task.pod.metadata.name.to_string()).collect()
    }
}

#[test]
fn priority_goes_first_and_gated_or_foreign_pods_are_left_alone() {
    let mut queue = Queue::default();
    let gated = pod("gated", "0", json!({"schedulingGates": [{"name": "quota"}]}));
    let foreign = view(json!({"metadata": {"name": "foreign"}, "spec": {"schedulerName": "other"}}));
    queue.take([pod("low", "0", json!({})), pod("high", "0", json!({"priority": 1})), gated, foreign].map(Object::Pod));
    queue.take([node("a")]);
    assert_eq!(queue.binds(), ["high", "low"]);
    queue.take([Object::Pod(pod("gated", "0", json!({})))]);
    assert_eq!(queue.binds(), ["gated"]);
}

#[test]
fn only_a_change_that_could_help_wakes_a_group_and_only_its_first_pod() {
    let mut queue = Queue::default();
    let (small, large) = (on("a", pod("small", "100m", json!({}))), on("a", pod("large", "1900m", json!({}))));
    queue.take([node("a"), small.clone(), large.clone()]);
    queue.take((0..50).map(|n| Object::Pod(pod(&format!("web-{n}"), "1", json!({})))));
    let is_announced = |task: &&Task| matches!(task.decision, Decision::Wait(_)) && task.is_news;
    assert_eq!(queue.tasks().iter().filter(is_announced).count(), 50);

    queue.take([node("a"), on("a", pod("tiny", "0", json!({})))]);
    queue.observe(small, false);
    assert!(!queue.has_work());
    queue.take([node_with("a", json!({"podCIDR": "10.0.0.0/24"}))]);
    assert!(queue.has_work() && queue.step().is_none() && !queue.has_work());
    queue.observe(large, false);
    assert_eq!(queue.binds(), ["web-0", "web-1"]);
}

#[test]
fn a_bind_in_flight_holds_its_room_until_it_fails() {
    let mut queue = Queue::default();
    let first = pod("first", "2", json!({}));
    queue.take([node("a"), Object::Pod(first.clone())]);
    let bind = queue.tasks().remove(0);
    queue.take(
        [edited(&first, |pod| pod.metadata.resource_version += 1), pod("second", "2", json!({}))].map(Object::Pod),
    );
    assert_eq!(queue.binds(), [""; 0]);
    queue.finish(&bind, false);
    assert_eq!(queue.binds(), ["first"]);
    queue.observe(Object::Pod(first), false);
    assert_eq!(queue.binds(), ["second"]);
}

#[test]
fn a_preemptor_waits_for_its_victim_and_keeps_the_room() {
    let mut queue = Queue::default();
    let victim = pod("victim", "2", json!({}));
    queue.take([node("a"), on("a", victim.clone()), Object::Pod(pod("urgent", "2", json!({"priority": 9})))]);
    let preemption = queue.tasks().remove(0);
    assert!(matches!(&preemption.decision, Decision::Preempt { victims, .. } if victims.len() == 1));
    let leaving = edited(&victim, |pod| {
        pod.metadata.deletion_timestamp = Some(coracle_model::Time::now());
        pod.conditions =
            serde_json::from_value(json!([{"type": "DisruptionTarget", "reason": "PreemptionByScheduler"}])).unwrap();
    });
    queue.take([on("a", leaving)]);
    queue.finish(&preemption, true);
    let tasks = queue.tasks();
    assert!(
        matches!(&tasks[..], [Task { decision: Decision::Wait(_), nominated: Some(node), .. }] if node == "a"),
        "{tasks:?}"
    );
    queue.observe(on("a", victim), false);
    queue.take([Object::Pod(pod("replacement", "2", json!({})))]);
    assert_eq!(queue.binds(), ["urgent"]);
}
