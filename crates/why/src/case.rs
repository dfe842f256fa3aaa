//! One object's diagnosis while it is being made: how rules read facts, and where they put conclusions.
//!
//! A read gives `None` while its answer is on the way, and when it was refused. Either way the rule just stops.

use std::collections::BTreeSet;

use coracle_history::{Named, Page, Query};
use coracle_model::json::Read;
use coracle_model::node::SIMULATED;
use coracle_model::resource::{ENDPOINT_SLICES, EVENTS, NODES, PODS};
use coracle_model::service::SERVICE_NAME_LABEL;
use coracle_model::{ObjectKey, Requirement, Resource, Selector, Time};
use serde_json::Value;

use crate::facts::{Answer, Facts, Placement, Question, Reach};
use crate::listing::Listing;
use crate::object::{is_controlled_by, key, name, namespace, selects, uid, view};
use crate::rules::Fronts;
use crate::{Finding, Hop, HopState, Report, Step, Verdict};

pub(crate) struct Case<'a> {
    pub facts: &'a Facts,
    pub namespace: &'a str,
    pub report: Report,
    /// The first workload that the walk came to.
    pub workload: Option<Named>,
    /// Set when many objects are judged.
    pub fronts: Option<&'a Fronts<'a>>,
    /// The workloads, Services and Ingresses that the walk came to, in that order and perhaps more than once.
    pub trail: Vec<&'a Value>,
    /// The uids of the objects that were judged, since a walk can come to one twice.
    visited: BTreeSet<&'a str>,
}

impl<'a> Case<'a> {
    pub fn new(facts: &'a Facts, object: &'a Value) -> Self {
        let namespace = namespace(object);
        let report = Report {
            kind: object["kind"].text().into(),
            namespace: namespace.into(),
            name: name(object).into(),
            ..Report::default()
        };
        Self { facts, namespace, report, workload: None, fronts: None, trail: vec![object], visited: BTreeSet::new() }
    }

    pub fn is_first_visit(&mut self, object: &'a Value) -> bool {
        let uid = uid(object);
        self.trail.push(object);
        uid.is_empty() || self.visited.insert(uid)
    }

    pub fn has_visited(&self, object: &Value) -> bool {
        self.visited.contains(uid(object))
    }

    pub fn now(&self) -> Time {
        self.facts.now.into()
    }

    /// Seconds since a timestamp; zero if there is none.
    pub fn age(&self, since: Option<Time>) -> u64 {
        since.map_or(0, |since| (self.now() - since).as_secs())
    }

    /// A refusal means that the verdict cannot be `serving`.
    fn needed(&mut self, question: Question) -> Option<&'a Answer> {
        let refusal = match self.facts.answer(question)? {
            Ok(answer) => return Some(answer),
            Err(refusal) => refusal.to_string(),
        };
        if !self.report.unseen.contains(&refusal) {
            self.report.unseen.push(refusal);
        }
        None
    }

    /// Runs reads that only add detail, whose refusal is of no account.
    pub fn if_allowed<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let unseen = self.report.unseen.len();
        let found = read(self);
        self.report.unseen.truncate(unseen);
        found
    }

    /// Like [`Self::get`], for an object that only adds detail.
    pub fn get_if_allowed(&mut self, resource: &'static Resource, wanted: &str) -> Option<Option<&'a Value>> {
        self.if_allowed(|case| case.get(resource, wanted))
    }

    /// Empty if they may not be read.
    pub fn list_if_allowed(&mut self, resource: &'static Resource) -> Vec<&'a Value> {
        self.if_allowed(|case| case.list(resource)).unwrap_or_default()
    }

    fn objects(&mut self, question: Question) -> Option<&'a Listing> {
        let Answer::Objects(objects) = self.needed(question)? else { return None };
        Some(objects)
    }

    /// What the cluster has. Planned objects are left out.
    pub fn stored(&mut self, question: Question) -> Option<Vec<&'a Value>> {
        Some(self.objects(question)?.within(""))
    }

    fn planned(&self, resource: &'static Resource) -> impl Iterator<Item = &'a Value> + use<'a> {
        let namespace = self.namespace;
        let is_here = move |object: &Value| !resource.namespaced || object.at("metadata.namespace") == namespace;
        self.facts.planned.iter().filter(move |object| object["kind"] == resource.kind.as_str() && is_here(object))
    }

    /// In this case's namespace.
    pub fn selected(&mut self, resource: &'static Resource, selector: &Selector) -> Option<Vec<&'a Value>> {
        let stored = match (self.facts.watched.get(resource), &self.facts.lists_whole) {
            (Some(listing), _) => &**listing,
            (None, Some(scope)) => self.objects(Question::all(resource, scope))?,
            (None, None) => {
                self.objects(Question::list(resource, self.namespace, selector.to_string(), String::new()))?
            }
        };
        let mut found: Vec<_> =
            self.planned(resource).filter(|object| selects(selector, object.at("metadata.labels"))).collect();
        let is_hidden = |object: &Value| self.planned(resource).any(|planned| name(planned) == name(object));
        let stored = stored.selected(if resource.namespaced { self.namespace } else { "" }, selector);
        found.extend(stored.into_iter().filter(|object| !is_hidden(object)));
        Some(found)
    }

    pub fn list(&mut self, resource: &'static Resource) -> Option<Vec<&'a Value>> {
        self.selected(resource, &Selector::default())
    }

    /// The inner `None` says that there is no such object.
    pub fn get(&mut self, resource: &'static Resource, wanted: &str) -> Option<Option<&'a Value>> {
        if let Some(planned) = self.planned(resource).find(|object| name(object) == wanted) {
            return Some(Some(planned));
        }
        if wanted.is_empty() {
            return Some(None);
        }
        let key = ObjectKey::new(if resource.namespaced { self.namespace } else { "" }, wanted);
        match self.facts.listed(resource, self.namespace) {
            Some(listing) => Some(listing.named(&key.namespace, wanted)),
            None => self.objects(Question::Get(resource, key)).map(Listing::first),
        }
    }

    /// The objects of `resource` that `owner` selects and controls.
    pub fn owned_by(&mut self, resource: &'static Resource, owner: &Value) -> Option<Vec<&'a Value>> {
        let mut found = self.selected(resource, &view(owner.at("spec.selector")).unwrap_or_default())?;
        found.retain(|object| is_controlled_by(object, owner));
        Some(found)
    }

    pub fn slices_of(&mut self, service: &Value) -> Option<Vec<&'a Value>> {
        self.selected(ENDPOINT_SLICES, &Selector::from_iter([Requirement::equals(SERVICE_NAME_LABEL, name(service))]))
    }

    /// Newest first. A refusal gives none.
    pub fn events(&mut self, object: &Value) -> Vec<&'a Value> {
        let fields = format!("involvedObject.uid={}", uid(object));
        let mut events =
            self.stored(Question::list(EVENTS, namespace(object), String::new(), fields)).unwrap_or_default();
        let when = |event: &Value| {
            ["series.lastObservedTime", "lastTimestamp", "eventTime"].iter().find_map(|path| event.at(path).time())
        };
        events.sort_by_key(|event| when(event));
        events.reverse();
        events
    }

    /// The message of the newest Event with one of these reasons that `mentions` accepts.
    pub fn event(&mut self, object: &Value, reasons: &[&str], mentions: impl Fn(&Value) -> bool) -> Option<&'a str> {
        let mut events = self.events(object).into_iter();
        let event = events.find(|event| reasons.contains(&event["reason"].text()) && mentions(event))?;
        Some(event["message"].text().trim_start_matches("(combined from similar events): ").trim())
    }

    /// The message of the newest Warning.
    pub fn warning(&mut self, object: &Value) -> Option<&'a str> {
        self.events(object).into_iter().find(|event| event["type"] == "Warning").map(|event| event["message"].text())
    }

    /// A read that only some clusters answer.
    pub fn history(&self, query: Query) -> Option<&'a Page> {
        let Ok(Answer::History(page)) = self.facts.answer(Question::History(query))? else { return None };
        Some(page)
    }

    pub fn placement(&mut self) -> Option<&'a Placement> {
        let Answer::Placement(placement) = self.needed(Question::Placement)? else { return None };
        Some(placement)
    }

    pub fn log(&mut self, pod: &Value, container: &str, previous: bool) -> Option<&'a str> {
        match self.facts.answer(Question::Log { pod: key(pod), container: container.into(), previous })? {
            // Upstream answers 200 with this when it has already removed the run.
            Ok(Answer::Log(text)) if !text.starts_with("unable to retrieve container logs") => Some(text),
            Err(refusal) if refusal.code == 403 => {
                self.note(format!("Logs could not be read: {refusal}"));
                None
            }
            _ => None,
        }
    }

    /// `None` with `--no-requests` too.
    pub fn reach(&mut self, question: Question) -> Option<Reach> {
        match self.facts.sends_requests.then(|| self.facts.answer(question))?? {
            Ok(Answer::Reach(reach)) => Some(reach.clone()),
            Ok(_) => None,
            Err(refusal) => Some(Reach::Unknown(refusal.to_string())),
        }
    }

    pub fn knock(&mut self, pod: &Value, port: u16, https: bool, path: Option<&str>) -> Option<Reach> {
        // The address tells cheaply which pods may be simulated, and the node tells for certain.
        if self.facts.sends_requests && pod.at("status.podIP").text().starts_with("241.") {
            let node = self.get_if_allowed(NODES, pod.at("spec.nodeName").text())??;
            if node.at("metadata.labels")[SIMULATED].is_set() {
                return Some(Reach::Unknown("the pod is simulated".into()));
            }
        }
        self.reach(Question::Knock { resource: PODS, key: key(pod), port, https, path: path.map(String::from) })
    }

    pub fn note(&mut self, note: String) {
        if !self.report.notes.contains(&note) {
            self.report.notes.push(note);
        }
    }

    /// A hop keeps its worst state, and the first detail given for that.
    pub fn mark(&mut self, hop: Hop, state: HopState, detail: impl Into<String>, at: Option<Time>) {
        let step =
            Step { hop, state, detail: detail.into(), at: at.map(Time::timestamp), milliseconds: None, exact: false };
        match self.report.hops.iter_mut().find(|known| known.hop == hop) {
            Some(known) if known.state < state => *known = step,
            Some(_) => {}
            None => self.report.hops.push(step),
        }
    }

    pub fn done(&mut self, hop: Hop, detail: impl Into<String>, at: Option<Time>) {
        self.mark(hop, HopState::Done, detail, at);
    }

    pub fn waiting(&mut self, hop: Hop, detail: impl Into<String>) {
        self.mark(hop, HopState::Waiting, detail, None);
    }

    /// Adds a finding, or its pods to the one that says the same.
    pub fn find(&mut self, mut finding: Finding) {
        finding.pods.sort();
        self.mark(finding.hop, HopState::Stopped, finding.cause.code().replace('-', " "), None);
        let findings = &mut self.report.findings;
        match findings.iter_mut().find(|known| (known.cause, &known.about) == (finding.cause, &finding.about)) {
            Some(known) => {
                known.pods.extend(finding.pods);
                known.pods.sort();
                known.pods.dedup();
            }
            None => findings.push(finding),
        }
    }

    pub fn find_all(&mut self, findings: impl IntoIterator<Item = Finding>) {
        findings.into_iter().for_each(|finding| self.find(finding));
    }

    /// Whether no hop has been found waiting or stopped.
    pub fn is_clear(&self) -> bool {
        self.report.hops.iter().all(|step| step.state <= HopState::Done)
    }

    pub fn close(self) -> Report {
        let is_clear = self.is_clear();
        let mut report = self.report;
        report.findings.sort_by_key(|finding| finding.hop);
        report.hops.sort_by_key(|step| step.hop);
        report.verdict = if !report.findings.is_empty() {
            Verdict::Stopped
        } else if !report.unseen.is_empty() {
            Verdict::Unknown
        } else if is_clear {
            Verdict::Serving
        } else {
            Verdict::Progressing
        };
        report
    }
}
