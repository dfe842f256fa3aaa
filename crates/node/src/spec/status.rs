//! The part of a pod's status that the node writes.

use std::net::IpAddr;

pub use coracle_model::pod::Phase;
use coracle_model::{Condition, Str, Time};
use serde::{Deserialize, Serialize};

use super::{Amounts, Requirements};

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: Phase,
    pub reason: Str,
    pub message: String,
    pub observed_generation: i64,
    pub conditions: Vec<Condition>,
    #[serde(rename = "hostIP")]
    pub host_ip: Option<IpAddr>,
    #[serde(rename = "podIP")]
    pub pod_ip: Option<IpAddr>,
    pub start_time: Option<Time>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
    pub ephemeral_container_statuses: Vec<ContainerStatus>,
}

impl PodStatus {
    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses.iter().chain(&self.container_statuses).chain(&self.ephemeral_container_statuses)
    }

    pub fn holds(&self, condition: &str) -> bool {
        Condition::find(&self.conditions, condition).is_some_and(Condition::is_true)
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: Str,
    pub state: State,
    pub last_state: State,
    pub ready: bool,
    pub started: bool,
    pub restart_count: u32,
    pub image: String,
    #[serde(rename = "imageID")]
    pub image_id: String,
    #[serde(rename = "containerID", skip_serializing_if = "String::is_empty")]
    pub container_id: String,
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    pub allocated_resources: Amounts,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Requirements>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volume_mounts: Vec<MountStatus>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default)]
pub struct State {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Detail>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running: Option<Detail>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminated: Option<Detail>,
}

/// The fields of the three states together.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Detail {
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub reason: Str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    #[serde(rename = "containerID", skip_serializing_if = "String::is_empty")]
    pub container_id: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct MountStatus {
    pub name: Str,
    pub mount_path: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub recursive_read_only: Str,
}
