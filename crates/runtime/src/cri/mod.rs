//! Another runtime, such as containerd, through the Container Runtime Interface. It must share our mount namespace.

mod api;
mod config;
mod containers;
mod endpoint;
mod health;
mod images;
mod logs;
mod pins;
mod sandboxes;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use coracle_grpc::Channel;
use coracle_streams::{Command, Wanted, call_command, call_port};
use futures::{FutureExt, TryFutureExt};
use tokio::sync::{Notify, watch};

use crate::error::Context;
use crate::process::OUTPUT_LIMIT;
use crate::{
    Connection, Container, ContainerId, ContainerSpec, ContainerStats, DiskUsage, Error, ExecOutput, ExecSpec, Exit,
    Image, ImageName, ImageUsage, LogOptions, LogStream, Process, PullError, PullRequest, Resources, Result, Runtime,
    Sandbox, SandboxId, SandboxSpec, Streams, log,
};
use api::Text;
pub use endpoint::Endpoint;
use logs::Rotation;

/// Containers on the runtime at an [`Endpoint`].
pub struct Remote(Arc<Cri>);

struct Cri {
    endpoint: Endpoint,
    channel: Channel,
    trouble: watch::Sender<Option<String>>,
    /// A call found the runtime away.
    doubt: Notify,
    rotation: Rotation,
}

impl Remote {
    pub async fn start(endpoint: Endpoint) -> Result<Self> {
        let cri = Arc::new(Cri::new(endpoint)?);
        cri.check_health().await;
        tokio::spawn(cri.clone().follow_health());
        tokio::spawn(cri.clone().rotate_logs());
        Ok(Self(cri))
    }
}

impl Cri {
    fn new(endpoint: Endpoint) -> Result<Self> {
        let (channel, rotation) = (Channel::unix(&endpoint.socket), Rotation::new()?);
        Ok(Self { endpoint, channel, trouble: watch::Sender::default(), doubt: Notify::new(), rotation })
    }

    async fn stats(&self, id: &str) -> Result<api::Stats> {
        let about: api::AboutStats = self.call("/runtime.v1.RuntimeService/ContainerStats", Text::of(id)).await?;
        Ok(about.stats.unwrap_or_default())
    }
}

async fn join(url: Text, wanted: Wanted) -> Result<Process> {
    let Command { stdin, stdout, stderr, resize, exit } =
        call_command(&url.text, wanted).await.context("reach the runtime's streaming server")?;
    Ok(Process { stdin, stdout, stderr, resize, exit: exit.map_err(Error::Refused).boxed() })
}

fn wanted(Streams { stdin, stdout, stderr }: Streams, tty: bool) -> Wanted {
    Wanted { stdin, stdout, stderr: stderr && !tty, tty }
}

#[async_trait]
impl Runtime for Remote {
    fn name(&self) -> &str {
        &self.0.endpoint.name
    }

    fn version(&self) -> &str {
        self.0.endpoint.version.trim_start_matches('v')
    }

    fn trouble(&self) -> Option<watch::Receiver<Option<String>>> {
        Some(self.0.trouble.subscribe())
    }

    fn has_handler(&self, _: &str) -> bool {
        true
    }

    async fn pull_image(&self, request: PullRequest<'_>) -> Result<Image, PullError> {
        self.0.pull(request).await
    }

    async fn image(&self, name: &ImageName) -> Result<Option<Image>> {
        self.0.find_image(&name.to_string()).await
    }

    async fn images(&self) -> Result<Vec<Image>> {
        self.0.all_images().await
    }

    async fn remove_image(&self, id: &str) -> Result<()> {
        self.0.discard_image(id).await
    }

    async fn image_usage(&self) -> Result<ImageUsage> {
        self.0.image_filesystem().await
    }

    async fn create_sandbox(&self, spec: SandboxSpec) -> Result<Sandbox> {
        self.0.run_sandbox(spec).await
    }

    async fn update_sandbox(&self, _: &SandboxId, resources: Resources) -> Result<()> {
        config::refuse_pod_limits(resources)
    }

    async fn stop_sandbox(&self, id: &SandboxId) -> Result<()> {
        self.0.halt_sandbox(id).await
    }

    async fn remove_sandbox(&self, id: &SandboxId) -> Result<()> {
        self.0.discard_sandbox(id).await
    }

    async fn sandboxes(&self) -> Result<Vec<Sandbox>> {
        self.0.all_sandboxes().await
    }

    async fn connect(&self, id: &SandboxId, port: u16) -> Result<Box<dyn Connection>> {
        let url: Text = self.0.call("/runtime.v1.RuntimeService/PortForward", Text::of(id)).await?;
        let (reader, writer) = call_port(&url.text, port).await.context("reach the runtime's streaming server")?;
        Ok(Box::new(tokio::io::join(reader, writer)))
    }

    async fn run_container(&self, sandbox: &SandboxId, spec: ContainerSpec) -> Result<Container> {
        self.0.start_container(sandbox, spec).await
    }

    async fn wait_container(&self, id: &ContainerId) -> Result<Exit> {
        self.0.exit_of(id).await
    }

    async fn stop_container(&self, id: &ContainerId, grace: Duration) -> Result<Exit> {
        self.0.halt_container(id, grace).await?;
        self.0.exit_of(id).await
    }

    async fn update_container(&self, id: &ContainerId, resources: Resources) -> Result<()> {
        let request = api::UpdateContainer { id: id.to_string(), resources: Some(config::resources(resources)) };
        Ok(self.0.call("/runtime.v1.RuntimeService/UpdateContainerResources", request).await?)
    }

    async fn remove_container(&self, id: &ContainerId) -> Result<()> {
        self.0.discard_container(id).await
    }

    async fn containers(&self) -> Result<Vec<Container>> {
        self.0.all_containers().await
    }

    async fn exec(&self, id: &ContainerId, spec: ExecSpec) -> Result<Process> {
        let wanted @ Wanted { stdin, stdout, stderr, tty } = wanted(spec.streams, spec.tty);
        let request = api::Exec { id: id.to_string(), command: spec.command, tty, stdin, stdout, stderr };
        join(self.0.call("/runtime.v1.RuntimeService/Exec", request).await?, wanted).await
    }

    async fn attach(&self, id: &ContainerId, streams: Streams) -> Result<Process> {
        let has_terminal = self.0.inspect(id, true).await?.1["runtimeSpec"]["process"]["terminal"] == true;
        let wanted @ Wanted { stdin, stdout, stderr, tty } = wanted(streams, has_terminal);
        let request = api::Attach { id: id.to_string(), stdin, tty, stdout, stderr };
        join(self.0.call("/runtime.v1.RuntimeService/Attach", request).await?, wanted).await
    }

    async fn logs(&self, id: &ContainerId, options: LogOptions) -> Result<LogStream> {
        self.0.clone().read_log(id.to_string(), options).await
    }

    async fn container_stats(&self, id: &ContainerId) -> Result<ContainerStats> {
        let api::Stats { cpu, memory, .. } = self.0.stats(id).await?;
        let (cpu, memory) = cpu.zip(memory).ok_or(Error::NotRunning)?;
        let (cpu_nanos, working_set_bytes) = (api::number(cpu.amount), api::number(memory.amount));
        // CRI counts neither the peak nor the processes of a container.
        Ok(ContainerStats { at: api::moment(cpu.at), cpu_nanos, working_set_bytes, peak_memory_bytes: None, pids: 0 })
    }

    async fn container_disk_usage(&self, id: &ContainerId) -> Result<DiskUsage> {
        let api::Filesystem { bytes, inodes, .. } = self.0.stats(id).await?.writable_layer.unwrap_or_default();
        let log_bytes = log::size(&self.0.log_folder(&self.0.inspect(id, false).await?.0)?);
        Ok(DiskUsage { writable_bytes: api::number(bytes), writable_inodes: api::number(inodes), log_bytes })
    }

    async fn exec_output(&self, id: &ContainerId, command: Vec<String>) -> Result<ExecOutput> {
        let request = api::Exec { id: id.to_string(), command, ..api::Exec::default() };
        let api::Executed { stdout, stderr, code } =
            self.0.channel.call("/runtime.v1.RuntimeService/ExecSync", request).await?;
        let start = |output: Vec<u8>| output.into_iter().take(OUTPUT_LIMIT as usize);
        Ok(ExecOutput { code, output: start(stdout).chain(start(stderr)).collect() })
    }
}
