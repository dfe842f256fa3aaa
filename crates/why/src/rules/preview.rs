//! `-f`: whether objects that are not applied yet would be admitted, fit a node and find what they refer to.

use std::collections::HashSet;
use std::sync::Arc;

use coracle_history::Secrets;
use coracle_model::json::{Edit, Read};
use coracle_model::pod::{Claim, Pod};
use coracle_model::resource::*;
use coracle_model::resources::PodResources;
use coracle_model::{ObjectKey, Quantity, Selector};
use coracle_scheduler::Decision;
use serde_json::{Value, json};

use super::admission::{dry_run, forbidden};
use super::creation::{self, Shortfall};
use super::{claim, ending, ingress, references, scheduling, service};
use crate::case::Case;
use crate::container::Container;
use crate::facts::Facts;
use crate::object::{key, name, template, title, view};
use crate::target::resource_of;
use crate::words::count;
use crate::{Cause, Finding, Hop, Report};

/// More replicas than this are not placed one by one.
const MOST_REPLICAS: i64 = 10_000;

/// Gives each object its namespace. The API ignores that of a kind which has none.
pub(crate) fn placed_in(objects: &[Value], namespace: &str) -> Vec<Value> {
    let mut objects = objects.to_vec();
    objects.iter_mut().for_each(|object| object.fill_blank("metadata.namespace", namespace));
    objects
}

pub(super) fn judge(facts: &Facts, object: &Value) -> Report {
    let mut case = Case::new(facts, object);
    case.report.is_preview = true;
    match dry_run(&mut case, object) {
        None => {}
        Some(Err(message)) => {
            // A refusal can quote the value that it refuses.
            let secrets = Secrets::of([object].into_iter().filter(|object| object["kind"] == "Secret"));
            let summary = format!("The API refuses {}: {}", title(object), secrets.redact(message));
            let finding = if let Some(finding) = forbidden(case.namespace, message) {
                finding
            } else if object["kind"] == "Pod" {
                creation::explain(&mut case, object, message)
            } else {
                Finding::new(Cause::ApiRefuses, summary, "Correct what it names.")
            };
            case.find(finding.at(Hop::Api));
        }
        Some(Ok(admitted)) => {
            case.done(Hop::Api, "would be admitted", None);
            match object["kind"].text() {
                "Service" => service::preview(&mut case, object),
                "Ingress" => ingress::preview(&mut case, object),
                "PersistentVolumeClaim" => {
                    let finding = claim::explain_unbound(&mut case, name(object));
                    case.find_all(finding);
                }
                kind if resource_of(kind).is_some() && template(admitted).at("spec.containers").is_set() => {
                    workload(&mut case, object, admitted);
                }
                _ => {}
            }
        }
    }
    case.close()
}

fn workload<'a>(case: &mut Case<'a>, object: &'a Value, admitted: &'a Value) -> Option<()> {
    let from = template(admitted);
    let metadata = json!({"generateName": format!("{}-", name(object)), "labels": from.at("metadata.labels"), "annotations": from.at("metadata.annotations")});
    let mut trial = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": from["spec"]});
    // A StatefulSet's claims do not exist until its pods do.
    for claim in admitted.at("spec.volumeClaimTemplates").items() {
        trial.append("spec.volumes", json!({"name": name(claim), "emptyDir": {}}));
    }
    let pod = match if object["kind"] == "Pod" { None } else { dry_run(case, &trial) } {
        Some(Ok(pod)) => pod,
        None => from,
        Some(Err(message)) => {
            let finding = creation::explain(case, object, message);
            case.find(finding);
            return None;
        }
    };
    let replicas = admitted.at("spec.replicas").as_i64().or(admitted.at("spec.parallelism").as_i64()).unwrap_or(1);
    let selector = view::<Selector>(admitted.at("spec.selector")).filter(|selector| !selector.is_empty());
    let replaced: HashSet<_> = match &selector {
        Some(selector) => case.selected(PODS, selector)?.into_iter().map(key).collect(),
        None => HashSet::from([key(object)]),
    };
    let added = replicas - if selector.is_some() { replaced.len() as i64 } else { 0 };
    if let Some(other) = pod.at("spec.schedulerName").as_str().filter(|name| *name != coracle_scheduler::NAME) {
        case.note(format!("{} is placed only if a scheduler named {other} runs.", title(object)));
    }
    let mut findings = Vec::from_iter(beyond_quota(case, pod, added));
    findings.extend(Container::all(pod).filter_map(|container| ending::unusable_limit(object, container)));
    findings.extend(references::missing(case, object, from));
    findings.extend(place(case, object, pod, replicas, &replaced).into_iter().flatten());
    case.find_all(findings);
    case.done(Hop::Controller, "its pods would be admitted", None);
    case.done(Hop::Scheduler, format!("{} would fit", count(replicas, "pod")), None);
    case.done(Hop::Node, "its references exist", None);
    Some(())
}

/// A dry run tries one pod, so the rest are added up here.
fn beyond_quota(case: &mut Case, pod: &Value, pods: i64) -> Option<Finding> {
    let resources = PodResources::from_spec(&pod["spec"]);
    let each = |resource: &str| match resource.split_once('.') {
        _ if matches!(resource, "pods" | "count/pods") => Some(Quantity::from_count(1)),
        Some(("limits", name)) => resources.limits().get(name),
        Some(("requests", name)) => resources.requests().get(name),
        _ => resources.requests().get(resource),
    };
    let quotas = case.list(RESOURCE_QUOTAS)?;
    let unscoped = quotas
        .into_iter()
        .filter(|quota| quota.at("spec.scopes").is_blank() && quota.at("spec.scopeSelector").is_blank());
    let mut shortfalls = unscoped.flat_map(|quota| {
        quota.at("spec.hard").entries().filter_map(move |(resource, limit)| {
            let used = quota.at("status.used")[resource].quantity().unwrap_or_default();
            Some(Shortfall {
                quota: name(quota),
                resource,
                each: each(resource)?,
                pods,
                used,
                limit: limit.quantity()?,
            })
        })
    });
    shortfalls
        .find(|shortfall| pods > 0 && shortfall.needed() > shortfall.limit)
        .map(|shortfall| creation::over_quota(case, shortfall))
}

/// Places the replicas one by one, in place of the workload's present pods.
fn place<'a>(
    case: &mut Case<'a>,
    object: &'a Value,
    pod: &Value,
    replicas: i64,
    replaced: &HashSet<ObjectKey>,
) -> Option<Vec<Finding>> {
    let (placement, mut pod) = (case.placement()?, view::<Pod>(pod)?);
    pod.metadata.namespace = case.namespace.into();
    // A claim that comes with the files is judged by itself.
    let is_planned = |claim: &str| {
        case.facts.planned.iter().any(|other| other["kind"] == "PersistentVolumeClaim" && name(other) == claim)
    };
    let claims = pod
        .spec
        .claims
        .iter()
        .filter(|claim| matches!(claim, Claim::Named(name) if !is_planned(name)))
        .cloned()
        .collect();
    Arc::make_mut(&mut pod.spec).claims = claims;

    let leaving: Vec<_> = placement.pods.iter().filter(|other| replaced.contains(&other.metadata.key())).collect();
    let (fitted, unplaced) = placement.without(&leaving, |snapshot| {
        let (mut placed, mut unplaced) = (Vec::new(), None);
        for number in 0..replicas.min(MOST_REPLICAS) {
            let mut replica = pod.clone();
            replica.metadata.name = format!("{}#{number}", name(object)).into();
            let replica = Arc::new(replica);
            let (Decision::Bind { node } | Decision::Provide { node, .. } | Decision::Preempt { node, .. }) =
                snapshot.decide(&replica)
            else {
                unplaced = Some(snapshot.explain(&replica));
                break;
            };
            snapshot.assume(&replica, &node);
            placed.push(replica.metadata.key());
        }
        placed.iter().for_each(|key| snapshot.forget(key));
        (placed.len(), unplaced)
    });
    let findings = scheduling::obstacles(case, object, placement, &pod, &unplaced?)?;
    Some(
        findings
            .into_iter()
            .map(|finding| finding.shown_by([format!("{fitted} of {} would fit.", count(replicas, "replica"))]))
            .collect(),
    )
}
