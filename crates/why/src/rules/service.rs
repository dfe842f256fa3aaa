//! The service hop: whether a Service selects the pods, and whether they answer on its ports.

use coracle_model::json::Read;
use coracle_model::resource::*;
use coracle_model::service::SERVICE_NAME_LABEL;
use coracle_model::{Labels, Requirement, Selector};
use serde_json::{Value, json};

use super::container::Container;
use super::listener::{self, Found};
use super::{ingress, policy, selector, workload};
use crate::case::{Case, created, holds, is_deleting, key, name};
use crate::facts::{Question, Reach};
use crate::remedy::{count, kubectl_on, replace, seconds, some_of, template};
use crate::{Cause, Finding, Hop, HopState};

/// How many pods of a Service get a request.
const SAMPLE: usize = 3;
/// A pod with no readiness probe is ready before its process can have begun to listen.
const LISTEN_PATIENCE: u64 = 5;
/// How long endpoints or a load balancer's address may take.
const CONTROLLER_PATIENCE: u64 = 15;

fn selected_pods<'a>(case: &mut Case<'a>, service: &Value) -> Option<Vec<&'a Value>> {
    let mut pods = case.selected(PODS, &Selector::from(&Labels::from_value(service.at("spec.selector"))))?;
    pods.retain(|pod| !is_deleting(pod) && !super::pod::is_finished(pod));
    Some(pods)
}

fn templated<'a>(case: &mut Case<'a>) -> Option<Vec<&'a Value>> {
    let lists = [DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS].map(|resource| case.list(resource));
    Some(lists.into_iter().collect::<Option<Vec<_>>>()?.concat())
}

fn labels_of(workload: &Value) -> &Value {
    template(workload).at("metadata.labels")
}

/// Follows a workload to the Services and Ingresses in front of it.
pub(super) fn judge_those_before<'a>(case: &mut Case<'a>, workload: &'a Value) {
    if matches!(workload["kind"].text(), "Job" | "CronJob") || super::pod::is_finished(workload) {
        return;
    }
    let (mut in_front, labels) = (Vec::new(), labels_of(workload));
    for service in case.list(SERVICES).unwrap_or_default() {
        if selector::matches(service.at("spec.selector"), labels) {
            judge(case, service);
            in_front.push(service);
        } else if let Some(meant) = selector::corrected(service, name(workload), labels)
            && let Some((pods, workloads)) = selected_pods(case, service).zip(templated(case))
            && pods.is_empty()
            && !workloads.iter().any(|other| selector::matches(service.at("spec.selector"), labels_of(other)))
        {
            case.find(selector::near_miss(service, workload, labels, meant));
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
    let (pods, workloads) = (selected_pods(case, service), templated(case));
    let (pods, workloads) = (pods?, workloads?);
    let mut behind: Vec<_> =
        workloads.iter().copied().filter(|workload| selector::matches(selector, labels_of(workload))).collect();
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
    let bare_pods = case.list(PODS)?.into_iter().filter(|pod| crate::case::controller(pod).is_none());
    let candidates: Vec<_> = workloads.into_iter().chain(bare_pods).collect();
    let near = candidates
        .iter()
        .find_map(|candidate| Some((candidate, selector::corrected(service, name(candidate), labels_of(candidate))?)));
    if let Some((workload, meant)) = near {
        return Some(selector::near_miss(service, workload, labels_of(workload), meant));
    }
    let (wanted, namespace) = (selector::pairs(service.at("spec.selector")), case.namespace);
    let elsewhere = case.if_allowed(|case| case.list_in(PODS, "", wanted.clone(), String::new())).unwrap_or_default();
    let fix = match elsewhere.iter().map(|pod| pod.at("metadata.namespace").text()).find(|other| *other != namespace) {
        Some(other) => {
            format!("Such pods run in namespace {other}. A Service selects only in its own, so create it there.")
        }
        None => "Start the pods, or correct the selector.".into(),
    };
    let evidence = candidates
        .iter()
        .map(|candidate| format!("{} has {}", crate::remedy::title(candidate), selector::pairs(labels_of(candidate))));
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
    let slices = case.selected(ENDPOINT_SLICES, &Selector::from_iter([Requirement::equals(SERVICE_NAME_LABEL, name)]));
    let mut pods = if service.at("spec.selector").is_blank() { Vec::new() } else { selected_pods(case, service)? };
    let endpoints = slices?.into_iter().flat_map(|slice| slice["endpoints"].items());
    let ready = endpoints.filter(|endpoint| endpoint.at("conditions.ready") != false).count();
    pods.retain(|pod| holds(pod, "Ready"));
    if pods.is_empty() && !service.at("spec.selector").is_blank() {
        case.mark(Hop::Service, HopState::NotReached, format!("{name} has no ready pod"), None);
        return None;
    }

    // The newest pods are those of the rollout.
    pods.sort_by_key(|pod| std::cmp::Reverse(created(pod)));
    let mut answered = 0;
    for (index, port) in service.at("spec.ports").items().iter().enumerate() {
        for pod in pods.iter().take(SAMPLE) {
            answered += usize::from(try_port(case, service, index, port, pod).is_some());
        }
        pods.first().map(|pod| policy::judge(case, service, port, pod));
    }
    if ready == 0 && case.report.findings.is_empty() {
        no_endpoints(case, service, &pods);
    }
    if service.at("spec.type") == "LoadBalancer" {
        load_balancer(case, service);
    }
    pods.first().map(|pod| health_check(case, service, service.at("spec.ports").items().first()?, pod));
    let proof = if answered > 0 { format!("; {} answered", count(answered, "request")) } else { String::new() };
    case.done(Hop::Service, format!("{name} has {}{proof}", count(ready, "endpoint")), None);
    Some(())
}

/// `Some` if the pod answered on the port.
fn try_port<'a>(case: &mut Case<'a>, service: &Value, index: usize, port: &Value, pod: &'a Value) -> Option<()> {
    let (service_name, target) = (name(service), port["targetPort"].plain_text());
    let retarget = |number: u16| replace(service, &format!("/spec/ports/{index}/targetPort"), json!(number));
    let found = |case: &mut Case, finding: Finding| case.find(Finding { pods: vec![name(pod).into()], ..finding });
    let Some(number) = listener::port_number(pod, &port["targetPort"]) else {
        let ports: Vec<_> = Container::all(pod).flat_map(|container| container.spec["ports"].items()).collect();
        let names = some_of(
            ports
                .iter()
                .map(|port| format!("{} ({})", port["name"].as_str().unwrap_or("unnamed"), port["containerPort"])),
        );
        let first = ports.first().and_then(|port| port["containerPort"].int().try_into().ok());
        let fix = first.map_or_else(
            || format!("Name a container port {target}, or use a number."),
            |first| format!("Use a port that they have:{}", retarget(first)),
        );
        let summary = format!(
            "Service {service_name} has the targetPort {target}, but the pods name no such port; they have {names}."
        );
        found(case, Finding::new(Cause::WrongTargetPort, summary, fix));
        return None;
    };
    if port["protocol"] != "TCP" {
        return None;
    }
    let probes = Container::all(pod).map(|container| container.spec.at("readinessProbe.httpGet"));
    let probe = probes
        .into_iter()
        .find(|probe| listener::port_number(pod, &probe["port"]) == Some(number))
        .unwrap_or(&Value::Null);
    match case.knock(pod, number, probe["scheme"] == "HTTPS", probe["path"].as_str())? {
        Reach::Answered(_) => return Some(()),
        Reach::Unknown(reason) => {
            case.note(format!("A request to port {number} behind Service {service_name} proved nothing: {reason}"));
            return None;
        }
        Reach::Refused => {}
    }
    let running_for = case.age(Container::all(pod).filter_map(Container::started).max());
    let refused = format!("Service {service_name} sends port {} to targetPort {number}", port["port"]);
    let finding = match listener::search(case, pod, number).unwrap_or(Found::Nowhere) {
        Found::OnLoopback => {
            let summary =
                format!("{refused}, but the process listens on 127.0.0.1 only, so the connection is refused.");
            Finding::new(Cause::ListensOnLoopback, summary, listener::bind_widely(number))
                .shown_by(["Port-forward gets through, and the pod's address refuses."])
        }
        _ if running_for < LISTEN_PATIENCE => {
            case.waiting(Hop::Service, format!("port {number} is not listening yet"));
            return None;
        }
        Found::OnPort(other) => {
            let summary = format!("{refused}, where nothing listens; port {other} answers.");
            Finding::new(Cause::WrongTargetPort, summary, format!("Send it to {other}:{}", retarget(other)))
        }
        Found::Nowhere => {
            let fix = "Set targetPort to the port that the process listens on. If it is slow to start, add a readiness probe.";
            Finding::new(Cause::WrongTargetPort, format!("{refused}, where nothing listens."), fix).healing(true)
        }
    };
    found(case, finding);
    None
}

fn no_endpoints(case: &mut Case, service: &Value, ready_pods: &[&Value]) {
    let became_ready =
        ready_pods.iter().filter_map(|pod| crate::case::condition(pod, "Ready")["lastTransitionTime"].time()).min();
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

fn load_balancer(case: &mut Case, service: &Value) {
    if !service.at("status.loadBalancer.ingress").is_blank() {
        return;
    }
    let (name, waited) = (name(service), case.age(created(service)));
    let failure =
        case.events(service).into_iter().find(|event| event["type"] == "Warning").map(|event| event["message"].text());
    if failure.is_none() && waited < CONTROLLER_PATIENCE {
        return case.waiting(Hop::Service, format!("{name} has no load balancer address yet"));
    }
    let class =
        service.at("spec.loadBalancerClass").as_str().map(|class| format!(" of class {class}")).unwrap_or_default();
    let reason = failure.map_or_else(|| format!("no load balancer controller{class} has given it one."), String::from);
    let forward = kubectl_on(service, "port-forward", &[&format!(":{}", service.at("spec.ports")[0]["port"])]);
    let fix = format!("Install or mend a load balancer controller, or use a NodePort. To reach it meanwhile:{forward}");
    let finding = Finding::new(
        Cause::LoadBalancerPending,
        format!("The LoadBalancer Service {name} has no address: {reason}"),
        fix,
    );
    case.find(finding.shown_by([format!("It has waited {}.", seconds(waited))]));
}

/// Cloud load balancers take their health check's path from an annotation of a Service or an Ingress.
pub(super) fn health_check(case: &mut Case, annotated: &Value, port: &Value, pod: &Value) -> Option<()> {
    let mut annotations = annotated.at("metadata.annotations").entries();
    let (annotation, path) =
        annotations.find(|(key, _)| key.to_lowercase().contains("health") && key.to_lowercase().ends_with("path"))?;
    let (path, number) = (path.text(), listener::port_number(pod, &port["targetPort"])?);
    let Reach::Answered(Some(status @ 400..)) = case.knock(pod, number, false, Some(path))? else { return None };
    let probed = Container::all(pod)
        .find_map(|container| container.spec.at("readinessProbe.httpGet.path").as_str())
        .unwrap_or("/");
    let summary = format!(
        "The load balancer's health check asks for {path}, which the pods answer with {status}, so it sends them no traffic."
    );
    let fix = format!(
        "Check a path that answers:{}",
        kubectl_on(annotated, "annotate --overwrite", &[&format!("{annotation}={probed}")])
    );
    case.find(Finding::new(Cause::HealthCheckPath, summary, fix).shown_by([format!("{annotation}: {path}")]));
    Some(())
}

pub(super) fn one_ready_pod<'a>(case: &mut Case<'a>, service: &Value) -> Option<&'a Value> {
    selected_pods(case, service)?.into_iter().find(|pod| holds(pod, "Ready") && !service.at("spec.selector").is_blank())
}

/// `--request`, where there is no Ingress.
pub(super) fn request(case: &mut Case, service: &Value, path: &str) -> Option<()> {
    let port = service.at("spec.ports").items().iter().find(|port| port["protocol"] == "TCP")?["port"]
        .int()
        .try_into()
        .ok()?;
    let reach = case.reach(Question::Knock {
        resource: SERVICES,
        key: key(service),
        port,
        https: port == 443,
        path: Some(path.into()),
    })?;
    ingress::judge_request(case, Hop::Service, &format!("GET {path} on Service {}", name(service)), reach);
    Some(())
}

/// For a Service that is not applied yet.
pub(super) fn preview<'a>(case: &mut Case<'a>, service: &'a Value) {
    let selector = service.at("spec.selector");
    let Some((pods, workloads)) = selected_pods(case, service).zip(templated(case)).filter(|_| !selector.is_blank())
    else {
        return;
    };
    if pods.is_empty() && !workloads.iter().any(|workload| selector::matches(selector, labels_of(workload))) {
        selects_nothing(case, service, workloads).into_iter().for_each(|finding| case.find(finding));
    }
    case.done(Hop::Service, "would select pods", None);
}
