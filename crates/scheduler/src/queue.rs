//! The pods that wait for a node: whose turn it is, and which change wakes whom. No I/O.
//!
//! Pods that fail for the same reason wait as a group. A change wakes only a group's first pod, and the next is woken
//! only if that one gets away, so ten thousand waiting replicas cost no more than one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use coracle_model::pod::Pod;
use coracle_model::resources::Resources;
use coracle_model::{Labels, ObjectKey, Str};
use foldhash::HashMap;

use crate::act::Task;
use crate::snapshot::are_alike;
use crate::wake::Hopes;
use crate::{Decision, NAME, Object, Refusal, Snapshot};

/// Higher priority goes first, and then whoever came first.
type Turn = (Reverse<i32>, u64);

/// What pods must have in common for one's refusal to hold for them all.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Class {
    /// The address of the shared spec, which the group's pods keep alive.
    spec: usize,
    requests: Resources,
    namespace: Str,
    /// Only if the refusal had to do with other pods' labels.
    labels: Option<Labels>,
    /// Only if it has claims or a reservation of its own.
    name: Option<Str>,
}

struct Group {
    pods: BTreeMap<Turn, ObjectKey>,
    /// Its message is empty while volumes are on their way, which is no failure.
    refusal: Refusal,
}

struct Pending {
    pod: Arc<Pod>,
    turn: Turn,
    /// Set while it waits. Otherwise it is ready, or a task is under way for it.
    class: Option<Class>,
    is_busy: bool,
    failures: u32,
    /// Whether its group's message has been recorded as an Event.
    is_announced: bool,
}

#[derive(Default)]
pub(crate) struct Queue {
    snapshot: Snapshot,
    pending: HashMap<ObjectKey, Pending>,
    ready: BTreeMap<Turn, ObjectKey>,
    waiting: HashMap<Class, Group>,
    /// Waiting pods whose status may not say why.
    unreported: BTreeSet<ObjectKey>,
    arrivals: u64,
}

impl Queue {
    pub fn observe(&mut self, object: Object, exists: bool) {
        if let Object::Pod(pod) = &object {
            let is_ours = pod.spec.scheduler_name == NAME && pod.spec.scheduling_gates.is_empty();
            if exists && is_ours && !pod.is_bound() && pod.is_active() {
                return self.admit(pod);
            }
            let key = pod.metadata.key();
            self.leave_group(&key);
            if let Some(gone) = self.pending.remove(&key) {
                self.ready.remove(&gone.turn);
            }
        }
        if exists { self.snapshot.set(object) } else { self.snapshot.remove(object) }
    }

    fn admit(&mut self, pod: &Arc<Pod>) {
        let key = pod.metadata.key();
        let Some(known) = self.pending.get_mut(&key) else {
            self.arrivals += 1;
            let turn = (Reverse(pod.spec.priority), self.arrivals);
            self.ready.insert(turn, key.clone());
            self.pending.insert(
                key,
                Pending { pod: pod.clone(), turn, class: None, is_busy: false, failures: 0, is_announced: false },
            );
            // A nomination outlasts the scheduler that made it.
            if !pod.nominated_node_name.is_empty() {
                self.snapshot.reserve(pod, &pod.nominated_node_name);
            }
            return;
        };
        let (old, turn) = (std::mem::replace(&mut known.pod, pod.clone()), known.turn);
        if known.class.is_some() && are_alike(&old, pod) {
            self.unreported.insert(key);
        } else if !known.is_busy {
            self.leave_group(&key);
            self.ready.insert(turn, key);
        }
        self.snapshot.refresh(pod);
    }

    /// Takes the end of a task, after the changes that it made. A bind or a report that succeeds needs no call: the
    /// watch shows its outcome.
    pub fn finish(&mut self, task: &Task, succeeded: bool) {
        let key = task.pod.metadata.key();
        let Some(pending) = self.pending.get_mut(&key).filter(|now| now.pod.metadata.uid == task.pod.metadata.uid)
        else {
            return;
        };
        pending.failures = if succeeded { 0 } else { pending.failures.saturating_add(1) };
        if matches!(task.decision, Decision::Wait(_)) {
            self.unreported.insert(key);
            return;
        }
        pending.is_busy = false;
        self.ready.insert(pending.turn, key.clone());
        if !succeeded {
            self.snapshot.forget(&key);
        }
    }

    /// Whether [`Self::step`] has anything to do.
    pub fn has_work(&mut self) -> bool {
        let changes = std::mem::take(&mut self.snapshot.changes);
        for group in self.waiting.values().take_while(|_| !changes.is_empty()) {
            let could_help = |(_, key): &(Turn, ObjectKey)| {
                let first = self.pending.get(key);
                first.is_some_and(|first| changes.could_help(&first.pod, group.refusal.hopes, &mut self.snapshot))
            };
            self.ready.extend(first_of(group).filter(could_help));
        }
        !self.ready.is_empty() || !self.unreported.is_empty()
    }

    /// Decides about the next pod, or else looks whether a waiting one's status is up to date.
    pub fn step(&mut self) -> Option<Task> {
        let Some((_, key)) = self.ready.pop_first() else { return self.next_report() };
        let pending = self.pending.get(&key)?;
        let (pod, failures) = (pending.pod.clone(), pending.failures);
        if pending.class.is_none()
            && let Some(class) = self.sleeping_group_of(&pod)
        {
            self.join(key, class, None);
            return None;
        }
        let decision = self.snapshot.decide(&pod);
        match &decision {
            Decision::Bind { node } => self.snapshot.assume(&pod, node),
            Decision::Provide { node, steps } => {
                self.snapshot.reserve(&pod, node);
                if steps.is_empty() {
                    let hopes = Hopes { storage: true, ..Hopes::default() };
                    return self.wait(&pod, Refusal { message: String::new(), hopes });
                }
                self.snapshot.extend(steps.iter().map(|step| step.outcome(node)));
            }
            Decision::Preempt { node, victims, refusal } => {
                self.snapshot.reserve(&pod, node);
                if victims.is_empty() {
                    return self.wait(&pod, refusal.clone());
                }
            }
            Decision::Wait(refusal) => {
                self.snapshot.forget(&key);
                return self.wait(&pod, refusal.clone());
            }
        }
        self.leave_group(&key);
        self.pending.get_mut(&key)?.is_busy = true;
        Some(Task { pod, decision, nominated: None, is_news: true, failures })
    }

    fn class_of(&self, pod: &Pod, by_labels: bool) -> Class {
        let is_unique = !pod.spec.claims.is_empty() || self.snapshot.placement_of(&pod.metadata.key()).is_some();
        Class {
            spec: Arc::as_ptr(&pod.spec).addr(),
            requests: pod.requests.clone(),
            namespace: pod.metadata.namespace.clone(),
            labels: by_labels.then(|| pod.metadata.labels.clone()),
            name: is_unique.then(|| pod.metadata.name.clone()),
        }
    }

    /// A group of pods like this one, if nothing that could help them has happened since they failed.
    fn sleeping_group_of(&self, pod: &Pod) -> Option<Class> {
        if self.waiting.is_empty() {
            return None;
        }
        let is_asleep = |group: &Group| group.pods.keys().next().is_some_and(|first| !self.ready.contains_key(first));
        [false, true]
            .map(|by_labels| self.class_of(pod, by_labels))
            .into_iter()
            .find(|class| self.waiting.get(class).is_some_and(is_asleep))
    }

    fn wait(&mut self, pod: &Pod, refusal: Refusal) -> Option<Task> {
        let (key, class) = (pod.metadata.key(), self.class_of(pod, refusal.hopes.topology));
        if self.pending.get(&key)?.class.as_ref() != Some(&class) {
            self.leave_group(&key);
        }
        self.join(key, class, Some(refusal));
        None
    }

    /// A fresh refusal replaces that of the group, and answers for any of its pods that had been woken.
    fn join(&mut self, key: ObjectKey, class: Class, fresh: Option<Refusal>) -> Option<()> {
        if let Some(refusal) = fresh {
            let group = self
                .waiting
                .entry(class.clone())
                .or_insert_with(|| Group { pods: BTreeMap::new(), refusal: refusal.clone() });
            if let Some((first, _)) = first_of(group) {
                self.ready.remove(&first);
            }
            if group.refusal.message != refusal.message {
                for member in group.pods.values() {
                    self.pending.get_mut(member)?.is_announced = false;
                    self.unreported.insert(member.clone());
                }
            }
            group.refusal = refusal;
        }
        let pending = self.pending.get_mut(&key)?;
        if self.waiting.get_mut(&class)?.pods.insert(pending.turn, key.clone()).is_none() {
            (pending.class, pending.is_announced) = (Some(class), false);
            self.unreported.insert(key);
        }
        Some(())
    }

    /// If it was its group's first, it may have been woken for them all, so the next one is.
    fn leave_group(&mut self, key: &ObjectKey) -> Option<()> {
        let pending = self.pending.get_mut(key)?;
        let class = pending.class.take()?;
        let group = self.waiting.get_mut(&class)?;
        group.pods.remove(&pending.turn);
        match first_of(group) {
            Some(next) => self.ready.extend((next.0 > pending.turn).then_some(next)),
            None => drop(self.waiting.remove(&class)),
        }
        Some(())
    }

    fn next_report(&mut self) -> Option<Task> {
        let key = self.unreported.pop_first()?;
        let pending = self.pending.get_mut(&key)?;
        let refusal = &self.waiting.get(pending.class.as_ref()?)?.refusal;
        let nominated = self.snapshot.placement_of(&key).map(|placed| self.snapshot.hosts[placed.host].name().clone());
        let pod = pending.pod.clone();
        let is_told = pod.condition("PodScheduled").is_some_and(|said| said.message() == refusal.message)
            && nominated.as_deref().unwrap_or_default() == pod.nominated_node_name;
        if is_told || refusal.message.is_empty() {
            return None;
        }
        let is_news = !std::mem::replace(&mut pending.is_announced, true);
        Some(Task { pod, decision: Decision::Wait(refusal.clone()), nominated, is_news, failures: pending.failures })
    }
}

fn first_of(group: &Group) -> Option<(Turn, ObjectKey)> {
    group.pods.first_key_value().map(|(turn, key)| (*turn, key.clone()))
}
