//! Watches the machine's memory, disk and process ids, and evicts pods when one runs short or a pod exceeds its
//! storage. The kernel sends no event for most of these, so they are measured on a timer.

mod images;
mod rank;
mod storage;
mod thresholds;

use std::sync::Arc;
use std::time::Instant;

use coracle_model::Quantity;
pub use images::ImageUse;
use rank::Candidate;
pub use thresholds::{Shortage, Signal, Thresholds};

use crate::life::Outcome;
use crate::node::{Host, Node, machine};
use crate::pod::Handle;

/// A threshold that has been crossed.
struct Breach {
    signal: Signal,
    threshold: u64,
    available: u64,
}

pub async fn watch(node: Arc<Node>) {
    let Some(host) = &node.host else { return };
    let mut monitor = Monitor { node: &node, host, last_seen: Vec::new() };
    loop {
        if let Err(error) = monitor.check().await {
            tracing::warn!("checking the node for pressure: {error:#}");
        }
        tokio::time::sleep(node.cluster.flags.housekeeping_interval).await;
    }
}

struct Monitor<'a> {
    node: &'a Node,
    host: &'a Host,
    last_seen: Vec<(Shortage, Instant)>,
}

impl Monitor<'_> {
    async fn check(&mut self) -> anyhow::Result<()> {
        let mut breaches = self.measure()?;
        self.publish(&breaches);
        let is_disk_short = breaches.iter().any(|breach| breach.signal.shortage() == Shortage::Disk);
        match images::reclaim(self.node, self.host, is_disk_short).await {
            Ok(true) => breaches = self.measure()?,
            Ok(false) => {}
            // Evictions are all that is left then.
            Err(error) => tracing::warn!("looking for unused images: {error:#}"),
        }
        // What an excessive or stopping pod gives back may be enough.
        let residents = self.node.residents();
        let has_evicted = storage::enforce_limits(self.host, &residents).await;
        // A pod whose task has not yet read it would seem to use nothing.
        let is_settled = |pod: &Arc<Handle>| pod.life.lock().as_ref().is_some_and(|life| !life.is_being_evicted());
        if let Some(breach) = breaches.first().filter(|_| !has_evicted && residents.iter().all(is_settled)) {
            self.evict_one(breach, residents).await;
        }
        Ok(())
    }

    fn measure(&self) -> anyhow::Result<Vec<Breach>> {
        let (space, inodes) = machine::disk(&self.host.data_dir)?;
        let amounts = [
            (Signal::Memory, machine::memory()?),
            (Signal::Disk, space),
            (Signal::Inodes, inodes),
            (Signal::Pids, machine::process_ids()?),
        ];
        // A filesystem that makes inodes as it needs them reports none.
        let breaches = amounts.into_iter().filter(|(_, amount)| amount.capacity > 0).filter_map(|(signal, amount)| {
            let threshold = self.node.cluster.flags.eviction_hard.of(signal, amount.capacity)?;
            (amount.available < threshold).then_some(Breach { signal, threshold, available: amount.available })
        });
        Ok(breaches.collect())
    }

    fn publish(&mut self, breaches: &[Breach]) {
        let now = Instant::now();
        let outlasts = self.node.cluster.flags.eviction_pressure_transition_period;
        self.last_seen.retain(|(shortage, seen)| {
            now - *seen < outlasts && breaches.iter().all(|breach| breach.signal.shortage() != *shortage)
        });
        self.last_seen.extend(breaches.iter().map(|breach| (breach.signal.shortage(), now)));
        let holds = |shortage: &Shortage| self.last_seen.iter().any(|(seen, _)| seen == shortage);
        let (old, new) = (self.node.shortages(), Vec::from_iter(Shortage::ALL.into_iter().filter(holds)));
        for shortage in Shortage::ALL.iter().filter(|shortage| old.contains(shortage) != new.contains(shortage)) {
            let reason = format!("NodeHas{}", shortage.wording(new.contains(shortage)).0);
            self.node.note(&reason, format!("Node {} status is now: {reason}", self.node.name()));
        }
        if old != new {
            self.host.pressure.send_replace(new);
        }
    }

    async fn evict_one(&self, breach: &Breach, residents: Vec<Arc<Handle>>) {
        let resource = breach.signal.resource();
        self.node.warn("EvictionThresholdMet", format!("Attempting to reclaim {resource}"));
        let mut candidates = Vec::new();
        for handle in residents {
            candidates.extend(
                Candidate::measure(self.host, &handle, breach.signal).await.map(|candidate| (candidate, handle)),
            );
        }
        let Some((candidate, handle)) = candidates.into_iter().min_by_key(|(candidate, _)| candidate.rank()) else {
            return;
        };
        let [threshold, available] = [breach.threshold, breach.available].map(|amount| breach.signal.quantity(amount));
        let mut message = format!(
            "The node was low on resource: {resource}. Threshold quantity: {threshold}, available: {available}. "
        );
        for (name, used, request) in candidate.containers.iter().filter(|(_, used, request)| used > request) {
            let [used, request]: [Quantity; 2] = [*used, *request].map(|amount| breach.signal.quantity(amount));
            message += &format!(
                "Container {name} was using {used}, request is {request}, has larger consumption of {resource}. "
            );
        }
        handle.send(Outcome::Evicted { message, pressure: true });
    }
}
