//! The rules. Each reads facts through a `Case` and puts its findings there; none does I/O.

mod claim;
mod creation;
mod deletion;
mod ending;
mod eviction;
mod image;
mod ingress;
mod job;
mod listener;
mod load_balancer;
mod logs;
mod node;
mod obstacle;
mod pod;
mod policy;
mod port;
pub(crate) mod preview;
mod probe;
mod progress;
mod references;
mod request;
mod scheduling;
mod selector;
mod service;
mod shortage;
mod timing;
mod workload;

use std::collections::HashSet;

use anyhow::{Result, anyhow, bail};
use coracle_model::json::Read;
use coracle_model::resource::*;
use coracle_model::{ObjectKey, Resource, nearest};
use serde_json::Value;

use crate::case::Case;
use crate::facts::{Answer, Facts, Question};
use crate::object::{controller, name};
use crate::remedy::some_of;
use crate::target::{KINDS, resource_of};
use crate::{Hop, Inquiry, Report, Reports, Subject, Target, Verdict};

/// The result counts only if the rules wanted no more facts.
pub(crate) fn judge(facts: &Facts, inquiry: &Inquiry) -> Result<Reports> {
    let namespace = inquiry.namespace.as_str();
    let mut reports = match &inquiry.subject {
        Subject::Target(Target { resource, name: Some(name) }) => {
            Vec::from_iter(named(facts, resource, namespace, name)?.map(|object| diagnose(facts, object)))
        }
        Subject::Target(Target { resource, name: None }) => {
            all(facts, resource, namespace)?.iter().map(|object| diagnose(facts, object)).collect()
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

fn diagnose(facts: &Facts, object: &Value) -> Report {
    let mut case = Case::new(facts, object);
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
    timing::close(case)
}

fn answered(facts: &Facts, question: Question) -> Result<Option<&[Value]>> {
    match facts.answer(question) {
        Some(Ok(Answer::Objects(objects))) => Ok(Some(objects)),
        Some(Err(refusal)) => Err(anyhow!("{refusal}")),
        _ => Ok(None),
    }
}

fn listing(resource: &'static Resource, namespace: &str, fields: String) -> Question {
    let namespace = if resource.namespaced { namespace } else { "" };
    Question::List { resource, namespace: namespace.into(), labels: String::new(), fields }
}

fn all<'a>(facts: &'a Facts, resource: &'static Resource, namespace: &str) -> Result<&'a [Value]> {
    Ok(answered(facts, listing(resource, namespace, String::new()))?.unwrap_or_default())
}

/// Fails with the nearest name, or the namespaces where the name exists.
fn named<'a>(
    facts: &'a Facts,
    resource: &'static Resource,
    namespace: &str,
    wanted: &str,
) -> Result<Option<&'a Value>> {
    let key = ObjectKey::new(if resource.namespaced { namespace } else { "" }, wanted);
    let Some([]) = answered(facts, Question::Get(resource, key.clone()))? else {
        return Ok(answered(facts, Question::Get(resource, key))?.and_then(<[Value]>::first));
    };
    let names = || all(facts, resource, namespace).unwrap_or_default().iter().map(name);
    let same_name = coracle_model::FieldSelector::equals("metadata.name", wanted).to_string();
    let elsewhere = answered(facts, listing(resource, "", same_name)).ok().flatten().unwrap_or_default();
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
    if let Ok(Some([])) = answered(facts, Question::Get(NAMESPACES, ObjectKey::cluster(namespace))) {
        let names = all(facts, NAMESPACES, "").unwrap_or_default().iter().map(name);
        let hint = nearest(namespace, names).map(|meant| format!("; did you mean {meant:?}?")).unwrap_or_default();
        bail!("namespace {namespace:?} not found{hint}");
    }
    Ok(())
}

/// Workloads come first, so that a Service, Ingress or claim is listed only if it adds something.
fn everything(facts: &Facts, namespace: &str) -> Result<Vec<Report>> {
    let (mut reports, mut refusals) = (Vec::new(), Vec::new());
    let mut known_causes = HashSet::new();
    for (resource, _) in KINDS.into_iter().filter(|(resource, _)| resource.namespaced || namespace.is_empty()) {
        let objects = all(facts, resource, namespace).unwrap_or_else(|refusal| {
            refusals.push(refusal);
            &[]
        });
        let is_workload = ![SERVICES, INGRESSES, PERSISTENT_VOLUME_CLAIMS, NODES].contains(&resource);
        for object in objects
            .iter()
            .filter(|object| controller(object).is_none_or(|owner| resource_of(owner["kind"].text()).is_none()))
        {
            let report = diagnose(facts, object);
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
