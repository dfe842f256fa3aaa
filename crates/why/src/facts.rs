//! What has been asked of a cluster so far, and what it answered.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use coracle_history::{Page, Query};
use coracle_model::node::Node;
use coracle_model::pod::Pod;
use coracle_model::{FieldSelector, ObjectKey, Resource, Status, Str};
use coracle_scheduler::{Object, Snapshot};
use jiff::Timestamp;
use serde_json::Value;

use crate::listing::Listing;
use crate::rules::outline::Outlines;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Question {
    List {
        resource: &'static Resource,
        namespace: Str,
        labels: String,
        fields: String,
    },
    /// Answered with one object or none.
    Get(&'static Resource, ObjectKey),
    /// All that the scheduler looks at.
    Placement,
    Log {
        pod: ObjectKey,
        container: Str,
        previous: bool,
    },
    /// A request through the API's proxy to `pods` or `services`. With no path it is a HEAD.
    Knock {
        resource: &'static Resource,
        key: ObjectKey,
        port: u16,
        https: bool,
        path: Option<String>,
    },
    /// Whether port-forward gets through.
    Tunnel {
        pod: ObjectKey,
        port: u16,
    },
    /// A GET straight to an Ingress's address.
    Visit {
        address: String,
        port: u16,
        host: String,
        https: bool,
        path: String,
    },
    History(Query),
    /// The object, as JSON text. Answered with what would be stored.
    DryRun {
        namespace: Str,
        object: String,
    },
}

impl Question {
    pub fn list(resource: &'static Resource, namespace: &str, labels: String, fields: String) -> Self {
        Self::List { resource, namespace: if resource.namespaced { namespace } else { "" }.into(), labels, fields }
    }

    pub fn all(resource: &'static Resource, namespace: &str) -> Self {
        Self::list(resource, namespace, String::new(), String::new())
    }

    /// The objects of this name, in any namespace.
    pub fn namesakes(resource: &'static Resource, name: &str) -> Self {
        Self::list(resource, "", String::new(), FieldSelector::equals("metadata.name", name).to_string())
    }
}

pub(crate) enum Answer {
    Objects(Listing),
    Placement(Box<Placement>),
    Log(String),
    Reach(Reach),
    History(Page),
}

pub(crate) struct Placement {
    /// Rules may try things on it, and leave it as they found it.
    pub snapshot: RefCell<Snapshot>,
    pub nodes: Vec<Arc<Node>>,
    /// Those that have not finished.
    pub pods: Vec<Arc<Pod>>,
}

impl Placement {
    /// Looks at the cluster as it would be without some of its pods.
    pub fn without<T>(&self, pods: &[&Arc<Pod>], look: impl FnOnce(&mut Snapshot) -> T) -> T {
        pods.iter().for_each(|pod| self.snapshot.borrow_mut().forget(&pod.metadata.key()));
        let seen = look(&mut self.snapshot.borrow_mut());
        pods.iter().for_each(|pod| self.snapshot.borrow_mut().set(Object::Pod(Arc::clone(pod))));
        seen
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reach {
    /// Something listens. It has the status if it spoke HTTP.
    Answered(Option<u16>),
    Refused,
    /// Why nothing was learnt, such as a timeout or a 403.
    Unknown(String),
}

#[derive(Default)]
pub(crate) struct Facts {
    pub now: Timestamp,
    pub answers: HashMap<Question, Result<Answer, Status>>,
    /// Asked by a rule, and not yet answered.
    pub wanted: RefCell<HashSet<Question>>,
    /// Asked by a rule, and answered.
    pub used: RefCell<HashSet<Question>>,
    /// The resources that a watch keeps, of which nothing need be asked.
    pub watched: HashMap<&'static Resource, Arc<Listing>>,
    /// Objects that are about to be applied. They hide the cluster's objects of the same name.
    pub planned: Vec<Value>,
    /// When many objects are judged, a few whole lists in this namespace cost less than many narrow ones.
    pub lists_whole: Option<Str>,
    pub outlines: Outlines,
    pub sends_requests: bool,
    /// Whether the API is on loopback, so that the cluster's `localhost` is ours.
    pub is_on_this_machine: bool,
    /// The path of `--request`.
    pub request_path: Option<String>,
}

impl Facts {
    pub fn answer(&self, question: Question) -> Option<&Result<Answer, Status>> {
        let answer = self.answers.get(&question);
        if answer.is_none() { &self.wanted } else { &self.used }.borrow_mut().insert(question);
        answer
    }

    /// All objects of a resource, at least in `namespace`, if they are at hand. It asks for nothing.
    pub fn listed(&self, resource: &'static Resource, namespace: &str) -> Option<&Listing> {
        if let Some(listing) = self.watched.get(resource) {
            return Some(listing);
        }
        let question = Question::all(resource, self.lists_whole.as_deref().unwrap_or(namespace));
        self.answers.contains_key(&question).then(|| match self.answer(question) {
            Some(Ok(Answer::Objects(listing))) => Some(listing),
            _ => None,
        })?
    }
}
