//! The loop of a pod's task. It wakes for a change, a finished piece of work or a deadline, and for nothing else.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::SystemTime;

use bytes::Bytes;
use coracle_client::{Reply, keep_alive};
use coracle_model::Status;
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};

use super::publish::{Call, Publisher};
use super::{Handle, act, ground};
use crate::clock::sleep_until;
use crate::life::{Found, Life, Outcome, Plan, Scope};
use crate::node::{leftovers, support};
use crate::retry::persist;
use crate::spec::Pod;

pub enum Done {
    Outcome(Outcome),
    Called(Call, Result<Reply, Status>),
    Quietly,
}

pub type Work = (Scope, BoxFuture<'static, Done>);

struct Worker {
    handle: Arc<Handle>,
    /// Until the life begins.
    found: Option<Box<Found>>,
    /// The pod as the API last gave it. A real node keeps it, so that containers restart while the API is away.
    json: Bytes,
    /// Only while the pod is in motion.
    decoded: Option<Arc<Pod>>,
    publisher: Publisher,
    work: Vec<Work>,
    outcomes: Vec<Outcome>,
    wake_at: Option<SystemTime>,
    /// Something happened that the life has not been asked about.
    is_due: bool,
    outlives_mirror: bool,
}

pub fn spawn(handle: Arc<Handle>, found: Found) {
    let mut first = Some(Worker::new(handle.clone(), found));
    tokio::spawn(keep_alive("pod", move || match first.take() {
        Some(worker) => worker.run(),
        None => recover(handle.clone()).boxed(),
    }));
}

/// After a panic, adopts the pod as a new daemon would.
async fn recover(handle: Arc<Handle>) {
    handle.life.lock().take();
    let uid = handle.view().local_uid();
    let found = persist("looking for a pod's containers", || leftovers::of_pod(&handle.node, &uid)).await;
    Worker::new(handle, found).run().await;
}

impl Worker {
    fn new(handle: Arc<Handle>, found: Found) -> Box<Self> {
        Box::new(Self {
            handle,
            found: found.sandbox.is_some().then(|| Box::new(found)),
            json: Bytes::new(),
            decoded: None,
            publisher: Publisher::default(),
            work: Vec::new(),
            outcomes: Vec::new(),
            wake_at: None,
            is_due: true,
            outlives_mirror: false,
        })
    }

    fn run(mut self: Box<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            while self.step() {
                self.wait().await;
            }
            Box::pin(self.finish()).await;
        })
    }

    /// Returns whether the pod still needs its task.
    fn step(&mut self) -> bool {
        if self.handle.inbox.lock().outcomes.iter().any(|outcome| matches!(outcome, Outcome::SandboxLost)) {
            self.handle.inbox.lock().outcomes.retain(|outcome| matches!(outcome, Outcome::Evicted { .. }));
            self.handle.life.lock().take();
            // The pod begins again, as it does after a reboot.
            *self = *Self::new(self.handle.clone(), Found::default());
        }
        let (revision, gone) = {
            let mut inbox = self.handle.inbox.lock();
            self.outcomes.extend(std::mem::take(&mut inbox.outcomes));
            self.is_due |= std::mem::replace(&mut self.outlives_mirror, inbox.outlives_mirror) != inbox.outlives_mirror;
            (inbox.view.metadata.resource_version, inbox.gone)
        };
        let is_behind = !gone && revision > self.publisher.revision;
        if !(self.is_due || gone || is_behind || !self.outcomes.is_empty()) {
            return true;
        }
        let (now, mut plan) = (SystemTime::now(), Plan::default());
        let pod = self.pod();
        if !gone && (is_behind || pod.is_none()) {
            self.work.extend(self.publisher.load(&self.handle, now, &mut plan));
        }
        let Some(pod) = pod else {
            self.wake_at = plan.wake_at;
            return !gone;
        };
        self.is_due = false;
        let handle = self.handle.clone();
        let mut life = handle.life.lock();
        let life = life.get_or_insert_with(|| self.begin(&pod, now));
        (life.gone, life.outlives_mirror) = (gone, self.outlives_mirror);
        self.decide(life, &pod, now, &mut plan);

        self.work.retain(|(scope, _)| life.wants(scope));
        let actions = std::mem::take(&mut plan.actions);
        self.work.extend(actions.into_iter().filter_map(|action| act::begin(&handle, &pod, life, action)));
        if !gone {
            self.work.extend(self.publisher.publish(&handle, &pod, life, now, &mut plan));
        }
        self.wake_at = plan.wake_at;
        if !life.is_in_motion(&pod) && !self.publisher.is_calling() {
            self.rest();
        }
        !life.is_spent()
    }

    fn pod(&mut self) -> Option<Arc<Pod>> {
        if self.decoded.is_none() {
            self.decoded = serde_json::from_slice(&self.json).ok().map(|pod| Arc::new(self.handle.as_local(pod)));
        }
        self.decoded.clone()
    }

    fn begin(&mut self, pod: &Pod, now: SystemTime) -> Life {
        let found = self.found.take().map(|found| *found).unwrap_or_default();
        let node = &self.handle.node;
        let is_rejected = self.outcomes.iter().any(|outcome| matches!(outcome, Outcome::Rejected(_)));
        if node.host.is_some() && found.sandbox.is_none() && !pod.status.phase.is_terminal() && !is_rejected {
            let verdict = support::check(pod, &node.cluster.flags.allowed_unsafe_sysctls);
            self.outcomes.extend(verdict.err().map(Outcome::Rejected));
        }
        Life::begin(pod, found, now)
    }

    fn decide(&mut self, life: &mut Life, pod: &Pod, now: SystemTime, plan: &mut Plan) {
        let node = &self.handle.node;
        if life.wants_resize(pod) {
            let wanted = (&pod.resources().requests()).into();
            self.outcomes.push(Outcome::Allotted(node.allot(&pod.metadata.uid, wanted)));
        }
        for outcome in std::mem::take(&mut self.outcomes) {
            life.apply(pod, outcome, node.cluster.flags.crash_back_off(), now, plan);
        }
        life.decide(pod, now, plan);
    }

    /// Gives back the memory that only a moving pod needs.
    fn rest(&mut self) {
        self.decoded = None;
        self.work.shrink_to_fit();
        if self.handle.node.host.is_none() {
            self.json = Bytes::new();
        }
    }

    async fn wait(&mut self) {
        let handle = self.handle.clone();
        let timer = OptionFuture::from(self.wake_at.map(|moment| Box::pin(sleep_until(moment))));
        let is_due = tokio::select! {
            biased;
            () = std::future::poll_fn(|context| self.poll_work(context)) => true,
            Some(()) = timer => true,
            () = handle.wake.notified() => false,
        };
        self.is_due |= is_due;
    }

    /// Ready once any work has finished.
    fn poll_work(&mut self, context: &mut Context) -> Poll<()> {
        let mut finished = Vec::new();
        self.work.retain_mut(|(_, work)| work.poll_unpin(context).map(|done| finished.push(done)).is_pending());
        let progress = if finished.is_empty() { Poll::Pending } else { Poll::Ready(()) };
        for done in finished {
            match done {
                Done::Outcome(outcome) => self.outcomes.push(outcome),
                Done::Called(call, result) => {
                    if let Some((json, pod)) = self.publisher.answered(&self.handle, call, result) {
                        (self.json, self.decoded) = (json, Some(Arc::new(pod)));
                    }
                }
                Done::Quietly => {}
            }
        }
        progress
    }

    async fn finish(mut self: Box<Self>) {
        let (life, found) = (self.handle.life.lock().take(), self.found.take());
        let sandbox = life.as_ref().map_or(found.and_then(|found| found.sandbox).map(|it| it.id), Life::sandbox_id);
        self.work.clear();
        if !life.is_some_and(|life| life.is_spent()) {
            ground::release(self.handle.clone(), sandbox.clone()).await;
        }
        if let Some(sandbox) = sandbox {
            let runtime = &self.handle.node.runtime;
            persist("removing a sandbox", || runtime.remove_sandbox(&sandbox)).await;
        }
        self.handle.let_go();
    }
}
