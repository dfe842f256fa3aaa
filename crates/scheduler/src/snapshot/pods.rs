//! Keeps the pods that hold a part of a node.

use std::sync::Arc;

use coracle_model::ObjectKey;
use coracle_model::pod::Pod;

use super::marks::{ANY, claim_mark, marks_of};
use super::{HostId, Mark, PodId, Snapshot};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    /// Bound, or about to be.
    Bound,
    /// Room is kept for it while its victims leave or its volumes are made. A pod of higher priority may take that room.
    Reserved,
}

pub(crate) struct Placed {
    pub pod: Arc<Pod>,
    pub host: HostId,
    pub standing: Standing,
    /// False while a question is asked as if it were not there.
    pub is_present: bool,
}

impl Snapshot {
    /// Counts a pod as on a node, before the API confirms that it is.
    pub fn assume(&mut self, pod: &Arc<Pod>, node: &str) {
        self.place(pod, node, Standing::Bound);
    }

    /// Keeps room for a pod that is not bound yet, against pods of its priority and lower.
    pub(crate) fn reserve(&mut self, pod: &Arc<Pod>, node: &str) {
        self.place(pod, node, Standing::Reserved);
    }

    pub(crate) fn placement_of(&self, key: &ObjectKey) -> Option<&Placed> {
        self.pod_ids.get(key).map(|id| &self.placed[*id])
    }

    /// Takes a newer state of a pod that is assumed or reserved, and leaves it where it is.
    pub(crate) fn refresh(&mut self, pod: &Arc<Pod>) {
        if let Some(placed) = self.placement_of(&pod.metadata.key()) {
            self.place(pod, &self.hosts[placed.host].name().clone(), placed.standing);
        }
    }

    fn place(&mut self, pod: &Arc<Pod>, node: &str, standing: Standing) {
        let key = pod.metadata.key();
        if let Some(old) = self.pod_ids.get(&key).map(|id| &mut self.placed[*id])
            && old.standing == standing
            && self.hosts[old.host].name() == node
            && are_alike(&old.pod, pod)
        {
            old.pod = pod.clone();
            return;
        }
        self.forget(&key);
        let host = self.host_named(node);
        let id = self.placed.insert(Placed { pod: pod.clone(), host, standing, is_present: false });
        self.pod_ids.insert(key, id);
        self.hosts[host].pods.push(id);
        for mark in marks_of(pod) {
            self.pods_by_mark.entry(mark).or_default().insert(id as u32);
        }
        match standing {
            Standing::Bound => *self.priorities.entry(pod.spec.priority).or_default() += 1,
            Standing::Reserved => drop(self.reservations.insert((pod.spec.priority, id))),
        }
        self.set_present(id, true);
        self.changes.pod_came(pod);
    }

    /// Frees whatever a pod holds.
    pub fn forget(&mut self, key: &ObjectKey) {
        let Some(id) = self.pod_ids.remove(key) else { return };
        self.set_present(id, false);
        let Placed { pod, host, standing, .. } = self.placed.remove(id);
        for mark in marks_of(&pod) {
            let Some(marked) = self.pods_by_mark.get_mut(&mark) else { continue };
            if marked.remove(&(id as u32)) && marked.is_empty() {
                self.pods_by_mark.remove(&mark);
            }
        }
        self.reservations.remove(&(pod.spec.priority, id));
        if let Some(count) = self.priorities.get_mut(&pod.spec.priority).filter(|_| standing == Standing::Bound) {
            *count -= 1;
            self.priorities.retain(|_, count| *count > 0);
        }
        self.hosts[host].pods.retain(|other| *other != id);
        self.changes.pod_left(self.hosts[host].name());
        self.drop_if_unused(host);
    }

    /// Puts a pod's share into every sum and count, or takes it out.
    pub(crate) fn set_present(&mut self, id: PodId, is_present: bool) {
        let placed = &mut self.placed[id];
        if std::mem::replace(&mut placed.is_present, is_present) != is_present {
            let (host, sign) = (&mut self.hosts[placed.host], if is_present { 1 } else { -1 });
            host.weigh(id, &placed.pod, sign);
            self.tallies.weigh(placed, host, &self.namespaces, sign);
        }
    }

    /// Asks a question about a pod without its own share, and without the reservations that it outranks.
    pub(crate) fn as_seen_by<T>(&mut self, pod: &Pod, ask: impl FnOnce(&mut Self) -> T) -> T {
        let outranked = self.reservations.range(..(pod.spec.priority, 0)).map(|(_, id)| id);
        let hidden: Vec<_> = outranked.chain(self.pod_ids.get(&pod.metadata.key())).copied().collect();
        self.tallies.tidy();
        hidden.iter().for_each(|id| self.set_present(*id, false));
        let answer = ask(self);
        hidden.iter().for_each(|id| self.set_present(*id, true));
        answer
    }

    pub(crate) fn has_pods_below(&self, priority: i32) -> bool {
        self.priorities.range(..priority).next().is_some()
    }

    pub(super) fn count_marked(&self, mark: Mark) -> usize {
        self.pods_by_mark.get(&mark).map_or(0, |pods| pods.len())
    }

    /// The pods that have a mark, and perhaps others.
    pub(super) fn marked(&self, mark: Mark) -> impl Iterator<Item = &Placed> {
        let listed = self.pods_by_mark.get(&mark).into_iter().flatten().map(|id| &self.placed[*id as usize]);
        let all = (mark == ANY).then(|| self.placed.iter().map(|(_, placed)| placed));
        listed.chain(all.into_iter().flatten()).filter(|placed| placed.is_present)
    }

    pub(crate) fn user_of_claim(&self, claim: &ObjectKey) -> Option<&Pod> {
        let mut pods = self.marked(claim_mark(&claim.name)).map(|placed| &*placed.pod);
        pods.find(|pod| pod.metadata.namespace == claim.namespace && pod.claim_names().any(|name| name == claim.name))
    }
}

/// Whether two states of a pod count the same everywhere, as most updates of its status do.
pub(crate) fn are_alike(old: &Pod, new: &Pod) -> bool {
    Arc::ptr_eq(&old.spec, &new.spec)
        && old.requests == new.requests
        && old.metadata.labels == new.metadata.labels
        && old.metadata.is_deleting() == new.metadata.is_deleting()
        && old.metadata.controller() == new.metadata.controller()
}
