//! Seeded runs of random changes, in which the queue's running counts are held against a snapshot made afresh.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::queue::Queue;

#[derive(Default)]
struct World {
    queue: Queue,
    objects: BTreeMap<String, Object>,
}

impl World {
    fn put(&mut self, name: &str, object: Object) {
        self.objects.insert(name.into(), object.clone());
        self.queue.observe(object, true);
    }

    fn delete(&mut self, name: &str) {
        self.objects.remove(name).into_iter().for_each(|gone| self.queue.observe(gone, false));
    }

    fn afresh(&self) -> Snapshot {
        cluster(self.objects.values().cloned())
    }

    fn change(&mut self, rng: &mut Rng) {
        let [app, other] = [(); 2].map(|()| ["web", "db", "log"][rng.usize(..3)]);
        let (node_name, pod_name) =
            (format!("{}{}", rng.char('a'..='c'), rng.u8(..2)), format!("{app}-{}", rng.u8(..10)));
        let topology = [HOST, ZONE][rng.usize(..2)];
        match rng.u8(..20) {
            0..2 => self.put(&node_name, node_with(&node_name, json!({"unschedulable": rng.u8(..4) == 0}))),
            2 => self.delete(&node_name),
            3..8 => self.delete(&pod_name),
            8 => {
                if let Some(Object::Pod(old)) = self.objects.get(&pod_name).cloned() {
                    self.put(
                        &pod_name,
                        Object::Pod(edited(&old, |pod| pod.metadata.labels = pod.metadata.labels.with("app", other))),
                    );
                }
            }
            9 => {
                self.queue = Queue::default();
                self.objects.values().for_each(|object| self.queue.observe(object.clone(), true));
            }
            _ => {
                let mut spec = match rng.u8(..6) {
                    0 => requiring("podAffinity", term(other, topology)),
                    1 => requiring("podAntiAffinity", term(other, topology)),
                    2 => spreading(other, topology, "DoNotSchedule"),
                    _ => json!({}),
                };
                spec["priority"] = json!(u8::from(rng.u8(..8) == 0));
                self.delete(&pod_name);
                self.put(&pod_name, Object::Pod(pod(&pod_name, ["400m", "1"][rng.usize(..2)], spec)));
            }
        }
    }

    /// Carries out tasks until none is left, and returns how many pods were bound.
    fn settle(&mut self, rng: &mut Rng) -> usize {
        let mut bound = 0;
        while self.queue.has_work() {
            let Some(task) = self.queue.step() else { continue };
            match &task.decision {
                _ if rng.u8(..10) == 0 => self.queue.finish(&task, false),
                Decision::Bind { node } => {
                    let fitting = self.afresh().fitting(&task.pod);
                    assert!(fitting.contains(node.as_str()), "{task:?} does not fit; only {fitting:?} do");
                    self.put(&task.pod.metadata.name, on(node, task.pod.clone()));
                    bound += 1;
                }
                Decision::Preempt { victims, .. } => {
                    assert!(victims.iter().all(|victim| victim.spec.priority < task.pod.spec.priority));
                    victims.iter().for_each(|victim| self.delete(&victim.metadata.name));
                    self.queue.finish(&task, true);
                }
                Decision::Wait(_) | Decision::Provide { .. } => {}
            }
        }
        bound
    }
}

#[test]
fn every_bind_fits_and_no_pod_that_could_go_is_left_asleep() {
    let (mut bound, mut asleep) = (0, 0);
    for seed in 0..40 {
        let (mut world, mut rng) = (World::default(), Rng::with_seed(seed));
        for step in 0..150 {
            (0..rng.u8(1..4)).for_each(|_| world.change(&mut rng));
            bound += world.settle(&mut rng);
            let mut snapshot = world.afresh();
            for object in world.objects.values() {
                let Object::Pod(pod) = object else { continue };
                if !pod.is_bound() {
                    let decision = snapshot.decide(pod);
                    assert!(
                        matches!(decision, Decision::Wait(_)),
                        "seed {seed}, step {step}: {pod:?} could {decision:?}"
                    );
                    asleep += 1;
                }
            }
        }
    }
    assert!(bound > 1000 && asleep > 1000, "the runs were too easy or too hard: {bound} and {asleep}");
}
