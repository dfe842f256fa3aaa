//! The runtime that is built in: it needs nothing on the machine but the kernel.

mod halt;
mod host;
mod instance;
mod layout;
mod link;
mod overlay;
mod pause;
mod planning;
mod pod;
mod roster;
mod streams;
mod sysctl;
mod user;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::error::Context;
use crate::files::blocking;
use crate::image::Puller;
use crate::supervisor::protocol::Ask;
use crate::{
    Connection, Container, ContainerId, ContainerSpec, ContainerStats, DiskUsage, Error, ExecSpec, Exit, Image,
    ImageName, ImageStore, ImageUsage, LogOptions, LogStream, Process, PullError, PullRequest, RegistryOptions,
    Resources, Result, Runtime, Sandbox, SandboxId, SandboxSpec, Streams,
};
pub use halt::halt;
pub(crate) use host::mount_namespace;
pub use host::{Host, check_folder, teardown};
pub(crate) use layout::Layout;
use roster::Roster;

/// Below this, the kernel cannot even make a process.
const SMALLEST_MEMORY: u64 = 1 << 20;

/// Real containers, under the cluster's supervisor.
pub struct Embedded {
    roster: Arc<Roster>,
    puller: Puller,
}

impl Embedded {
    /// Adopts the sandboxes and containers that the data folder holds.
    pub fn new(host: Host, registries: RegistryOptions) -> Result<Self> {
        let images = Arc::new(ImageStore::open(&host.data_dir)?);
        images.sweep()?;
        Ok(Self { puller: Puller::new(images.clone(), registries)?, roster: Arc::new(Roster::adopt(host, images)?) })
    }

    fn host(&self) -> &Host {
        &self.roster.host
    }
}

/// Carries a step through even if its caller gives up, so that nothing is left half made.
async fn to_the_end<T: Send + 'static>(step: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(step).await.context("finish a runtime call")?
}

#[async_trait]
impl Runtime for Embedded {
    fn name(&self) -> &str {
        "coracle"
    }

    fn version(&self) -> &str {
        env!("CARGO_PKG_VERSION")
    }

    async fn pull_image(&self, request: PullRequest<'_>) -> Result<Image, PullError> {
        self.puller.pull(request.name, request.credentials).await
    }

    async fn image(&self, name: &ImageName) -> Result<Option<Image>> {
        if name.is_built_in() {
            return self.puller.pull(name, &[]).await.map(Some).map_err(|error| Error::Refused(error.message));
        }
        self.roster.images.find(name)
    }

    async fn images(&self) -> Result<Vec<Image>> {
        self.roster.images.list()
    }

    async fn remove_image(&self, id: &str) -> Result<()> {
        let (images, id) = (self.roster.images.clone(), id.to_owned());
        blocking(move || images.remove(&id)).await
    }

    async fn image_usage(&self) -> Result<ImageUsage> {
        let images = self.roster.images.clone();
        blocking(move || images.usage()).await
    }

    async fn create_sandbox(&self, spec: SandboxSpec) -> Result<Sandbox> {
        to_the_end(self.roster.clone().create_pod(spec)).await
    }

    async fn update_sandbox(&self, id: &SandboxId, resources: Resources) -> Result<()> {
        let cgroup = self.roster.pod(id)?.cgroup(self.host());
        blocking(move || cgroup.update(&pod::workable(resources))).await
    }

    async fn stop_sandbox(&self, id: &SandboxId) -> Result<()> {
        to_the_end(self.roster.clone().end_pod(id.clone(), false)).await
    }

    async fn remove_sandbox(&self, id: &SandboxId) -> Result<()> {
        to_the_end(self.roster.clone().end_pod(id.clone(), true)).await
    }

    async fn sandboxes(&self) -> Result<Vec<Sandbox>> {
        Ok(self.roster.pods.lock().values().map(|pod| pod.describe(self.host())).collect())
    }

    async fn connect(&self, id: &SandboxId, port: u16) -> Result<Box<dyn Connection>> {
        Ok(Box::new(self.roster.pod(id)?.connect(self.host(), port).await?))
    }

    async fn run_container(&self, sandbox: &SandboxId, spec: ContainerSpec) -> Result<Container> {
        to_the_end(self.roster.clone().run(sandbox.clone(), spec)).await
    }

    async fn wait_container(&self, id: &ContainerId) -> Result<Exit> {
        self.roster.instance(id)?.wait(self.host()).await
    }

    async fn stop_container(&self, id: &ContainerId, grace: Duration) -> Result<Exit> {
        self.roster.instance(id)?.stop(self.host(), grace).await
    }

    fn unenforced(&self, resources: &Resources) -> Option<String> {
        let cgroup = &self.host().cgroup;
        let limits = [("cpu", resources.cpu_limit_millis), ("memory", resources.memory_limit_bytes)];
        let is_idle =
            |(name, limit): (&'static str, Option<u64>)| (limit.is_some() && !cgroup.has(name)).then_some(name);
        let idle: Vec<_> = limits.into_iter().filter_map(is_idle).collect();
        let lack = cgroup.lack().filter(|_| !idle.is_empty())?;
        Some(format!("The limit on {} has no effect, since {lack}", idle.join(" and ")))
    }

    async fn update_container(&self, id: &ContainerId, resources: Resources) -> Result<()> {
        let cgroup = self.roster.instance(id)?.cgroup(self.host());
        blocking(move || cgroup.update(&resources)).await
    }

    async fn remove_container(&self, id: &ContainerId) -> Result<()> {
        to_the_end(self.roster.clone().end_instance(id.clone(), true)).await
    }

    async fn containers(&self) -> Result<Vec<Container>> {
        let instances: Vec<_> = self.roster.instances.lock().values().cloned().collect();
        for instance in &instances {
            instance.watch(self.host(), Ask::Wait).await?;
        }
        Ok(instances.iter().map(|instance| instance.describe()).collect())
    }

    async fn exec(&self, id: &ContainerId, spec: ExecSpec) -> Result<Process> {
        self.roster.instance(id)?.exec(self.host(), spec).await
    }

    async fn attach(&self, id: &ContainerId, streams: Streams) -> Result<Process> {
        self.roster.instance(id)?.attach(self.host(), streams).await
    }

    async fn logs(&self, id: &ContainerId, options: LogOptions) -> Result<LogStream> {
        self.roster.instance(id)?.logs(self.host(), options).await
    }

    async fn container_stats(&self, id: &ContainerId) -> Result<ContainerStats> {
        self.roster.instance(id)?.cgroup(self.host()).stats().ok_or(Error::NotRunning)
    }

    async fn container_disk_usage(&self, id: &ContainerId) -> Result<DiskUsage> {
        let (instance, host) = (self.roster.instance(id)?, self.roster.host.clone());
        Ok(blocking(move || instance.disk_usage(&host)).await)
    }
}
