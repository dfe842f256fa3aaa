//! The sandboxes and containers that exist, and the steps that add and remove them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::Host;
use super::instance::{Instance, RECORD, remove_files};
use super::pod::Pod;
use crate::files::{blocking, entries, read_json, remove_file};
use crate::{Container, ContainerId, ContainerSpec, Error, ImageStore, Result, Sandbox, SandboxId, SandboxSpec};

/// The kernel does most of this work under global locks, so more threads would only take memory.
const AT_ONCE: usize = 4;

pub(super) struct Roster {
    pub host: Arc<Host>,
    pub images: Arc<ImageStore>,
    pub pods: Mutex<HashMap<SandboxId, Arc<Pod>>>,
    pub instances: Mutex<HashMap<ContainerId, Arc<Instance>>>,
    making: Semaphore,
    /// Apart, so that removals, which wait for the kernel, never hold up starts.
    removing: Semaphore,
}

fn new_id() -> Arc<str> {
    format!("{:032x}", fastrand::u128(..)).into()
}

impl Roster {
    /// Reads the records. One that is cut short belongs to something that never ran, or that a loss of power ended.
    pub fn adopt(host: Host, images: Arc<ImageStore>) -> Result<Self> {
        let (mut pods, mut instances) = (HashMap::new(), HashMap::new());
        for record in entries(&host.layout.sandboxes())? {
            match read_json::<Pod>(&record) {
                Ok(pod) => drop(pods.insert(pod.id.clone(), Arc::new(pod))),
                Err(_) => remove_file(&record)?,
            }
        }
        for folder in entries(&host.layout.containers())? {
            match read_json::<Instance>(&folder.join(RECORD)) {
                Ok(found) if !found.has_begun(&host) => {
                    found.cgroup(&host).remove()?;
                    remove_files(&host, &images, &found.about.id)?;
                }
                Ok(found) if pods.contains_key(&found.about.sandbox) => {
                    instances.insert(found.about.id.clone(), Arc::new(found));
                }
                _ => remove_files(&host, &images, &folder.file_name().unwrap_or_default().to_string_lossy())?,
            }
        }
        let (making, removing) = (Semaphore::new(AT_ONCE), Semaphore::new(AT_ONCE));
        Ok(Self { host: Arc::new(host), images, pods: pods.into(), instances: instances.into(), making, removing })
    }

    pub fn pod(&self, id: &str) -> Result<Arc<Pod>> {
        self.pods.lock().get(id).cloned().ok_or_else(|| Error::NotFound(format!("sandbox {id}")))
    }

    pub fn instance(&self, id: &str) -> Result<Arc<Instance>> {
        self.instances.lock().get(id).cloned().ok_or_else(|| Error::NotFound(format!("container {id}")))
    }

    async fn in_turn<T: Send + 'static>(
        self: &Arc<Self>,
        turns: &Semaphore,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let (_turn, roster) = (turns.acquire().await, self.clone());
        blocking(move || work(&roster)).await
    }

    pub async fn create_pod(self: Arc<Self>, spec: SandboxSpec) -> Result<Sandbox> {
        let pod = self.in_turn(&self.making, |roster| Pod::create(&roster.host, new_id(), spec)).await?;
        let sandbox = pod.describe(&self.host);
        self.pods.lock().insert(pod.id.clone(), Arc::new(pod));
        Ok(sandbox)
    }

    pub async fn run(self: Arc<Self>, sandbox: SandboxId, spec: ContainerSpec) -> Result<Container> {
        let pod = self.pod(&sandbox)?;
        let _turn = pod.turn.lock().await;
        if !pod.is_ready(&self.host) {
            return Err(Error::Refused("the pod's sandbox has stopped".into()));
        }
        let in_pod = pod.clone();
        let create = move |own: &Self| (Instance::create(&own.host, &own.images, &in_pod, new_id(), &spec), spec);
        let (created, spec) = self.in_turn(&self.making, create).await;
        let (instance, plan) = created?;
        instance.start(&self.host, &pod, &spec, &plan).await;
        let container = instance.describe();
        self.instances.lock().insert(container.id.clone(), Arc::new(instance));
        Ok(container)
    }

    /// Kills a container and frees what it held. Unless `forget`, its exit and log stay.
    pub async fn end_instance(self: Arc<Self>, id: ContainerId, forget: bool) -> Result<()> {
        let Ok(instance) = self.instance(&id) else { return Ok(()) };
        instance.stop(&self.host, Duration::ZERO).await?;
        let end = move |roster: &Self| {
            instance.free(&roster.host)?;
            if forget {
                remove_files(&roster.host, &roster.images, &id)?;
                roster.instances.lock().remove(&id);
            }
            Ok(())
        };
        self.in_turn(&self.removing, end).await
    }

    pub async fn end_pod(self: Arc<Self>, id: SandboxId, forget: bool) -> Result<()> {
        let Ok(pod) = self.pod(&id) else { return Ok(()) };
        let _turn = pod.turn.lock().await;
        let own = |instance: &Arc<Instance>| (instance.about.sandbox == id).then(|| instance.about.id.clone());
        let containers: Vec<_> = self.instances.lock().values().filter_map(own).collect();
        for container in containers {
            self.clone().end_instance(container, forget).await?;
        }
        super::pause::end(&self.host, &pod).await?;
        let pod = pod.clone();
        let end = move |roster: &Self| match forget {
            true => pod.remove(&roster.host).map(|()| drop(roster.pods.lock().remove(&pod.id))),
            false => pod.stop(&roster.host),
        };
        self.in_turn(&self.removing, end).await
    }
}
