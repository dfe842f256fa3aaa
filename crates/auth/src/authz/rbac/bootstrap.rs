//! Stores the default roles and bindings, and gives back to each any rule or subject that it has lost.

use coracle_client::{Client, PatchKind, Request, Verb};
use coracle_model::{Meta, Resource, Status};
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::table::{self, TableRole};
use super::{GROUP, Policy, side};

/// Set to `false`, it keeps an object as its owner left it.
const AUTO_UPDATE: &str = "rbac.authorization.kubernetes.io/autoupdate";

pub(super) async fn store_defaults(client: &Client, policy: &Policy) -> Result<(), Status> {
    let writes = table::parse(table::DEFAULTS).flat_map(|role| missing_parts(&role, policy));
    try_join_all(writes.map(|request| async {
        match client.call(request).await {
            // Another server got there first.
            Err(status) if status.code == 409 => Ok(()),
            other => other.map(drop),
        }
    }))
    .await?;
    for (roles, (_, bindings)) in policy.roles.iter().zip(&policy.bindings) {
        roles.reached(client.last_write(roles.resource())).await;
        bindings.reached(client.last_write(bindings.resource())).await;
    }
    Ok(())
}

fn missing_parts(role: &TableRole, policy: &Policy) -> Vec<Request> {
    let (roles, (_, bindings)) = (&policy.roles[side(role.namespace)], &policy.bindings[side(role.namespace)]);
    let mut writes = Vec::new();
    match roles.named(role.namespace, role.name) {
        None => {
            let mut object = json!({"rules": role.rules});
            if let Some(label) = role.gathers {
                object = json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {label: "true"}}]}});
            }
            writes.push(create(roles.resource(), role.namespace, role.name, &role.labels, object));
        }
        Some(stored) => {
            let changed = role.rules.iter().filter(|rule| !stored.rules.contains(rule));
            let lost: Vec<_> = changed.flat_map(|rule| rule.beyond(&stored.rules)).collect();
            if !lost.is_empty() {
                writes.extend(mend(
                    roles.resource(),
                    &stored.metadata,
                    "rules",
                    json!([&stored.rules[..], &lost].concat()),
                ));
            }
        }
    }
    for (name, subjects) in &role.bindings {
        let Some(stored) = bindings.named(role.namespace, name) else {
            let role_ref = json!({"apiGroup": GROUP, "kind": roles.resource().kind, "name": role.name});
            let object = json!({"roleRef": role_ref, "subjects": subjects});
            writes.push(create(bindings.resource(), role.namespace, name, &[], object));
            continue;
        };
        let lost: Vec<_> = subjects.iter().filter(|subject| !stored.subjects.contains(subject)).cloned().collect();
        // Subjects that were meant for one role must not be given another.
        if !lost.is_empty() && stored.role_ref.name == role.name {
            writes.extend(mend(
                bindings.resource(),
                &stored.metadata,
                "subjects",
                json!([&stored.subjects[..], &lost].concat()),
            ));
        }
    }
    writes
}

fn create(resource: &Resource, namespace: &str, name: &str, labels: &[&str], mut object: Value) -> Request {
    let labels = labels.iter().map(|key| (*key, "true")).chain([("kubernetes.io/bootstrapping", "rbac-defaults")]);
    object["metadata"] =
        json!({"name": name, "labels": labels.collect::<Value>(), "annotations": {AUTO_UPDATE: "true"}});
    Request::new(Verb::Create, resource, namespace, "").body(object)
}

fn mend(resource: &Resource, stored: &Meta, field: &str, value: Value) -> Option<Request> {
    let patch = json!({"metadata": {"resourceVersion": stored.resource_version.to_string()}, field: value});
    let request = Request::new(Verb::Patch(PatchKind::Merge), resource, &stored.namespace, &stored.name);
    (stored.annotations.get(AUTO_UPDATE) != Some("false")).then(|| request.body(patch))
}
