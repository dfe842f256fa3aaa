//! Removes the folder of a volume that is released, if its policy says so.

use coracle_client::{Context, Queue};
use coracle_model::node::Node;
use coracle_model::resource::{NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES};
use coracle_model::storage::{SELECTED_NODE, Volume, VolumeClaim};
use futures::FutureExt;
use http::Method;

use super::{FINALIZER, Gateway, NAME, ask_node};
use crate::lookup::own_key;
use crate::plan::{Plan, Write, ask_and_plan, is_race};
use crate::storage::PROVISIONED_BY;
use crate::storage::volumes::is_taken;

pub async fn run(context: &Context, gateway: Gateway) {
    let (volumes, queue) = (context.cache::<Volume>(PERSISTENT_VOLUMES), Queue::default());
    let nodes = context.cache::<Node>(NODES);
    queue.follow(&volumes, own_key);
    ask_and_plan(context, &volumes, &queue, move |context, volume| {
        // The folder of a Node that was deleted has left the cluster with its machine.
        let node = volume.metadata.annotations.get(SELECTED_NODE).and_then(|node| nodes.named("", node));
        let gateway = gateway.clone();
        async move {
            // The phase may be from before the volume was promised to another claim.
            let claim = match volume.claim_key().filter(|_| is_to_be_deleted(&volume)) {
                Some(key) => context.client.get_if_exists(PERSISTENT_VOLUME_CLAIMS, &key).await?,
                None => None,
            };
            let (removes_data, write) = reclaiming(&volume, claim.as_ref());
            if removes_data {
                // The policy may just have been changed to Retain.
                match context.client.call(Write::confirm(PERSISTENT_VOLUMES, &volume.metadata).request).await {
                    Err(stale) if is_race(&stale) => return Ok(Plan::default()),
                    confirmed => confirmed?,
                };
                if let Some(node) = node {
                    ask_node(&gateway, &node.metadata.name, Method::DELETE, &volume.metadata.name).await?;
                }
            }
            Ok(Plan::of(write))
        }
        .boxed()
    })
    .await;
}

/// A `claimRef` with no uid keeps the volume for a claim that is yet to come.
fn is_to_be_deleted(Volume { metadata, spec, status }: &Volume) -> bool {
    metadata.annotations.get(PROVISIONED_BY) == Some(NAME)
        && status.phase == "Released"
        && spec.claim_ref.as_ref().is_some_and(|claim| !claim.uid.is_empty())
        && spec.persistent_volume_reclaim_policy == "Delete"
}

/// Whether the volume's folder is to be removed, and the write that follows. `claim` has the name in its `claimRef`.
fn reclaiming(volume: &Volume, claim: Option<&VolumeClaim>) -> (bool, Option<Write>) {
    let metadata = &volume.metadata;
    let is_wanted = claim.is_some_and(|claim| {
        volume.is_reserved_for(&claim.metadata) && ["", &metadata.name].contains(&claim.spec.volume_name.as_str())
    });
    let removes_data = is_to_be_deleted(volume) && !is_wanted;
    let write = if !metadata.is_deleting() {
        removes_data.then(|| Write::delete(PERSISTENT_VOLUMES, metadata))
    } else {
        let is_done = metadata.has_finalizer(FINALIZER) && !is_taken(volume);
        is_done.then(|| Write::remove_finalizer(PERSISTENT_VOLUMES, metadata, FINALIZER))
    };
    (removes_data, write)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::testing::{claim, reserved, volume};
    use crate::testing::Object;

    #[test]
    fn data_goes_only_from_a_released_volume_of_ours_whose_policy_says_so() {
        let goes = |phase, policy, maker| {
            let volume = reserved(volume("a", "1Gi")).phase(phase).annotated(PROVISIONED_BY, maker);
            reclaiming(&volume.with("spec.persistentVolumeReclaimPolicy", policy).deleting().view(), None).0
        };
        assert!(goes("Released", "Delete", NAME));
        assert!(
            !goes("Released", "Retain", NAME) && !goes("Bound", "Delete", NAME) && !goes("Released", "Delete", "other")
        );
    }

    #[test]
    fn a_released_volume_that_is_promised_to_a_new_claim_keeps_its_data() {
        let released = reserved(volume("a", "1Gi")).phase("Released").annotated(PROVISIONED_BY, NAME);
        let released = released.with("spec.persistentVolumeReclaimPolicy", "Delete");
        let goes = |volume: Object, claim: Object| reclaiming(&volume.view(), Some(&claim.view())).0;
        let namesake = || claim("1Gi").with("metadata.uid", "other");
        assert!(!goes(released.clone().with("spec.claimRef.uid", ""), namesake()));
        assert!(!goes(released.clone(), claim("1Gi")));
        assert!(!goes(released.clone(), claim("1Gi").with("spec.volumeName", "a")));
        assert!(goes(released.clone(), claim("1Gi").with("spec.volumeName", "b")));
        assert!(goes(released, namesake()));
    }
}
