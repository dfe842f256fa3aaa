//! Keeps each ResourceQuota's status true. Admission adds to `used` as it lets objects in; this takes away.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use coracle_client::discovery::discover;
use coracle_client::{Cache, Context, Next, Queue, Request, Scope, Verb, Whole, view};
use coracle_model::json::{Edit, Read};
use coracle_model::policy::quota::{Usage, consumer_of};
use coracle_model::resource::RESOURCE_QUOTAS;
use coracle_model::resources::ResourceList;
use coracle_model::{Meta, ObjectKey, Quantity, Time};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use crate::lookup::own_key;

/// A claim this old belongs to an object that was stored, or never will be.
const SETTLING_TIME: Duration = Duration::from_secs(2);
const WORKERS: usize = 4;

#[derive(Deserialize)]
#[serde(from = "Whole")]
struct Consumer {
    metadata: Meta,
    usage: Usage,
}

impl From<Whole> for Consumer {
    fn from(Whole { metadata, value }: Whole) -> Self {
        Self { metadata, usage: Usage::of(&value) }
    }
}

view!(Consumer);

/// What is remembered of one quota.
#[derive(Default)]
struct Ledger {
    /// By plural and group, so that only the namespaces with a quota are watched.
    consumers: BTreeMap<(String, String), Cache<Consumer>>,
    /// The sums when the status was last right.
    counted: ResourceList,
    /// The quota's revision, and when it was first seen.
    seen: Option<(u64, Instant)>,
}

pub async fn run(context: Context) {
    let (quotas, queue) = (context.cache::<Whole>(RESOURCE_QUOTAS), Queue::default());
    queue.follow(&quotas, own_key);
    let ledgers = Arc::new(Mutex::new(HashMap::<ObjectKey, Ledger>::new()));
    let shared = (context.clone(), queue.clone());
    let reconcile = move |key: ObjectKey| {
        let ((context, queue), ledgers, quota) = (shared.clone(), ledgers.clone(), quotas.get(&key));
        async move {
            let mut ledger = ledgers.lock().remove(&key).unwrap_or_default();
            let Some(quota) = quota else { return Ok(Next::Idle) };
            let outcome = ledger.reconcile(&context, &queue, &quota).await;
            ledgers.lock().insert(key, ledger);
            outcome
        }
    };
    queue.run(&context, WORKERS, reconcile).await;
}

/// The part of `claimed` that no object shows may be for one that is about to be stored. So until the quota has
/// settled, it falls only by what objects were seen to give back.
fn next_used(
    claimed: Option<Quantity>,
    counted_before: Option<Quantity>,
    counted: Quantity,
    is_settled: bool,
) -> Quantity {
    let released = counted_before.map_or(Quantity::ZERO, |before| (before - counted).max(Quantity::ZERO));
    claimed.filter(|_| !is_settled).map(|claimed| claimed - released).filter(|left| *left > counted).unwrap_or(counted)
}

impl Ledger {
    async fn reconcile(&mut self, context: &Context, queue: &Queue<ObjectKey>, quota: &Whole) -> anyhow::Result<Next> {
        let (key, hard, now) = (quota.metadata.key(), quota.value.at("spec.hard"), Time::now());
        let all_served = self.watch_consumers(context, queue, quota).await?;
        let is_settled = self.is_settled(quota.metadata.resource_version);
        let claimed = ResourceList::from_value(quota.value.at("status.used"));

        let (mut counted, mut used, mut expiries) = (ResourceList::default(), ResourceList::default(), Vec::new());
        for (name, _) in hard.entries() {
            let objects = self.consumers.get(&owned(consumer_of(name))).map(Cache::all).unwrap_or_default();
            let usages = objects.iter().map(|object| &object.usage).filter(|usage| usage.is_in_scope(&quota.value));
            expiries.extend(usages.clone().filter_map(|usage| usage.expires).filter(|end| *end >= now).min());
            let sum = usages.fold(Quantity::ZERO, |sum, usage| sum + usage.amount(name, now));
            counted.0.insert(name.into(), sum);
            used.0.insert(name.into(), next_used(claimed.get(name), self.counted.get(name), sum, is_settled));
        }
        if used != claimed || hard != quota.value.at("status.hard") {
            let mut updated = quota.value.clone();
            updated.put("status", json!({"hard": hard, "used": used}));
            let request = Request::new(Verb::Update, RESOURCE_QUOTAS, &key.namespace, &key.name).subresource("status");
            context.client.call(request.body(updated)).await?;
        }
        let settling = (used != counted).then_some(SETTLING_TIME);
        self.counted = counted;
        anyhow::ensure!(all_served, "it counts a resource that is not served");
        Ok(expiries.iter().map(|end| end.plus_seconds(1).from_now()).chain(settling).min().into())
    }

    /// Whether the quota has had this revision for the settling time.
    fn is_settled(&mut self, revision: u64) -> bool {
        self.seen.take_if(|(seen, _)| *seen != revision);
        let (_, since) = self.seen.get_or_insert_with(|| (revision, Instant::now()));
        since.elapsed() >= SETTLING_TIME
    }

    /// False if the quota counts a resource that does not exist yet.
    async fn watch_consumers(
        &mut self,
        context: &Context,
        queue: &Queue<ObjectKey>,
        quota: &Whole,
    ) -> anyhow::Result<bool> {
        let mut wanted: Vec<_> =
            quota.value.at("spec.hard").entries().map(|(name, _)| owned(consumer_of(name))).collect();
        self.consumers.retain(|name, _| wanted.contains(name));
        wanted.retain(|name| !self.consumers.contains_key(name));
        if wanted.is_empty() {
            return Ok(true);
        }
        let served = discover(&context.client).await?;
        for resource in served.with_verbs(&["list", "watch"]).filter(|resource| resource.namespaced) {
            let name = owned((&resource.plural, &resource.group));
            if !wanted.contains(&name) {
                continue;
            }
            let (key, queue) = (quota.metadata.key(), queue.clone());
            let cache = Cache::<Consumer>::start(&context.client, resource, Scope::namespace(&key.namespace));
            cache.try_synced().await?;
            cache.subscribe(move |old, new| {
                if old.map(|old| &old.usage) != new.map(|new| &new.usage) {
                    queue.add(key.clone());
                }
            });
            self.consumers.insert(name, cache);
        }
        Ok(wanted.iter().all(|name| self.consumers.contains_key(name)))
    }
}

fn owned((plural, group): (&str, &str)) -> (String, String) {
    (plural.into(), group.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_with_no_object_stays_until_the_quota_settles() {
        let used = |claimed, before, counted, settled| {
            let [claimed, before, counted] = [claimed, before, counted].map(Quantity::from_count);
            next_used(Some(claimed), Some(before), counted, settled).value()
        };
        assert_eq!(used(5, 4, 4, false), 5);
        assert_eq!(used(5, 4, 2, false), 3);
        assert_eq!(used(5, 4, 4, true), 4);
        assert_eq!(used(1, 1, 3, false), 3);
    }
}
