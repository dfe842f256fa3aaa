//! What a page shows beside a report: the objects, each pod's times, Events, history and logs. It judges nothing.

mod chain;
mod events;
mod fleet;
mod logs;
mod waterfall;

use anyhow::{Context, Result};
use coracle_history::{Named, Page, Query};
use coracle_model::json::Read;
use futures::future::join_all;
use serde_json::Value;

pub use self::chain::{Link, Tier};
pub use self::events::Event;
pub use self::fleet::{Fleet, FleetQuery, Gauge, Machine};
pub use self::logs::ContainerLog;
pub use self::waterfall::{Journey, Leg};
use crate::case::Case;
use crate::facts::Facts;
use crate::object::{key, name, template};
use crate::rules::logs::secrets_of;
use crate::rules::{self, timing};
use crate::target::resource_of;
use crate::{Cluster, Hop, Inquiry, Report, Reports, Subject, Target};

/// Of the pods, those in trouble and then the newest are shown.
const PODS_WITH_EVENTS: usize = 12;
const PODS_WITH_LOGS: usize = 3;
const NODES_BESIDE_A_REPORT: usize = 4;
const HISTORY_ENTRIES: usize = 1000;
/// How many objects of one file get more than their report.
const IN_FULL: usize = 10;
const LONGEST_ANNOTATION: usize = 500;
/// These hold a copy of the manifest, with any values in it, or are a controller's own notes.
const UNSHOWN_ANNOTATIONS: [&str; 3] =
    ["kubectl.kubernetes.io/last-applied", "deployment.kubernetes.io/", "kapp.k14s.io/"];

#[derive(Clone, Debug, Default)]
pub struct Dossier {
    pub report: Report,
    pub chain: Vec<Tier>,
    pub waterfall: Vec<Journey>,
    /// How many pods it has, shown or not.
    pub pods: usize,
    /// Oldest first.
    pub events: Vec<Event>,
    /// `None` on a cluster that keeps none.
    pub history: Option<Page>,
    pub logs: Vec<ContainerLog>,
    pub annotations: Vec<(String, String)>,
    /// The nodes beside a pod that fits on none, or the node that is asked about.
    pub fleet: Option<Fleet>,
    /// What could not be read or shown, of all this.
    pub unseen: Vec<String>,
    /// Whether there is more than the report.
    pub is_full: bool,
}

impl From<Report> for Dossier {
    fn from(report: Report) -> Self {
        Self { report, ..Self::default() }
    }
}

impl Cluster {
    /// A dossier for each report. Only the worst few have more than their report, and previews never do.
    pub async fn dossiers(&self, reports: Reports) -> Vec<Dossier> {
        let one = async |(rank, report): (usize, Report)| {
            let Some(resource) = resource_of(&report.kind).filter(|_| rank < IN_FULL && !report.is_preview) else {
                return report.into();
            };
            let target = Target { resource, name: Some(report.name.clone()) };
            let inquiry = Inquiry::quiet(Subject::Target(target), &report.namespace);
            let dossier = self.gather(inquiry.facts(), |facts| compile(facts, &inquiry, Some(&report))).await;
            // It may have gone since, and its report still stands.
            dossier.ok().flatten().unwrap_or_else(|| report.into())
        };
        join_all(reports.0.into_iter().enumerate().map(one)).await
    }
}

/// `None` while the object itself is on its way. With a report that is `judged` already, the marks follow that.
pub(crate) fn compile(facts: &Facts, inquiry: &Inquiry, judged: Option<&Report>) -> Result<Option<Dossier>> {
    let named = match &inquiry.subject {
        Subject::Target(Target { resource, name }) => name.as_deref().map(|name| (*resource, name)),
        _ => None,
    };
    let (resource, wanted) = named.context("expected TYPE/NAME, such as deploy/web")?;
    let Some(object) = rules::named(facts, resource, &inquiry.namespace, wanted)? else { return Ok(None) };
    let walked = rules::walk(facts, None, object);
    let (trail, about) = (walked.trail.clone(), walked.workload.clone());
    let report = judged.cloned().unwrap_or_else(|| timing::close(walked));

    let case = &mut Case::new(facts, object);
    let family = chain::Family::of(case, &trail, &report);
    let first = |count| &family.pods[..family.pods.len().min(count)];
    let about = about.unwrap_or_else(|| Named::new(&report.kind, wanted));
    let history =
        case.history(Query { namespace: case.namespace.into(), about, limit: HISTORY_ENTRIES, ..Query::default() });
    let unplaced = family.pods.iter().find(|pod| pod.at("spec.nodeName").is_blank());
    let query = FleetQuery { limit: NODES_BESIDE_A_REPORT, ..FleetQuery::default() };
    let query = match unplaced.filter(|_| report.findings.iter().any(|finding| finding.hop == Hop::Scheduler)) {
        Some(pod) => Some(FleetQuery { pod: Some(key(pod)), ..query }),
        None => (report.kind == "Node").then(|| FleetQuery { search: name(object).into(), limit: 1, ..query }),
    };
    Ok(Some(Dossier {
        chain: family.tiers(&report),
        waterfall: waterfall::journeys(case, first(PODS_WITH_EVENTS), history, &report),
        pods: family.pods.len(),
        events: events::of(case, family.others().chain(first(PODS_WITH_EVENTS).iter().copied())),
        history: history.cloned(),
        logs: first(PODS_WITH_LOGS).iter().flat_map(|pod| logs::of(case, pod)).collect(),
        annotations: annotations(case, object),
        fleet: query.and_then(|query| case.if_allowed(|case| Fleet::of(case, &query))),
        unseen: (case.report.unseen.iter().chain(&case.report.notes))
            .filter(|line| !report.unseen.contains(line) && !report.notes.contains(line))
            .cloned()
            .collect(),
        is_full: true,
        report,
    }))
}

fn annotations(case: &mut Case, object: &Value) -> Vec<(String, String)> {
    let pod = template(object);
    let secrets = if pod.at("spec.containers").is_set() { secrets_of(case, pod) } else { Some(Default::default()) };
    let mut all: Vec<_> =
        [object, pod].into_iter().flat_map(|part| part.at("metadata.annotations").entries()).collect();
    all.retain(|(key, _)| !UNSHOWN_ANNOTATIONS.iter().any(|unshown| key.starts_with(unshown)));
    all.sort_by_key(|(key, _)| *key);
    all.dedup();
    let shown = |value: &Value| match &secrets {
        Some(secrets) => secrets.redact(value.text()).chars().take(LONGEST_ANNOTATION).collect(),
        None => "[withheld]".into(),
    };
    all.into_iter().map(|(key, value)| (key.into(), shown(value))).collect()
}
