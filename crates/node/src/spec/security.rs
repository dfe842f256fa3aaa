//! The security contexts of a pod and of a container, in one shape since most fields are common.

use std::collections::BTreeMap;

use coracle_model::Str;
use serde::Deserialize;

use super::NameValue;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecurityContext {
    pub run_as_user: Option<u32>,
    pub run_as_group: Option<u32>,
    pub run_as_non_root: Option<bool>,
    pub seccomp_profile: Option<Profile>,
    pub app_armor_profile: Option<Profile>,
    pub se_linux_options: BTreeMap<Str, Str>,

    pub fs_group: Option<u32>,
    pub fs_group_change_policy: Str,
    pub supplemental_groups: Vec<u32>,
    pub supplemental_groups_policy: Str,
    pub sysctls: Vec<NameValue>,

    pub capabilities: Capabilities,
    pub privileged: bool,
    pub allow_privilege_escalation: Option<bool>,
    pub read_only_root_filesystem: bool,
    pub proc_mount: Str,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Profile {
    #[serde(rename = "type")]
    pub kind: Str,
    pub localhost_profile: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Capabilities {
    pub add: Vec<String>,
    pub drop: Vec<String>,
}

impl SecurityContext {
    /// Whether `fsGroup` leaves alone a volume whose root already has it.
    pub fn spares_owned_volumes(&self) -> bool {
        self.fs_group_change_policy == "OnRootMismatch"
    }
}
