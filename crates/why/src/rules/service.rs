//! The service hop: whether a Service selects the pods, and whether they answer on its ports.

use coracle_model::json::Read;
use coracle_model::resource::*;
use coracle_model::service::SERVICE_NAME_LABEL;
use coracle_model::{Labels, Selector};
use serde_json::Value;

use super::{ingress, load_balancer, policy, port, selector, workload};
use crate::case::Case;
use crate::facts::Question;
use crate::object::{condition, controller, created, holds, is_finished, name, pod_labels, ready_endpoints, title};
use crate::words::count;
use crate::{Cause, Finding, Hop, HopState};

/// How many pods of a Service get a request.
const SAMPLE: usize = 3;
/// How long endpoints may take.
const CONTROLLER_PATIENCE: u64 = 15;

fn selected_pods<'a>(case: &mut Case<'a>, service: &Value) -> Option<Vec<&'a Value>> {
    let mut pods = case.selected(PODS, &Selector::from(&Labels::from_value(service.at("spec.selector"))))?;
    pods.retain(|pod| case.facts.outlines.of(pod).is_active());
    Some(pods)
}

fn templated<'a>(case: &mut Case<'a>) -> Option<Vec<&'a Value>> {
    let lists = [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS].map(|resource| case.list(resource));
    Some(lists.into_iter().collect::<Option<Vec<_>>>()?.concat())
}

/// Follows a workload to the Services and Ingresses in front of it.
pub(super) fn judge_those_before<'a>(case: &mut Case<'a>, workload: &'a Value) {
    if matches!(workload["kind"].text(), "Job" | "CronJob") || is_finished(workload) {
        return;
    }
    let labels = pod_labels(workload);
    let near = case.fronts.map(|fronts| fronts.services_near(workload));
    let services = near.or_else(|| case.list(SERVICES)).unwrap_or_default().into_iter();
    let (in_front, others): (Vec<_>, Vec<_>) =
        services.partition(|service| selector::matches(service.at("spec.selector"), labels));
    for service in &in_front {
        judge(case, service);
    }
    for service in others {
        if let Some(meant) = selector::corrected(service, name(workload), labels)
            && let Some((pods, workloads)) = selected_pods(case, service).zip(templated(case))
            && pods.is_empty()
            && !workloads.iter().any(|other| selector::matches(service.at("spec.selector"), pod_labels(other)))
        {
            let finding = selector::near_miss(service, workload, labels, meant);
            // Beside a Service that works, it may be one that waits for a canary.
            if in_front.is_empty() || name(service) == name(workload) {
                case.trail.push(service);
                case.find(finding);
            } else {
                case.note(finding.summary);
            }
        }
    }
    ingress::judge_those_before(case, &in_front);
}

pub(super) fn judge_alone<'a>(case: &mut Case<'a>, service: &'a Value) {
    judge_with_backends(case, service);
    ingress::judge_those_before(case, &[service]);
}

/// Walks the workloads behind a Service first, since its trouble usually begins there.
pub(super) fn judge_with_backends<'a>(case: &mut Case<'a>, service: &'a Value) -> Option<()> {
    let selector = service.at("spec.selector");
    if selector.is_blank() || service.at("spec.type") == "ExternalName" {
        return judge(case, service);
    }
    let known = case.fronts.map(|fronts| fronts.behind(service).to_vec()).filter(|behind| !behind.is_empty());
    let (pods, workloads) = (selected_pods(case, service), known.or_else(|| templated(case)));
    let (pods, workloads) = (pods?, workloads?);
    let mut behind: Vec<_> =
        workloads.iter().copied().filter(|workload| selector::matches(selector, pod_labels(workload))).collect();
    if behind.is_empty() {
        behind.extend(pods.iter().take(SAMPLE));
    }
    // One that is scaled to zero beside another that serves, as in a blue-green switch, is no fault.
    if behind.iter().any(|workload| workload.at("spec.replicas") != 0) {
        behind.retain(|workload| workload.at("spec.replicas") != 0);
    }
    if behind.is_empty() {
        let finding = selects_nothing(case, service, workloads)?;
        case.find(finding);
        return None;
    }
    behind.into_iter().for_each(|workload| workload::judge(case, workload));
    judge(case, service)
}

fn selects_nothing<'a>(case: &mut Case<'a>, service: &Value, workloads: Vec<&'a Value>) -> Option<Finding> {
    let bare_pods = case.list(PODS)?.into_iter().filter(|pod| controller(pod).is_none());
    let candidates: Vec<_> = workloads.into_iter().chain(bare_pods).collect();
    let near = candidates
        .iter()
        .find_map(|candidate| Some((candidate, selector::corrected(service, name(candidate), pod_labels(candidate))?)));
    if let Some((workload, meant)) = near {
        return Some(selector::near_miss(service, workload, pod_labels(workload), meant));
    }
    let (wanted, namespace) = (selector::pairs(service.at("spec.selector")), case.namespace);
    let anywhere = Question::list(PODS, "", wanted.clone(), String::new());
    let elsewhere = case.if_allowed(|case| case.stored(anywhere)).unwrap_or_default();
    let fix = match elsewhere.iter().map(|pod| pod.at("metadata.namespace").text()).find(|other| *other != namespace) {
        Some(other) => {
            format!("Such pods run in namespace {other}. A Service selects only in its own, so create it there.")
        }
        None => "Start the pods, or correct the selector.".into(),
    };
    let evidence = candidates
        .iter()
        .map(|candidate| format!("{} has {}", title(candidate), selector::pairs(pod_labels(candidate))));
    let summary = format!("Service {} selects {wanted}, which no pod in namespace {namespace} has.", name(service));
    Some(Finding::new(Cause::SelectorMatchesNothing, summary, fix).shown_by(evidence.take(SAMPLE)))
}

fn judge<'a>(case: &mut Case<'a>, service: &'a Value) -> Option<()> {
    let name = name(service);
    if !case.is_first_visit(service) {
        return None;
    }
    if service.at("spec.type") == "ExternalName" {
        case.done(Hop::Service, format!("{name} is an alias of {}", service.at("spec.externalName").text()), None);
        return Some(());
    }
    let slices = case.slices_of(service);
    let mut pods = if service.at("spec.selector").is_blank() { Vec::new() } else { selected_pods(case, service)? };
    let ready: usize = slices?.into_iter().map(ready_endpoints).sum();
    pods.retain(|pod| case.facts.outlines.of(pod).is_ready);
    if pods.is_empty() && !service.at("spec.selector").is_blank() {
        case.mark(Hop::Service, HopState::NotReached, format!("{name} has no ready pod"), None);
        return None;
    }

    // The newest pods are those of the rollout.
    pods.sort_by_cached_key(|pod| std::cmp::Reverse(case.facts.outlines.of(pod).created));
    let mut answered = 0;
    for (index, port) in service.at("spec.ports").items().iter().enumerate() {
        for pod in pods.iter().take(SAMPLE) {
            answered += usize::from(port::try_on(case, service, index, port, pod).is_some());
        }
        if let Some(pod) = pods.first() {
            policy::judge(case, service, port, pod);
        }
    }
    if ready == 0 && case.report.findings.is_empty() {
        no_endpoints(case, service, &pods);
    }
    if service.at("spec.type") == "LoadBalancer" {
        load_balancer::judge_address(case, service);
    }
    if let Some((pod, port)) = pods.first().zip(service.at("spec.ports").items().first()) {
        load_balancer::health_check(case, service, port, pod);
    }
    let proof = if answered > 0 { format!("; {} answered", count(answered, "request")) } else { String::new() };
    case.done(Hop::Service, format!("{name} has {}{proof}", count(ready, "endpoint")), None);
    Some(())
}

fn no_endpoints(case: &mut Case, service: &Value, ready_pods: &[&Value]) {
    let became_ready = ready_pods.iter().filter_map(|pod| condition(pod, "Ready")["lastTransitionTime"].time()).min();
    let name = name(service);
    if ready_pods.is_empty() {
        let summary = format!("Service {name} has no selector, and no EndpointSlice gives it a ready endpoint.");
        case.find(Finding::new(
            Cause::NoEndpoints,
            summary,
            format!("Add a selector, or an EndpointSlice labelled {SERVICE_NAME_LABEL}={name}."),
        ));
    } else if case.age(became_ready.max(created(service))) < CONTROLLER_PATIENCE {
        case.waiting(Hop::Service, format!("{name} has no endpoints yet"));
    } else {
        case.find(Finding::new(
            Cause::NoEndpoints,
            format!("Service {name} selects ready pods, but has no endpoints."),
            "Start the EndpointSlice controller.",
        ));
    }
}

pub(super) fn one_ready_pod<'a>(case: &mut Case<'a>, service: &Value) -> Option<&'a Value> {
    selected_pods(case, service)?.into_iter().find(|pod| holds(pod, "Ready") && !service.at("spec.selector").is_blank())
}

/// For a Service that is not applied yet.
pub(super) fn preview<'a>(case: &mut Case<'a>, service: &'a Value) {
    let selector = service.at("spec.selector");
    let Some((pods, workloads)) = selected_pods(case, service).zip(templated(case)).filter(|_| !selector.is_blank())
    else {
        return;
    };
    if pods.is_empty() && !workloads.iter().any(|workload| selector::matches(selector, pod_labels(workload))) {
        let finding = selects_nothing(case, service, workloads);
        case.find_all(finding);
    }
    case.done(Hop::Service, "would select pods", None);
}
