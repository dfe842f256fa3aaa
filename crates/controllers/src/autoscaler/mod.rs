//! HorizontalPodAutoscalers: size a workload by the CPU and memory that its pods use.

mod demand;
mod pace;
mod plan;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use coracle_client::{Cache, Client, Context, Queue, Scope, view};
use coracle_model::pod::Pod;
use coracle_model::resource::{HORIZONTAL_POD_AUTOSCALERS, POD_METRICS, PODS};
use coracle_model::{Condition, Meta, Selector, Str, Time};
use futures::FutureExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::plan::{Plan, ask_and_plan};
use crate::{Options, scale};
use plan::{Observed, Target};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Autoscaler {
    metadata: Meta,
    spec: Spec,
    status: AutoscalerStatus,
}

view!(Autoscaler);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    scale_target_ref: coracle_model::ObjectRef,
    min_replicas: Option<i32>,
    max_replicas: i32,
    metrics: Vec<demand::Metric>,
    behavior: Option<pace::Behavior>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AutoscalerStatus {
    last_scale_time: Option<Time>,
    current_replicas: i32,
    desired_replicas: i32,
    current_metrics: Option<Vec<Value>>,
    conditions: Vec<Condition>,
}

fn target_term(autoscaler: &Autoscaler) -> Str {
    let target = &autoscaler.spec.scale_target_ref;
    format!("{}/{}/{}", autoscaler.metadata.namespace, target.kind, target.name).into()
}

pub async fn run(context: Context, options: Options) {
    let (autoscalers, pods) = (context.cache::<Autoscaler>(HORIZONTAL_POD_AUTOSCALERS), context.cache::<Pod>(PODS));
    let by_target = autoscalers.index(|autoscaler| vec![target_term(autoscaler)]);
    let (queue, memories) = (Queue::default(), Arc::new(Mutex::new(HashMap::<Str, pace::Memory>::new())));
    let (edited, known) = (queue.clone(), memories.clone());
    autoscalers.subscribe(move |old, new| match (old, new) {
        (None, Some(new)) => {
            known.lock().insert(new.metadata.uid.clone(), pace::Memory::default());
            edited.add(new.metadata.key());
        }
        // Its own status is no reason to read the metrics again.
        (Some(old), Some(new)) if old.status == new.status => edited.add(new.metadata.key()),
        (Some(old), None) => drop(known.lock().remove(&old.metadata.uid)),
        _ => {}
    });

    let again = queue.clone();
    ask_and_plan(&context, &autoscalers, &queue, move |context, autoscaler| {
        // Metrics cannot be watched.
        again.add_after(autoscaler.metadata.key(), options.horizontal_pod_autoscaler_sync_period);
        let down_window = options.horizontal_pod_autoscaler_downscale_stabilization;
        let has_rival = by_target.count(&target_term(&autoscaler)) > 1;
        let (pods, memories) = (pods.clone(), memories.clone());
        async move {
            let target = observe(&context.client, &autoscaler, &pods).await;
            let mut memories = memories.lock();
            // It may have been deleted meanwhile.
            let Some(memory) = memories.get_mut(&autoscaler.metadata.uid) else { return Ok(Plan::default()) };
            Ok(plan::plan(&Observed { autoscaler: &autoscaler, target, has_rival, down_window }, memory, Time::now()))
        }
        .boxed()
    })
    .await;
}

async fn observe(client: &Client, autoscaler: &Autoscaler, pods: &Cache<Pod>) -> Result<Target, String> {
    let (namespace, named) = (&autoscaler.metadata.namespace, &autoscaler.spec.scale_target_ref);
    let (resource, scale) = scale::read(client, namespace, &named.api_version, &named.kind, &named.name)
        .await
        .map_err(|refusal| refusal.message)?;
    let mut target = Target { resource, scale, pods: None, usage: Ok(Vec::new()) };
    if let Some(selector) =
        target.scale.status.selector.parse::<Selector>().ok().filter(|selector| !selector.is_empty())
    {
        target.pods = Some(pods.selected(namespace, &selector));
        let usage = client.list(POD_METRICS, &Scope::namespace(namespace).labels(selector)).await;
        target.usage = usage.map_err(|refusal| format!("unable to fetch metrics from resource metrics API: {refusal}"));
    }
    Ok(target)
}
