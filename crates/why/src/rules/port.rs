//! Whether a pod answers on a Service's target port.

use coracle_model::json::Read;
use serde_json::{Value, json};

use super::listener::{self, Found};
use crate::case::Case;
use crate::container::Container;
use crate::facts::Reach;
use crate::object::name;
use crate::remedy::replace;
use crate::words::some_of;
use crate::{Cause, Finding, Hop};

/// A pod with no readiness probe is ready before its process can have begun to listen.
const LISTEN_PATIENCE: u64 = 5;

/// `Some` if the pod answered on the port.
pub(super) fn try_on<'a>(
    case: &mut Case<'a>,
    service: &Value,
    index: usize,
    port: &Value,
    pod: &'a Value,
) -> Option<()> {
    let (service_name, target) = (name(service), port["targetPort"].plain_text());
    let retarget = |number: u16| replace(service, &format!("/spec/ports/{index}/targetPort"), json!(number));
    let found = |case: &mut Case, finding: Finding| case.find(finding.for_pod(name(pod)));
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
        // A pod that leaves `protocol` out says TCP whatever it speaks, so only a port that answers is believed.
        let finding = wrong_protocol(service, index, port, pod, number)?;
        if matches!(case.knock(pod, number, false, None)?, Reach::Answered(Some(_))) {
            found(case, finding);
        }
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

/// A port that the Service and the pod declare with different protocols, and with none in common.
fn wrong_protocol(service: &Value, index: usize, port: &Value, pod: &Value, number: u16) -> Option<Finding> {
    let declared = Container::all(pod).flat_map(|container| container.spec["ports"].items());
    let protocols: Vec<_> = declared.filter(|own| own["containerPort"] == number).map(|own| &own["protocol"]).collect();
    let mut served = service.at("spec.ports").items().iter().filter(|other| other["targetPort"] == port["targetPort"]);
    let meant = protocols.first().filter(|_| !served.any(|other| protocols.contains(&&other["protocol"])))?.text();
    let summary = format!(
        "Service {} sends {} to port {number}, which the pods declare as {meant}.",
        name(service),
        port["protocol"].text()
    );
    let change = replace(service, &format!("/spec/ports/{index}/protocol"), json!(meant));
    Some(Finding::new(Cause::WrongTargetPort, summary, format!("Use their protocol:{change}")))
}
