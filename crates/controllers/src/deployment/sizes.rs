//! The arithmetic of a rollout: how many pods each ReplicaSet is to have next.

use std::cmp::Reverse;

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub wanted: i64,
    /// `wanted` plus `maxSurge`.
    pub most: i64,
    /// `wanted` less `maxUnavailable`.
    pub fewest_available: i64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub asked: i64,
    pub present: i64,
    pub available: i64,
    /// The set was resized and its status does not show it yet, so `present` and `available` may be wrong.
    pub is_stale: bool,
    /// The Deployment's `most` when the set was last resized.
    pub share_of: Option<i64>,
}

impl Size {
    fn available(&self) -> i64 {
        self.available.min(self.asked)
    }
}

/// How many more pods may be asked for, counting those that are no longer asked for but are still there.
fn room(sets: &[Size], bounds: Bounds) -> i64 {
    let held: i64 = sets.iter().map(|set| set.asked.max(set.present)).sum();
    if sets.iter().any(|set| set.is_stale) { 0 } else { (bounds.most - held).max(0) }
}

/// One step of a rolling update. `sets` are from the oldest on, and `new` is the position of the newest template's.
pub fn roll(sets: &[Size], new: usize, bounds: Bounds) -> Vec<i64> {
    let mut next: Vec<i64> = sets.iter().map(|set| set.asked).collect();
    next[new] = bounds.wanted.min(sets[new].asked + room(sets, bounds));
    if sets.iter().any(|set| set.is_stale) {
        return next;
    }
    let old = || (0..sets.len()).filter(|each| *each != new);
    let old_pods: i64 = old().map(|each| sets[each].asked).sum();
    let mut spare = (old_pods + sets[new].available().min(next[new]) - bounds.fewest_available).max(0);
    // Pods that serve nothing go first, from whichever set.
    let unavailable = old().map(|each| (each, sets[each].asked - sets[each].available()));
    for (each, pods) in unavailable.chain(old().map(|each| (each, sets[each].available()))) {
        let cut = pods.min(spare);
        next[each] -= cut;
        spare -= cut;
    }
    next
}

/// Spreads a change of `replicas` over the sets of an unfinished rollout, by their sizes. `None` to wait.
pub fn in_proportion(sets: &[Size], bounds: Bounds) -> Option<Vec<i64>> {
    let mut next: Vec<i64> = sets.iter().map(|set| set.asked).collect();
    let total: i64 = next.iter().sum();
    let change = bounds.most - total;
    if change > room(sets, bounds) || sets.iter().any(|set| set.is_stale) {
        return None;
    }
    // The largest first; of equals, the newest grows first and the oldest shrinks first.
    let mut order: Vec<usize> = (0..sets.len()).filter(|each| sets[*each].asked > 0).collect();
    order.sort_by_key(|&each| Reverse((sets[each].asked, change.signum() * each as i64)));
    let mut left = change;
    for &each in &order {
        let Size { asked, share_of, .. } = sets[each];
        let before = share_of.filter(|before| *before > 0).unwrap_or(total);
        let share = (asked as f64 * bounds.most as f64 / before as f64).round() as i64 - asked;
        let step = share.clamp(left.min(0), left.max(0));
        next[each] += step;
        left -= step;
    }
    for each in order {
        let step = left.max(-next[each]);
        next[each] += step;
        left -= step;
    }
    keep_available(sets, &mut next, bounds);
    Some(next)
}

/// Where the shares would leave too few pods that serve, takes the cut from those that do not.
fn keep_available(sets: &[Size], next: &mut [i64], bounds: Bounds) {
    let serving: i64 = sets.iter().zip(&*next).map(|(set, next)| set.available().min(*next)).sum();
    let (mut short, mut owed) = ((bounds.fewest_available - serving).max(0), 0);
    for (set, next) in sets.iter().zip(&mut *next) {
        let spared = (set.available() - *next).clamp(0, short);
        (*next, short, owed) = (*next + spared, short - spared, owed + spared);
    }
    for (set, next) in sets.iter().zip(next) {
        let cut = (*next - set.available()).clamp(0, owed);
        (*next, owed) = (*next - cut, owed - cut);
    }
}

/// Gives all the pods to one set. `None` while there is no room.
pub fn only(sets: &[Size], chosen: usize, bounds: Bounds) -> Option<Vec<i64>> {
    let next = (0..sets.len()).map(|each| if each == chosen { bounds.wanted } else { 0 });
    (bounds.wanted - sets[chosen].asked <= room(sets, bounds)).then(|| next.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const THREE: Bounds = Bounds { wanted: 3, most: 4, fewest_available: 3 };

    fn set(asked: i64, available: i64) -> Size {
        Size { asked, present: asked, available, ..Size::default() }
    }

    #[test]
    fn an_old_pod_goes_only_when_a_new_one_is_available() {
        assert_eq!(roll(&[set(3, 3), set(0, 0)], 1, THREE), [3, 1]);
        assert_eq!(roll(&[set(3, 3), set(1, 0)], 1, THREE), [3, 1]);
        assert_eq!(roll(&[set(3, 3), set(1, 1)], 1, THREE), [2, 1]);
        assert_eq!(roll(&[set(2, 2), set(1, 1)], 1, THREE), [2, 2]);
    }

    #[test]
    fn pods_that_are_still_there_or_not_yet_counted_take_room() {
        assert_eq!(roll(&[Size { present: 3, ..set(2, 3) }, set(1, 1)], 1, THREE), [2, 1]);
        assert_eq!(roll(&[Size { is_stale: true, ..set(2, 2) }, set(1, 1)], 1, THREE), [2, 1]);
        assert_eq!(only(&[Size { present: 3, ..set(0, 0) }, set(1, 1)], 1, THREE), None);
    }

    #[test]
    fn broken_pods_go_before_those_that_serve() {
        assert_eq!(roll(&[set(3, 3), set(1, 0), set(0, 0)], 2, THREE), [3, 0, 0]);
    }

    #[test]
    fn a_stuck_rollout_is_scaled_in_proportion() {
        let sets = [8, 5].map(|asked| Size { share_of: Some(13), ..set(asked, 0) });
        let scaled = |wanted, most| in_proportion(&sets, Bounds { wanted, most, fewest_available: 0 }).unwrap();
        assert_eq!(scaled(30, 33), [20, 13]);
        assert_eq!(scaled(5, 8), [5, 3]);
        assert_eq!(scaled(0, 0), [0, 0]);
    }

    #[test]
    fn scaling_in_proportion_keeps_enough_pods_available() {
        let bounds = Bounds { wanted: 5, most: 5, fewest_available: 4 };
        assert_eq!(in_proportion(&[set(6, 6), set(3, 0)], bounds).unwrap(), [4, 1]);
    }
}
