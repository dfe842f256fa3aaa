//! Role-based access control over the stored roles and bindings.

mod bootstrap;
mod escalation;
mod rule;
pub(crate) mod table;

use std::sync::Arc;

use compact_str::format_compact;
use coracle_client::{Cache, Client, Index, Scope, view};
use coracle_model::resource::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES};
use coracle_model::{Meta, Resource, Status, Str, User, null_as_default};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::SetOnce;

pub(crate) use rule::{Rule, path_matches};

use super::{Access, Decision, Grant};

const GROUP: &str = "rbac.authorization.k8s.io";

/// A Role or a ClusterRole.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Role {
    metadata: Meta,
    #[serde(deserialize_with = "null_as_default")]
    rules: Vec<Rule>,
}

/// A RoleBinding or a ClusterRoleBinding.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Binding {
    metadata: Meta,
    role_ref: Subject,
    subjects: Vec<Subject>,
}

view!(Role, Binding);

/// A user, group or ServiceAccount, or the role that is bound to them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Subject {
    kind: Str,
    name: Str,
    #[serde(skip_serializing_if = "Str::is_empty")]
    namespace: Str,
}

impl Subject {
    /// The name of the user or group, as seen from a binding in `namespace`.
    pub fn name_in(&self, namespace: &str) -> Str {
        if self.kind != "ServiceAccount" {
            return self.name.clone();
        }
        let namespace = if self.namespace.is_empty() { namespace } else { &self.namespace };
        format_compact!("system:serviceaccount:{namespace}:{}", self.name)
    }

    fn is(&self, user: &User, namespace: &str) -> bool {
        if self.kind == "Group" { user.in_group(&self.name) } else { self.name_in(namespace) == user.name }
    }
}

/// Files a binding under each of its subjects. No namespace holds either separator.
fn term(namespace: &str, is_group: bool, name: &str) -> Str {
    let mut term = Str::with_capacity(namespace.len() + 1 + name.len());
    term.extend([namespace, if is_group { "+" } else { "/" }, name]);
    term
}

/// The binding that allowed a request.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Granted(Arc<Binding>);

impl Granted {
    pub fn describe(&self, user: &User) -> String {
        let Binding { metadata: Meta { name, namespace, .. }, role_ref, subjects } = &*self.0;
        let qualified = |name: &str, namespace: &str| format!("{name}/{namespace}").trim_end_matches('/').to_owned();
        let kind = if namespace.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" };
        let mut to = subjects.iter().find(|subject| subject.is(user, namespace)).cloned().unwrap_or_default();
        if to.kind == "ServiceAccount" && to.namespace.is_empty() {
            to.namespace = namespace.clone();
        }
        let (binding, subject) = (qualified(name, namespace), qualified(&to.name, &to.namespace));
        format!(
            "RBAC: allowed by {kind} {binding:?} of {} {:?} to {} {subject:?}",
            role_ref.kind, role_ref.name, to.kind
        )
    }
}

#[derive(Default)]
pub(crate) struct Rbac(SetOnce<Policy>);

impl Rbac {
    pub async fn start(&self, client: &Client, with_defaults: bool) -> Result<(), Status> {
        let roles = |resource: &Resource| Cache::start(client, resource, Scope::default());
        let bindings = |resource: &Resource| {
            let cache = Cache::<Binding>::start(client, resource, Scope::default());
            let terms = |Binding { metadata: Meta { namespace, .. }, subjects, .. }: &Binding| {
                subjects.iter().map(|each| term(namespace, each.kind == "Group", &each.name_in(namespace))).collect()
            };
            (cache.index(terms), cache)
        };
        let policy = Policy {
            roles: [CLUSTER_ROLES, ROLES].map(roles),
            bindings: [CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS].map(bindings),
        };
        for (roles, (_, bindings)) in policy.roles.iter().zip(&policy.bindings) {
            tokio::join!(roles.synced(), bindings.synced());
        }
        let stored = if with_defaults { bootstrap::store_defaults(client, &policy).await } else { Ok(()) };
        self.0.set(policy).ok();
        stored
    }

    pub async fn policy(&self) -> &Policy {
        self.0.wait().await
    }
}

/// Each pair holds the cluster-wide objects, then those in namespaces.
pub(crate) struct Policy {
    roles: [Cache<Role>; 2],
    bindings: [(Index<Binding>, Cache<Binding>); 2],
}

fn side(namespace: &str) -> usize {
    usize::from(!namespace.is_empty())
}

impl Binding {
    /// The namespace of its role, which is empty for a ClusterRole.
    fn role_namespace(&self) -> &str {
        if self.role_ref.kind == "Role" { &self.metadata.namespace } else { "" }
    }
}

impl Policy {
    fn bindings_of<'a>(&'a self, user: &'a User, namespace: &'a str) -> impl Iterator<Item = Arc<Binding>> {
        let scopes = (!namespace.is_empty()).then_some(namespace).into_iter().chain([""]);
        scopes.flat_map(move |scope| {
            let subjects = [(false, &user.name)].into_iter().chain(user.groups.iter().map(|group| (true, group)));
            subjects.flat_map(move |(is_group, name)| self.bindings[side(scope)].0.get(&term(scope, is_group, name)))
        })
    }

    fn role_of(&self, binding: &Binding, missing: &mut Vec<String>) -> Option<Arc<Role>> {
        let Subject { kind, name, .. } = &binding.role_ref;
        let role = self.roles[side(binding.role_namespace())].named(binding.role_namespace(), name);
        missing.extend(role.is_none().then(|| format!("{}.{GROUP} {name:?} not found", kind.to_lowercase())));
        role
    }

    pub fn decide(&self, access: &Access<'_>) -> Decision {
        let mut missing = Vec::new();
        for binding in self.bindings_of(access.user, access.namespace) {
            let role = self.role_of(&binding, &mut missing);
            if role.is_some_and(|role| role.rules.iter().any(|rule| rule.allows(access))) {
                return Decision::Allow(Grant::Bound(Granted(binding)));
            }
        }
        Decision::NoOpinion(match missing.as_slice() {
            [] => String::new(),
            [one] => format!("RBAC: {one}"),
            many => format!("RBAC: [{}]", many.join(", ")),
        })
    }

    pub fn rules_of(&self, user: &User, namespace: &str, missing: &mut Vec<String>) -> Vec<Rule> {
        let mut bindings: Vec<_> = self.bindings_of(user, namespace).collect();
        bindings.sort_by_key(|binding| binding.metadata.key());
        bindings.dedup();
        bindings
            .iter()
            .filter_map(|binding| self.role_of(binding, missing))
            .flat_map(|role| role.rules.clone())
            .collect()
    }
}

/// The end of a Forbidden message: the rule that would allow the request, ready to paste.
pub(crate) fn advice(access: &Access<'_>) -> String {
    let (verb, group) = (json!(access.verb), json!(access.group));
    let target = match access.is_for_path() {
        true => format!("nonResourceURLs: [{}]", json!(access.path)),
        false => format!("apiGroups: [{group}], resources: [{}]", json!(access.full_resource())),
    };
    // Without the name, this would let the user become anyone.
    let name =
        if access.verb == "impersonate" { format!(", resourceNames: [{}]", json!(access.name)) } else { String::new() };
    let kind = if access.namespace.is_empty() { "ClusterRole" } else { "Role" };
    format!("; to allow it, bind a {kind} with the rule {{{target}{name}, verbs: [{verb}]}}")
}
