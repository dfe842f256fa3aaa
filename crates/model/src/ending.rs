//! Who ended a container, which a pod's status does not say. The node notes it on the pod.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Quantity, Str, Time};

/// Holds [`Endings`] as JSON.
pub const ANNOTATION: &str = "coracle.local/endings";

/// The last end of each container, by its name. Clean, wanted exits are left out.
pub type Endings = BTreeMap<Str, Ending>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    pub by: EndedBy,
    /// Tells which run this is about.
    #[serde(rename = "containerID")]
    pub container_id: String,
    pub exit_code: i32,
    pub finished_at: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_memory_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_limit: Option<Quantity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EndedBy {
    /// Nothing on the node asked it to stop.
    Itself,
    OutOfMemory,
    LivenessProbe,
    StartupProbe,
    PostStartHook,
    Eviction,
    Deletion,
    /// `activeDeadlineSeconds`.
    Deadline,
    /// A new image, or a resize that needs a restart.
    Update,
    /// The containers that it ran beside had finished.
    PodFinished,
    /// The machine or the cluster was restarted under it.
    NodeRestart,
}

/// Anyone can edit an annotation, so one that does not parse says nothing.
pub fn parse(annotation: &str) -> Endings {
    serde_json::from_str(annotation).unwrap_or_default()
}
