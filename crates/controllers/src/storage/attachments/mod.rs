//! Keeps a VolumeAttachment for each CSI volume and node whose pods use it. The driver's attacher does the attaching.

mod plan;
mod views;

use std::sync::Arc;

use coracle_client::{Context, Next, Queue};
use coracle_model::pod::Pod;
use coracle_model::resource::{
    CSI_DRIVERS, NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS, VOLUME_ATTACHMENTS,
};
use coracle_model::storage::VolumeClaim;
use coracle_model::{ObjectKey, Str, Time};
use plan::{Observed, plan};
use views::{Attachment, Driver, Node, Volume};

use crate::plan::{WORKERS, carry_out};

fn claims_of(pod: &Pod) -> impl Iterator<Item = ObjectKey> {
    let claims = pod.claim_names().filter(|_| pod.is_bound() && !pod.is_finished());
    claims.map(|claim| ObjectKey::new(&pod.metadata.namespace, &claim))
}

pub async fn run(context: Context) {
    let volumes = context.cache::<Volume>(PERSISTENT_VOLUMES);
    // Each CSI volume is filed under its driver and under the empty name.
    let by_driver =
        volumes.index(|volume| volume.spec.csi.iter().flat_map(|csi| ["".into(), csi.driver.clone()]).collect());
    // Most clusters have none, and then the caches below are never filled.
    volumes.wait_for(|_| (by_driver.count("") > 0).then_some(())).await;

    let (pods, claims) = (context.cache::<Pod>(PODS), context.cache::<VolumeClaim>(PERSISTENT_VOLUME_CLAIMS));
    let (nodes, drivers) = (context.cache::<Node>(NODES), context.cache::<Driver>(CSI_DRIVERS));
    let attachments = context.cache::<Attachment>(VOLUME_ATTACHMENTS);
    let by_claim = pods.index(|pod| claims_of(pod).map(|claim| claim.to_string().into()).collect());
    let by_volume = attachments.index(|attachment| vec![attachment.volume()]);
    let by_node = attachments.index(|attachment| vec![attachment.spec.node_name.clone()]);

    let (queue, bound) = (Queue::<Str>::default(), claims.clone());
    queue.follow(&volumes, |volume| Some(volume.metadata.name.clone()));
    queue.follow(&attachments, |attachment| Some(attachment.volume()));
    queue.follow(&nodes, move |node| by_node.get(&node.metadata.name).into_iter().map(|it| it.volume()));
    queue.follow(&drivers, move |it| by_driver.get(&it.metadata.name).into_iter().map(|it| it.metadata.name.clone()));
    queue.follow(&pods, move |pod| {
        claims_of(pod).filter_map(|claim| Some(bound.get(&claim)?.spec.volume_name.clone())).collect::<Vec<_>>()
    });
    queue.follow(&claims, |claim| Some(claim.spec.volume_name.clone()));

    let shared = Arc::new(context.clone());
    let reconcile = move |name: Str| {
        let decided = volumes.named("", &name).and_then(|volume| {
            let csi = volume.spec.csi.as_ref()?;
            let claim = volume.spec.claim_ref.as_ref().map(|claim| ObjectKey::new(&claim.namespace, &claim.name));
            let claim = claim.filter(|key| claims.get(key).is_some_and(|claim| claim.spec.volume_name == name));
            let is_needed = drivers.named("", &csi.driver).is_none_or(|it| it.spec.attach_required != Some(false));
            let users = claim.filter(|_| is_needed).map(|claim| by_claim.get(&claim.to_string())).unwrap_or_default();
            let (attachments, node) = (by_volume.get(&name), |name: &str| nodes.named("", name));
            let observed = Observed { volume: &volume, csi, users, attachments, node: &node };
            Some((volume.metadata.object_ref(PERSISTENT_VOLUMES), plan(&observed, Time::now())))
        });
        let context = shared.clone();
        async move {
            let Some((subject, plan)) = decided else { return Ok(Next::Idle) };
            carry_out(&context, &subject, plan).await
        }
    };
    queue.run(&context, WORKERS, reconcile).await;
}
