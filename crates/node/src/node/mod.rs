//! One node, real or simulated, and the pods that it holds.

pub mod admission;
mod extended;
mod host;
mod identity;
pub mod images;
pub mod leftovers;
pub mod machine;
pub mod range;
pub mod registration;
pub mod support;

use std::sync::Arc;

use anyhow::Context;
use coracle_client::{Cache, Client, PatchKind, Recorder, Request, Verb};
pub use coracle_model::node::Node as NodeView;
pub use coracle_model::pod::Pod as PodView;
use coracle_model::resource::NODES;
use coracle_model::resources::Resources;
use coracle_model::service::Service;
use coracle_model::{ObjectRef, Str};
use coracle_network::{PodNetwork, Ranges};
use coracle_runtime::Runtime;
use foldhash::HashMap;
pub use host::{Host, unmount_all};
pub use identity::Identity;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::Flags;
use crate::life::{Outcome, Refusal};
use crate::pod::Handle;
use crate::pressure::Shortage;
use crate::sources::Sources;

/// What all nodes of the process share.
pub struct Cluster {
    pub flags: Flags,
    pub ranges: Ranges,
    pub pods: Cache<PodView>,
    pub nodes: Cache<NodeView>,
    pub services: Cache<Service>,
}

pub struct Node {
    pub identity: Identity,
    pub cluster: Arc<Cluster>,
    pub client: Client,
    pub recorder: Recorder,
    /// Whether Normal Events are recorded.
    pub tells_routine: bool,
    pub runtime: Arc<dyn Runtime>,
    pub network: Arc<dyn PodNetwork>,
    pub sources: Arc<Sources>,
    /// The machine, which a simulated node lacks.
    pub host: Option<Box<Host>>,
    /// By uid.
    pub pods: Mutex<HashMap<Str, Tenant>>,
    /// When the Lease was last renewed.
    pub lease: Mutex<Option<Instant>>,
}

pub struct Tenant {
    pub handle: Arc<Handle>,
    /// What the pod holds of the node. `None` if it was turned away or has finished.
    pub share: Option<Resources>,
    awaits_room: bool,
}

impl Node {
    pub fn name(&self) -> &str {
        &self.identity.name
    }

    pub fn view(&self) -> Option<Arc<NodeView>> {
        self.cluster.nodes.named("", self.name())
    }

    /// Includes resources that others have added to the Node.
    pub fn allocatable(&self) -> Resources {
        self.view().map_or_else(|| Resources::from(&self.identity.allocatable), |view| view.status.allocatable.clone())
    }

    /// Why pods that need a network cannot start, in upstream's words.
    pub fn network_fault(&self) -> Option<String> {
        let state = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady";
        let of_runtime = || self.runtime_trouble().filter(|trouble| trouble.contains("NetworkReady"));
        self.network
            .fault()
            .map(|fault| format!("{state} message:Network plugin returns error: {fault}"))
            .or_else(of_runtime)
    }

    pub fn runtime_trouble(&self) -> Option<String> {
        self.runtime.trouble()?.borrow().clone()
    }

    pub fn shortages(&self) -> Vec<Shortage> {
        self.host.as_ref().map(|host| host.pressure.borrow().clone()).unwrap_or_default()
    }

    /// Merges `status` into the Node's, and returns the revision of that write.
    pub async fn write_status(&self, status: Value) -> anyhow::Result<u64> {
        let request = Request::new(Verb::Patch(PatchKind::Strategic), NODES, "", self.name()).subresource("status");
        let written = self.client.call(request.body(json!({"status": status}))).await;
        Ok(written.context("writing the node's status")?.revision)
    }

    /// Records a Normal Event on the Node.
    pub fn note(&self, reason: &str, message: impl Into<String>) {
        if self.tells_routine {
            self.recorder.normal(self.subject(), reason, message);
        }
    }

    /// The same for a Warning.
    pub fn warn(&self, reason: &str, message: impl Into<String>) {
        self.recorder.warning(self.subject(), reason, message);
    }

    /// `kubectl describe` finds a Node's Events by its name, in place of the uid.
    fn subject(&self) -> ObjectRef {
        let name = &self.identity.name;
        ObjectRef { kind: "Node".into(), name: name.clone(), uid: name.clone(), ..ObjectRef::default() }
    }

    /// The pods that were admitted and have not finished.
    pub fn residents(&self) -> Vec<Arc<Handle>> {
        self.pods.lock().values().filter(|tenant| tenant.share.is_some()).map(|tenant| tenant.handle.clone()).collect()
    }

    /// Takes in a new or changed pod. Admission happens here, in the order that the scheduler saw.
    pub fn offer(self: &Arc<Self>, pod: &Arc<PodView>) {
        let (uid, mut pods) = (pod.local_uid(), self.pods.lock());
        if let Some(tenant) = pods.get_mut(&uid) {
            tenant.handle.update(pod);
            if pod.is_finished() && tenant.share.take().is_some() {
                wake_deferred(&mut pods);
            }
            return;
        }
        let found = self.host.as_ref().and_then(|host| host.found.lock().remove(&uid));
        let is_new = found.is_none() && pod.start_time.is_none() && pod.is_active();
        let verdict = if is_new { admission::admit(self, pod, &pods) } else { Ok(()) };
        let share = (verdict.is_ok() && !pod.is_finished()).then(|| pod.requests.clone());
        let handle = Handle::start(self, pod, found.unwrap_or_default(), verdict.err());
        pods.insert(uid, Tenant { handle, share, awaits_room: false });
    }

    /// Lets go of a pod that has left the API, unless it is a static one that only waits for its next mirror.
    pub fn withdraw(&self, uid: &str) {
        let mut pods = self.pods.lock();
        if pods.get(uid).is_some_and(|tenant| tenant.handle.outlives_mirror()) {
            return;
        }
        if let Some(tenant) = pods.remove(uid) {
            tenant.handle.remove();
            wake_deferred(&mut pods);
        }
    }

    /// Changes a pod's share of the node, if there is room.
    pub fn allot(&self, uid: &str, wanted: Resources) -> Result<(), Refusal> {
        let mut pods = self.pods.lock();
        let others = pods.iter().filter(|(other, _)| *other != uid).filter_map(|(_, tenant)| tenant.share.as_ref());
        let verdict = admission::fits_resized(&wanted, &others.collect::<Vec<_>>(), &self.allocatable());
        if let Some(tenant) = pods.get_mut(uid).filter(|tenant| tenant.share.is_some()) {
            tenant.awaits_room = verdict.is_err();
            if verdict.is_ok() {
                tenant.share = Some(wanted);
                wake_deferred(&mut pods);
            }
        }
        verdict
    }
}

fn wake_deferred(pods: &mut HashMap<Str, Tenant>) {
    for tenant in pods.values_mut() {
        if std::mem::take(&mut tenant.awaits_room) {
            tenant.handle.send(Outcome::RoomFreed);
        }
    }
}
