//! Every cause that a finding can have. Each has an entry in `docs/why.md`.

use serde::Serialize;

use crate::Hop;

macro_rules! causes {
    ($($hop:ident: [$($lasting:ident),*] may heal [$($healing:ident),*];)*) => {
        /// Its name in kebab case is a stable code.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Cause { $($($lasting,)* $($healing,)*)* }

        impl Cause {
            pub const ALL: &[Self] = &[$($(Self::$lasting,)* $(Self::$healing,)*)*];

            /// Where it usually stops a rollout.
            pub(crate) fn hop(self) -> Hop {
                match self { $($(Self::$lasting)|* $(| Self::$healing)* => Hop::$hop,)* }
            }

            pub(crate) fn may_heal(self) -> bool {
                [$($(Self::$healing,)*)*].contains(&self)
            }
        }
    };
}

causes! {
    Api: [
        ApiRefuses, Forbidden
    ] may heal [
        HeldByFinalizer
    ];
    Controller: [
        QuotaExceeded, QuotaNeedsResources, LimitRange, PodSecurity, AdmissionDenied, ServiceAccountMissing,
        ClassMissing, PodRefused, Paused, Suspended, ScaledToZero, UpdateOnDelete, RolloutBlocked, DeadlineExceeded,
        JobFailed
    ] may heal [
        ControllerNotRunning, WebhookUnreachable
    ];
    Scheduler: [
        WantedOnNoNode, NoScheduler, InsufficientResources, ResourceNotAdvertised, TooManyPods, UntoleratedTaint,
        NodeCordoned, NodeSelector, HostPortTaken, PodAffinity, TopologySpread, VolumeZone, ClaimMissing,
        ClaimUnusable, StorageClassMissing
    ] may heal [
        SchedulingGated, NoNodes, ClaimUnbound, Unschedulable
    ];
    Node: [
        NodeRefused, ReferenceMissing, KeyMissing, ImageNameInvalid, ImageNotFound, ImageUnauthorized,
        RegistryUnknownHost, RegistryUntrusted, ImageWrongPlatform, ImageNeverPulled, RunsAsRoot, ContainerConfig,
        MemoryUnit, Evicted, DeviceAllocationFailed
    ] may heal [
        NodeNotReady, NodePressure, MountFailed, SandboxFailed, RegistryUnreachable, RegistryRateLimit,
        ImagePullFailed, RuntimeDown, CsiDriverMissing, AttachFailed, UnmountFailed
    ];
    Container: [
        CommandNotFound, OutOfMemory, Crashed, ExitsZero, ProbeKillsSlowStart, ProbeKills, HookFailed,
        JobHeldBySidecar
    ] may heal [
        InitNeverEnds, SigtermIgnored
    ];
    Readiness: [
        ProbeWrongPath, ProbeWrongPort
    ] may heal [
        ProbeTimeout, ProbeFailing, ReadinessGate
    ];
    Service: [
        SelectorMatchesNothing, WrongTargetPort, ListensOnLoopback, NetworkPolicy, HealthCheckPath
    ] may heal [
        NoEndpoints, LoadBalancerPending, RequestFailed
    ];
    Ingress: [
        BackendMissing, IngressClass, TlsSecretMissing
    ] may heal [
        IngressNoAddress, BackendUnhealthy
    ];
}

impl Cause {
    pub fn code(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }
}

#[test]
fn each_cause_is_documented_with_whether_it_may_heal() {
    let manual = include_str!("../../../docs/why.md");
    for cause in Cause::ALL {
        let entry = format!("| `{}`{} |", cause.code(), if cause.may_heal() { " †" } else { "" });
        assert!(manual.contains(&entry), "{entry}");
    }
}
