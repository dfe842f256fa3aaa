//! Images and containers behind one trait, [`Runtime`]. Knows no API.

mod capabilities;
mod cgroup;
mod changes;
mod container;
mod cri;
mod embedded;
mod error;
mod files;
mod image;
mod kernel;
mod log;
mod pipe;
mod process;
mod rootless;
mod runtime;
mod sandbox;
mod seccomp;
mod simulated;
mod supervisor;
mod usage;

pub use cgroup::check_cgroups;
pub use changes::Changes;
pub use container::{
    Capabilities, Container, ContainerId, ContainerSpec, Device, Exit, GRACE_ANNOTATION, Mount, Propagation, Resources,
    Seccomp, Security,
};
pub use cri::{Endpoint, Remote};
pub use embedded::{Embedded, Host, check_folder, halt, teardown};
pub use error::{Error, PullError, PullFailure, Result};
pub use image::{
    BUILT_IN_IMAGE, Credentials, Image, ImageConfig, ImageName, ImageStore, InvalidImageName, Mirror, PullRequest,
    RegistryOptions,
};
pub use kernel::{OwnMounts, enter_empty_network};
pub use process::{Connection, ExecOutput, ExecSpec, LogOptions, LogStream, Process, Streams};
pub use rootless::{
    Lack, Subordinate, become_root, check_ids, check_outbound, enter_user_namespace, is_rootless, owns_network,
};
pub use runtime::Runtime;
pub use sandbox::{Annotations, HostPort, PidNamespace, PodIdentity, Sandbox, SandboxId, SandboxSpec};
pub use simulated::Simulated;
pub use supervisor::supervise_if_asked;
pub use usage::{ContainerStats, DiskUsage, ImageUsage};
