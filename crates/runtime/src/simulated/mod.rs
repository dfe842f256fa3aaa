//! A runtime with no containers, for simulated nodes. Pods go through their states, and annotations make them fail.

mod pods;
mod script;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use futures::StreamExt;
use parking_lot::Mutex;

use crate::image::digest_of;
use crate::{
    Annotations, Connection, Container, ContainerId, ContainerSpec, ContainerStats, DiskUsage, Error, ExecOutput,
    ExecSpec, Exit, Image, ImageConfig, ImageName, ImageUsage, LogOptions, LogStream, Process, PullError, PullRequest,
    Resources, Result, Runtime, Sandbox, SandboxId, SandboxSpec, Streams,
};
use pods::{Pods, number_of};

/// One can serve any number of nodes.
#[derive(Default)]
pub struct Simulated {
    pods: Mutex<Pods>,
    /// By id.
    images: Mutex<HashMap<Arc<str>, Image>>,
}

fn id_of(name: &ImageName) -> String {
    digest_of(name.to_string().as_bytes())
}

fn nothing_there<T>() -> Result<T> {
    Err(Error::Refused("this pod is on a simulated node, so it has no processes to reach".into()))
}

#[async_trait]
impl Runtime for Simulated {
    fn name(&self) -> &str {
        "simulated"
    }

    fn version(&self) -> &str {
        env!("CARGO_PKG_VERSION")
    }

    async fn pull_image(&self, PullRequest { name, annotations, .. }: PullRequest<'_>) -> Result<Image, PullError> {
        script::pull(annotations, name)?;
        let id = id_of(name);
        let new = || Image {
            id: id.clone(),
            tags: name.digest().is_none().then(|| name.to_string()).into_iter().collect(),
            digests: vec![name.at_digest(name.digest().unwrap_or(&id)).to_string()],
            // Not root, so that `runAsNonRoot` passes.
            config: Arc::new(ImageConfig { user: "65534".into(), ..ImageConfig::default() }),
            ..Image::default()
        };
        Ok(self.images.lock().entry(id.as_str().into()).or_insert_with(new).clone())
    }

    async fn image(&self, name: &ImageName) -> Result<Option<Image>> {
        Ok(self.images.lock().get(id_of(name).as_str()).cloned())
    }

    fn hides_images(&self, annotations: &Annotations) -> bool {
        script::governs_pulls(annotations)
    }

    async fn images(&self) -> Result<Vec<Image>> {
        Ok(self.images.lock().values().cloned().collect())
    }

    async fn remove_image(&self, id: &str) -> Result<()> {
        let mut images = self.images.lock();
        if images.get_key_value(id).is_some_and(|(shared, _)| Arc::strong_count(shared) > 1) {
            return Err(Error::InUse(format!("image {id}")));
        }
        images.remove(id);
        Ok(())
    }

    async fn image_usage(&self) -> Result<ImageUsage> {
        Ok(ImageUsage::default())
    }

    async fn create_sandbox(&self, spec: SandboxSpec) -> Result<Sandbox> {
        self.pods.lock().add(spec)
    }

    async fn update_sandbox(&self, id: &SandboxId, _: Resources) -> Result<()> {
        self.pods.lock().pod(id).map(drop)
    }

    async fn stop_sandbox(&self, id: &SandboxId) -> Result<()> {
        self.pods.lock().pod(id).into_iter().for_each(|pod| pod.kill_all());
        Ok(())
    }

    async fn remove_sandbox(&self, id: &SandboxId) -> Result<()> {
        number_of(id)
            .and_then(|number| self.pods.lock().0.remove(&number))
            .into_iter()
            .for_each(|mut pod| pod.kill_all());
        Ok(())
    }

    async fn sandboxes(&self) -> Result<Vec<Sandbox>> {
        Ok(self.pods.lock().0.values().map(|pod| pod.describe()).collect())
    }

    async fn connect(&self, _: &SandboxId, _: u16) -> Result<Box<dyn Connection>> {
        nothing_there()
    }

    async fn run_container(&self, sandbox: &SandboxId, spec: ContainerSpec) -> Result<Container> {
        let image = self.images.lock().get_key_value(spec.image.as_str()).map(|(id, _)| id.clone());
        let image = image.ok_or_else(|| Error::NotFound(format!("image {}", spec.image)))?;
        Ok(self.pods.lock().pod(sandbox)?.start(spec, image))
    }

    async fn wait_container(&self, id: &ContainerId) -> Result<Exit> {
        loop {
            let (stopped, left) = {
                let mut pods = self.pods.lock();
                let (pod, place) = pods.run(id)?;
                let run = &pod.runs[place];
                if let Some(exit) = run.exit() {
                    return Ok(exit);
                }
                let left = run.ending.as_ref().map(|exit| exit.finished_at.duration_since(SystemTime::now()));
                (pod.stopped.clone().notified_owned(), left.map(Result::unwrap_or_default))
            };
            match left {
                // Boxed, so that the many that wait for ever carry no timer.
                Some(left) => drop(Box::pin(tokio::time::timeout(left, stopped)).await),
                None => stopped.await,
            }
        }
    }

    async fn stop_container(&self, id: &ContainerId, grace: Duration) -> Result<Exit> {
        self.pods.lock().run(id).map(|(pod, place)| pod.stop(place, if grace.is_zero() { 137 } else { 0 }))
    }

    async fn update_container(&self, id: &ContainerId, _: Resources) -> Result<()> {
        self.pods.lock().run(id).map(drop)
    }

    async fn remove_container(&self, id: &ContainerId) -> Result<()> {
        if let Ok((pod, place)) = self.pods.lock().run(id) {
            pod.stop(place, 137);
            pod.runs.remove(place);
        }
        Ok(())
    }

    async fn containers(&self) -> Result<Vec<Container>> {
        Ok(self.pods.lock().0.values().flat_map(|pod| pod.runs.iter().map(|run| pod.describe_run(run))).collect())
    }

    async fn exec(&self, _: &ContainerId, _: ExecSpec) -> Result<Process> {
        nothing_there()
    }

    async fn attach(&self, _: &ContainerId, _: Streams) -> Result<Process> {
        nothing_there()
    }

    /// Nothing runs, so nothing is written.
    async fn logs(&self, id: &ContainerId, _: LogOptions) -> Result<LogStream> {
        self.pods.lock().run(id).map(|_| futures::stream::empty().boxed())
    }

    async fn container_stats(&self, id: &ContainerId) -> Result<ContainerStats> {
        let mut pods = self.pods.lock();
        let (pod, place) = pods.run(id)?;
        let run = Some(&pod.runs[place]).filter(|run| run.exit().is_none()).ok_or(Error::NotRunning)?;
        let script = pod.script.as_ref().filter(|script| script.applies_to(&run.name));
        let (millis, at) = (script.map_or(0, |script| script.cpu_millis), SystemTime::now());
        let micros = at.duration_since(run.started_at).unwrap_or_default().as_micros() as u64;
        let cpu_nanos = micros.saturating_mul(millis.into());
        let working_set_bytes = script.map_or(0, |script| script.memory_bytes);
        Ok(ContainerStats { at, cpu_nanos, working_set_bytes, peak_memory_bytes: None, pids: 0 })
    }

    async fn container_disk_usage(&self, id: &ContainerId) -> Result<DiskUsage> {
        self.pods.lock().run(id).map(|_| DiskUsage::default())
    }

    /// Probes and hooks succeed.
    async fn exec_output(&self, id: &ContainerId, _: Vec<String>) -> Result<ExecOutput> {
        self.container_stats(id).await.map(|_| ExecOutput::default())
    }
}
