//! A pod's traffic with the API: reading it, writing its status, and deleting it once it has stopped.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use coracle_client::{PatchKind, Reply, Request, Verb};
use coracle_model::resource::PODS;
use coracle_model::{Condition, Status, ending};
use futures::FutureExt;
use serde_json::{Value, json};

use super::Handle;
use super::worker::{Done, Work};
use crate::digest::fingerprint;
use crate::life::{DISRUPTION_TARGET, Life, OWN_CONDITIONS, Plan, READY, Scope, Surroundings};
use crate::retry::BackOff;
use crate::spec::{Pod, PodStatus};

/// How long a passing state goes unreported, so that a quick start costs one write.
const LINGER: Duration = Duration::from_secs(1);
const RETRY: BackOff = BackOff::millis(20, 10_000);
const FAILURES_BEFORE_WARNING: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Read,
    WriteStatus,
    Delete,
}

/// Makes one call at a time.
#[derive(Default)]
pub struct Publisher {
    /// Of the newest copy of the pod that the task has seen.
    pub revision: u64,
    is_calling: bool,
    failures: u8,
    retry_at: Option<SystemTime>,
    unreported_since: Option<SystemTime>,
    /// A digest of the last patch, while nothing else has changed the pod. If the API altered what we wrote,
    /// writing it again would never end.
    last_patch: Option<u64>,
}

impl Publisher {
    pub fn is_calling(&self) -> bool {
        self.is_calling
    }

    pub fn load(&mut self, handle: &Arc<Handle>, now: SystemTime, plan: &mut Plan) -> Option<Work> {
        self.is_free(now, plan).then(|| self.call(handle, Call::Read, Verb::Get, None))
    }

    pub fn publish(
        &mut self,
        handle: &Arc<Handle>,
        pod: &Pod,
        life: &Life,
        now: SystemTime,
        plan: &mut Plan,
    ) -> Option<Work> {
        if !self.is_free(now, plan) {
            return None;
        }
        let node = Surroundings { host_ip: handle.node.identity.address, runtime: handle.node.runtime.name() };
        let is_final = pod.status.phase.is_terminal() && pod.status.containers().all(|it| it.state.running.is_none());
        let status = (!is_final).then(|| life.status(pod, node, now)).filter(|status| *status != pod.status);
        if let Some(status) = status {
            let since = *self.unreported_since.get_or_insert(now);
            let moves_traffic = status.holds(READY) != pod.status.holds(READY);
            if !moves_traffic && life.is_in_motion(pod) && !plan.reached(since + LINGER, now) {
                return None;
            }
            let patch = patch(pod, &handle.view().metadata.uid, &status, &life.endings(pod, node.runtime));
            let digest = Some(fingerprint(&patch));
            if std::mem::replace(&mut self.last_patch, digest) != digest {
                self.unreported_since = None;
                return Some(self.call(handle, Call::WriteStatus, Verb::Patch(PatchKind::Strategic), Some(patch)));
            }
        }
        self.unreported_since = None;
        let awaits_node = pod.metadata.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0);
        (awaits_node && life.may_leave(pod)).then(|| {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": handle.view().metadata.uid}});
            self.call(handle, Call::Delete, Verb::Delete, Some(options))
        })
    }

    /// Returns the pod, if the answer brought it.
    pub fn answered(&mut self, handle: &Handle, call: Call, result: Result<Reply, Status>) -> Option<(Bytes, Pod)> {
        self.is_calling = false;
        let view = handle.view();
        let pod = result.and_then(|reply| Ok((reply.decode::<Pod>()?, reply.body))).and_then(|(pod, json)| {
            let is_ours = pod.metadata.uid == view.metadata.uid;
            is_ours.then(|| (json, handle.as_local(pod))).ok_or_else(|| Status::not_found(PODS, &view.metadata.name))
        });
        match pod {
            Ok((json, pod)) => {
                let revision = pod.metadata.resource_version.parse().unwrap_or_default();
                if call == Call::Read && revision != self.revision {
                    self.last_patch = None;
                }
                // The watch is about to say that a deleted pod is gone.
                let retry_at = (call == Call::Delete).then(|| SystemTime::now() + RETRY.longest);
                (self.revision, self.failures, self.retry_at) = (revision, 0, retry_at);
                Some((json, pod))
            }
            Err(failure) => {
                if self.failures == FAILURES_BEFORE_WARNING && !failure.is_not_found() {
                    tracing::warn!("pod {}: {call:?} failed: {failure}", view.metadata.key());
                }
                self.retry_at = Some(SystemTime::now() + RETRY.after(self.failures));
                (self.failures, self.last_patch) = (self.failures.saturating_add(1), None);
                None
            }
        }
    }

    fn is_free(&self, now: SystemTime, plan: &mut Plan) -> bool {
        !self.is_calling && self.retry_at.is_none_or(|moment| plan.reached(moment, now))
    }

    fn call(&mut self, handle: &Arc<Handle>, call: Call, verb: Verb, body: Option<Value>) -> Work {
        self.is_calling = true;
        let (view, client) = (handle.view(), handle.node.client.clone());
        let request = Request { body, ..Request::new(verb, PODS, &view.metadata.namespace, &view.metadata.name) };
        let request = if call == Call::WriteStatus { request.subresource("status") } else { request };
        (Scope::Pod, async move { Done::Called(call, client.call(request).await) }.boxed())
    }
}

/// A strategic merge patch, which leaves alone the fields and conditions that others own.
fn patch(pod: &Pod, uid: &str, status: &PodStatus, endings: &ending::Endings) -> Value {
    let or_null = |text: &str| if text.is_empty() { Value::Null } else { text.into() };
    let conditions = OWN_CONDITIONS.into_iter().filter_map(|kind| {
        match (Condition::find(&pod.status.conditions, kind), Condition::find(&status.conditions, kind)) {
            (old, Some(new)) if kind != DISRUPTION_TARGET || old != Some(new) => Some(json!({
                "type": kind,
                "status": new.status,
                "reason": or_null(&new.reason),
                "message": or_null(&new.message),
                "observedGeneration": new.observed_generation,
                "lastTransitionTime": new.last_transition_time,
            })),
            (Some(_), None) => Some(json!({"type": kind, "$patch": "delete"})),
            _ => None,
        }
    });
    let mut patch = json!({
        "metadata": {"uid": uid},
        "status": {
            "phase": status.phase,
            "reason": or_null(&status.reason),
            "message": or_null(&status.message),
            "observedGeneration": status.observed_generation,
            "startTime": status.start_time,
            "conditions": conditions.collect::<Vec<_>>(),
        },
    });
    let fields = &mut patch["status"];
    for (name, old, new) in
        [("hostIP", pod.status.host_ip, status.host_ip), ("podIP", pod.status.pod_ip, status.pod_ip)]
    {
        if old != new {
            let replaces = old.map(|_| json!({"$patch": "replace"}));
            fields[name] = json!(new);
            fields[format!("{name}s")] =
                json!(new.map(|ip| [json!({"ip": ip})].into_iter().chain(replaces).collect::<Vec<_>>()));
        }
    }
    let lists = [
        ("initContainerStatuses", &status.init_container_statuses),
        ("containerStatuses", &status.container_statuses),
        ("ephemeralContainerStatuses", &status.ephemeral_container_statuses),
    ];
    for (name, list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
        fields[name] = json!(list);
    }
    if !endings.is_empty() {
        patch["metadata"]["annotations"] = json!({ending::ANNOTATION: json!(endings).to_string()});
    }
    patch
}
