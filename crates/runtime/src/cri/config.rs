//! Puts sandboxes and containers into CRI's terms.

use std::path::Path;

use super::api::{self, Map};
use crate::cgroup::{PERIOD_MICROS, quota_of, shares_of};
use crate::supervisor::{MASKED_IN_PROC, MASKED_IN_SYS, READ_ONLY_IN_PROC};
use crate::{
    ContainerSpec, Error, HostPort, Mount, PidNamespace, Propagation, Resources, Result, SandboxSpec, Seccomp,
};

/// A slice, because systemd's cgroup driver takes nothing else and the plain driver takes any name.
const CGROUP_PARENT: &str = "coracle.slice";
pub(super) const POD_UID_LABEL: &str = "io.kubernetes.pod.uid";

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// The runtime makes no cgroup for a pod as a whole.
pub(super) fn refuse_pod_limits(resources: Resources) -> Result<()> {
    match resources {
        Resources { cpu_limit_millis: None, memory_limit_bytes: None, .. } => Ok(()),
        _ => Err(Error::Refused("a CRI runtime cannot enforce spec.resources.limits: limit each container".into())),
    }
}

pub(super) fn sandbox(spec: SandboxSpec, logs: &Path, mut labels: Map) -> api::SandboxConfig {
    let SandboxSpec { pod, .. } = &spec;
    let names = [("io.kubernetes.pod.name", &pod.name), ("io.kubernetes.pod.namespace", &pod.namespace)];
    labels.extend(names.map(|(label, value)| (label.into(), value.clone())));
    let shared_if = |is_hosts| if is_hosts { api::NAMESPACE_OF_NODE } else { api::NAMESPACE_OF_POD };
    let namespaces = api::Namespaces {
        network: shared_if(spec.host_network),
        ipc: shared_if(spec.host_ipc),
        pid: match spec.pid_namespace {
            PidNamespace::Container => api::NAMESPACE_OF_CONTAINER,
            shared => shared_if(shared == PidNamespace::Host),
        },
        target: String::new(),
    };
    let seccomp = Some(profile(&Seccomp::RuntimeDefault));
    let security = Some(api::SandboxSecurity { namespaces: Some(namespaces), privileged: spec.privileged, seccomp });
    let (name, uid, namespace) = (spec.pod.name, spec.pod.uid, spec.pod.namespace);
    api::SandboxConfig {
        metadata: Some(api::SandboxMetadata { name, uid, namespace }),
        hostname: if spec.host_network { String::new() } else { spec.hostname },
        log_directory: text(logs),
        ports: spec.host_ports.into_iter().filter(|_| !spec.host_network).map(port).collect(),
        labels,
        annotations: spec.annotations,
        linux: Some(api::LinuxSandbox {
            cgroup_parent: CGROUP_PARENT.into(),
            security,
            sysctls: spec.sysctls.into_iter().collect(),
        }),
    }
}

fn port(HostPort { protocol, host_address, host_port, container_port }: HostPort) -> api::PortMapping {
    let protocol = (0..).zip(["TCP", "UDP", "SCTP"]).find(|(_, name)| *name == protocol).map_or(0, |it| it.0);
    api::PortMapping { protocol, container_port: container_port.into(), host_port: host_port.into(), host_address }
}

/// `log_path` is within the sandbox's folder. `image_user` goes with a group, which CRI takes only beside a user.
pub(super) fn container(
    spec: ContainerSpec,
    sandbox: &api::SandboxConfig,
    log_path: &Path,
    image_user: &str,
) -> api::ContainerConfig {
    let linux = api::LinuxContainer {
        resources: Some(api::Resources { oom_score_adj: spec.oom_score_adj.into(), ..resources(spec.resources) }),
        security: Some(security(&spec, sandbox, image_user)),
    };
    let mut labels = sandbox.labels.clone();
    labels.insert("io.kubernetes.container.name".into(), spec.name.clone());
    let device = |device: crate::Device| api::Device {
        container_path: text(&device.destination),
        host_path: text(&device.source),
        permissions: device.permissions,
    };
    api::ContainerConfig {
        metadata: Some(api::ContainerMetadata { name: spec.name, attempt: spec.attempt }),
        image: Some(api::Text { text: spec.image }),
        command: spec.command,
        args: spec.args,
        working_dir: spec.working_dir.unwrap_or_default(),
        env: spec.env.into_iter().map(|(name, value)| api::Variable { name, value }).collect(),
        mounts: spec.mounts.iter().map(mount).collect(),
        devices: spec.devices.into_iter().map(device).collect(),
        labels,
        annotations: spec.annotations,
        log_path: text(log_path),
        stdin: spec.stdin,
        stdin_once: spec.stdin_once,
        tty: spec.tty,
        linux: Some(linux),
    }
}

fn mount(mount: &Mount) -> api::Mount {
    api::Mount {
        container_path: text(&mount.destination),
        host_path: text(&mount.source),
        read_only: mount.read_only,
        propagation: match mount.propagation {
            Propagation::None => 0,
            Propagation::HostToContainer => 1,
            Propagation::Bidirectional => 2,
        },
        recursive_read_only: mount.recursive_read_only,
    }
}

pub(super) fn resources(resources: Resources) -> api::Resources {
    let memory_limit = resources.memory_limit_bytes.unwrap_or_default();
    api::Resources {
        cpu_period: PERIOD_MICROS,
        cpu_quota: resources.cpu_limit_millis.map_or(0, quota_of),
        cpu_shares: shares_of(resources.cpu_request_millis),
        memory_limit,
        oom_score_adj: 0,
        memory_and_swap_limit: memory_limit,
    }
}

fn security(spec: &ContainerSpec, sandbox: &api::SandboxConfig, image_user: &str) -> api::Security {
    let security = &spec.security;
    let of_sandbox = sandbox.linux.as_ref().and_then(|linux| linux.security.as_ref()?.namespaces.clone());
    let mut namespaces = of_sandbox.unwrap_or_default();
    if let Some(target) = spec.pid_target.as_ref().filter(|_| namespaces.pid == api::NAMESPACE_OF_CONTAINER) {
        (namespaces.pid, namespaces.target) = (api::NAMESPACE_OF_TARGET, target.to_string());
    }
    let image_user = if image_user.is_empty() { "0" } else { image_user };
    let implied_user = Some(image_user).filter(|_| security.run_as_user.is_none() && security.run_as_group.is_some());
    let user = security.run_as_user.or_else(|| implied_user?.parse().ok());
    let number = |id: u32| api::Number { value: id.into() };
    let under = |folder: &str, names: &[&str]| -> Vec<String> {
        names.iter().filter(|_| !security.unmasked_proc).map(|name| format!("{folder}/{name}")).collect()
    };
    // The runtime adds the prefix itself, and would not drop `CAP_CAP_KILL`.
    let bare = |names: &[String]| -> Vec<String> {
        names.iter().map(|name| name.to_ascii_uppercase().trim_start_matches("CAP_").into()).collect()
    };
    let (add, drop) = (bare(&security.capabilities.add), bare(&security.capabilities.drop));
    api::Security {
        capabilities: Some(api::Capabilities { add, drop }),
        privileged: security.privileged,
        namespaces: Some(namespaces),
        run_as_user: user.map(number),
        run_as_username: implied_user.filter(|_| user.is_none()).unwrap_or_default().into(),
        read_only_root: security.read_only_root,
        supplemental_groups: security.supplemental_groups.clone(),
        no_new_privileges: security.no_new_privileges,
        run_as_group: security.run_as_group.map(number),
        masked_paths: [under("/proc", &MASKED_IN_PROC), under("/sys", &MASKED_IN_SYS)].concat(),
        read_only_paths: under("/proc", &READ_ONLY_IN_PROC),
        seccomp: Some(profile(&security.seccomp)),
        supplemental_groups_policy: security.strict_groups.into(),
    }
}

fn profile(seccomp: &Seccomp) -> api::Profile {
    let (kind, path) = match seccomp {
        Seccomp::RuntimeDefault => (0, String::new()),
        Seccomp::Unconfined => (1, String::new()),
        Seccomp::Localhost(path) => (2, text(path)),
    };
    api::Profile { kind, path }
}
