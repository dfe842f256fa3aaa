//! Dry runs, and a user who may not make the write.

use coracle_model::json::{Edit, Read};
use serde_json::Value;

use crate::case::Case;
use crate::facts::{Answer, Question};
use crate::object::{name, title};
use crate::remedy::kubectl;
use crate::words::between;
use crate::{Cause, Finding};

/// What the API would store, or its refusal. What only an earlier object of the files would mend counts as admitted.
pub(super) fn dry_run<'a>(case: &mut Case<'a>, object: &Value) -> Option<Result<&'a Value, &'a str>> {
    let facts = case.facts;
    let ask = |namespace: &str| {
        let mut object = object.clone();
        object.put("metadata.namespace", namespace);
        facts.answer(Question::DryRun { namespace: namespace.into(), object: object.to_string() })
    };
    let is_new = facts.planned.iter().any(|other| other["kind"] == "Namespace" && name(other) == case.namespace);
    let answer = match ask(case.namespace)? {
        Err(refusal) if is_new && refusal.is_not_found() && refusal.message.starts_with("namespaces") => {
            case.note(format!("Namespace {} does not exist yet, so this was tried in default.", case.namespace));
            ask("default")?
        }
        answer => answer,
    };
    let is_mended = |message: &str| {
        let defines = |other: &Value| message.contains(&format!("kind {}", other.at("spec.names.kind")));
        let supplies = |other: &Value| {
            matches!(other["kind"].text(), "ServiceAccount" | "PriorityClass" | "RuntimeClass")
                && message.contains(name(other))
                && message.contains("found")
        };
        facts.planned.iter().any(|other| defines(other) || supplies(other))
    };
    match answer {
        Ok(Answer::Objects(stored)) => stored.first().map(Ok),
        Ok(_) => None,
        Err(refusal) if is_mended(&refusal.message) => {
            case.note(format!(
                "{} needs another object of these files, so its admission could not be tried.",
                title(object)
            ));
            None
        }
        Err(refusal)
            if matches!(refusal.code, 401 | 503 | 504)
                || refusal.message.contains("cannot impersonate")
                // Pods are made by a controller, so the user need not be allowed to.
                || !facts.planned.contains(object) && forbidden(case.namespace, &refusal.message).is_some() =>
        {
            case.report.unseen.push(refusal.to_string());
            None
        }
        Err(refusal) => Some(Err(&refusal.message)),
    }
}

/// The user may not make this write. It is known by the wording that all clusters share.
pub(super) fn forbidden(namespace: &str, message: &str) -> Option<Finding> {
    let (user, verb) = (between(message, "User \"", "\"")?, between(message, "\" cannot ", " ")?);
    let (plural, group) = (between(message, "resource \"", "\"")?, between(message, "API group \"", "\"")?);
    let resource = format!("{plural}.{group}");
    let (resource, is_local) = (resource.trim_end_matches('.'), message.contains("in the namespace"));
    let (role, namespace) = if is_local { ("role", namespace) } else { ("clusterrole", "") };
    let name = format!("apply-{plural}");
    let grant =
        kubectl(namespace, &["create", role, &name, "--verb=get,create,patch", &format!("--resource={resource}")]);
    let (binding, to_role, to_user) = (format!("{role}binding"), format!("--{role}={name}"), format!("--user={user}"));
    let bind = kubectl(namespace, &["create", &binding, &name, &to_role, &to_user]);
    let place = if is_local { format!("in namespace {namespace}") } else { "in the cluster".into() };
    let summary = format!("The user {user} may not {verb} {resource} {place}.");
    let fix = format!("Have an administrator correct the user's role, or grant this:{grant}{bind}");
    Some(Finding::new(Cause::Forbidden, summary, fix).shown_by([message]))
}
