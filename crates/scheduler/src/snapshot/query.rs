//! Which pods a count is of, and on which nodes.

use coracle_model::pod::{Pod, PodTerm, Spec};
use coracle_model::{Labels, Selector, Str};
use foldhash::HashMap;

use super::marks::{anchors_of, owner_mark};
use super::{Host, Mark, Placed, Standing};

/// The labels of each namespace.
pub(crate) type Namespaces = HashMap<Str, Labels>;

/// The pods that a selector picks in some namespaces.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Term {
    /// `None` picks nothing.
    selector: Option<Selector>,
    namespaces: Box<[Str]>,
    namespace_selector: Option<Selector>,
}

impl Term {
    pub fn within(namespace: &Str, selector: Option<Selector>) -> Self {
        Self { selector, namespaces: [namespace.clone()].into(), namespace_selector: None }
    }

    /// The term of a pod that is in `namespace`.
    pub fn of(term: &PodTerm, namespace: &Str) -> Self {
        let PodTerm { label_selector, namespaces, namespace_selector, .. } = term.clone();
        if namespaces.is_empty() && namespace_selector.is_none() {
            return Self::within(namespace, label_selector);
        }
        Self { selector: label_selector, namespaces, namespace_selector }
    }

    pub fn picks(&self, pod: &Pod, namespaces: &Namespaces) -> bool {
        let labels = namespaces.get(&pod.metadata.namespace);
        let is_selected = |selector: &Selector| selector.matches_with(|key| labels?.get(key));
        (self.namespaces.contains(&pod.metadata.namespace) || self.namespace_selector.as_ref().is_some_and(is_selected))
            && self.selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels))
    }

    pub(super) fn anchors(&self) -> impl Iterator<Item = Vec<Mark>> {
        self.selector.iter().flat_map(anchors_of).chain(self.selector.is_none().then(Vec::new))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Members {
    /// For spread: the pods of a controller with this uid, but for those being deleted.
    Owned(Str),
    /// For spread: those that a term picks, but for those being deleted.
    Staying(Term),
    /// For affinity: those that all terms pick. A reservation does not count, as it may come to nothing.
    Bound(Vec<Term>),
    /// For anti-affinity: all that a term picks.
    Any(Term),
}

/// The nodes that take part in a spread.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Among {
    /// Those that are in all of these topologies,
    pub topologies: Vec<Mark>,
    /// that this spec selects,
    pub spec: Box<Spec>,
    /// and, if this is set, whose taints it tolerates.
    pub minds_taints: bool,
}

impl Among {
    fn includes(&self, host: &Host) -> bool {
        self.topologies.iter().all(|topology| host.domain(*topology).is_some())
            && self.spec.selects(&host.node.metadata)
            && (!self.minds_taints || self.spec.untolerated(&host.node).next().is_none())
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Query {
    pub members: Members,
    pub topology: Mark,
    pub among: Option<Among>,
}

impl Query {
    fn terms(&self) -> &[Term] {
        match &self.members {
            Members::Owned(_) => &[],
            Members::Staying(term) | Members::Any(term) => std::slice::from_ref(term),
            Members::Bound(terms) => terms,
        }
    }

    /// Sets of marks, such that each pod that is counted has one mark of each set.
    pub(super) fn anchors(&self) -> Vec<Vec<Mark>> {
        match &self.members {
            Members::Owned(uid) => vec![vec![owner_mark(uid)]],
            _ => self.terms().iter().flat_map(Term::anchors).collect(),
        }
    }

    pub(super) fn minds_namespace_labels(&self) -> bool {
        self.terms().iter().any(|term| term.namespace_selector.is_some())
    }

    pub(super) fn domain_of(&self, host: &Host) -> Option<Mark> {
        host.domain(self.topology).filter(|_| self.among.as_ref().is_none_or(|among| among.includes(host)))
    }

    pub(super) fn counts(&self, placed: &Placed, namespaces: &Namespaces) -> bool {
        let metadata = &placed.pod.metadata;
        let is_member = match &self.members {
            Members::Owned(uid) => {
                !metadata.is_deleting() && metadata.controller().is_some_and(|owner| owner.uid == *uid)
            }
            Members::Staying(_) => !metadata.is_deleting(),
            Members::Bound(_) => placed.standing == Standing::Bound,
            Members::Any(_) => true,
        };
        is_member && self.terms().iter().all(|term| term.picks(&placed.pod, namespaces))
    }
}

/// What a rule of a placed pod does to a newcomer that it picks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Force {
    Forbids,
    Weighs(i32),
}

/// A rule of affinity that placed pods carry. Its count is of those pods.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Rule {
    pub term: Term,
    pub topology_key: Str,
    pub force: Force,
}
