//! The one trait by which a node runs images, shaped so that CRI can stand behind it.

use std::time::Duration;

use async_trait::async_trait;

use crate::{
    Annotations, Connection, Container, ContainerId, ContainerSpec, ContainerStats, DiskUsage, ExecOutput, ExecSpec,
    Exit, Image, ImageName, ImageUsage, LogOptions, LogStream, Process, PullError, PullRequest, Resources, Result,
    Sandbox, SandboxId, SandboxSpec, Streams,
};

/// Images, sandboxes and containers on one node. Calls may run concurrently.
///
/// Stopping or removing what is already gone succeeds.
#[async_trait]
pub trait Runtime: Send + Sync + 'static {
    /// The scheme of container ids and of the node's runtime version, as in `coracle://0.1.0`.
    fn name(&self) -> &str;

    /// The runtime's own version.
    fn version(&self) -> &str;

    /// Why it cannot run pods now, for a runtime that can be down.
    fn trouble(&self) -> Option<tokio::sync::watch::Receiver<Option<String>>> {
        None
    }

    /// Whether a RuntimeClass's handler may be one of its own. These all mean an ordinary container.
    fn has_handler(&self, handler: &str) -> bool {
        ["coracle", "runc", "crun"].contains(&handler)
    }

    /// Asks the registry what the name means now, and fetches what is missing.
    /// Concurrent pulls share their downloads. Dropping the future gives up the pull.
    async fn pull_image(&self, request: PullRequest<'_>) -> Result<Image, PullError>;

    /// The image if it is present. Cheap: call it before every start.
    async fn image(&self, name: &ImageName) -> Result<Option<Image>>;

    /// Whether a pod with these annotations is to find no image present, as a simulated failed pull needs.
    fn hides_images(&self, _annotations: &Annotations) -> bool {
        false
    }

    /// All images that are present.
    async fn images(&self) -> Result<Vec<Image>>;

    /// Removes an image by [`Image::id`]. Fails with [`crate::Error::InUse`] while a container has it.
    async fn remove_image(&self, id: &str) -> Result<()>;

    /// What images take, and the filesystem that holds them and the writable layers.
    async fn image_usage(&self) -> Result<ImageUsage>;

    /// Makes a pod's namespaces and cgroup. The network namespace has only loopback, which is up.
    async fn create_sandbox(&self, spec: SandboxSpec) -> Result<Sandbox>;

    /// Changes the limits of the pod as a whole. Raise them before a container's, and lower them after.
    async fn update_sandbox(&self, id: &SandboxId, resources: Resources) -> Result<()>;

    /// Kills what still runs and frees the namespaces and cgroups. The containers' exits and logs stay, and the
    /// sandbox is listed as not ready.
    async fn stop_sandbox(&self, id: &SandboxId) -> Result<()>;

    /// Kills and removes the sandbox's containers, their logs included, and then the sandbox.
    async fn remove_sandbox(&self, id: &SandboxId) -> Result<()>;

    /// All sandboxes, for adoption after a restart.
    async fn sandboxes(&self) -> Result<Vec<Sandbox>>;

    /// Connects to a port on the sandbox's loopback, for port-forward.
    async fn connect(&self, id: &SandboxId, port: u16) -> Result<Box<dyn Connection>>;

    /// Creates a container and starts it, returning once its command has been executed.
    ///
    /// An `Err` means that nothing was created (CreateContainerError). A container that was created but could not
    /// start is `Ok`, with an [`Exit`] whose `start_error` says why (RunContainerError).
    async fn run_container(&self, sandbox: &SandboxId, spec: ContainerSpec) -> Result<Container>;

    /// Resolves when the container has ended, at once if it already has. Safe to drop and to call many times.
    async fn wait_container(&self, id: &ContainerId) -> Result<Exit>;

    /// Sends the stop signal, then SIGKILL after `grace` (at once if zero), and waits for the end.
    /// A second call with a shorter grace wins.
    async fn stop_container(&self, id: &ContainerId, grace: Duration) -> Result<Exit>;

    /// Why some of these limits would have no effect here, if so.
    fn unenforced(&self, _resources: &Resources) -> Option<String> {
        None
    }

    /// Changes a running container's limits in place.
    async fn update_container(&self, id: &ContainerId, resources: Resources) -> Result<()>;

    /// Kills the container if it runs, and removes its log and writable layer.
    async fn remove_container(&self, id: &ContainerId) -> Result<()>;

    /// All containers, running or ended, for adoption after a restart.
    async fn containers(&self) -> Result<Vec<Container>>;

    /// Runs a command in a container, with the container's own user, environment and confinement.
    async fn exec(&self, id: &ContainerId, spec: ExecSpec) -> Result<Process>;

    /// Joins the streams of a container's main process. With a terminal, all output comes on `stdout`.
    async fn attach(&self, id: &ContainerId, streams: Streams) -> Result<Process>;

    /// A container's output, until the container is removed.
    async fn logs(&self, id: &ContainerId, options: LogOptions) -> Result<LogStream>;

    /// What a running container uses now. Cheap: it reads a few counters.
    async fn container_stats(&self, id: &ContainerId) -> Result<ContainerStats>;

    /// What a container's writable layer and log take. Costly: it walks the files.
    async fn container_disk_usage(&self, id: &ContainerId) -> Result<DiskUsage>;

    /// Runs a probe or hook to its end. Dropping the future kills the command, so wrap it in a timeout.
    async fn exec_output(&self, id: &ContainerId, command: Vec<String>) -> Result<ExecOutput> {
        let streams = Streams { stdin: false, stdout: true, stderr: true };
        self.exec(id, ExecSpec { command, streams, tty: false }).await?.output().await
    }
}
