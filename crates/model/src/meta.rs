//! The parts of `metadata` that loops read, and the ways to name an object.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

use crate::{Labels, Resource, Str, Time};

/// A whole copy of the object, which no loop reads.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: Str,
    /// Empty for an object that has no namespace.
    pub namespace: Str,
    pub uid: Str,
    #[serde(deserialize_with = "revision")]
    pub resource_version: u64,
    pub generation: i64,
    #[serde(deserialize_with = "null_as_default")]
    pub creation_timestamp: Time,
    pub deletion_timestamp: Option<Time>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub labels: Labels,
    /// All but kubectl's last applied configuration.
    #[serde(deserialize_with = "annotations")]
    pub annotations: Labels,
    pub owner_references: Box<[OwnerReference]>,
    pub finalizers: Box<[Str]>,
}

impl Meta {
    pub fn key(&self) -> ObjectKey {
        ObjectKey { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == name)
    }

    /// The owner that manages this object.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    /// The reference that this object, a `resource`, puts on the objects that it manages.
    pub fn as_controller(&self, resource: &Resource) -> OwnerReference {
        OwnerReference {
            api_version: resource.api_version(),
            kind: resource.kind.clone(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            controller: true,
            block_owner_deletion: true,
        }
    }

    /// How an Event names this object, a `resource`.
    pub fn object_ref(&self, resource: &Resource) -> ObjectRef {
        ObjectRef {
            api_version: resource.api_version(),
            kind: resource.kind.clone(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            field_path: Str::default(),
        }
    }
}

/// For `deserialize_with`, on a field that servers write as `null` when it is empty.
pub fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

fn revision<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    Ok(Str::deserialize(input)?.parse().unwrap_or_default())
}

fn annotations<'de, D: Deserializer<'de>>(input: D) -> Result<Labels, D::Error> {
    let all = Labels::deserialize(input)?;
    Ok(if all.contains_key(LAST_APPLIED) { all.without(LAST_APPLIED) } else { all })
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: Str,
    pub kind: Str,
    pub name: Str,
    pub uid: Str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub controller: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub block_owner_deletion: bool,
}

/// Names an object among those of its resource. Keys sort by namespace, then name.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectKey {
    pub namespace: Str,
    pub name: Str,
}

impl ObjectKey {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The key of an object that has no namespace.
    pub fn cluster(name: &str) -> Self {
        Self::new("", name)
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

/// Logs show a work loop's keys this way.
impl fmt::Debug for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A `core/v1` ObjectReference.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectRef {
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub api_version: Str,
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub kind: Str,
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub namespace: Str,
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub name: Str,
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub uid: Str,
    /// A part of the object, such as `spec.containers{web}`.
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub field_path: Str,
}

/// The fields that the conditions of all kinds draw from. Those left empty are not written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: Str,
    /// `True`, `False` or `Unknown`.
    pub status: Str,
    #[serde(skip_serializing_if = "Str::is_empty")]
    pub reason: Str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_probe_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_heartbeat_time: Option<Time>,
}

impl Condition {
    pub fn new(kind: &str, holds: bool, reason: &str, message: impl Into<String>, now: Time) -> Self {
        Self {
            kind: kind.into(),
            status: if holds { "True" } else { "False" }.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time: Some(now),
            ..Self::default()
        }
    }

    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
        conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Adds this condition or replaces the one of its type, whose transition time stays if the status does.
    pub fn set_in(mut self, conditions: &mut Vec<Condition>) {
        match conditions.iter_mut().find(|old| old.kind == self.kind) {
            Some(old) => {
                if old.status == self.status {
                    self.last_transition_time = old.last_transition_time;
                }
                *old = self;
            }
            None => conditions.push(self),
        }
    }
}
