//! The smallest view of an object, for the loops that see objects of every kind.

use coracle_model::{Meta, OwnerReference, Str, Time};
use serde::Deserialize;

/// Metadata with no labels or annotations.
#[derive(Deserialize)]
#[serde(from = "Wire")]
pub struct Identity {
    pub metadata: Meta,
}

coracle_client::view!(Identity);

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
