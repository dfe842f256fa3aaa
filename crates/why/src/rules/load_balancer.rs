//! A load balancer's address and its health check.

use coracle_model::json::Read;
use serde_json::Value;

use super::listener;
use crate::case::Case;
use crate::container::Container;
use crate::facts::Reach;
use crate::object::{created, name};
use crate::remedy::kubectl_on;
use crate::words::seconds;
use crate::{Cause, Finding, Hop};

const ADDRESS_PATIENCE: u64 = 15;

pub(super) fn judge_address(case: &mut Case, service: &Value) {
    if !service.at("status.loadBalancer.ingress").is_blank() {
        return;
    }
    let (name, waited) = (name(service), case.age(created(service)));
    let failure = case.warning(service);
    if failure.is_none() && waited < ADDRESS_PATIENCE {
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
