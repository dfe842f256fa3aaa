//! A Pod as the node reads it. It is decoded while the node acts on the pod, and dropped afterwards.

mod container;
mod security;
mod status;
mod volume;

use std::collections::BTreeMap;

use coracle_model::pod::MIRROR_ANNOTATION;
use coracle_model::resources::{ContainerResources, PodResources, ResourceList};
use coracle_model::{Quantity, Str, Time};
use serde::Deserialize;

pub use container::*;
pub use security::*;
pub use status::*;
pub use volume::*;

const DEFAULT_GRACE_SECONDS: i64 = 30;
pub const CRITICAL_PRIORITY: i32 = 2_000_000_000;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Metadata,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: Str,
    pub namespace: Str,
    pub uid: Str,
    pub resource_version: Str,
    pub generation: i64,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub deletion_timestamp: Option<Time>,
    pub deletion_grace_period_seconds: Option<i64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
    pub ephemeral_containers: Vec<Container>,
    pub volumes: Vec<Volume>,
    pub restart_policy: RestartPolicy,
    pub termination_grace_period_seconds: Option<i64>,
    pub active_deadline_seconds: Option<i64>,
    pub node_name: Str,
    pub service_account_name: Str,
    pub image_pull_secrets: Vec<Named>,
    pub priority: i32,
    pub host_network: bool,
    #[serde(rename = "hostPID")]
    pub host_pid: bool,
    #[serde(rename = "hostIPC")]
    pub host_ipc: bool,
    pub host_users: Option<bool>,
    pub share_process_namespace: bool,
    pub security_context: SecurityContext,
    pub hostname: Str,
    pub subdomain: Str,
    #[serde(rename = "setHostnameAsFQDN")]
    pub set_hostname_as_fqdn: bool,
    pub host_aliases: Vec<HostAlias>,
    pub dns_policy: Str,
    pub dns_config: DnsConfig,
    pub enable_service_links: Option<bool>,
    pub readiness_gates: Vec<ReadinessGate>,
    pub runtime_class_name: Option<Str>,
    pub overhead: Amounts,
    pub resources: Requirements,
    pub resource_claims: Vec<Named>,
    pub os: Option<Named>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
pub enum RestartPolicy {
    #[default]
    Always,
    OnFailure,
    Never,
}

/// A reference by name to another object, or to one of its keys.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: Str,
    pub key: Str,
    pub optional: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct NameValue {
    pub name: String,
    pub value: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct HostAlias {
    pub ip: Str,
    pub hostnames: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct DnsConfig {
    pub nameservers: Vec<String>,
    pub searches: Vec<String>,
    pub options: Vec<NameValue>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReadinessGate {
    pub condition_type: Str,
}

/// What a container is for, which decides when it starts and stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Init,
    Sidecar,
    App,
    Ephemeral,
}

/// A container with its place among all of its pod's: init, then app, then ephemeral ones.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub index: usize,
    pub role: Role,
    pub spec: &'a Container,
}

impl Member<'_> {
    /// How an Event points at the container.
    pub fn field_path(&self) -> String {
        let list = match self.role {
            Role::Init | Role::Sidecar => "initContainers",
            Role::App => "containers",
            Role::Ephemeral => "ephemeralContainers",
        };
        format!("spec.{list}{{{}}}", self.spec.name)
    }
}

impl Pod {
    pub fn members(&self) -> impl Iterator<Item = Member<'_>> {
        let init_role = |spec: &Container| match spec.restart_policy {
            Some(RestartPolicy::Always) => Role::Sidecar,
            _ => Role::Init,
        };
        let init = self.spec.init_containers.iter().map(move |spec| (init_role(spec), spec));
        let app = self.spec.containers.iter().map(|spec| (Role::App, spec));
        let ephemeral = self.spec.ephemeral_containers.iter().map(|spec| (Role::Ephemeral, spec));
        init.chain(app).chain(ephemeral).enumerate().map(|(index, (role, spec))| Member { index, role, spec })
    }

    pub fn member(&self, name: &str) -> Option<Member<'_>> {
        self.members().find(|member| member.spec.name == name)
    }

    /// The pod's resources in the form that `model` adds up.
    pub fn resources(&self) -> PodResources {
        let convert = |container: &Container| ContainerResources {
            name: container.name.clone(),
            resources: (&container.resources).into(),
            restart_policy: if container.restart_policy == Some(RestartPolicy::Always) { "Always" } else { "" }.into(),
        };
        PodResources {
            containers: self.spec.containers.iter().map(convert).collect(),
            init_containers: self.spec.init_containers.iter().map(convert).collect(),
            overhead: ResourceList(self.spec.overhead.clone().into()),
            resources: (&self.spec.resources).into(),
        }
    }

    /// How the kubelet's messages name a pod.
    pub fn describe(&self) -> String {
        format!("{}_{}({})", self.metadata.name, self.metadata.namespace, self.metadata.uid)
    }

    pub fn grace_seconds(&self) -> i64 {
        self.spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS)
    }

    /// Static and system-critical pods are never evicted or turned away for pressure.
    pub fn is_critical(&self) -> bool {
        self.spec.priority >= CRITICAL_PRIORITY || self.metadata.annotations.contains_key(MIRROR_ANNOTATION)
    }

    /// The name and `sizeLimit` of each `emptyDir` that has one and is on disk.
    pub fn disk_volume_limits(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.spec.volumes.iter().filter_map(|volume| {
            let on_disk = volume.empty_dir.as_ref().filter(|empty_dir| empty_dir.medium.is_empty());
            Some((volume.name.as_str(), on_disk?.size_limit?))
        })
    }

    pub fn host_ports(&self) -> impl Iterator<Item = &Port> {
        let lasting = self.members().filter(|member| matches!(member.role, Role::App | Role::Sidecar));
        lasting.flat_map(|member| &member.spec.ports).filter(|port| port.host_port != 0)
    }
}
