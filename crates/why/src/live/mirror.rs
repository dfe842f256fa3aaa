//! Watched copies of the resources that nearly every diagnosis reads.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use coracle_client::{Cache, Client, Scope, Verb};
use coracle_model::pod::Pod;
use coracle_model::resource::{ENDPOINT_SLICES, NETWORK_POLICIES, NODES, PODS};
use coracle_model::{Resource, Status};
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::connection::{Observed, Outages};
use super::watched::Watched;
use crate::Cluster;
use crate::facts::Question;
use crate::listing::Listing;
use crate::target::KINDS;

pub struct Mirror {
    pub(super) cluster: Cluster,
    /// Empty for all namespaces.
    scope: String,
    pub(super) outages: Outages,
    copies: OnceCell<HashMap<&'static Resource, WatchedCopy>>,
}

struct WatchedCopy {
    cache: Cache<Watched>,
    /// Counts its changes.
    version: Arc<AtomicU64>,
    listed: Mutex<Option<(u64, Arc<Listing>)>>,
}

impl WatchedCopy {
    fn listing(&self) -> Arc<Listing> {
        let (version, mut listed) = (self.version.load(Ordering::Acquire), self.listed.lock());
        listed.take_if(|(listed_at, _)| *listed_at != version);
        let list = || Arc::new(self.cache.all().iter().map(|object| object.value.clone()).collect());
        listed.get_or_insert_with(|| (version, list())).1.clone()
    }
}

impl Mirror {
    /// With no namespace it covers all, or the context's alone for a user who may not list the cluster's pods.
    pub async fn new(cluster: Cluster, namespace: Option<String>) -> Result<Arc<Self>> {
        let scope = Scope::namespace(namespace.as_deref().unwrap_or_default());
        let scope =
            match cluster.in_time(cluster.client.call(scope.request(Verb::List, PODS).param("limit", "1"))).await {
                Err(refusal) if refusal.code == 403 => cluster.access.namespace.clone(),
                answer => answer.map(|_| namespace.unwrap_or_default()).context("listing pods")?,
            };
        Ok(Arc::new(Self { cluster, scope, outages: Outages::default(), copies: OnceCell::new() }))
    }

    /// The one namespace that it covers, or nothing for all.
    pub fn scope(&self) -> &str {
        &self.scope
    }

    pub fn server(&self) -> &str {
        &self.cluster.access.server
    }

    /// Why the copies may be out of date.
    pub fn outage(&self) -> Option<Status> {
        let (outages, copies) = (self.outages.borrow(), self.copies.get()?);
        outages.iter().find(|(resource, _)| copies.contains_key(resource)).map(|(_, status)| status.clone())
    }

    /// Starts the watches, once. A resource that cannot be watched is listed when a rule asks for it.
    pub(super) async fn fill(&self) {
        let transport = self.cluster.client.transport().clone();
        let client = &Client::new(Arc::new(Observed { transport, outages: self.outages.clone() }));
        let copy = |resource: &'static Resource| async move {
            let cache = Cache::<Watched>::start(client, resource, Scope::namespace(&self.scope));
            cache.try_synced().await.ok()?;
            let (version, outages) = (Arc::<AtomicU64>::default(), self.outages.clone());
            let counted = version.clone();
            cache.subscribe(move |_, _| {
                counted.fetch_add(1, Ordering::Release);
                outages.send_modify(|_| {});
            });
            Some((resource, WatchedCopy { cache, version, listed: Mutex::default() }))
        };
        let resources = KINDS.map(|(resource, _)| resource).into_iter().chain([ENDPOINT_SLICES, NETWORK_POLICIES]);
        let copies: Vec<_> = resources.map(copy).collect();
        self.copies.get_or_init(|| async { join_all(copies).await.into_iter().flatten().collect() }).await;
    }

    /// Those that hold all of a namespace, or with none all of the cluster.
    pub(super) fn listings(&self, namespace: &str) -> HashMap<&'static Resource, Arc<Listing>> {
        let covers = |resource: &Resource| !resource.namespaced || self.scope.is_empty() || self.scope == namespace;
        let copies = self.copies.get().into_iter().flatten().filter(|(resource, _)| covers(resource));
        copies.map(|(resource, copy)| (*resource, copy.listing())).collect()
    }

    /// All of the cluster's unfinished pods, if it has them.
    pub(super) fn pods(&self) -> Option<Vec<Arc<Pod>>> {
        let pods = self.copies.get()?.get(PODS).filter(|_| self.scope.is_empty())?.cache.all();
        Some(pods.iter().filter_map(|pod| pod.as_pod()).filter(|pod| !pod.is_finished()).collect())
    }

    /// A number that changes when a watch shows that the answer may have.
    pub(super) fn stamp(&self, question: &Question) -> u64 {
        let copy = |resource: &Resource| self.copies.get()?.get(resource);
        let version = |resource| copy(resource).map_or(0, |copy| copy.version.load(Ordering::Acquire));
        let revision = |resource, key| Some(copy(resource)?.cache.get(key)?.metadata.resource_version);
        match question {
            Question::Placement => version(PODS).wrapping_add(version(NODES)),
            Question::Log { pod, .. } | Question::Tunnel { pod, .. } => revision(PODS, pod).unwrap_or_default(),
            Question::Knock { resource, key, .. } => revision(resource, key).unwrap_or_default(),
            _ => 0,
        }
    }
}
