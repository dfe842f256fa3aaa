//! Whether the node can do all that a pod asks. A security setting is enforced or refused, never ignored.

use coracle_model::policy::pod_security::is_safe_sysctl;

use crate::life::Refusal;
use crate::spec::{Pod, SecurityContext};

const APP_ARMOR_ANNOTATIONS: &str = "container.apparmor.security.beta.kubernetes.io/";

pub fn check(pod: &Pod, allowed_unsafe_sysctls: &[String]) -> Result<(), Refusal> {
    let refuse = |reason: &str, message: &str| Err(Refusal::new(reason, message));
    if pod.spec.os.as_ref().is_some_and(|os| os.name != "linux") {
        return refuse("PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS");
    }
    if pod.spec.host_users == Some(false) {
        let message = "Cannot enforce hostUsers: false: this node has no user namespaces for pods";
        return refuse("UserNamespacesNotSupported", message);
    }
    if !pod.spec.resource_claims.is_empty() {
        return refuse("ResourceClaimsNotSupported", "This node has no drivers for resourceClaims");
    }
    for context in pod.members().map(|member| &member.spec.security_context).chain([&pod.spec.security_context]) {
        check_context(context)?;
    }
    let mut profiles = pod.metadata.annotations.iter().filter(|(key, _)| key.starts_with(APP_ARMOR_ANNOTATIONS));
    if profiles.any(|(_, profile)| !matches!(profile.as_str(), "" | "unconfined")) {
        return Err(unenforceable("AppArmor"));
    }
    let mut sysctls = pod.spec.security_context.sysctls.iter();
    sysctls.try_for_each(|sysctl| check_sysctl(pod, &dotted(&sysctl.name), allowed_unsafe_sysctls))
}

pub fn check_context(context: &SecurityContext) -> Result<(), Refusal> {
    if context.app_armor_profile.as_ref().is_some_and(|profile| profile.kind != "Unconfined") {
        return Err(unenforceable("AppArmor"));
    }
    let options = &context.se_linux_options;
    // These types ask for no confinement, which is what every container has.
    let is_unconfined = options.get("type").is_some_and(|kind| kind == "spc_t" || kind == "unconfined_t");
    if !is_unconfined && options.values().any(|value| !value.is_empty()) {
        return Err(unenforceable("SELinux"));
    }
    Ok(())
}

fn unenforceable(what: &str) -> Refusal {
    Refusal::new(what, format!("Cannot enforce {what}: this node does not support it"))
}

fn check_sysctl(pod: &Pod, name: &str, allowed_unsafe: &[String]) -> Result<(), Refusal> {
    let matches =
        |pattern: String| pattern.strip_suffix('*').map_or(name == pattern, |prefix| name.starts_with(prefix));
    let objection = if !is_safe_sysctl(name) && !allowed_unsafe.iter().map(|pattern| dotted(pattern)).any(matches) {
        "not allowlisted"
    } else if name.starts_with("net.") && pod.spec.host_network {
        "not allowed with host net enabled"
    } else if !name.starts_with("net.") && pod.spec.host_ipc {
        "not allowed with host ipc enabled"
    } else {
        return Ok(());
    };
    Err(Refusal::new("SysctlForbidden", format!("forbidden sysctl: {name:?} {objection}")))
}

/// In a name whose first separator is a slash, slashes and dots have swapped meanings.
fn dotted(name: &str) -> String {
    let uses_slashes = name.chars().find(|c| matches!(c, '.' | '/')) == Some('/');
    let swap = |c| match c {
        '.' if uses_slashes => '/',
        '/' if uses_slashes => '.',
        _ => c,
    };
    name.chars().map(swap).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn what_cannot_be_enforced_is_refused() {
        let reason = |spec: Value| {
            let verdict = check(&from_value(json!({"spec": spec})).unwrap(), &["kernel/msg*".into()]);
            verdict.err().map(|why| why.reason).unwrap_or_default()
        };
        let sysctl = |name: &str| json!({"securityContext": {"sysctls": [{"name": name, "value": "1"}]}});
        assert_eq!(reason(sysctl("net/ipv4/tcp_syncookies")), "");
        assert_eq!(reason(sysctl("kernel.msgmax")), "");
        assert_eq!(reason(sysctl("kernel.sem")), "SysctlForbidden");
        assert_eq!(reason(json!({"hostUsers": false})), "UserNamespacesNotSupported");
        let confined = |context: Value| json!({"containers": [{"securityContext": context}]});
        assert_eq!(reason(confined(json!({"appArmorProfile": {"type": "Unconfined"}, "seLinuxOptions": {}}))), "");
        assert_eq!(reason(confined(json!({"appArmorProfile": {"type": "RuntimeDefault"}}))), "AppArmor");
        assert_eq!(reason(confined(json!({"seLinuxOptions": {"level": "s0:c1"}}))), "SELinux");
        assert_eq!(reason(confined(json!({"seLinuxOptions": {"level": "s0", "type": "spc_t"}}))), "");
    }
}
