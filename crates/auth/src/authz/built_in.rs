//! The identities of the loops and nodes inside this process.
//!
//! Their rights are fixed here, so they work under any authorization mode and before any role is stored.

use std::sync::LazyLock;

use coracle_model::{Str, User};
use foldhash::HashMap;

use super::rbac::{Rule, table};
use super::{Access, Decision, Grant};

/// No credential can claim this group.
pub(crate) const BUILT_IN: &str = "system:coracle:built-in";
const NODES: &str = "system:node";

/// By user name. A loop has the role that upstream binds to its name, and those in `built_in.txt`.
static RULES: LazyLock<HashMap<Str, Vec<Rule>>> = LazyLock::new(|| {
    let mut rules = HashMap::<Str, Vec<Rule>>::default();
    let roles = table::parse(table::DEFAULTS).chain(table::parse(include_str!("built_in.txt")));
    for role in roles.filter(|role| role.namespace.is_empty()) {
        let holders = role.bindings.iter().flat_map(|(_, subjects)| subjects).map(|subject| subject.name_in(""));
        for holder in holders.chain((role.name == NODES).then(|| NODES.into())) {
            rules.entry(holder).or_default().extend(role.rules.iter().cloned());
        }
    }
    rules
});

/// The user of the loop called `name`, such as `deployment-controller` or `kube-scheduler`.
pub fn loop_user(name: &str) -> User {
    let is_program = matches!(name, "kube-scheduler" | "kube-proxy");
    let user =
        if is_program { User::new(&format!("system:{name}"), &[]) } else { User::service_account("kube-system", name) };
    marked(user)
}

pub fn node_user(name: &str) -> User {
    marked(User::node(name))
}

fn marked(mut user: User) -> User {
    user.groups.push(BUILT_IN.into());
    user
}

pub(super) fn node_rules() -> &'static [Rule] {
    RULES.get(NODES).map_or(&[], Vec::as_slice)
}

pub(super) fn decide(access: &Access<'_>) -> Decision {
    // Loops hold narrow views, so they patch where upstream's update.
    let as_update = Access { verb: if access.verb == "patch" { "update" } else { access.verb }, ..*access };
    let mut rules = [&access.user.name, User::AUTHENTICATED].into_iter().filter_map(|name| RULES.get(name)).flatten();
    if rules.any(|rule| rule.allows(access) || rule.allows(&as_update)) {
        return Decision::Allow(Grant::Plain);
    }
    Decision::NoOpinion(String::new())
}

#[cfg(test)]
mod tests {
    use coracle_model::resource::{DEPLOYMENTS, PODS, SECRETS};

    use super::*;

    #[test]
    fn a_loop_may_do_its_own_job_and_no_other() {
        let allows = |access: Access<'_>| decide(&access) == Decision::Allow(Grant::Plain);
        let (deployments, scheduler) = (loop_user("deployment-controller"), loop_user("kube-scheduler"));
        assert!(allows(Access { subresource: "status", ..Access::to_resource(&deployments, "patch", DEPLOYMENTS) }));
        assert!(allows(Access { subresource: "binding", ..Access::to_resource(&scheduler, "create", PODS) }));
        assert!(!allows(Access::to_resource(&deployments, "create", PODS)));
        assert!(!allows(Access::to_resource(&scheduler, "get", SECRETS)));
    }
}
