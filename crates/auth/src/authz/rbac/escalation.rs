//! Nobody may grant what they do not hold, unless they may `escalate` the role or `bind` it.

use coracle_model::resource::{CLUSTER_ROLES, ROLES};
use coracle_model::{ObjectKey, Status, Str};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Binding, GROUP, Role, Rule};
use crate::{Access, Auth};

/// Checking takes time for each verb on each resource and name. The `admin` role has under 2,000.
const MOST_PERMISSIONS: usize = 100_000;
const MOST_LISTED: usize = 200;

impl Auth {
    /// Judges a write of `new` over `old`. Only roles and bindings can fail.
    pub async fn check_escalation(&self, access: &Access<'_>, new: &Value, old: Option<&Value>) -> Result<(), Status> {
        // The garbage collector changes owners and finalizers, and holds none of the rules.
        let keeps = |field: &str| old.is_some_and(|old| old[field] == new[field]);
        let keeps_labels = old.is_some_and(|old| old["metadata"]["labels"] == new["metadata"]["labels"]);
        if access.group != GROUP
            || (keeps_labels && ["rules", "aggregationRule", "roleRef", "subjects"].map(keeps) == [true; 4])
        {
            return Ok(());
        }
        let malformed = |error: serde_json::Error| Status::bad_request(error.to_string());
        let granted = if matches!(access.resource, "roles" | "clusterroles") {
            if self.allows(&Access { verb: "escalate", ..*access }).await {
                return Ok(());
            }
            let mut rules = Role::deserialize(new).map_err(malformed)?.rules;
            if old.into_iter().chain([new]).any(|role| !role["aggregationRule"].is_null()) {
                rules.extend(Rule::everything());
            }
            rules
        } else {
            let role_ref = Binding::deserialize(new).map_err(malformed)?.role_ref;
            let (roles, namespace) =
                if role_ref.kind == "Role" { (ROLES, access.namespace) } else { (CLUSTER_ROLES, "") };
            if self.allows(&Access { verb: "bind", resource: &roles.plural, name: &role_ref.name, ..*access }).await {
                return Ok(());
            }
            // Not from the cache, since a role and its binding are often made together.
            let client = &self.cluster.objects().await.client;
            client.get::<Role>(roles, &ObjectKey::new(namespace, &role_ref.name)).await?.rules
        };
        let name = new["metadata"]["name"].as_str().unwrap_or_default();
        self.require_held(&Access { name, ..*access }, &granted).await
    }

    async fn require_held(&self, access: &Access<'_>, granted: &[Rule]) -> Result<(), Status> {
        if granted.iter().map(Rule::size).fold(0, usize::saturating_add) > MOST_PERMISSIONS {
            let cause = format!("granting over {MOST_PERMISSIONS} permissions at once needs the verb escalate or bind");
            return Err(access.refusal(&cause));
        }
        let held = self.authorizers.rbac.policy().await.rules_of(access.user, access.namespace, &mut Vec::new());
        let mut lacking: Vec<_> =
            granted.iter().flat_map(|rule| rule.beyond(&held)).take(MOST_LISTED).map(describe).collect();
        if lacking.is_empty() {
            return Ok(());
        }
        lacking.sort();
        lacking.dedup();
        Err(access.refusal(&format!(
            "user {:?} (groups={}) is attempting to grant RBAC permissions not currently held:\n{}",
            access.user.name,
            quoted(&access.user.groups),
            lacking.join("\n"),
        )))
    }
}

fn quoted(names: &[Str]) -> String {
    format!("[{}]", names.iter().map(|name| json!(name).to_string()).collect::<Vec<_>>().join(" "))
}

fn describe(rule: Rule) -> String {
    let Rule { verbs, api_groups, resources, resource_names, paths } = rule;
    let fields = [
        ("APIGroups", api_groups),
        ("Resources", resources),
        ("NonResourceURLs", paths),
        ("ResourceNames", resource_names),
        ("Verbs", verbs),
    ];
    let present = fields.iter().filter(|(_, names)| !names.is_empty());
    format!("{{{}}}", present.map(|(field, names)| format!("{field}:{}", quoted(names))).collect::<Vec<_>>().join(", "))
}
