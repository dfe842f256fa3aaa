//! Why the API refuses a workload's pods. The refusal is known only by its wording, which all clusters share.

use coracle_model::json::Read;
use coracle_model::resource::*;
use coracle_model::{Quantity, nearest};
use serde_json::{Value, json};

use crate::case::Case;
use crate::container::Container;
use crate::object::{condition, holds, name, template, title};
use crate::remedy::{change_container, change_pods, kubectl, patch};
use crate::words::{between, some_of};
use crate::{Cause, Finding};

/// Finds the refusal that keeps `maker` from creating, if there is one.
pub(super) fn is_refused<'a>(case: &mut Case<'a>, workload: &'a Value, maker: &'a Value) -> bool {
    let message = match maker["kind"].text() {
        // Its condition goes when the refusal does, which an Event does not.
        "ReplicaSet" => holds(maker, "ReplicaFailure").then(|| condition(maker, "ReplicaFailure")["message"].text()),
        _ => {
            let events = case.events(maker);
            let is_about_creating = |event: &&&Value| event["reason"].text().contains("Create");
            events
                .iter()
                .find(is_about_creating)
                .filter(|event| event["type"] == "Warning")
                .map(|event| event["message"].text())
        }
    };
    let Some(message) = message else { return false };
    let finding = explain(case, workload, message);
    case.find(finding);
    true
}

pub(super) fn explain<'a>(case: &mut Case<'a>, workload: &'a Value, message: &str) -> Finding {
    let cause = message
        .split_once(" is forbidden: ")
        .map_or(message, |(_, cause)| cause)
        .trim_start_matches("Error creating: ");
    let rules = [
        quota,
        missing_request,
        limit_range,
        default_limit,
        pod_security,
        dead_webhook,
        missing_account,
        missing_class,
    ];
    let finding = rules.into_iter().find_map(|rule| rule(case, workload, cause)).unwrap_or_else(|| {
        let is_denial = cause.contains("denied");
        let summary = format!("The API refuses to create for {}: {cause}", title(workload));
        let fix = if is_denial {
            "Change the template as that message asks, or ask the policy's owner."
        } else {
            "Correct the template."
        };
        Finding::new(if is_denial { Cause::AdmissionDenied } else { Cause::PodRefused }, summary, fix)
    });
    finding.shown_by([message])
}

fn amounts(list: &str) -> impl Iterator<Item = (&str, Quantity)> {
    list.split(',').filter_map(|entry| {
        entry.split_once('=').and_then(|(name, amount)| Some((name.trim(), amount.trim().parse().ok()?)))
    })
}

fn quota<'a>(case: &mut Case<'a>, workload: &'a Value, cause: &str) -> Option<Finding> {
    let quota = between(cause, "exceeded quota: ", ",")?;
    let (resource, each) = amounts(between(cause, "requested: ", ", used")?).next()?;
    let of = |list| amounts(list).find(|(name, _)| *name == resource).map(|(_, amount)| amount);
    let (used, limit) = (of(between(cause, "used: ", ", limited")?)?, of(between(cause, "limited: ", "\n")?)?);
    let missing = workload.at("spec.replicas").int() - workload.at("status.updatedReplicas").int();
    Some(over_quota(case, Shortfall { quota, resource, each, pods: missing.max(1), used, limit }))
}

pub(super) struct Shortfall<'t> {
    pub quota: &'t str,
    pub resource: &'t str,
    pub each: Quantity,
    /// How many are still to be made.
    pub pods: i64,
    pub used: Quantity,
    pub limit: Quantity,
}

impl Shortfall<'_> {
    pub fn needed(&self) -> Quantity {
        self.used + Quantity::from_nanos(self.each.nanos().saturating_mul(self.pods.into()), self.each.format())
    }
}

pub(super) fn over_quota(case: &Case, shortfall: Shortfall) -> Finding {
    let (needed, Shortfall { quota, resource, each, pods, used, limit }) = (shortfall.needed(), shortfall);
    let summary = format!(
        "The quota {quota} allows {resource}={limit} and {used} is used, which leaves no room for {pods} more at {each} each."
    );
    let quota = json!({"kind": "ResourceQuota", "metadata": {"name": quota, "namespace": case.namespace}});
    let fix = format!(
        "Ask for less, or raise the quota to {needed}:{}",
        patch(&quota, "spec.hard", json!({resource: needed}))
    );
    Finding::new(Cause::QuotaExceeded, summary, fix)
}

fn missing_request<'a>(_: &mut Case<'a>, workload: &'a Value, cause: &str) -> Option<Finding> {
    let (quota, wanted) = (between(cause, "failed quota: ", ":")?, between(cause, "must specify ", "\n")?);
    let mut resources = json!({});
    let names: Vec<_> = wanted.split("; ").filter_map(|part| part.split(' ').next()).collect();
    for name in &names {
        let (side, resource) = name.split_once('.').unwrap_or(("requests", name));
        resources[side][resource] = json!(if resource == "cpu" { "100m" } else { "128Mi" });
    }
    let container = between(wanted, "for: ", ";")?.split(',').next()?.trim();
    let summary = format!("The quota {quota} counts {}, which container {container} does not set.", some_of(names));
    let fix = format!(
        "Set what it needs, for example:{}",
        change_container(workload, container, json!({"resources": resources}))
    );
    Some(Finding::new(Cause::QuotaNeedsResources, summary, fix))
}

fn limit_range<'a>(case: &mut Case<'a>, _: &'a Value, cause: &str) -> Option<Finding> {
    if !cause.contains(" usage per ") && !cause.contains("limit to request ratio") {
        return None;
    }
    let ranges = case.list_if_allowed(LIMIT_RANGES);
    let names = ranges.into_iter().map(name).collect::<Vec<_>>();
    let which = if names.is_empty() { "A LimitRange".into() } else { format!("The LimitRange {}", some_of(names)) };
    let fix = format!(
        "Bring the resources within the range, which this shows:{}",
        kubectl(case.namespace, &["describe", "limitrange"])
    );
    Some(Finding::new(Cause::LimitRange, format!("{which} refuses the pod: {}.", cause.trim_matches(['[', ']'])), fix))
}

/// A LimitRange's default can be below the container's own request, and the refusal does not mention the range.
fn default_limit<'a>(case: &mut Case<'a>, workload: &'a Value, cause: &str) -> Option<Finding> {
    let resource = between(cause, "must be less than or equal to ", " limit")?;
    let default_of = |range: &Value| range.at("spec.limits").find("type", "Container")["default"][resource].quantity();
    let ranges = case.if_allowed(|case| case.list(LIMIT_RANGES))?;
    let (range, limit) = ranges.into_iter().find_map(|range| Some((name(range), default_of(range)?)))?;
    let (container, request) = Container::all(template(workload)).find_map(|container| {
        let resources = &container.spec["resources"];
        let request = resources["requests"][resource].quantity().filter(|request| *request > limit)?;
        resources["limits"][resource].is_null().then_some((container.name(), request))
    })?;
    let summary = format!(
        "The LimitRange {range} gives container {container} a default {resource} limit of {limit}, below its request of {request}."
    );
    let change = change_container(workload, container, json!({"resources": {"limits": {resource: request}}}));
    Some(Finding::new(Cause::LimitRange, summary, format!("Give it a limit of its own:{change}")))
}

fn pod_security<'a>(case: &mut Case<'a>, workload: &'a Value, cause: &str) -> Option<Finding> {
    let (level, violations) = cause.split_once("violates PodSecurity \"")?.1.split_once("\": ")?;
    let checks: Vec<_> = violations.split("), ").filter_map(|violation| violation.split(" (").next()).collect();
    let is_restricted = level.starts_with("restricted");
    let context = json!({"securityContext": {
        "allowPrivilegeEscalation": false, "privileged": false, "runAsNonRoot": true,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    }});
    let comply = match template(workload).at("spec.containers").items() {
        [only] if is_restricted => {
            format!("Meet the level:{}", change_container(workload, only["name"].text(), context))
        }
        [only] if checks == ["privileged"] => {
            let change =
                change_container(workload, only["name"].text(), json!({"securityContext": {"privileged": false}}));
            format!("Run it without privilege:{change}")
        }
        _ => format!("Change the template: {violations}."),
    };
    let label = format!("pod-security.kubernetes.io/enforce={}", if is_restricted { "baseline" } else { "privileged" });
    let relax = kubectl("", &["label", "--overwrite", "namespace", case.namespace, &label]);
    let summary =
        format!("Namespace {} enforces Pod Security {level}, which forbids: {}.", case.namespace, some_of(checks));
    Some(Finding::new(
        Cause::PodSecurity,
        summary,
        format!("{comply}\nOr, if the pod must have it, lower the level:{relax}"),
    ))
}

fn dead_webhook<'a>(case: &mut Case<'a>, _: &'a Value, cause: &str) -> Option<Finding> {
    let webhook = between(cause, "failed calling webhook \"", "\"")?;
    let kinds = [MUTATING_WEBHOOK_CONFIGURATIONS, VALIDATING_WEBHOOK_CONFIGURATIONS];
    let mut configurations = kinds.map(|kind| case.list_if_allowed(kind)).into_iter().flatten();
    let fix = match configurations.find(|configuration| configuration["webhooks"].find("name", webhook).is_set()) {
        Some(configuration) => {
            let service = configuration["webhooks"].find("name", webhook).at("clientConfig.service");
            let ask = format!(" (`coracle why -n {} svc/{}`)", service["namespace"].text(), service["name"].text());
            let ask = if service.is_set() { &ask } else { "" };
            format!(
                "Bring its server back{ask}. If it was uninstalled, remove what is left:{}",
                kubectl("", &["delete", &title(configuration)])
            )
        }
        None => "Bring its server back, or delete its configuration.".into(),
    };
    let reason = cause.rsplit(": ").next().unwrap_or_default();
    Some(Finding::new(
        Cause::WebhookUnreachable,
        format!("The admission webhook {webhook} fails closed and cannot be called: {reason}."),
        fix,
    ))
}

fn missing_account<'a>(case: &mut Case<'a>, workload: &'a Value, cause: &str) -> Option<Finding> {
    let account = between(cause, "serviceaccount \"", "\" not found")?;
    let existing = case.list_if_allowed(SERVICE_ACCOUNTS);
    let create = kubectl(case.namespace, &["create", "serviceaccount", account]);
    let fix = match nearest(account, existing.into_iter().map(name)) {
        Some(meant) => {
            format!("Use {meant}, which exists:{}", change_pods(workload, json!({"serviceAccountName": meant})))
        }
        None => format!("Create it:{create}"),
    };
    Some(Finding::new(
        Cause::ServiceAccountMissing,
        format!("The ServiceAccount {account} does not exist in namespace {}.", case.namespace),
        fix,
    ))
}

fn missing_class<'a>(case: &mut Case<'a>, workload: &'a Value, cause: &str) -> Option<Finding> {
    let (resource, field, class) = match between(cause, "no PriorityClass with name ", " was found") {
        Some(class) => (PRIORITY_CLASSES, "priorityClassName", class),
        None => (RUNTIME_CLASSES, "runtimeClassName", between(cause, "RuntimeClass \"", "\" not found")?),
    };
    let existing: Vec<_> = case.list_if_allowed(resource).into_iter().map(name).collect();
    let meant = nearest(class, existing.iter().copied());
    let advice =
        meant.map_or_else(|| "Create the class, or do without it".into(), |meant| format!("Use {meant}, which exists"));
    let finding = Finding::new(
        Cause::ClassMissing,
        format!("The {} {class} does not exist.", resource.kind),
        format!("{advice}:{}", change_pods(workload, json!({field: meant}))),
    );
    Some(finding.shown_by([format!("Classes that exist: {}", some_of(existing))]))
}
