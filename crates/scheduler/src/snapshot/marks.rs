//! Labels as numbers, so that pods and counts can be found without comparing strings.

use std::hash::BuildHasher;

use coracle_model::pod::Pod;
use coracle_model::{Operator, Selector};
use foldhash::quality::FixedState;

/// The hash of a label. For a node's label, it names a topology domain.
pub(crate) type Mark = u64;

/// The mark that every pod has.
pub(super) const ANY: Mark = 0;

pub(crate) fn mark(key: &str, value: &str) -> Mark {
    FixedState::default().hash_one((key, value))
}

/// No label's key has a space.
pub(super) fn owner_mark(uid: &str) -> Mark {
    mark("owned by", uid)
}

pub(super) fn claim_mark(claim: &str) -> Mark {
    mark("mounts claim", claim)
}

pub(super) fn marks_of(pod: &Pod) -> impl Iterator<Item = Mark> {
    let labels = pod.metadata.labels.iter().map(|(key, value)| mark(key, value));
    let owner = pod.metadata.controller().map(|owner| owner_mark(&owner.uid));
    labels.chain(owner).chain(pod.claim_names().map(|claim| claim_mark(&claim)))
}

/// Sets of marks. A pod that the selector picks has exactly one mark of each set.
pub(super) fn anchors_of(selector: &Selector) -> impl Iterator<Item = Vec<Mark>> {
    selector.requirements().iter().filter(|wanted| wanted.operator == Operator::In).map(|wanted| {
        let mut marks: Vec<_> = wanted.values.iter().map(|value| mark(&wanted.key, value)).collect();
        marks.sort_unstable();
        marks.dedup();
        marks
    })
}
