//! Custom resources: each CustomResourceDefinition becomes rows of the registry, which the usual verbs then serve.

mod cleanup;
mod conversion;
mod follower;
mod names;
mod rows;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use coracle_model::json::{Edit, Read};
use coracle_model::{Status, resource};
use coracle_store::{Revision, Scope};
use serde_json::Value;
use tokio::sync::{RwLock, RwLockReadGuard, watch};

pub(crate) use self::follower::start;
use crate::Api;
use crate::call::Call;
use crate::fields::{condition, set_condition};
use crate::in_process::OWN_USER;
use crate::verbs::delete::is_going;

const FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";
const RETRY: Duration = Duration::from_secs(5);
/// A slow webhook on definitions can hold up their follower, but not whoever writes them.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// The revision up to which definitions are in force.
#[derive(Default)]
pub(crate) struct InForce(watch::Sender<Revision>);

impl InForce {
    async fn reach(&self, revision: Revision) {
        tokio::time::timeout(LONGEST_WAIT, self.0.subscribe().wait_for(|reached| *reached >= revision)).await.ok();
    }
}

/// Holds the answer to a write of a definition until that is in force, so that the next request can rely on it.
pub(crate) async fn wait_until_served(call: Call<'_>, revision: Revision) {
    if call.served.is(resource::CUSTOM_RESOURCE_DEFINITIONS) && call.user.name != OWN_USER {
        call.api.definitions.reach(revision).await;
    }
}

/// Waits until every definition that the store shows is in force, whichever server wrote it.
pub(crate) async fn catch_up(api: &Api) {
    let Ok(row) = api.row(resource::CUSTOM_RESOURCE_DEFINITIONS) else { return };
    let in_force = *api.definitions.0.borrow();
    let pending = row.collection.watch(Scope::All, in_force).take(usize::MAX).unwrap_or_default();
    if let Some(latest) = pending.last() {
        api.definitions.reach(latest.object.revision).await;
    }
}

/// Another server's [`Intake`] does not wait for this one's creates. If the definition is not marked once the object is
/// stored, then whoever empties it later will see the object.
pub(crate) fn outlives_definition(call: Call<'_>) -> bool {
    call.served.is_custom()
        && call.api.store.is_shared()
        && !call.dry_run
        && is_going(call.api, resource::CUSTOM_RESOURCE_DEFINITIONS, &call.resource().to_string())
}

/// Lets new objects in until their definition is deleted. It holds whether it is closed.
#[derive(Clone, Default)]
pub(crate) struct Intake(Arc<RwLock<bool>>);

impl Intake {
    /// Waits for the creates that are under way.
    async fn close(&self) {
        *self.0.write().await = true;
    }
}

/// Keep the result until the create is stored.
pub(crate) async fn admit_create(call: Call<'_>) -> Result<Option<RwLockReadGuard<'_, bool>>, Status> {
    let Some(intake) = &call.served.intake else { return Ok(None) };
    let is_closed = intake.0.read().await;
    if *is_closed {
        let cause = "create not allowed while custom resource definition is terminating";
        return Err(Status::forbidden(call.resource(), call.name, cause));
    }
    Ok(Some(is_closed))
}

/// A deleted definition stays until its objects are gone.
pub(crate) fn mark_terminating(definition: &mut Value) {
    if !holds_finalizer(definition) {
        definition.append("metadata.finalizers", FINALIZER);
    }
    let message = "CustomResourceDefinition marked for deletion; its objects are being deleted";
    set_condition(definition, condition("Terminating", true, "InstanceDeletionPending", message));
}

fn holds_finalizer(definition: &Value) -> bool {
    definition.at("metadata.finalizers").texts().any(|name| name == FINALIZER)
}
