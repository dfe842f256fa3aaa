//! The fields that attaching depends on.

use coracle_client::view;
use coracle_model::node::NodeSpec;
use coracle_model::{Condition, Meta, ObjectKey, Str};
use serde::{Deserialize, Serialize};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Driver {
    pub metadata: Meta,
    pub spec: DriverSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DriverSpec {
    pub attach_required: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Attachment {
    pub metadata: Meta,
    pub spec: AttachmentSpec,
    pub status: AttachmentStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSpec {
    pub node_name: Str,
    source: AttachmentSource,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AttachmentSource {
    persistent_volume_name: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentStatus {
    pub attached: bool,
    pub attach_error: Option<Failure>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub message: String,
}

impl Attachment {
    pub fn volume(&self) -> ObjectKey {
        ObjectKey::cluster(&self.spec.source.persistent_volume_name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Meta,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    pub conditions: Box<[Condition]>,
    pub volumes_in_use: Box<[String]>,
    pub volumes_attached: Box<[Attached]>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attached {
    pub name: String,
    pub device_path: Str,
}

view!(Driver, Attachment, Node);
