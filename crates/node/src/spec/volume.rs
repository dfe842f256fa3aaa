//! The volumes that a pod can ask for.

use coracle_model::{Quantity, Str, null_as_default};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{FieldRef, ResourceFieldRef};

/// One of the sources is set; with none, the volume is of a type that the node does not have.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub name: Str,
    pub empty_dir: Option<EmptyDir>,
    pub host_path: Option<HostPath>,
    pub config_map: Option<Files>,
    pub secret: Option<Files>,
    #[serde(rename = "downwardAPI")]
    pub downward_api: Option<Files>,
    pub projected: Option<Projected>,
    pub persistent_volume_claim: Option<ClaimRef>,
    pub ephemeral: Option<IgnoredAny>,
    pub csi: Option<Box<crate::plugins::csi::Source>>,
}

impl Volume {
    pub fn may_have_driver(&self) -> bool {
        self.persistent_volume_claim.is_some() || self.ephemeral.is_some() || self.csi.is_some()
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EmptyDir {
    pub medium: Str,
    pub size_limit: Option<Quantity>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct HostPath {
    pub path: String,
    #[serde(rename = "type")]
    pub kind: Str,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimRef {
    pub claim_name: Str,
    pub read_only: bool,
}

/// Files from a ConfigMap, a Secret or the pod's own fields.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Files {
    #[serde(alias = "secretName")]
    pub name: Str,
    pub optional: bool,
    pub items: Vec<Item>,
    pub default_mode: Option<u32>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Item {
    pub key: String,
    pub path: String,
    pub mode: Option<u32>,
    pub field_ref: Option<FieldRef>,
    pub resource_field_ref: Option<ResourceFieldRef>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Projected {
    #[serde(deserialize_with = "null_as_default")]
    pub sources: Vec<Projection>,
    pub default_mode: Option<u32>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Projection {
    pub config_map: Option<Files>,
    pub secret: Option<Files>,
    #[serde(rename = "downwardAPI")]
    pub downward_api: Option<Files>,
    pub service_account_token: Option<TokenSource>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TokenSource {
    pub path: String,
    pub audience: String,
    pub expiration_seconds: Option<i64>,
}
