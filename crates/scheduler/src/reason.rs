//! Why a pod does not fit. Each reason displays as upstream words it, and holds the facts that upstream leaves out.

use coracle_model::node::Taint;
use coracle_model::pod::Port;
use coracle_model::{ObjectKey, Str};
use thiserror::Error;

use crate::wake::Hopes;

/// Why a pod does not fit one node.
#[derive(Clone, Debug, PartialEq, Error)]
pub enum Reason {
    /// The pod's affinity names other nodes, as that of a DaemonSet's pod does.
    #[error("node(s) didn't satisfy plugin(s) [NodeAffinity]")]
    NotNamed,
    #[error("node(s) were unschedulable")]
    Cordoned,
    #[error("node(s) didn't match the requested node name")]
    NodeName,
    #[error("node(s) had untolerated taint(s)")]
    Taint(Taint),
    #[error("node(s) didn't match Pod's node affinity/selector")]
    NodeSelector { key: Str, wanted: Str, found: Option<Str> },
    #[error("node(s) didn't match Pod's node affinity/selector")]
    NodeAffinity,
    #[error("node(s) didn't have free ports for the requested pod ports")]
    HostPort { port: Port, holder: ObjectKey },
    #[error("Too many pods")]
    TooManyPods { allocatable: i64 },
    /// In millicores for CPU, and in bytes or a count for the rest.
    #[error("Insufficient {resource}")]
    Insufficient { resource: Str, asked: i64, free: i64, allocatable: i64 },
    #[error(
        "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
    )]
    ClaimInUse { claim: Str, holder: ObjectKey },
    #[error("node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)")]
    VolumeMissing { claim: Str, volume: Str },
    #[error("node(s) didn't match PersistentVolume's node affinity")]
    VolumeAffinity { claim: Str, volume: Str },
    #[error("node(s) didn't find available persistent volumes to bind")]
    NoVolume { claim: Str },
    #[error("node(s) had no available volume zone")]
    VolumeZone { claim: Str, volume: Str },
    #[error("node(s) didn't match pod topology spread constraints (missing required label)")]
    SpreadLabel { topology_key: Str },
    /// `here` matching pods are in the node's domain, and `fewest` in the emptiest.
    #[error("node(s) didn't match pod topology spread constraints")]
    Skew { topology_key: Str, here: u32, fewest: u32, max_skew: i32 },
    #[error("node(s) didn't match pod affinity rules")]
    PodAffinity { topology_key: Str },
    /// The pod avoids `pods` pods that are in the node's domain.
    #[error("node(s) didn't match pod anti-affinity rules")]
    PodAntiAffinity { topology_key: Str, pods: u32 },
    /// `pods` pods in the node's domain avoid this one.
    #[error("node(s) didn't satisfy existing pods anti-affinity rules")]
    AvoidedByOthers { topology_key: Str, pods: u32 },
}

impl Reason {
    pub(crate) fn preemption_may_help(&self) -> bool {
        self.hopes().pod_leaves
    }

    pub(crate) fn hopes(&self) -> Hopes {
        let none = Hopes::default();
        match self {
            Self::Insufficient { asked, allocatable, .. } => Hopes { pod_leaves: asked <= allocatable, ..none },
            Self::HostPort { .. } | Self::TooManyPods { .. } | Self::ClaimInUse { .. } => {
                Hopes { pod_leaves: true, ..none }
            }
            Self::Skew { .. } => Hopes { pod_comes: true, pod_leaves: true, topology: true, ..none },
            Self::PodAntiAffinity { .. } | Self::AvoidedByOthers { .. } => {
                Hopes { pod_leaves: true, topology: true, ..none }
            }
            Self::PodAffinity { .. } => Hopes { pod_comes: true, topology: true, ..none },
            _ => none,
        }
    }
}

/// Why a pod fits nowhere, whatever the nodes.
#[derive(Clone, Debug, PartialEq, Error)]
pub enum Blocker {
    #[error("persistentvolumeclaim {claim:?} not found")]
    ClaimMissing { claim: Str },
    #[error("waiting for ephemeral volume controller to create the persistentvolumeclaim {claim:?}")]
    EphemeralClaimMissing { claim: Str },
    #[error("persistentvolumeclaim {claim:?} bound to non-existent persistentvolume {volume:?}")]
    ClaimLost { claim: Str, volume: Str },
    #[error("persistentvolumeclaim {claim:?} is being deleted")]
    ClaimDeleting { claim: Str },
    #[error("PVC {}/{claim} was not created for pod {pod} (pod is not owner)", .pod.namespace)]
    ClaimNotOwned { claim: Str, pod: ObjectKey },
    #[error("pod has unbound immediate PersistentVolumeClaims")]
    ClaimUnbound { claim: Str },
    #[error("pod has resource claims, and this scheduler does not allocate devices dynamically")]
    ResourceClaims,
}
