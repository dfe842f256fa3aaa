//! Whether a node takes a pod that is bound to it.

use coracle_model::Str;
use coracle_model::node::Effect;
use coracle_model::resources::{PODS, Resources};
use foldhash::HashMap;

use super::{Node, PodView, Tenant};
use crate::life::Refusal;
use crate::pressure::Shortage;
use crate::spec::{self, Pod};

const SAFE_SYSCTLS: [&str; 12] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
];

/// Whether there is a place for the pod beside those that the node has.
pub fn admit(node: &Node, pod: &PodView, tenants: &HashMap<Str, Tenant>) -> Result<(), Refusal> {
    let is_static = pod.metadata.annotations.contains_key(spec::MIRROR_ANNOTATION);
    if !is_static && pod.spec.priority < spec::CRITICAL_PRIORITY {
        let shortages = node.host.as_ref().map(|host| host.shortages()).unwrap_or_default();
        if let Some(shortage) = shortages.into_iter().find(|shortage| turns_away(*shortage, pod)) {
            return Err(Refusal::new("Evicted", format!("The node had condition: [{}]. ", shortage.condition())));
        }
    }

    let shares: Vec<_> = tenants.values().filter_map(|tenant| tenant.share.as_ref()).collect();
    let allocatable = node.allocatable();
    let places = Lack { resource: PODS, asked: 1, used: shares.len() as i64, capacity: allocatable.get(PODS) };
    if let Some(lack) = Some(places).filter(Lack::is_real).or_else(|| lack_of(&pod.requests, &shares, &allocatable)) {
        return Err(lack.refusal(&format!("OutOf{}", lack.resource)));
    }

    let failed = |reason: &str, what: &str| Err(Refusal::new(reason, format!("Predicate {reason} failed: {what}")));
    for wanted in pod.spec.host_ports() {
        let mut residents = tenants.values().filter(|tenant| tenant.share.is_some());
        if residents.any(|tenant| tenant.handle.view().spec.host_ports().any(|held| wanted.collides_with(held))) {
            return failed("NodePorts", "node(s) didn't have free ports for the requested pod ports");
        }
    }
    let Some(view) = node.view() else { return Ok(()) };
    if !pod.spec.selects(&view.metadata) {
        return failed("NodeAffinity", "node(s) didn't match Pod's node affinity/selector");
    }
    if !is_static && pod.spec.untolerated(&view).any(|taint| taint.effect == Effect::NoExecute) {
        return failed("TaintToleration", "node(s) had taints that the pod didn't tolerate");
    }
    Ok(())
}

/// Short of memory, a node still takes pods that say what they need.
fn turns_away(shortage: Shortage, pod: &PodView) -> bool {
    let tolerates =
        pod.spec.tolerates(&coracle_model::node::Taint::new("node.kubernetes.io/memory-pressure", Effect::NoSchedule));
    shortage != Shortage::Memory || (pod.requests.cpu == 0 && pod.requests.memory == 0 && !tolerates)
}

pub fn fits_resized(wanted: &Resources, others: &[&Resources], allocatable: &Resources) -> Result<(), Refusal> {
    if let Some(Lack { resource, asked, capacity, .. }) = lack_of(wanted, &[], allocatable) {
        let message = format!("Node didn't have enough capacity: {resource}, requested: {asked}, capacity: {capacity}");
        return Err(Refusal::new("Infeasible", message));
    }
    lack_of(wanted, others, allocatable).map_or(Ok(()), |lack| Err(lack.refusal("Deferred")))
}

struct Lack<'a> {
    resource: &'a str,
    asked: i64,
    used: i64,
    capacity: i64,
}

impl Lack<'_> {
    fn is_real(&self) -> bool {
        self.asked.saturating_add(self.used) > self.capacity
    }

    fn refusal(&self, reason: &str) -> Refusal {
        let Self { resource, asked, used, capacity } = self;
        let amounts = format!("requested: {asked}, used: {used}, capacity: {capacity}");
        Refusal::new(reason, format!("Node didn't have enough resource: {resource}, {amounts}"))
    }
}

fn lack_of<'a>(wanted: &'a Resources, others: &[&Resources], allocatable: &Resources) -> Option<Lack<'a>> {
    let lack = |(resource, asked)| {
        let used = others.iter().fold(0, |used: i64, share| used.saturating_add(share.get(resource)));
        Lack { resource, asked, used, capacity: allocatable.get(resource) }
    };
    wanted.iter().map(lack).find(Lack::is_real)
}

/// Whether the node can do all that the pod asks. A security setting is enforced or refused, never ignored.
pub fn supports(pod: &Pod, allowed_unsafe_sysctls: &[String]) -> Result<(), Refusal> {
    let refuse = |reason: &str, message: &str| Err(Refusal::new(reason, message));
    if pod.spec.os.as_ref().is_some_and(|os| os.name != "linux") {
        return refuse("PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS");
    }
    if pod.spec.host_users == Some(false) {
        return refuse(
            "UserNamespacesNotSupported",
            "Cannot enforce hostUsers: false: this node has no user namespaces for pods",
        );
    }
    if !pod.spec.resource_claims.is_empty() {
        return refuse("ResourceClaimsNotSupported", "This node has no drivers for resourceClaims");
    }
    for context in pod.members().map(|member| &member.spec.security_context).chain([&pod.spec.security_context]) {
        context.check_enforceable()?;
    }
    let is_profile = |key: &str| key.starts_with("container.apparmor.security.beta.kubernetes.io/");
    if pod
        .metadata
        .annotations
        .iter()
        .any(|(key, profile)| is_profile(key) && !matches!(profile.as_str(), "" | "unconfined"))
    {
        return Err(spec::unenforceable("AppArmor"));
    }
    for sysctl in &pod.spec.security_context.sysctls {
        let name = dotted(&sysctl.name);
        let matches = |pattern: &String| match dotted(pattern).strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == dotted(pattern),
        };
        let objection = if !SAFE_SYSCTLS.contains(&name.as_str()) && !allowed_unsafe_sysctls.iter().any(matches) {
            "not allowlisted"
        } else if name.starts_with("net.") && pod.spec.host_network {
            "not allowed with host net enabled"
        } else if !name.starts_with("net.") && pod.spec.host_ipc {
            "not allowed with host ipc enabled"
        } else {
            continue;
        };
        return refuse("SysctlForbidden", &format!("forbidden sysctl: {name:?} {objection}"));
    }
    Ok(())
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
    fn a_resize_is_deferred_while_others_hold_the_room() {
        let cpu = |amount: &str| from_value::<Resources>(json!({"cpu": amount})).unwrap();
        let reason = |asked| fits_resized(&cpu(asked), &[&cpu("1")], &cpu("2")).err().map(|why| why.reason);
        assert_eq!([reason("1"), reason("2"), reason("3")], [None, Some("Deferred".into()), Some("Infeasible".into())]);
    }

    #[test]
    fn what_cannot_be_enforced_is_refused() {
        let reason = |spec: Value| {
            let verdict = supports(&from_value(json!({"spec": spec})).unwrap(), &["kernel/msg*".into()]);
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
