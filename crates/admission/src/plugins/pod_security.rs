//! PodSecurity: refuses the pods that break their namespace's standard, and warns of workloads that would.

use std::collections::BTreeMap;

use coracle_client::{Scope, Verb};
use coracle_model::json::Read;
use coracle_model::policy::pod_security::{Level, Standard, label_errors};
use coracle_model::resource::{NAMESPACES, PODS};
use coracle_model::{Labels, Status};
use itertools::Itertools;
use serde_json::Value;

use super::containers;
use crate::review::{Review, Verdict};
use crate::{Attributes, Operation};

const MOST_PODS_CHECKED: &str = "3000";

/// Where a kind holds a pod template.
fn template_path(request: &Attributes) -> Option<&'static str> {
    match (request.resource.group.as_str(), request.resource.plural.as_str()) {
        ("", "podtemplates") => Some("template"),
        ("batch", "cronjobs") => Some("spec.jobTemplate.spec.template"),
        ("", "replicationcontrollers")
        | ("batch", "jobs")
        | ("apps", "deployments" | "replicasets" | "statefulsets" | "daemonsets") => Some("spec.template"),
        _ => None,
    }
}

pub(super) fn concerns(request: &Attributes) -> bool {
    matches!(request.operation, Operation::Create | Operation::Update)
        && matches!(request.subresource, "" | "ephemeralcontainers")
        && (request.resource.is(PODS) || request.resource.is(NAMESPACES) || template_path(request).is_some())
}

pub(super) async fn validate(review: &Review<'_>, object: &Value) -> Verdict {
    if review.resource.is(NAMESPACES) {
        return namespace(review, object).await;
    }
    let template = template_path(review).map(|path| object.at(path));
    let configured = &review.cluster.pod_security;
    if configured.exempts(review, template.unwrap_or(object)) {
        return Ok(());
    }
    // A pod that is already there may still change in ways that run nothing new.
    let image = |container: &Value| container["image"].clone();
    if template.is_none() && review.old.is_some_and(|old| containers(old).map(image).eq(containers(object).map(image)))
    {
        return Ok(());
    }
    let labels = &review.cluster.namespace(review.namespace).await?.metadata.labels;
    let complaint = |mode| {
        let standard = configured.standard(labels, mode);
        let violations = standard.judge(template.unwrap_or(object));
        (!violations.is_empty()).then(|| format!("PodSecurity \"{standard}\": {}", violations.iter().join(", ")))
    };
    if let Some(complaint) = template.is_none().then(|| complaint("enforce")).flatten() {
        return Err(review.forbid(object, format_args!("violates {complaint}")));
    }
    if let Some(complaint) = complaint("warn") {
        review.warn(format!("would violate {complaint}"));
    }
    Ok(())
}

async fn namespace(review: &Review<'_>, namespace: &Value) -> Verdict {
    let [labels, were] =
        [namespace, review.before()].map(|namespace| Labels::from_value(namespace.at("metadata.labels")));
    let errors = label_errors(&labels);
    if !errors.is_empty() && errors != label_errors(&were) {
        return Err(Status::invalid("", "Namespace", review.name, &errors));
    }
    let configured = &review.cluster.pod_security;
    let [standard, former] = [&labels, &were].map(|labels| configured.standard(labels, "enforce"));
    if review.old.is_none()
        || configured.exempts_namespace(review.name)
        || standard.level == Level::Privileged
        || (standard.minor == former.minor && standard.level <= former.level)
    {
        return Ok(());
    }
    warn_of_existing_pods(review, standard).await
}

async fn warn_of_existing_pods(review: &Review<'_>, standard: Standard) -> Verdict {
    let request = Scope::namespace(review.name).request(Verb::List, PODS).param("limit", MOST_PODS_CHECKED);
    let pods: Value = review.cluster.client().call(request).await?.decode()?;
    let mut by_reasons = BTreeMap::new();
    for pod in pods["items"].items().iter().filter(|pod| !review.cluster.pod_security.exempts_runtime_of(pod)) {
        let reasons = standard.judge(pod).iter().map(|violation| violation.reason).join(", ");
        by_reasons.entry(reasons).or_insert((pod.at("metadata.name").text(), 0)).1 += 1;
    }
    by_reasons.remove("");
    if !by_reasons.is_empty() {
        review.warn(format!(
            "existing pods in namespace {:?} violate the new PodSecurity enforce level \"{standard}\"",
            review.name
        ));
    }
    for (reasons, (first, count)) in by_reasons.into_iter().sorted_by_key(|(_, (first, _))| *first) {
        review.warn(match count {
            1 => format!("{first}: {reasons}"),
            2 => format!("{first} (and 1 other pod): {reasons}"),
            _ => format!("{first} (and {} other pods): {reasons}", count - 1),
        });
    }
    Ok(())
}
