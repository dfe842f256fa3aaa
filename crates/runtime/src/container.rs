//! A container: what to run, how to confine it, and how it ended.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::{Annotations, SandboxId};

/// Names one run of a container within one runtime.
pub type ContainerId = Arc<str>;

/// In [`ContainerSpec::annotations`], the pod's grace period in seconds, for a stop that no node is there to time.
pub const GRACE_ANNOTATION: &str = "io.kubernetes.pod.terminationGracePeriod";

/// What to run. The runtime fills the gaps from the image.
#[derive(Clone, Debug, Default)]
pub struct ContainerSpec {
    /// The container's name in its pod.
    pub name: String,
    /// The restart count.
    pub attempt: u32,
    /// The [`crate::Image::id`] of an image that is present.
    pub image: String,
    /// Replaces the image's entrypoint, and drops its arguments, unless empty.
    pub command: Vec<String>,
    /// Replaces the image's arguments unless empty.
    pub args: Vec<String>,
    /// Laid over the image's; later entries win. `PATH`, `HOME`, `HOSTNAME` and `TERM` get defaults.
    pub env: Vec<(String, String)>,
    pub working_dir: Option<String>,
    /// In any order. The node supplies `/etc/hosts`, `/etc/resolv.conf` and the termination log as mounts;
    /// the runtime supplies `/etc/hostname`, `/dev`, `/dev/shm`, `/proc` and `/sys`.
    pub mounts: Vec<Mount>,
    pub devices: Vec<Device>,
    pub security: Security,
    pub resources: Resources,
    /// From -1000 to 1000. Where lowering it is not permitted, the runtime's own value stays.
    pub oom_score_adj: i32,
    /// A name such as `SIGQUIT`, in place of the image's stop signal.
    pub stop_signal: Option<String>,
    pub stdin: bool,
    /// Closes stdin when the first attached client closes its own.
    pub stdin_once: bool,
    pub tty: bool,
    /// Shares this container's processes (an ephemeral container's target).
    pub pid_target: Option<ContainerId>,
    /// It is meant to end by itself, as an init container or a Job's is. A simulated one then does so at once.
    pub finishes: bool,
    /// The node's own notes, given back in [`Container::annotations`].
    pub annotations: Annotations,
}

/// How long a container with these annotations gets to stop, when the whole cluster does.
pub(crate) fn grace_within(annotations: &Annotations, longest: Duration) -> Duration {
    let own = annotations.get(GRACE_ANNOTATION).and_then(|seconds| seconds.parse().ok());
    own.map_or(longest, Duration::from_secs).min(longest)
}

/// A file or folder of the node, shown in the container with whatever is mounted under it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Mount {
    /// Must exist. `/proc/PID/fd/N` works, if the descriptor stays open until the container has started.
    pub source: PathBuf,
    pub destination: PathBuf,
    pub read_only: bool,
    /// Makes the mounts under it read-only too.
    pub recursive_read_only: bool,
    pub propagation: Propagation,
}

/// A device node of the machine that the container gets, and may open.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Device {
    pub source: PathBuf,
    pub destination: PathBuf,
    /// Some of `r` to read, `w` to write and `m` to make a node.
    pub permissions: String,
}

/// Which way later mounts travel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Propagation {
    #[default]
    None,
    HostToContainer,
    Bidirectional,
}

/// A container's security context, with the pod's already merged in.
#[derive(Clone, Debug, Default)]
pub struct Security {
    /// In place of the image's user.
    pub run_as_user: Option<u32>,
    /// In place of the user's own group.
    pub run_as_group: Option<u32>,
    /// `supplementalGroups` and `fsGroup`.
    pub supplemental_groups: Vec<u32>,
    /// Leaves out the groups that the image's `/etc/group` gives the user.
    pub strict_groups: bool,
    pub capabilities: Capabilities,
    pub privileged: bool,
    /// `allowPrivilegeEscalation: false`.
    pub no_new_privileges: bool,
    pub read_only_root: bool,
    /// `procMount: Unmasked`.
    pub unmasked_proc: bool,
    pub seccomp: Seccomp,
}

/// Changes to the default capabilities. Names are as in a manifest: `NET_ADMIN`, `CAP_NET_ADMIN` or `ALL`.
#[derive(Clone, Debug, Default)]
pub struct Capabilities {
    pub add: Vec<String>,
    pub drop: Vec<String>,
}

/// Which system calls a container may make.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Seccomp {
    #[default]
    Unconfined,
    RuntimeDefault,
    /// The whole path of a profile in the OCI format.
    Localhost(PathBuf),
}

/// Shares and limits. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    /// Sets the share of a busy CPU.
    pub cpu_request_millis: u64,
    pub cpu_limit_millis: Option<u64>,
    pub memory_limit_bytes: Option<u64>,
    pub pids_limit: Option<u64>,
}

/// One run of a container.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Container {
    pub id: ContainerId,
    pub sandbox: SandboxId,
    pub name: String,
    pub attempt: u32,
    /// The [`crate::Image::id`].
    pub image: String,
    pub started_at: SystemTime,
    /// The user and groups that it started with.
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub annotations: Annotations,
    /// `None` while it runs.
    pub exit: Option<Exit>,
}

/// How a container ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// The exit status, 128 plus the signal, 128 for a failed start, or 255 if it was `lost`.
    pub code: i32,
    pub finished_at: SystemTime,
    /// The kernel killed one of its processes for lack of memory.
    pub oom_killed: bool,
    pub peak_memory_bytes: Option<u64>,
    /// Why its command never ran.
    pub start_error: Option<String>,
    /// Nothing saw it end: the machine restarted or the supervisor was killed.
    pub lost: bool,
}

impl Exit {
    /// An ordinary end, now.
    pub fn now(code: i32) -> Self {
        let finished_at = SystemTime::now();
        Self { code, finished_at, oom_killed: false, peak_memory_bytes: None, start_error: None, lost: false }
    }
}
