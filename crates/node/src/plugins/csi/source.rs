//! A CSI volume as a pod or a PersistentVolume describes it, and as its CSIDriver object wants it handled.

use std::path::PathBuf;

use coracle_model::json::Read;
use coracle_model::{ObjectKey, Str};
use serde::Deserialize;
use serde_json::Value;

use super::api::{self, Map};
use super::{Driver, ledger};
use crate::digest::sha256;
use crate::plugins::Plugins;
use crate::spec::Pod;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Source {
    pub(super) driver: String,
    pub(super) volume_handle: String,
    pub read_only: bool,
    fs_type: String,
    pub(super) volume_attributes: Map,
    node_stage_secret_ref: Option<SecretRef>,
    node_publish_secret_ref: Option<SecretRef>,

    /// The PersistentVolume's, or an inline volume's own.
    #[serde(skip)]
    pub(super) name: String,
    #[serde(skip)]
    pub(super) is_inline: bool,
    #[serde(skip)]
    pub is_block: bool,
    #[serde(skip)]
    access_modes: Vec<String>,
    #[serde(skip)]
    mount_options: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct SecretRef {
    name: Str,
    namespace: Str,
}

/// The spec of a CSIDriver. The defaults are for a driver that has no such object.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Wishes {
    pub attach_required: Option<bool>,
    pub pod_info_on_mount: bool,
    pub requires_republish: bool,
    pub token_requests: Vec<TokenRequest>,
    fs_group_policy: Str,
    volume_lifecycle_modes: Vec<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TokenRequest {
    pub audience: String,
    pub expiration_seconds: Option<i64>,
}

impl Source {
    pub fn persistent(volume: &Value, read_only: bool) -> serde_json::Result<Self> {
        let (spec, source) = (&volume["spec"], Self::deserialize(volume.at("spec.csi"))?);
        Ok(Self {
            name: volume.at("metadata.name").text().into(),
            read_only: read_only || source.read_only,
            is_block: spec["volumeMode"] == "Block",
            access_modes: spec["accessModes"].texts().map(Into::into).collect(),
            mount_options: spec["mountOptions"].texts().map(Into::into).collect(),
            ..source
        })
    }

    pub fn inline(&self, pod: &Pod, name: &str) -> Self {
        let volume_handle = format!("csi-{}", sha256(&format!("{}{name}", pod.metadata.uid)));
        let in_namespace = |secret: SecretRef| SecretRef { namespace: pod.metadata.namespace.clone(), ..secret };
        let node_publish_secret_ref = self.node_publish_secret_ref.clone().map(in_namespace);
        Self { name: name.into(), is_inline: true, volume_handle, node_publish_secret_ref, ..self.clone() }
    }

    /// Where it is on the machine once it has been published.
    pub fn path(&self, plugins: &Plugins, pod: &Pod) -> PathBuf {
        plugins.root.real(ledger::target(&pod.metadata.uid, &self.name))
    }

    pub(super) fn stage_secret(&self) -> Option<ObjectKey> {
        self.node_stage_secret_ref.as_ref().map(SecretRef::key)
    }

    pub(super) fn publish_secret(&self) -> Option<ObjectKey> {
        self.node_publish_secret_ref.as_ref().map(SecretRef::key)
    }

    pub(super) fn mode(&self) -> &'static str {
        if self.is_inline { "Ephemeral" } else { "Persistent" }
    }

    pub(super) fn is_offered(&self, wishes: &Wishes) -> bool {
        let modes = &wishes.volume_lifecycle_modes;
        modes.iter().any(|mode| mode == self.mode()) || (modes.is_empty() && !self.is_inline)
    }

    /// Whether `fsGroup` changes the owner of its files, if the driver leaves that to us.
    pub(super) fn takes_group(&self, wishes: &Wishes) -> bool {
        let has_one_node = self.is_inline || self.access_modes.iter().any(|mode| mode.starts_with("ReadWriteOnce"));
        let by_policy = match wishes.fs_group_policy.as_str() {
            "File" => true,
            "None" => false,
            _ => has_one_node && !self.fs_type.is_empty(),
        };
        by_policy && !self.read_only && !self.is_block
    }

    pub(super) fn capability(&self, driver: &Driver, fs_group: Option<u32>) -> api::Capability {
        let value = match (self.access_modes.first().map(String::as_str), driver.can(api::COUNTS_WRITERS)) {
            (Some("ReadOnlyMany"), _) => api::MULTI_NODE_READER_ONLY,
            (Some("ReadWriteMany"), _) => api::MULTI_NODE_MULTI_WRITER,
            (_, false) => api::SINGLE_NODE_WRITER,
            (Some("ReadWriteOncePod"), true) => api::SINGLE_NODE_SINGLE_WRITER,
            (_, true) => api::SINGLE_NODE_MULTI_WRITER,
        };
        let group = fs_group.filter(|_| driver.can(api::SETS_GROUP)).map(|group| group.to_string()).unwrap_or_default();
        let mount = api::Filesystem { kind: self.fs_type.clone(), flags: self.mount_options.clone(), group };
        let (block, mount) = if self.is_block { (Some(()), None) } else { (None, Some(mount)) };
        api::Capability { block, mount, access_mode: Some(api::Choice { value }) }
    }
}

impl SecretRef {
    fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn by_default_only_a_filesystem_of_one_node_takes_the_group() {
        let takes = |policy: &str, mode: &str, fs_type: &str, read_only| {
            let volume = json!({"spec": {"accessModes": [mode], "csi": {"fsType": fs_type}}});
            let wishes = Wishes { fs_group_policy: policy.into(), ..Wishes::default() };
            Source::persistent(&volume, read_only).unwrap().takes_group(&wishes)
        };
        assert!(takes("", "ReadWriteOnce", "ext4", false) && takes("File", "ReadWriteMany", "", false));
        assert!(!takes("", "ReadWriteOnce", "", false) && !takes("", "ReadWriteMany", "ext4", false));
        assert!(!takes("None", "ReadWriteOnce", "ext4", false) && !takes("File", "ReadWriteOnce", "ext4", true));
    }
}
