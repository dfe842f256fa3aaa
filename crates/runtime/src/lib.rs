//! Images and containers behind one trait, [`Runtime`]. Knows no API.

mod container;
mod error;
mod image;
mod process;
mod runtime;
mod sandbox;
mod usage;

pub use container::{
    Capabilities, Container, ContainerId, ContainerSpec, Exit, Mount, Propagation, Resources, Seccomp, Security,
};
pub use error::{Error, PullError, PullFailure, Result};
pub use image::{Credentials, Image, ImageConfig, ImageName, InvalidImageName, PullRequest};
pub use process::{Connection, ExecOutput, ExecSpec, LogOptions, LogStream, Process, Reader, Streams, Writer};
pub use runtime::Runtime;
pub use sandbox::{Annotations, PidNamespace, PodIdentity, Sandbox, SandboxId, SandboxSpec};
pub use usage::{ContainerStats, DiskUsage, ImageUsage};
