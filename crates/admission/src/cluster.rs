//! What plugins read of the cluster.

use std::sync::{Arc, OnceLock};

use coracle_client::{Cache, Client, Context, MetaOnly, View, Whole};
use coracle_model::storage::StorageClass;
use coracle_model::{ObjectKey, Resource, Status, resource};

use crate::Settings;
use crate::dynamic::{Binding, Configuration, Policy};
use crate::plugins::{Account, PodSecurity, QuotaTurns};

/// A cache that starts when it is first read.
pub(crate) struct Lazy<V> {
    context: Context,
    resource: &'static Resource,
    /// Set once it is filled.
    cache: OnceLock<Cache<V>>,
}

impl<V: View> Lazy<V> {
    fn new(context: &Context, resource: &'static Resource) -> Self {
        Self { context: context.clone(), resource, cache: OnceLock::new() }
    }

    pub async fn read(&self) -> Result<&Cache<V>, Status> {
        if let Some(cache) = self.cache.get() {
            return Ok(cache);
        }
        let cache = self.context.caches.get(self.resource);
        let failed = |cause| Status::internal(format_args!("reading {} for admission: {cause}", self.resource));
        Box::pin(cache.try_synced()).await.map_err(failed)?;
        Ok(self.cache.get_or_init(|| cache))
    }

    /// Asks the API before it says that there is none, since the object may be newer than the cache.
    pub async fn find(&self, namespace: &str, name: &str) -> Result<Option<Arc<V>>, Status> {
        let key = ObjectKey::new(namespace, name);
        match self.read().await?.get(&key) {
            None if coracle_model::names::is_dns_subdomain(name) => {
                Ok(Box::pin(self.context.client.get_if_exists::<V>(self.resource, &key)).await?.map(Arc::new))
            }
            cached => Ok(cached),
        }
    }
}

pub(crate) struct Cluster {
    context: Context,
    pub settings: Settings,
    pub pod_security: PodSecurity,
    pub namespaces: Lazy<MetaOnly>,
    pub accounts: Lazy<Account>,
    pub limit_ranges: Lazy<Whole>,
    pub quotas: Lazy<Whole>,
    pub quota_turns: QuotaTurns,
    pub priority_classes: Lazy<Whole>,
    pub runtime_classes: Lazy<Whole>,
    pub storage_classes: Lazy<StorageClass>,
    pub ingress_classes: Lazy<Whole>,
    pub mutating: Lazy<Configuration>,
    pub validating: Lazy<Configuration>,
    pub policies: Lazy<Policy>,
    pub bindings: Lazy<Binding>,
}

impl Cluster {
    pub fn new(context: Context, settings: Settings, pod_security: PodSecurity) -> Self {
        Self {
            settings,
            pod_security,
            namespaces: Lazy::new(&context, resource::NAMESPACES),
            accounts: Lazy::new(&context, resource::SERVICE_ACCOUNTS),
            limit_ranges: Lazy::new(&context, resource::LIMIT_RANGES),
            quotas: Lazy::new(&context, resource::RESOURCE_QUOTAS),
            quota_turns: QuotaTurns::default(),
            priority_classes: Lazy::new(&context, resource::PRIORITY_CLASSES),
            runtime_classes: Lazy::new(&context, resource::RUNTIME_CLASSES),
            storage_classes: Lazy::new(&context, resource::STORAGE_CLASSES),
            ingress_classes: Lazy::new(&context, resource::INGRESS_CLASSES),
            mutating: Lazy::new(&context, resource::MUTATING_WEBHOOK_CONFIGURATIONS),
            validating: Lazy::new(&context, resource::VALIDATING_WEBHOOK_CONFIGURATIONS),
            policies: Lazy::new(&context, resource::VALIDATING_ADMISSION_POLICIES),
            bindings: Lazy::new(&context, resource::VALIDATING_ADMISSION_POLICY_BINDINGS),
            context,
        }
    }

    pub fn client(&self) -> &Client {
        &self.context.client
    }

    pub async fn namespace(&self, name: &str) -> Result<Arc<MetaOnly>, Status> {
        self.namespaces.find("", name).await?.ok_or_else(|| Status::not_found(resource::NAMESPACES, name))
    }
}
