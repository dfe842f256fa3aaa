//! The rules. Each reads facts through a `Case` and puts its findings there; none does I/O.

mod admission;
mod claim;
mod creation;
mod deletion;
mod ending;
mod eviction;
mod fronts;
mod image;
pub(crate) mod ingress;
mod job;
mod listener;
mod load_balancer;
pub(crate) mod logs;
mod node;
pub(crate) mod obstacle;
pub(crate) mod outline;
mod plug_ins;
mod pod;
mod policy;
mod port;
pub(crate) mod preview;
mod probe;
pub(crate) mod progress;
mod references;
mod request;
mod scheduling;
pub(crate) mod selector;
mod service;
pub(crate) mod shortage;
pub(crate) mod timing;
mod workload;

use std::collections::HashSet;

use anyhow::{Result, anyhow, bail};
use coracle_model::json::Read;
use coracle_model::resource::*;
use coracle_model::{ObjectKey, Resource, nearest};
use serde_json::Value;

pub(crate) use self::fronts::Fronts;
use crate::case::Case;
use crate::facts::{Answer, Facts, Question};
use crate::listing::Listing;
use crate::object::{controller, name};
use crate::target::{KINDS, resource_of};
use crate::words::some_of;
use crate::{Hop, Inquiry, Report, Reports, Subject, Target, Verdict};

/// The result counts only if the rules wanted no more facts.
pub(crate) fn judge(facts: &Facts, inquiry: &Inquiry) -> Result<Reports> {
    let namespace = inquiry.namespace.as_str();
    let mut reports = match &inquiry.subject {
        Subject::Target(Target { resource, name: Some(name) }) => Vec::from_iter(
            named(facts, resource, namespace, name)?.map(|object| timing::close(walk(facts, None, object))),
        ),
        Subject::Target(Target { resource, name: None }) => {
            let objects = all(facts, resource, namespace)?.into_iter();
            objects.map(|object| timing::close(walk(facts, None, object))).collect()
        }
        Subject::Everything => everything(facts, namespace)?,
        Subject::Manifests(_) => facts.planned.iter().map(|object| preview::judge(facts, object)).collect(),
    };
    if reports.is_empty() && !inquiry.is_about_one() && !namespace.is_empty() {
        require_namespace(facts, namespace)?;
    }
    reports.sort_by_key(|report| (std::cmp::Reverse(report.verdict), report.findings.first().map(|root| root.hop)));
    Ok(Reports(reports))
}

pub(crate) fn walk<'a>(facts: &'a Facts, fronts: Option<&'a Fronts<'a>>, object: &'a Value) -> Case<'a> {
    let mut case = Case::new(facts, object);
    case.fronts = fronts;
    case.done(Hop::Api, "stored", timing::last_change(object));
    if !deletion::is_under_way(&mut case, object) {
        match object["kind"].text() {
            "Service" => service::judge_alone(&mut case, object),
            "Ingress" => ingress::judge_alone(&mut case, object),
            "PersistentVolumeClaim" => claim::judge_alone(&mut case, object),
            "Node" => node::judge_alone(&mut case, object),
            _ => {
                workload::judge(&mut case, object);
                service::judge_those_before(&mut case, object);
            }
        }
    }
    case
}

fn answered(facts: &Facts, question: Question) -> Result<Option<&Listing>> {
    match facts.answer(question) {
        Some(Ok(Answer::Objects(objects))) => Ok(Some(objects)),
        Some(Err(refusal)) => Err(anyhow!("{refusal}")),
        _ => Ok(None),
    }
}

fn all<'a>(facts: &'a Facts, resource: &'static Resource, namespace: &str) -> Result<Vec<&'a Value>> {
    let listing = match facts.watched.get(resource) {
        Some(listing) => Some(&**listing),
        None => answered(facts, Question::all(resource, namespace))?,
    };
    Ok(listing.map(|listing| listing.within(if resource.namespaced { namespace } else { "" })).unwrap_or_default())
}

/// Fails with the nearest name, or the namespaces where the name exists.
pub(crate) fn named<'a>(
    facts: &'a Facts,
    resource: &'static Resource,
    namespace: &str,
    wanted: &str,
) -> Result<Option<&'a Value>> {
    let key = ObjectKey::new(if resource.namespaced { namespace } else { "" }, wanted);
    let found = match facts.watched.get(resource) {
        Some(listing) => Some(listing.named(&key.namespace, wanted)),
        None => answered(facts, Question::Get(resource, key))?.map(Listing::first),
    };
    let Some(None) = found else { return Ok(found.flatten()) };
    let names = || all(facts, resource, namespace).unwrap_or_default().into_iter().map(name);
    let elsewhere = answered(facts, Question::namesakes(resource, wanted)).ok().flatten();
    let elsewhere = elsewhere.map(|listing| listing.within("")).unwrap_or_default();
    let hint = match nearest(wanted, names()).or_else(|| names().find(|name| name.starts_with(wanted))) {
        _ if !elsewhere.is_empty() => {
            format!(
                "; there is one in {}",
                some_of(elsewhere.iter().map(|object| format!("-n {}", object.at("metadata.namespace").text())))
            )
        }
        Some(meant) => format!("; did you mean {meant:?}?"),
        None if names().next().is_some() => format!("; it has {}", some_of(names())),
        None => String::new(),
    };
    let place = if resource.namespaced { format!("namespace {namespace:?}") } else { "the cluster".into() };
    bail!("{} {wanted:?} not found in {place}{hint}", resource.kind.to_lowercase())
}

/// A misspelt namespace is empty, which must not pass for healthy.
fn require_namespace(facts: &Facts, namespace: &str) -> Result<()> {
    if let Ok(Some(found)) = answered(facts, Question::Get(NAMESPACES, ObjectKey::cluster(namespace)))
        && found.first().is_none()
    {
        let names = all(facts, NAMESPACES, "").unwrap_or_default().into_iter().map(name);
        let hint = nearest(namespace, names).map(|meant| format!("; did you mean {meant:?}?")).unwrap_or_default();
        bail!("namespace {namespace:?} not found{hint}");
    }
    Ok(())
}

/// Workloads come first, so that a Service, Ingress or claim is listed only if it adds something.
fn everything(facts: &Facts, namespace: &str) -> Result<Vec<Report>> {
    let (mut reports, mut refusals) = (Vec::new(), Vec::new());
    let (mut known_causes, mut judged_services) = (HashSet::new(), HashSet::new());
    let fronts = Fronts::of(facts, namespace);
    for (resource, _) in KINDS.into_iter().filter(|(resource, _)| resource.namespaced || namespace.is_empty()) {
        let objects = all(facts, resource, namespace).unwrap_or_else(|refusal| {
            refusals.push(refusal);
            Vec::new()
        });
        let is_workload = ![SERVICES, INGRESSES, PERSISTENT_VOLUME_CLAIMS, NODES].contains(&resource);
        for object in objects
            .into_iter()
            .filter(|object| controller(object).is_none_or(|owner| resource_of(owner["kind"].text()).is_none()))
        {
            // The walk from a workload has been through these already.
            let is_judged = |service| judged_services.contains(&(object.at("metadata.namespace").text(), service));
            let backends = if resource == INGRESSES { ingress::backends(object) } else { Vec::new() };
            if resource == SERVICES && is_judged(name(object))
                || !backends.is_empty() && backends.into_iter().all(is_judged)
            {
                continue;
            }
            let case = walk(facts, fronts.as_ref(), object);
            let services =
                case.trail.iter().filter(|met| is_workload && met["kind"] == "Service" && case.has_visited(met));
            judged_services.extend(services.map(|service| (case.namespace, name(service))));
            let report = timing::close(case);
            let causes = report.findings.iter().map(|finding| (report.namespace.clone(), finding.summary.clone()));
            let new_causes = causes.filter(|cause| known_causes.insert(cause.clone())).count();
            if is_workload || new_causes > 0 || matches!(report.verdict, Verdict::Progressing | Verdict::Unknown) {
                reports.push(report);
            }
        }
    }
    if reports.is_empty() {
        return refusals.into_iter().next().map_or(Ok(reports), Err);
    }
    if !refusals.is_empty() {
        let unseen = refusals.iter().map(|refusal| refusal.to_string()).collect();
        reports.push(Report {
            kind: "Namespace".into(),
            name: namespace.into(),
            verdict: Verdict::Unknown,
            unseen,
            ..Report::default()
        });
    }
    Ok(reports)
}
