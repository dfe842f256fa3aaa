//! Claims and volumes: binding, provisioning, reclaiming, and protection while in use.

pub mod attachments;
mod claims;
pub mod ephemeral;
pub mod folders;
pub mod protection;
mod volumes;

use coracle_client::{Cache, Context, Queue};
use coracle_model::pod::Pod;
use coracle_model::resource::{PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, STORAGE_CLASSES};
use coracle_model::storage::{StorageClass, Volume, VolumeClaim};
use coracle_model::{ObjectKey, Str};
use futures::FutureExt;

use crate::lookup::{Referrers, own_key};
use crate::plan::{ask_and_plan, plan_each};

/// On a claim: who is to make its volume.
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
/// On a volume: who made it, and so who deletes it.
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

fn claim_keys(pod: &Pod) -> Vec<ObjectKey> {
    pod.claim_names().map(|name| ObjectKey::new(&pod.metadata.namespace, &name)).collect()
}

/// Reserved volumes are filed under their claim's key, and free ones under their class.
fn volume_term(volume: &Volume) -> Str {
    volume.claim_key().map_or_else(|| volume.class().into(), |claim| claim.to_string().into())
}

pub async fn run_binder(context: Context) {
    let (claims, volumes) = (context.cache(PERSISTENT_VOLUME_CLAIMS), context.cache(PERSISTENT_VOLUMES));
    tokio::join!(bind_claims(&context, &claims, &volumes), track_volumes(&context, &claims, &volumes));
}

async fn bind_claims(context: &Context, claims: &Cache<VolumeClaim>, volumes: &Cache<Volume>) {
    let (classes, queue) = (context.cache::<StorageClass>(STORAGE_CLASSES), Queue::default());
    let by_claim_or_class = volumes.index(|volume| vec![volume_term(volume)]);
    // Claims that have not chosen a volume are filed under the empty name.
    let by_volume = claims.index(|claim| vec![claim.spec.volume_name.clone()]);
    let waiting = by_volume.clone();
    queue.follow(&classes, move |_| waiting.get("").into_iter().map(|claim| claim.metadata.key()));
    queue.follow(volumes, move |volume| {
        let is_free = volume.spec.claim_ref.is_none();
        let waiting = if is_free { by_volume.get("") } else { Vec::new() };
        let concerned =
            waiting.into_iter().filter(|claim| volume.suits(claim)).chain(by_volume.get(&volume.metadata.name));
        concerned.map(|claim| claim.metadata.key()).chain(volume.claim_key()).collect::<Vec<_>>()
    });
    let volumes = volumes.clone();
    plan_each(context, claims, &queue, move |claim, _| match claim.spec.volume_name.as_str() {
        "" => {
            let mut candidates = by_claim_or_class.get(claim.class());
            // Claims that come together start from different volumes, or all would reach for the first.
            let start = claim.metadata.resource_version as usize % candidates.len().max(1);
            candidates.rotate_left(start);
            candidates.extend(by_claim_or_class.get(&claim.metadata.key().to_string()));
            claims::find_volume(claim, &candidates, &classes.all())
        }
        named => claims::with_volume(claim, volumes.named("", named).as_deref()),
    })
    .await;
}

async fn track_volumes(context: &Context, claims: &Cache<VolumeClaim>, volumes: &Cache<Volume>) {
    let queue = Queue::default();
    queue.follow(volumes, own_key);
    Referrers::new(volumes, Volume::claim_key).follow(claims, &queue);
    let claims = claims.clone();
    ask_and_plan(context, volumes, &queue, move |context, volume| {
        let is_its_own = |claim: &VolumeClaim| volume.is_reserved_for(&claim.metadata);
        let cached = volume.claim_key().and_then(|key| claims.get(&key)).filter(|claim| is_its_own(claim));
        async move {
            // Releasing a volume may delete its data, so a cache's word that the claim is gone is not enough.
            let claim = match volume.claim_key().filter(|_| cached.is_none() && volumes::is_taken(&volume)) {
                Some(key) => context.client.get_if_exists(PERSISTENT_VOLUME_CLAIMS, &key).await?,
                None => cached,
            };
            Ok(volumes::plan(&volume, claim.as_deref().filter(|claim| volume.is_reserved_for(&claim.metadata))))
        }
        .boxed()
    })
    .await;
}

#[cfg(test)]
mod testing {
    use serde_json::json;

    use crate::testing::{Object, object};

    pub fn claim(size: &str) -> Object {
        object("data")
            .with("spec", json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}))
    }

    pub fn volume(name: &str, size: &str) -> Object {
        object(name)
            .with("spec", json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}}))
            .phase("Available")
    }

    /// Reserved for [`claim`].
    pub fn reserved(volume: Object) -> Object {
        volume.with("spec.claimRef", json!({"namespace": "ns", "name": "data", "uid": "data"}))
    }
}
