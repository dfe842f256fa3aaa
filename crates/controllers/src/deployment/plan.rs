//! The next step of a Deployment.

use std::sync::Arc;

use coracle_model::resource::DEPLOYMENTS;
use coracle_model::{Status, Time};
use serde_json::json;

use super::sets::{self, HASH_LABEL, REVISION};
use super::sizes::{self, Size};
use super::{Deployment, status};
use crate::plan::{Plan, Write};
use crate::replica_set::ReplicaSet;
use crate::workload::template::{LONGEST_NAME, suffixed};

/// Real collisions are rare. A webhook that changes the template of every new set would cause them without end.
const MOST_COLLISIONS: i32 = 100;

pub struct Observed<'a> {
    pub deployment: &'a Arc<Deployment>,
    pub sets: Vec<Arc<ReplicaSet>>,
    pub has_running_pods: &'a dyn Fn(&ReplicaSet) -> bool,
    /// Whether a ReplicaSet of the namespace has this name.
    pub is_taken: &'a dyn Fn(&str) -> bool,
}

pub fn plan(mut observed: Observed, now: Time) -> Plan {
    observed.sets.sort_by_key(|set| (set.metadata.creation_timestamp, sets::revision(set)));
    let Observed { deployment, sets, .. } = &observed;
    let Deployment { metadata, spec, .. } = &***deployment;
    let new = sets.iter().position(|set| set.spec.template.equals_but_for(&spec.template, HASH_LABEL));
    let new_set = new.map(|new| &*sets[new]);
    let old = || sets.iter().enumerate().filter(|(each, _)| Some(*each) != new).map(|(_, set)| set);
    let mut status = status::counted(deployment, sets, new_set, now);
    if metadata.is_deleting() {
        return Plan::of_status(Write::status(DEPLOYMENTS, metadata, &deployment.status, &status));
    }

    let after_old = old().map(|set| sets::revision(set)).max().unwrap_or(0).saturating_add(1);
    let revision = new_set.map_or(0, sets::revision).max(after_old);
    let next = next_sizes(&observed, new);
    let mut plan = Plan::of(sets.iter().enumerate().filter_map(|(each, set)| {
        let replicas = next.as_ref().map(|next| next[each]);
        sets::update(deployment, set, replicas, (Some(each) == new).then_some(revision))
    }));

    let first_size = next.and_then(|next| next.get(sets.len()).copied());
    if let Some(replicas) = first_size {
        let hash = spec.template.hash(status.collision_count);
        let name = suffixed(&metadata.name, &hash, LONGEST_NAME);
        if (observed.is_taken)(&name) {
            return collided(deployment, &name);
        }
        plan.write(sets::create(deployment, &name, &hash, revision, replicas));
        let (deployment, mut refused, wanted) = ((*deployment).clone(), status.clone(), name.clone());
        plan.status_if_refused = Some(Box::new(move |refusal: &Status| {
            refused.note_create_error(&wanted, refusal, now);
            Write::status(DEPLOYMENTS, &deployment.metadata, &deployment.status, &refused)
        }));
        status.note_created(&name, now);
    } else {
        plan.wake_at(status.judge_progress(deployment, new_set, now));
    }
    if !plan.has_writes() && (spec.paused || status.is_complete(deployment)) {
        plan.write_all(sets::prune(deployment, old()));
    }

    plan.status = Write::status(DEPLOYMENTS, metadata, &deployment.status, &status);
    let revision = revision.to_string();
    if (new.is_some() || first_size.is_some()) && metadata.annotations.get(REVISION) != Some(&revision) {
        // Through the status, where an annotation does not raise the generation.
        let write = plan.status.unwrap_or_else(|| Write::confirm(DEPLOYMENTS, metadata));
        plan.status = Some(write.with("metadata.annotations", json!({REVISION: revision})));
    }
    plan
}

/// The next size of each set, and after them that of a set to create. `None` to wait.
fn next_sizes(observed: &Observed, new: Option<usize>) -> Option<Vec<i64>> {
    let Observed { deployment, sets, .. } = observed;
    let (spec, bounds) = (&deployment.spec, deployment.spec.bounds());
    let mut sizes: Vec<Size> = sets.iter().map(|set| sets::size(set)).collect();
    if spec.paused || (!spec.recreates() && sets.iter().any(|set| sets::needs_scaling(deployment, set))) {
        let active: Vec<usize> = (0..sizes.len()).filter(|each| sizes[*each].asked > 0).collect();
        let is_saturated = |new: &usize| {
            !sizes[*new].is_stale && (sizes[*new].asked, sizes[*new].available) == (bounds.wanted, bounds.wanted)
        };
        return match (active.as_slice(), new.filter(is_saturated)) {
            (_, Some(only)) | (&[only], _) => sizes::only(&sizes, only, bounds),
            ([], _) => sizes::only(&sizes, new.or(sizes.len().checked_sub(1))?, bounds),
            _ => sizes::in_proportion(&sizes, bounds),
        };
    }
    let is_old = |each: &usize| Some(*each) != new;
    let is_running = |each: usize| {
        let Size { asked, present, is_stale, .. } = sizes[each];
        asked > 0 || present > 0 || is_stale || (observed.has_running_pods)(&sets[each])
    };
    if spec.recreates() && (0..sizes.len()).filter(is_old).any(is_running) {
        let stopped = |each: usize| if is_old(&each) { 0 } else { sizes[each].asked.min(bounds.wanted) };
        return Some((0..sizes.len()).map(stopped).collect());
    }
    let new = new.unwrap_or_else(|| {
        sizes.push(Size::default());
        sets.len()
    });
    Some(sizes::roll(&sizes, new, bounds))
}

fn collided(deployment: &Deployment, name: &str) -> Plan {
    let collisions = deployment.status.collision_count.unwrap_or(0);
    let mut plan = Plan::default();
    if collisions < MOST_COLLISIONS {
        plan.status =
            Some(Write::confirm(DEPLOYMENTS, &deployment.metadata).with("status.collisionCount", collisions + 1));
    } else {
        let cause = "it exists with another template; does a webhook change the templates of ReplicaSets?";
        plan.warning("ReplicaSetCreateError", format!("Failed to create new replica set {name:?}: {cause}"));
    }
    plan
}
