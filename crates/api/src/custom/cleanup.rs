//! Deletes the objects of a definition that is being deleted.

use std::sync::Arc;

use coracle_client::ignore_not_found;
use coracle_model::{Status, User};
use coracle_store::{Object, Scope};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::RETRY;
use crate::Api;
use crate::call::Call;
use crate::in_process::OWN_USER;
use crate::params::Params;
use crate::served::Served;
use crate::verbs::delete::{CONCURRENT_DELETES, delete};

/// Returns once none is left, which finalizers can put off for any time.
pub(super) async fn empty(api: &Arc<Api>, row: &Arc<Served>) {
    if let Some(intake) = &row.intake {
        intake.close().await;
    }
    while let Err(refusal) = delete_all(api, row).await {
        tracing::warn!("cannot delete the remaining {}: {refusal}", row.resource());
        tokio::time::sleep(RETRY).await;
    }
    loop {
        let mut changes = row.collection.watch(Scope::All, api.store.revision());
        if row.collection.count() == 0 {
            return;
        }
        // A watch that expired has missed a change, which is as good as seeing it.
        changes.next(1).await.ok();
    }
}

async fn delete_all(api: &Arc<Api>, served: &Arc<Served>) -> Result<(), Status> {
    let (user, params, warnings) = (&User::new(OWN_USER, &[User::MASTERS]), &Params::default(), &Default::default());
    let delete_one = |object: Arc<Object>| async move {
        let (namespace, name) = (object.key.namespace(), object.key.name());
        let call =
            Call { api, served, user, namespace, name, subresource: "", params, agent: "", dry_run: false, warnings };
        ignore_not_found(delete(call, &json!({})).await).map(drop)
    };
    let objects = served.collection.list(&Scope::All).objects;
    stream::iter(objects).map(delete_one).buffer_unordered(CONCURRENT_DELETES).try_collect().await
}
