//! A sandbox: the namespaces and cgroup that a pod's containers share.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::Resources;

/// Names a sandbox within one runtime.
pub type SandboxId = Arc<str>;

/// Free-form notes, by key.
pub type Annotations = BTreeMap<String, String>;

/// The pod that a sandbox belongs to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodIdentity {
    pub uid: String,
    pub namespace: String,
    pub name: String,
}

/// Whose processes a pod's containers see.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PidNamespace {
    /// Each its own.
    #[default]
    Container,
    /// The pod's (`shareProcessNamespace`).
    Pod,
    /// The host's (`hostPID`).
    Host,
}

/// What to make for a pod.
#[derive(Clone, Debug, Default)]
pub struct SandboxSpec {
    pub pod: PodIdentity,
    /// Ignored with `host_network`, which also shares the host's name.
    pub hostname: String,
    pub host_network: bool,
    pub host_ipc: bool,
    pub pid_namespace: PidNamespace,
    /// Names with dots or slashes. One that the pod's own namespaces do not cover is refused.
    pub sysctls: Vec<(String, String)>,
    /// The limits of the pod as a whole.
    pub resources: Resources,
    /// The pod's annotations. They steer the simulated runtime, and some runtimes behind CRI.
    pub annotations: Annotations,
    /// Its RuntimeClass's handler, or empty.
    pub handler: String,
    /// One of its containers is privileged.
    pub privileged: bool,
    /// For a runtime that links pods itself.
    pub host_ports: Vec<HostPort>,
}

/// A port of the machine that leads to a pod.
#[derive(Clone, Debug, Default)]
pub struct HostPort {
    /// `TCP`, `UDP` or `SCTP`.
    pub protocol: String,
    /// Empty for every address.
    pub host_address: String,
    pub host_port: u16,
    pub container_port: u16,
}

/// A sandbox that exists.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sandbox {
    pub id: SandboxId,
    pub pod: PodIdentity,
    pub created_at: SystemTime,
    /// The namespace for the node to link. `None` on the host's network and in simulation.
    pub network_namespace: Option<PathBuf>,
    /// The addresses, from a runtime that links pods itself.
    pub addresses: Vec<IpAddr>,
    /// False once its namespaces are lost, as after a reboot: remove it and make another.
    pub ready: bool,
}
