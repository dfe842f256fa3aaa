//! The ingress hop: backends, classes, certificates and the address.

use coracle_model::json::Read;
use coracle_model::nearest;
use coracle_model::resource::{INGRESS_CLASSES, INGRESSES, SECRETS, SERVICES};
use coracle_model::service::UNPRIVILEGED_SHIFT;
use serde_json::{Value, json};

use super::{load_balancer, references, request, service};
use crate::case::Case;
use crate::facts::Question;
use crate::object::{created, name};
use crate::remedy::{kubectl, patch, replace};
use crate::words::some_of;
use crate::{Cause, Finding, Hop, HopState};

const ADDRESS_PATIENCE: u64 = 30;
/// A controller's warning that has not been repeated for this long is over.
const WARNING_LIFE: u64 = 15;

/// A rule's way to a Service.
struct Route<'a> {
    /// The JSON pointer of `backend` in the Ingress.
    pointer: String,
    backend: &'a Value,
    host: &'a str,
    path: &'a str,
}

fn routes(ingress: &Value) -> Vec<Route<'_>> {
    let mut routes = Vec::new();
    for (i, rule) in ingress.at("spec.rules").items().iter().enumerate() {
        for (j, path) in rule.at("http.paths").items().iter().enumerate() {
            let pointer = format!("/spec/rules/{i}/http/paths/{j}/backend/service");
            routes.push(Route {
                pointer,
                backend: path.at("backend.service"),
                host: rule["host"].text(),
                path: path["path"].text(),
            });
        }
    }
    routes.push(Route {
        pointer: "/spec/defaultBackend/service".into(),
        backend: ingress.at("spec.defaultBackend.service"),
        host: "",
        path: "",
    });
    routes.retain(|route| route.backend.is_set());
    routes
}

/// The names of the Services that it sends to.
pub(crate) fn backends(ingress: &Value) -> Vec<&str> {
    routes(ingress).iter().map(|route| route.backend["name"].text()).collect()
}

fn meant_service<'n>(wanted: &str, names: impl Iterator<Item = &'n str> + Clone) -> Option<&'n str> {
    let extends =
        |long: &str, short: &str| long.strip_prefix(short).is_some_and(|rest| ["-svc", "-service"].contains(&rest));
    nearest(wanted, names.clone()).or_else(|| names.clone().find(|name| extends(wanted, name) || extends(name, wanted)))
}

/// Judges the routes that lead to these Services, or were meant to, and then sends `--request`.
pub(super) fn judge_those_before<'a>(case: &mut Case<'a>, services: &[&'a Value]) -> Option<()> {
    let first = services.first()?;
    let near = case.fronts.map(|fronts| fronts.ingresses_near(case.namespace, services));
    let ingresses = near.or_else(|| case.list(INGRESSES))?;
    let leads_here = |case: &mut Case, route: &Route| {
        let (wanted, ours) = (route.backend["name"].text(), services.iter().map(|service| name(service)));
        ours.clone().any(|ours| ours == wanted)
            || (meant_service(wanted, ours).is_some() && case.get(SERVICES, wanted) == Some(None))
    };
    let mut has_ingress = false;
    for ingress in ingresses {
        let ours: Vec<_> = routes(ingress).into_iter().filter(|route| leads_here(case, route)).collect();
        if !ours.is_empty() {
            has_ingress = true;
            judge(case, ingress, &ours);
        }
    }
    let path = case.facts.request_path.as_deref().filter(|_| !has_ingress && case.is_clear())?;
    request::to_service(case, first, path)
}

pub(super) fn judge_alone<'a>(case: &mut Case<'a>, ingress: &'a Value) {
    let routes = routes(ingress);
    for route in &routes {
        if let Some(Some(backend)) = case.get(SERVICES, route.backend["name"].text()) {
            service::judge_with_backends(case, backend);
        }
    }
    judge(case, ingress, &routes);
}

fn judge<'a>(case: &mut Case<'a>, ingress: &'a Value, routes: &[Route<'a>]) -> Option<()> {
    let name = name(ingress);
    case.trail.push(ingress);
    routes.iter().for_each(|route| judge_route(case, ingress, route));
    let address = &ingress.at("status.loadBalancer.ingress")[0];
    let address = address["ip"].as_str().or(address["hostname"].as_str());
    judge_certificates(case, ingress);
    let Some(address) = address else { return explain_no_address(case, ingress) };
    if !case.is_clear() {
        case.mark(Hop::Ingress, HopState::NotReached, format!("{name} is at {address}"), None);
        return None;
    }
    if let Some(warning) = case
        .events(ingress)
        .first()
        .filter(|newest| case.age(newest["lastTimestamp"].time()) < WARNING_LIFE && newest["type"] == "Warning")
    {
        case.note(format!("Ingress {name} has a recent warning: {}", warning["message"].text()));
    }
    if let Some(path) = case.facts.request_path.as_deref() {
        let route = routes
            .iter()
            .filter(|route| path.starts_with(route.path))
            .max_by_key(|route| route.path.len())
            .or(routes.first())?;
        let https =
            ingress.at("spec.tls").items().iter().any(|tls| tls["hosts"].texts().any(|secured| secured == route.host));
        let (scheme, usual_port) = if https { ("https", 443) } else { ("http", 80) };
        let (address, port) = match local_port(ingress, usual_port).filter(|_| case.facts.is_on_this_machine) {
            Some(port) => ("127.0.0.1", port),
            None => (address, usual_port),
        };
        let host = if route.host.is_empty() { address.into() } else { route.host.replace('*', "any") };
        let place = if port == usual_port { address.into() } else { format!("{address}:{port}") };
        let what = format!("GET {scheme}://{host}{path} through Ingress {name} at {place}");
        let reach = case.reach(Question::Visit { address: address.into(), port, host, https, path: path.into() })?;
        request::judge(case, Hop::Ingress, &what, reach);
    }
    case.done(Hop::Ingress, format!("{name} is at {address}"), None);
    Some(())
}

/// Without root the host has no route to the address, and the status lists the ports that answer on `localhost`.
fn local_port(ingress: &Value, usual: u16) -> Option<u16> {
    let listed = ingress.at("status.loadBalancer.ingress").find("hostname", "localhost")["ports"].items();
    [usual, usual + UNPRIVILEGED_SHIFT].into_iter().find(|port| listed.iter().any(|entry| entry["port"] == *port))
}

fn judge_certificates(case: &mut Case, ingress: &Value) {
    let name = name(ingress);
    for secret in ingress.at("spec.tls").items().iter().filter_map(|tls| tls["secretName"].as_str()) {
        if case.get_if_allowed(SECRETS, secret) == Some(None) {
            let finding = references::missing_object(case, SECRETS, secret, &format!("the TLS of Ingress {name}"));
            let create =
                kubectl(case.namespace, &["create", "secret", "tls", secret, "--cert=tls.crt", "--key=tls.key"]);
            let fix = format!("{}{create}", finding.fix.lines().next().unwrap_or_default());
            case.find(Finding { cause: Cause::TlsSecretMissing, fix, ..finding.at(Hop::Ingress) });
        }
    }
}

fn judge_route(case: &mut Case, ingress: &Value, route: &Route) {
    let (wanted, port) = (route.backend["name"].text(), &route.backend["port"]);
    let sends = format!(
        "Ingress {} sends {}{} to",
        name(ingress),
        route.host,
        if route.path.is_empty() { "/" } else { route.path }
    );
    let Some(found) = case.get(SERVICES, wanted) else { return };
    let Some(service) = found else {
        let Some(services) = case.list(SERVICES) else { return };
        let names = services.iter().map(|service| name(service));
        let fix = match meant_service(wanted, names.clone()) {
            Some(meant) => format!(
                "Use {meant}, which exists:{}",
                replace(ingress, &format!("{}/name", route.pointer), json!(meant))
            ),
            None => "Create that Service in the Ingress's namespace, or correct the name.".into(),
        };
        let finding =
            Finding::new(Cause::BackendMissing, format!("{sends} the Service {wanted}, which does not exist."), fix);
        return case.find(finding.shown_by([format!("Services that exist: {}", some_of(names))]));
    };
    let ports = service.at("spec.ports").items();
    if let Some(own) =
        ports.iter().find(|own| own["port"] == port["number"] || (port["name"].is_set() && own["name"] == port["name"]))
    {
        if let Some(pod) = service::one_ready_pod(case, service) {
            load_balancer::health_check(case, ingress, own, pod);
        }
    } else if let Some(first) = ports.first() {
        let asked = port.entries().next().map(|(_, value)| value.plain_text()).unwrap_or_default();
        let summary = format!(
            "{sends} port {asked} of Service {wanted}, which has only {}.",
            some_of(ports.iter().map(|own| own["port"].to_string()))
        );
        let correct = replace(ingress, &format!("{}/port", route.pointer), json!({"number": first["port"]}));
        case.find(Finding::new(
            Cause::BackendMissing,
            summary,
            format!("Use the Service's port, not the pod's:{correct}"),
        ));
    }
}

/// The Ingress's class. That it has none is a finding.
fn class_of<'a>(case: &mut Case<'a>, ingress: &Value) -> Option<&'a Value> {
    let (name, classes) = (name(ingress), case.list(INGRESS_CLASSES)?);
    let wanted = ingress
        .at("spec.ingressClassName")
        .as_str()
        .or(ingress.at("metadata.annotations")["kubernetes.io/ingress.class"].as_str());
    let is_chosen = |class: &&Value| match wanted {
        Some(wanted) => crate::object::name(class) == wanted,
        None => class.at("metadata.annotations")["ingressclass.kubernetes.io/is-default-class"] == "true",
    };
    let Some(class) = classes.iter().copied().find(is_chosen) else {
        let names = || classes.iter().map(|class| crate::object::name(class));
        let summary = match wanted {
            Some(wanted) => format!(
                "Ingress {name} asks for the IngressClass {wanted}, which does not exist, so no controller serves it."
            ),
            None => {
                format!("Ingress {name} names no IngressClass and there is no default one, so no controller serves it.")
            }
        };
        let fix = match wanted.and_then(|wanted| nearest(wanted, names())).or(names().next()) {
            Some(other) => {
                format!("Use {other}, which exists:{}", patch(ingress, "spec.ingressClassName", json!(other)))
            }
            None => "Install an ingress controller.".into(),
        };
        case.find(Finding::new(Cause::IngressClass, summary, fix));
        return None;
    };
    Some(class)
}

fn explain_no_address(case: &mut Case, ingress: &Value) -> Option<()> {
    let (name, class) = (name(ingress), class_of(case, ingress)?);
    let warning = case.warning(ingress);
    let controller = class.at("spec.controller").text();
    match warning {
        _ if !case.is_clear() => case.mark(Hop::Ingress, HopState::NotReached, format!("{name} has no address"), None),
        Some(warning) => case.find(Finding::new(
            Cause::BackendUnhealthy,
            format!("The controller {controller} does not serve Ingress {name}: {warning}"),
            "Mend what it reports.",
        )),
        None if case.age(created(ingress)) < ADDRESS_PATIENCE => {
            case.waiting(Hop::Ingress, format!("{name} has no address yet"))
        }
        None => {
            let summary = format!("The controller {controller} has given Ingress {name} no address.");
            case.find(Finding::new(
                Cause::IngressNoAddress,
                summary,
                "Start that controller, and see that its own Service has an address.",
            ));
        }
    }
    None
}

/// For an Ingress that is not applied yet.
pub(super) fn preview<'a>(case: &mut Case<'a>, ingress: &'a Value) {
    if case.list(SERVICES).is_some() {
        routes(ingress).iter().for_each(|route| judge_route(case, ingress, route));
        judge_certificates(case, ingress);
        class_of(case, ingress);
        case.done(Hop::Ingress, "its backends exist", None);
    }
}
