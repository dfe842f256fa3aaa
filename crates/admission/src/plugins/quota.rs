//! ResourceQuota: a write claims what it uses from each quota's status, by compare-and-swap.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use coracle_client::{Request, Verb, Whole};
use coracle_model::json::{Edit, Read};
use coracle_model::policy::quota::{demand, grant};
use coracle_model::resource::{LOCAL_SUBJECT_ACCESS_REVIEWS, RESOURCE_QUOTAS};
use coracle_model::resources::ResourceList;
use coracle_model::{ObjectKey, Status, Time};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};

use crate::review::{Review, Verdict};
use crate::{Attributes, Operation};

const MOST_ATTEMPTS: usize = 50;
/// How long writes wait for the status of a new quota.
const FIRST_COUNT: Duration = Duration::from_secs(2);

/// This server's writers to one namespace take turns, so that they do not all lose the same race.
#[derive(Default)]
pub(crate) struct QuotaTurns {
    hasher: RandomState,
    turns: [Mutex<()>; 32],
}

impl QuotaTurns {
    async fn take(&self, namespace: &str) -> MutexGuard<'_, ()> {
        self.turns[self.hasher.hash_one(namespace) as usize % self.turns.len()].lock().await
    }
}

pub(super) fn concerns(request: &Attributes) -> bool {
    matches!(request.operation, Operation::Create | Operation::Update)
        && matches!(request.subresource, "" | "resize")
        && !request.namespace.is_empty()
        && !request.resource.is(LOCAL_SUBJECT_ACCESS_REVIEWS)
}

pub(super) async fn claim(review: &Review<'_>, object: &Value) -> Verdict {
    let (mut demands, now) = (Vec::new(), Time::now());
    for quota in counted_quotas(review, now).await? {
        let demand = demand(&quota.value, review.resource, object, review.old, now)
            .map_err(|refusal| review.forbid(object, refusal))?;
        if !demand.is_empty() {
            demands.push((quota.metadata.key(), demand));
        }
    }
    if demands.is_empty() {
        return Ok(());
    }
    let _turn = review.cluster.quota_turns.take(review.namespace).await;
    // Every quota must agree before any is charged.
    if review.dry_run || demands.len() > 1 {
        for (key, demand) in &demands {
            charged(review, object, key, demand).await?;
        }
    }
    for (key, demand) in demands.iter().filter(|_| !review.dry_run) {
        charge(review, object, key, demand).await?;
    }
    Ok(())
}

/// A workload that is applied together with its quota can get here before the controller has filled in the status.
async fn counted_quotas(review: &Review<'_>, now: Time) -> Result<Vec<Arc<Whole>>, Status> {
    let cache = review.cluster.quotas.read().await?;
    let is_uncounted = |quota: &Arc<Whole>| {
        now - quota.metadata.creation_timestamp <= FIRST_COUNT
            && quota.value.at("status.hard").is_blank()
            && !quota.value.at("spec.hard").is_blank()
    };
    let counted = || Some(cache.in_namespace(review.namespace)).filter(|quotas| !quotas.iter().any(is_uncounted));
    if let Some(quotas) = counted() {
        return Ok(quotas);
    }
    let waited = tokio::time::timeout(FIRST_COUNT, cache.wait_for(|_| counted())).await;
    Ok(waited.unwrap_or_else(|_| cache.in_namespace(review.namespace)))
}

/// The quota as it is now, with `demand` added. `None` if it is gone.
async fn charged(
    review: &Review<'_>,
    object: &Value,
    key: &ObjectKey,
    demand: &ResourceList,
) -> Result<Option<Value>, Status> {
    let Some(mut quota) = review.cluster.client().get_if_exists::<Value>(RESOURCE_QUOTAS, key).await? else {
        return Ok(None);
    };
    let mut demand = demand.clone();
    demand.0.retain(|name, _| quota.at("status.hard")[name.as_str()].is_set());
    let used = grant(&quota, &demand).map_err(|refusal| review.forbid(object, refusal))?;
    quota.put("status.used", json!(used));
    Ok(Some(quota))
}

async fn charge(review: &Review<'_>, object: &Value, key: &ObjectKey, demand: &ResourceList) -> Verdict {
    for _ in 0..MOST_ATTEMPTS {
        let Some(quota) = charged(review, object, key, demand).await? else { return Ok(()) };
        let request =
            Request::new(Verb::Update, RESOURCE_QUOTAS, &key.namespace, &key.name).subresource("status").body(quota);
        match review.cluster.client().call(request).await {
            Err(status) if status.is_conflict() || status.is_not_found() => {}
            outcome => return outcome.map(drop),
        }
    }
    Err(Status::conflict(RESOURCE_QUOTAS, &key.name, "too many writers are claiming it; please try again"))
}
