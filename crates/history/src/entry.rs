//! What the history holds, and how it is asked for.

use std::fmt;

use coracle_model::{Meta, Str};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// In the order that a rollout passes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Hop {
    Api,
    Controller,
    Scheduler,
    Node,
    Container,
    Readiness,
    Service,
    Ingress,
}

impl Hop {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// Ordered from least to most noteworthy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HopState {
    /// In the history: undone on purpose, as by a deletion.
    NotReached,
    Done,
    Waiting,
    Stopped,
}

/// An object of the entry's namespace. Displays as `deployment/web`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Named {
    pub kind: Str,
    pub name: Str,
}

impl Named {
    pub fn new(kind: &str, name: &str) -> Self {
        Self { kind: kind.into(), name: name.into() }
    }

    pub(crate) fn controller_of(meta: &Meta) -> Option<Self> {
        meta.controller().map(|owner| Self::new(&owner.kind, &owner.name))
    }

    /// A Deployment's ReplicaSets and a CronJob's Jobs are known by their names, which outlive them.
    fn is_or_makes(&self, other: &Self) -> bool {
        match (self.kind.as_str(), other.kind.as_str()) {
            ("Deployment", "ReplicaSet") | ("CronJob", "Job") => {
                other.name.rsplit_once('-').is_some_and(|(maker, _)| maker == self.name)
            }
            _ => self.kind == other.kind && (self.name.is_empty() || self.name == other.name),
        }
    }
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.to_lowercase(), self.name)
    }
}

/// One transition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub at: Timestamp,
    pub namespace: Str,
    pub object: Named,
    /// The object's controller or, for a Service, that of its pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Named>,
    pub hop: Hop,
    pub state: HopState,
    pub detail: Str,
    /// It repeats an Event, so it needs the right to read those.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_event: bool,
    /// The last lines of a container that ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<String>,
}

impl Entry {
    /// Happening now.
    pub(crate) fn new(kind: &str, meta: &Meta, hop: Hop, state: HopState, detail: impl Into<Str>) -> Self {
        Self {
            at: Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap_or_default(),
            namespace: meta.namespace.clone(),
            object: Named::new(kind, &meta.name),
            owner: Named::controller_of(meta),
            hop,
            state,
            detail: detail.into(),
            from_event: false,
            log: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Query {
    /// Empty for all.
    pub namespace: Str,
    /// It and what it owns. With no name, all of its kind; with no kind, everything.
    pub about: Named,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub without_events: bool,
    /// How many of the newest entries to give.
    pub limit: usize,
}

impl Query {
    pub const LARGEST_LIMIT: usize = 5000;

    pub(crate) fn admits(&self, entry: &Entry) -> bool {
        let mut subjects = [&entry.object].into_iter().chain(&entry.owner);
        (self.namespace.is_empty() || self.namespace == entry.namespace)
            && (self.about.kind.is_empty() || subjects.any(|subject| self.about.is_or_makes(subject)))
            && !(self.without_events && entry.from_event)
            && self.since.is_none_or(|since| entry.at >= since)
            && self.until.is_none_or(|until| entry.at <= until)
    }
}

/// The API's answer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Page {
    /// Oldest first.
    pub items: Vec<Entry>,
    /// Whether earlier entries were left out for the limit.
    pub more: bool,
    /// The refusals for which log lines or Events were left out.
    pub unseen: Vec<String>,
}

#[test]
fn a_deployment_owns_its_replica_sets_but_not_those_of_a_longer_name() {
    let web = Named::new("Deployment", "web");
    assert!(web.is_or_makes(&Named::new("ReplicaSet", "web-5d8f")));
    assert!(!web.is_or_makes(&Named::new("ReplicaSet", "web-admin-5d8f")));
    assert!(!web.is_or_makes(&Named::new("Service", "web")));
}
