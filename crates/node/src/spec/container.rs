//! A container's part of a pod's spec.

use std::collections::BTreeMap;

use coracle_model::resources::{self, ResourceList};
pub use coracle_model::resources::{CPU, EPHEMERAL_STORAGE, MEMORY};
use coracle_model::{IntOrString, Quantity, Str};
use serde::{Deserialize, Serialize};

use super::{NameValue, Named, RestartPolicy, SecurityContext};

/// Quantities by resource name. A map's node alone would be larger than all else that an idle pod keeps.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(from = "BTreeMap<Str, Quantity>", into = "BTreeMap<Str, Quantity>")]
pub struct Amounts(Box<[(Str, Quantity)]>);

impl Amounts {
    pub fn get(&self, name: &str) -> Option<Quantity> {
        self.0.iter().find(|entry| entry.0 == name).map(|entry| entry.1)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl From<BTreeMap<Str, Quantity>> for Amounts {
    fn from(map: BTreeMap<Str, Quantity>) -> Self {
        Self(map.into_iter().collect())
    }
}

impl From<Amounts> for BTreeMap<Str, Quantity> {
    fn from(amounts: Amounts) -> Self {
        amounts.0.into_iter().collect()
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: Str,
    pub image: Str,
    pub image_pull_policy: Str,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub working_dir: Option<String>,
    pub ports: Vec<Port>,
    pub env: Vec<EnvVar>,
    pub env_from: Vec<EnvFrom>,
    pub resources: Requirements,
    pub resize_policy: Vec<ResizePolicy>,
    pub restart_policy: Option<RestartPolicy>,
    pub volume_mounts: Vec<VolumeMount>,
    pub volume_devices: Vec<VolumeDevice>,
    pub startup_probe: Option<Box<Probe>>,
    pub liveness_probe: Option<Box<Probe>>,
    pub readiness_probe: Option<Box<Probe>>,
    pub lifecycle: Lifecycle,
    pub termination_message_path: Str,
    pub termination_message_policy: Str,
    pub security_context: SecurityContext,
    pub stdin: bool,
    pub stdin_once: bool,
    pub tty: bool,
    pub target_container_name: Str,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default)]
pub struct Requirements {
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    pub limits: Amounts,
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    pub requests: Amounts,
}

impl From<&Requirements> for resources::Requirements {
    fn from(own: &Requirements) -> Self {
        Self { requests: ResourceList(own.requests.clone().into()), limits: ResourceList(own.limits.clone().into()) }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResizePolicy {
    pub resource_name: Str,
    pub restart_policy: Str,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub name: Str,
    pub container_port: u16,
    pub host_port: u16,
    #[serde(rename = "hostIP")]
    pub host_ip: Str,
    pub protocol: Str,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvVar {
    pub name: String,
    pub value: String,
    pub value_from: Option<Box<ValueSource>>,
}

/// Where a variable, or a file of the downward API, gets its value.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ValueSource {
    pub field_ref: Option<FieldRef>,
    pub resource_field_ref: Option<ResourceFieldRef>,
    pub config_map_key_ref: Option<Named>,
    pub secret_key_ref: Option<Named>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FieldRef {
    pub field_path: Str,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceFieldRef {
    pub container_name: Str,
    pub resource: Str,
    pub divisor: Option<Quantity>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvFrom {
    pub prefix: String,
    pub config_map_ref: Option<Named>,
    pub secret_ref: Option<Named>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeMount {
    pub name: Str,
    pub mount_path: String,
    pub read_only: bool,
    pub recursive_read_only: Str,
    pub sub_path: String,
    pub sub_path_expr: String,
    pub mount_propagation: Str,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeDevice {
    pub name: Str,
    pub device_path: String,
}

impl VolumeMount {
    pub fn is_recursively_read_only(&self) -> bool {
        self.read_only && matches!(self.recursive_read_only.as_str(), "Enabled" | "IfPossible")
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifecycle {
    pub post_start: Option<Box<Handler>>,
    pub pre_stop: Option<Box<Handler>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Probe {
    #[serde(flatten)]
    pub handler: Handler,
    pub initial_delay_seconds: u32,
    pub timeout_seconds: u32,
    pub period_seconds: u32,
    pub success_threshold: u32,
    pub failure_threshold: u32,
    pub termination_grace_period_seconds: Option<i64>,
}

/// What a probe or a hook does. One field is set.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Handler {
    pub exec: Option<ExecAction>,
    pub http_get: Option<NetworkAction>,
    pub tcp_socket: Option<NetworkAction>,
    pub grpc: Option<NetworkAction>,
    pub sleep: Option<SleepAction>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ExecAction {
    pub command: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct SleepAction {
    pub seconds: u64,
}

/// The fields of the HTTP, TCP and gRPC actions together.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkAction {
    pub host: Str,
    pub port: Option<IntOrString>,
    pub scheme: Str,
    pub path: String,
    pub http_headers: Vec<NameValue>,
    pub service: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeKind {
    Startup,
    Liveness,
    Readiness,
}

impl Container {
    pub fn probe(&self, kind: ProbeKind) -> Option<&Probe> {
        match kind {
            ProbeKind::Startup => self.startup_probe.as_deref(),
            ProbeKind::Liveness => self.liveness_probe.as_deref(),
            ProbeKind::Readiness => self.readiness_probe.as_deref(),
        }
    }
}
