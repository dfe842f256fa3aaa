//! The rules that keep a pod from the known ways onto its node.

use serde_json::Value;

use super::{Rule, Subject, named, plural, quote};
use crate::json::Read;

const CAPABILITIES: &[&str] = &[
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

/// Each with the minor release that allowed it.
const SYSCTLS: &[(&str, u32)] = &[
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
];
const SELINUX_TYPES: &[(&str, u32)] =
    &[("", 0), ("container_t", 0), ("container_init_t", 0), ("container_kvm_t", 0), ("container_engine_t", 31)];

pub(super) const RULES: &[Rule] = &[
    Rule::new("forbidden AppArmor profile", apparmor),
    Rule::new("non-default capabilities", |pod| pod.added_capabilities(CAPABILITIES)),
    Rule::new("host namespaces", |pod| {
        listed(
            ["hostNetwork", "hostPID", "hostIPC"]
                .iter()
                .filter(|field| pod.spec[field].flag())
                .map(|field| format!("{field}=true")),
        )
    }),
    Rule::new("hostPath volumes", |pod| {
        named(
            "volume",
            &Vec::from_iter(
                pod.volumes().filter(|volume| volume["hostPath"].is_set()).map(|volume| volume["name"].text()),
            ),
        )
    }),
    Rule::new("hostPort", |pod| {
        let on_host = |container: &Value| {
            container["ports"].items().iter().filter_map(|port| port.get("hostPort")).map(Value::to_string).collect()
        };
        pod.containers(on_host).map(|who| who.using("hostPort"))
    }),
    Rule {
        since: 34,
        ..Rule::new("probe or lifecycle host", |pod| {
            pod.containers(probed_hosts).map(|who| who.using("probe or lifecycle host"))
        })
    },
    Rule::new("privileged", |pod| {
        pod.container_setting("privileged", Value::flag)
            .map(|who| format!("{who} must not set securityContext.privileged=true"))
    }),
    Rule::new("procMount", |pod| {
        let culprits = pod.container_setting("procMount", |mount| mount.is_set() && mount != "Default");
        culprits.map(|who| format!("{who} must not set securityContext.procMount to {}", who.listed()))
    }),
    Rule::new("seLinuxOptions", selinux),
    Rule::new("seccompProfile", unconfined_seccomp),
    Rule::new("forbidden sysctls", |pod| {
        let names = pod.spec.at("securityContext.sysctls").items().iter().map(|sysctl| sysctl["name"].text());
        listed(names.filter(|name| !is_allowed(SYSCTLS, name, pod)).map(String::from))
    }),
    Rule::new("hostProcess", |pod| {
        pod.setting("windowsOptions.hostProcess", Value::flag)
            .map(|who| format!("{who} must not set securityContext.windowsOptions.hostProcess=true"))
    }),
];

/// Whether a node lets any pod set it.
pub fn is_safe_sysctl(name: &str) -> bool {
    SYSCTLS.iter().any(|(safe, _)| *safe == name)
}

fn is_allowed(list: &[(&str, u32)], name: &str, pod: &Subject) -> bool {
    list.iter().any(|(allowed, since)| *allowed == name && *since <= pod.minor)
}

fn listed(texts: impl Iterator<Item = String>) -> Option<String> {
    texts.reduce(|all, next| format!("{all}, {next}"))
}

fn is_unconfined(profile_type: &Value) -> bool {
    profile_type.is_set() && !matches!(profile_type.text(), "RuntimeDefault" | "Localhost")
}

pub(super) fn unconfined_seccomp(pod: &Subject) -> Option<String> {
    pod.setting("seccompProfile.type", is_unconfined)
        .map(|who| format!("{who} must not set securityContext.seccompProfile.type to {}", who.listed()))
}

fn apparmor(pod: &Subject) -> Option<String> {
    if let Some(who) = pod.setting("appArmorProfile.type", is_unconfined) {
        return Some(format!("{who} must not set AppArmor profile type to {}", who.listed()));
    }
    let annotations = pod.metadata["annotations"]
        .entries()
        .filter(|(key, _)| key.starts_with("container.apparmor.security.beta.kubernetes.io/"));
    let unconfined = annotations.filter(|(_, value)| {
        !matches!(value.text(), "" | "runtime/default") && !value.text().starts_with("localhost/")
    });
    listed(unconfined.map(|(key, value)| format!("{key}={value}")))
        .map(|all| format!("annotations must not set AppArmor profile type to {all}"))
}

fn probed_hosts(container: &Value) -> Vec<String> {
    let handlers = ["livenessProbe", "readinessProbe", "startupProbe", "lifecycle.postStart", "lifecycle.preStop"]
        .map(|path| container.at(path));
    handlers
        .iter()
        .flat_map(|handler| [handler.at("httpGet.host"), handler.at("tcpSocket.host")])
        .filter_map(Value::as_str)
        .map(quote)
        .collect()
}

fn selinux(pod: &Subject) -> Option<String> {
    let odd_type = |kind: &Value| !is_allowed(SELINUX_TYPES, kind.text(), pod);
    let who = pod.setting("seLinuxOptions", |options| {
        odd_type(&options["type"]) || options["user"].is_set() || options["role"].is_set()
    })?;
    let types = pod
        .setting("seLinuxOptions.type", odd_type)
        .map(|who| format!("type{} {}", plural(who.values.len()), who.listed()));
    let others = ["user", "role"].map(|field| {
        pod.setting(&format!("seLinuxOptions.{field}"), Value::is_set).map(|_| format!("{field} may not be set"))
    });
    let faults: Vec<_> = types.into_iter().chain(others.into_iter().flatten()).collect();
    Some(format!("{who} set forbidden securityContext.seLinuxOptions: {}", faults.join("; ")))
}
