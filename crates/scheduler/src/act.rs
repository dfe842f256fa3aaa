//! Carries a decision out through the API.

use std::sync::Arc;

use coracle_client::{Context, PatchKind, Request, Verb, ignore_not_found};
use coracle_model::pod::Pod;
use coracle_model::resource::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS};
use coracle_model::storage::{BOUND_BY_CONTROLLER, SELECTED_NODE};
use coracle_model::{Condition, Status, Str, Time};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::preempt::PREEMPTED;
use crate::{Decision, NAME, VolumeStep};

/// For a pod that waits, the task is to say why in its status.
#[derive(Debug)]
pub(crate) struct Task {
    pub pod: Arc<Pod>,
    pub decision: Decision,
    /// The node on which room is kept for a pod that waits.
    pub nominated: Option<Str>,
    /// Whether no Event has told of the decision's refusal yet.
    pub is_news: bool,
    /// How many tasks for this pod have failed in a row.
    pub failures: u32,
}

impl Task {
    pub fn name(&self) -> &'static str {
        match self.decision {
            Decision::Bind { .. } => "Binding",
            Decision::Provide { .. } => "Volume binding",
            Decision::Preempt { .. } => "Preemption",
            Decision::Wait(_) => "Status update",
        }
    }

    pub async fn carry_out(&self, context: &Context) -> Result<(), Status> {
        let pod = &*self.pod;
        if let Decision::Preempt { refusal, .. } | Decision::Wait(refusal) = &self.decision
            && self.is_news
        {
            self.announce(context, &refusal.message);
        }
        match &self.decision {
            Decision::Bind { node } => bind(context, pod, node).await,
            Decision::Provide { node, steps } => {
                try_join_all(steps.iter().map(|step| provide(context, step, node))).await.map(drop)
            }
            Decision::Preempt { node, victims, .. } => {
                try_join_all(victims.iter().map(|victim| evict(context, victim, pod, node))).await.map(drop)
            }
            Decision::Wait(refusal) => report(context, pod, &refusal.message, self.nominated.as_deref()).await,
        }
    }

    pub fn announce(&self, context: &Context, failure: &str) {
        context.recorder.warning(self.pod.metadata.object_ref(PODS), "FailedScheduling", failure);
    }
}

async fn bind(context: &Context, pod: &Pod, node: &str) -> Result<(), Status> {
    let pod = &pod.metadata;
    let binding = json!({"metadata": {"name": pod.name, "uid": pod.uid}, "target": {"kind": "Node", "name": node}});
    let request = Request::new(Verb::Create, PODS, &pod.namespace, &pod.name).subresource("binding");
    context.client.call(request.body(binding)).await?;
    let message = format!("Successfully assigned {} to {node}", pod.key());
    context.recorder.normal(pod.object_ref(PODS), "Scheduled", message);
    Ok(())
}

async fn provide(context: &Context, step: &VolumeStep, node: &str) -> Result<(), Status> {
    let (resource, object, mut patch) = match step {
        VolumeStep::Reserve { volume, claim } => {
            let spec = json!({"claimRef": claim.metadata.object_ref(PERSISTENT_VOLUME_CLAIMS)});
            let patch = json!({"metadata": {"annotations": {BOUND_BY_CONTROLLER: "yes"}}, "spec": spec});
            (PERSISTENT_VOLUMES, &volume.metadata, patch)
        }
        VolumeStep::Provision { claim } => {
            (PERSISTENT_VOLUME_CLAIMS, &claim.metadata, json!({"metadata": {"annotations": {SELECTED_NODE: node}}}))
        }
    };
    patch["metadata"]["resourceVersion"] = json!(object.resource_version.to_string());
    context.client.patch(resource, &object.key(), PatchKind::Merge, patch).await.map(drop)
}

fn condition_of(pod: &Pod, kind: &str, holds: bool, reason: &str, message: &str) -> Value {
    let unchanged = pod.condition(kind).filter(|old| old.is_true() == holds);
    let condition = Condition::new(kind, holds, reason, message, unchanged.map_or_else(Time::now, |old| old.since));
    json!(Condition { observed_generation: Some(pod.metadata.generation), ..condition })
}

async fn evict(context: &Context, victim: &Pod, for_pod: &Pod, node: &str) -> Result<(), Status> {
    let message = format!("{NAME}: preempting to accommodate a higher priority pod");
    let status = json!({"conditions": [condition_of(victim, "DisruptionTarget", true, PREEMPTED, &message)]});
    ignore_not_found(context.client.patch_status(PODS, &victim.metadata, PatchKind::Strategic, status).await)?;
    if !victim.metadata.is_deleting()
        && ignore_not_found(context.client.delete(PODS, &victim.metadata).await)?.is_some()
    {
        let message = format!("Preempted by pod {} on node {node}", for_pod.metadata.uid);
        context.recorder.normal(victim.metadata.object_ref(PODS), "Preempted", message);
    }
    Ok(())
}

/// The version makes sure that this never lands on a pod that has been bound meanwhile.
async fn report(context: &Context, pod: &Pod, message: &str, nominated: Option<&str>) -> Result<(), Status> {
    let condition = condition_of(pod, "PodScheduled", false, "Unschedulable", message);
    let patch = json!({
        "metadata": {"resourceVersion": pod.metadata.resource_version.to_string()},
        "status": {"conditions": [condition], "nominatedNodeName": nominated},
    });
    let request = Request::new(Verb::Patch(PatchKind::Strategic), PODS, &pod.metadata.namespace, &pod.metadata.name);
    context.client.call(request.subresource("status").body(patch)).await.map(drop)
}
