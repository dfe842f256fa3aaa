//! One light task for each pod. It feeds the pod's [`Life`], carries out what that decides, and publishes its status.

mod act;
mod credentials;
mod etc;
pub mod ground;
mod image;
mod publish;
mod tend;
mod worker;

use std::sync::Arc;

use coracle_model::resource::PODS;
use coracle_model::{ObjectKey, ObjectRef, Status};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::life::{Found, Launch, Life, Outcome, Refusal};
use crate::node::{Node, PodView};
use crate::sources::Source;
use crate::spec::{Member, Pod};
use crate::volume::Token;

/// How the rest of the node reaches a pod's task.
pub struct Handle {
    pub node: Arc<Node>,
    inbox: Mutex<Inbox>,
    wake: Notify,
    /// `None` until the task has read the pod.
    pub life: Mutex<Option<Life>>,
    pub held: Mutex<Held>,
}

struct Inbox {
    view: Arc<PodView>,
    gone: bool,
    /// It is a static pod whose manifest still stands.
    outlives_mirror: bool,
    outcomes: Vec<Outcome>,
}

/// What a pod keeps so that its volumes stay up to date.
#[derive(Default)]
pub struct Held {
    pub sources: Vec<Arc<Source>>,
    pub tokens: Vec<Token>,
    /// When a CSI driver wants to publish its volume again.
    pub republish_at: Option<std::time::SystemTime>,
}

impl Handle {
    pub fn start(node: &Arc<Node>, view: &Arc<PodView>, found: Found, rejection: Option<Refusal>) -> Arc<Self> {
        let outcomes = rejection.into_iter().map(Outcome::Rejected).collect();
        let outlives_mirror = node.host.is_some() && view.local_uid() != view.metadata.uid;
        let handle = Arc::new(Self {
            node: node.clone(),
            inbox: Mutex::new(Inbox { view: view.clone(), gone: false, outlives_mirror, outcomes }),
            wake: Notify::new(),
            life: Mutex::default(),
            held: Mutex::default(),
        });
        worker::spawn(handle.clone(), found);
        handle
    }

    pub fn view(&self) -> Arc<PodView> {
        self.inbox.lock().view.clone()
    }

    pub fn update(&self, view: &Arc<PodView>) {
        self.tell(|inbox| inbox.view = view.clone());
    }

    pub fn remove(&self) {
        self.tell(|inbox| inbox.gone = true);
    }

    pub fn outlives_mirror(&self) -> bool {
        self.inbox.lock().outlives_mirror
    }

    /// From now on, a static pod stops when its mirror is deleted.
    pub fn retire(&self) {
        self.tell(|inbox| inbox.outlives_mirror = false);
    }

    pub fn send(&self, outcome: Outcome) {
        self.tell(|inbox| inbox.outcomes.push(outcome));
    }

    fn tell(&self, change: impl FnOnce(&mut Inbox)) {
        change(&mut self.inbox.lock());
        self.wake.notify_one();
    }

    /// Reads the whole pod from the API, for work outside its task.
    pub async fn read(&self) -> Result<Pod, Status> {
        self.node.client.get(PODS, &self.view().metadata.key()).await.map(|pod| self.as_local(pod))
    }

    /// Within the node, a pod goes by its [`PodView::local_uid`].
    fn as_local(&self, mut pod: Pod) -> Pod {
        pod.metadata.uid = self.view().local_uid();
        pod
    }

    /// The containers of `pod` that run now.
    pub fn running<'a>(&self, pod: &'a Pod) -> Vec<(Member<'a>, Launch)> {
        let life = self.life.lock();
        let tracks = pod.members().zip(life.iter().flat_map(|life| &life.tracks));
        tracks.filter_map(|(member, track)| Some((member, track.running()?.clone()))).collect()
    }

    /// The key of an object in the pod's namespace.
    pub fn neighbour(&self, name: &str) -> ObjectKey {
        ObjectKey::new(&self.view().metadata.namespace, name)
    }

    /// Records a Normal Event on the pod, or on the container at `field_path`.
    pub fn note(&self, field_path: &str, reason: &str, message: impl Into<String>) {
        if self.node.tells_routine {
            self.node.recorder.normal(self.subject(field_path), reason, message);
        }
    }

    /// The same for a Warning.
    pub fn warn(&self, field_path: &str, reason: &str, message: impl Into<String>) {
        self.node.recorder.warning(self.subject(field_path), reason, message);
    }

    fn subject(&self, field_path: &str) -> ObjectRef {
        ObjectRef { field_path: field_path.into(), ..self.view().metadata.object_ref(PODS) }
    }

    /// Warns of the limits that this node cannot enforce.
    pub fn note_unenforced(&self, field_path: &str, limits: &coracle_runtime::Resources) {
        if let Some(why) = self.node.runtime.unenforced(limits) {
            self.warn(field_path, "LimitNotEnforced", why);
        }
    }

    fn let_go(self: &Arc<Self>) {
        let held = std::mem::take(&mut *self.held.lock());
        held.sources.iter().for_each(|source| source.leave(self));
    }
}
