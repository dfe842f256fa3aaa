//! Builds a question for `authorizer`, and reads its answer.

use std::rc::Rc;

use super::Answer;
use crate::cel::Access;
use crate::cel::value::{Budget, Val, failed};

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>], budget: &mut Budget) -> Answer<'a> {
    Ok(Some(match (name, arguments) {
        ("allowed", [Val::Decision(decision)]) => Val::Bool(decision.allowed),
        ("reason", [Val::Decision(decision)]) => Val::text(&*decision.reason),
        ("errored", [Val::Decision(decision)]) => Val::Bool(decision.error.is_some()),
        ("error", [Val::Decision(decision)]) => Val::text(decision.error.as_deref().unwrap_or_default()),
        ("serviceAccount", [Val::Access(_), Val::String(namespace), Val::String(name)]) => {
            let service_account = Some((namespace.to_string(), name.to_string()));
            Val::Access(Rc::new(Access { service_account, ..Access::default() }))
        }
        ("path" | "resource", [Val::Access(_), Val::String(text)]) if text.trim().is_empty() => {
            return failed(format!("{name} must not be empty"));
        }
        (_, [Val::Access(access), Val::String(text)]) => {
            let Access { path, group, resource, subresource, namespace, name: object, .. } = &**access;
            let copied =
                [path, group, resource, subresource, namespace, object, &access.field_selector, &access.label_selector];
            budget.bytes(copied.iter().map(|part| part.len()).sum())?;
            let mut access = (**access).clone();
            let part = match name {
                "path" => &mut access.path,
                "group" => &mut access.group,
                "resource" => &mut access.resource,
                "subresource" => &mut access.subresource,
                "namespace" => &mut access.namespace,
                "name" => &mut access.name,
                "fieldSelector" => &mut access.field_selector,
                "labelSelector" => &mut access.label_selector,
                _ => return Ok(None),
            };
            *part = text.to_string();
            Val::Access(Rc::new(access))
        }
        _ => return Ok(None),
    }))
}
