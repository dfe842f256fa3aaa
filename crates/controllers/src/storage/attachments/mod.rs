//! Keeps a VolumeAttachment for each CSI volume and node whose pods use it. The driver's attacher does the attaching.

mod plan;
mod views;

use coracle_client::{Context, Queue};
use coracle_model::ObjectKey;
use coracle_model::pod::Pod;
use coracle_model::resource::{
    CSI_DRIVERS, NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS, VOLUME_ATTACHMENTS,
};
use coracle_model::storage::{Volume, VolumeClaim};
use plan::{Observed, plan};
use views::{Attachment, Driver, Node};

use super::claim_keys;
use crate::lookup::{Filtered, Referrers};
use crate::plan::{Plan, plan_each};

fn claims_in_use(pod: &Pod) -> Vec<ObjectKey> {
    if pod.is_bound() && !pod.is_finished() { claim_keys(pod) } else { Vec::new() }
}

fn volume_of(claim: &VolumeClaim) -> ObjectKey {
    ObjectKey::cluster(&claim.spec.volume_name)
}

pub async fn run(context: Context) {
    let (volumes, queue) = (context.cache::<Volume>(PERSISTENT_VOLUMES), Queue::default());
    // Most clusters have no CSI volume, and then the caches below are never filled.
    let of_csi = Filtered::new(&volumes, |volume| volume.spec.csi.is_some());
    volumes.wait_for(|_| (of_csi.count() > 0).then_some(())).await;

    let (pods, claims) = (context.cache::<Pod>(PODS), context.cache::<VolumeClaim>(PERSISTENT_VOLUME_CLAIMS));
    let (nodes, drivers) = (context.cache::<Node>(NODES), context.cache::<Driver>(CSI_DRIVERS));
    let attachments = context.cache::<Attachment>(VOLUME_ATTACHMENTS);
    let by_claim = Referrers::new(&pods, claims_in_use);
    let by_volume = Referrers::new(&attachments, |attachment| Some(attachment.volume()));
    let by_node = Referrers::new(&attachments, |attachment| Some(ObjectKey::cluster(&attachment.spec.node_name)));
    let by_driver =
        Referrers::new(&volumes, |volume| volume.spec.csi.as_ref().map(|csi| ObjectKey::cluster(&csi.driver)));

    by_driver.follow(&drivers, &queue);
    queue.follow(&attachments, |attachment| Some(attachment.volume()));
    queue.follow(&nodes, move |node| by_node.of(&node.metadata.key()).into_iter().map(|it| it.volume()));
    queue.follow(&claims, |claim| Some(volume_of(claim)));
    let bound = claims.clone();
    queue.follow(&pods, move |pod| {
        claims_in_use(pod).into_iter().filter_map(|key| bound.get(&key)).map(|it| volume_of(&it)).collect::<Vec<_>>()
    });

    plan_each(&context, &volumes, &queue, move |volume, now| {
        let Some(csi) = volume.spec.csi.as_deref() else { return Plan::default() };
        let key = volume.metadata.key();
        let claim = volume.claim_key().filter(|claim| claims.get(claim).is_some_and(|claim| volume_of(&claim) == key));
        let is_needed = drivers.named("", &csi.driver).is_none_or(|it| it.spec.attach_required != Some(false));
        let users = claim.filter(|_| is_needed).map(|claim| by_claim.of(&claim)).unwrap_or_default();
        let node = |name: &str| nodes.named("", name);
        plan(&Observed { volume, csi, users, attachments: by_volume.of(&key), node: &node }, now)
    })
    .await;
}
