//! The views that serve for more than one kind.

use coracle_model::{Labels, Meta, OwnerReference, Str, Time};
use serde::Deserialize;

/// A ConfigMap or a Secret.
#[derive(Deserialize)]
pub struct WithData {
    pub metadata: Meta,
    #[serde(default)]
    pub data: Labels,
}

/// Metadata with no labels or annotations, for the loops that see objects of every kind.
#[derive(Deserialize)]
#[serde(from = "Wire")]
pub struct Identity {
    pub metadata: Meta,
}

coracle_client::view!(WithData, Identity);

#[derive(Deserialize)]
struct Wire {
    metadata: WireMeta,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireMeta {
    name: Str,
    namespace: Str,
    uid: Str,
    resource_version: Str,
    deletion_timestamp: Option<Time>,
    owner_references: Box<[OwnerReference]>,
    finalizers: Box<[Str]>,
}

impl From<Wire> for Identity {
    fn from(Wire { metadata }: Wire) -> Self {
        let WireMeta { name, namespace, uid, resource_version, deletion_timestamp, owner_references, finalizers } =
            metadata;
        let resource_version = resource_version.parse().unwrap_or_default();
        let metadata = Meta {
            name,
            namespace,
            uid,
            resource_version,
            deletion_timestamp,
            owner_references,
            finalizers,
            ..Meta::default()
        };
        Self { metadata }
    }
}
