//! StatefulSets: numbered pods that keep their names and their claims.

mod members;
mod plan;
#[cfg(test)]
mod tests;

use std::ops::Range;

use coracle_client::{Context, Queue};
use coracle_model::resource::{CONTROLLER_REVISIONS, PERSISTENT_VOLUME_CLAIMS, PODS, STATEFUL_SETS};
use coracle_model::storage::VolumeClaim;
use coracle_model::{Meta, Str};
use serde::{Deserialize, Serialize};

use crate::plan::plan_each;
use crate::workload::family::Family;
use crate::workload::history::Revision;
use crate::workload::template::Template;
use crate::workload::{PodSelector, Strategy, pods, workload};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StatefulSet {
    pub metadata: Meta,
    pub spec: Spec,
    status: SetStatus,
}

workload!(StatefulSet);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: i32,
    selector: PodSelector,
    template: Template,
    volume_claim_templates: Vec<Template>,
    service_name: Str,
    pod_management_policy: Str,
    update_strategy: Strategy,
    revision_history_limit: Option<i32>,
    min_ready_seconds: i32,
    persistent_volume_claim_retention_policy: Retention,
    ordinals: Ordinals,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Retention {
    when_deleted: Str,
    when_scaled: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: i64,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SetStatus {
    observed_generation: i64,
    replicas: i32,
    ready_replicas: i32,
    available_replicas: i32,
    current_replicas: i32,
    updated_replicas: i32,
    current_revision: Str,
    update_revision: Str,
    collision_count: Option<i32>,
}

impl StatefulSet {
    fn ordinals(&self) -> Range<i64> {
        self.spec.ordinals.start..self.spec.ordinals.start + i64::from(self.spec.replicas)
    }

    /// Pods below this ordinal are held at the current revision.
    fn partition(&self) -> i64 {
        self.spec.ordinals.start + self.spec.update_strategy.rolling_update.partition
    }

    fn ordinal_of(&self, pod: &Meta) -> Option<i64> {
        let (set, digits) = pod.name.rsplit_once('-')?;
        let is_plain = digits == "0" || !digits.starts_with('0');
        digits.parse().ok().filter(|_| is_plain && set == self.metadata.name)
    }
}

pub async fn run(context: Context) {
    let (sets, queue) = (context.cache::<StatefulSet>(STATEFUL_SETS), Queue::default());
    let pods = Family::new(&context, PODS, &sets, &queue, pods::matters);
    let revisions = Family::<Revision>::new(&context, CONTROLLER_REVISIONS, &sets, &queue, |_, _| true);
    let claims = context.cache::<VolumeClaim>(PERSISTENT_VOLUME_CLAIMS);
    let by_claim_prefix = sets.index(|StatefulSet { metadata, spec, .. }| {
        let prefix =
            |claim: &Template| format!("{}/{}-{}", metadata.namespace, claim.metadata.name, metadata.name).into();
        spec.volume_claim_templates.iter().map(prefix).collect()
    });
    queue.follow(&claims, move |claim| {
        let key = claim.metadata.key().to_string();
        let sets = key.rsplit_once('-').map(|(prefix, _)| by_claim_prefix.get(prefix)).unwrap_or_default();
        sets.into_iter().map(|set| set.metadata.key())
    });

    plan_each(&context, &sets, &queue, move |set, now| {
        let namespace = &set.metadata.namespace;
        let is_taken = &|name: &str| revisions.members.named(namespace, name).is_some();
        let claim = &|name: &str| claims.named(namespace, name);
        revisions.plan(&**set, |revisions| {
            let with_pods = |pods: Vec<_>| {
                plan::plan(&plan::Observed { set, pods: &pods, revisions: &revisions, is_taken, claim }, now)
            };
            pods.plan_among(&**set, |pod| set.ordinal_of(pod).is_some(), with_pods)
        })
    })
    .await;
}
