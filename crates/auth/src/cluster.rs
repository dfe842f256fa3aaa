//! The objects that the checks read. The API server needs the checks first, so it is connected later.

use std::sync::{Arc, OnceLock};

use coracle_client::{Cache, Caches, Client, Index, MetaOnly, View};
use coracle_model::pod::Pod;
use coracle_model::resource::{NODES, PODS, SECRETS, SERVICE_ACCOUNTS};
use coracle_model::{ObjectKey, Resource, Status};
use tokio::sync::SetOnce;

#[derive(Default)]
pub(crate) struct Cluster(SetOnce<Objects>);

impl Cluster {
    pub fn connect(&self, client: Client, caches: &Caches) {
        let objects = Objects {
            service_accounts: Lookup::new(SERVICE_ACCOUNTS, &client, caches),
            pods: Lookup::new(PODS, &client, caches),
            secrets: Lookup::new(SECRETS, &client, caches),
            nodes: Lookup::new(NODES, &client, caches),
            pods_by_node: OnceLock::new(),
            client,
        };
        self.0.set(objects).ok();
    }

    pub async fn objects(&self) -> &Objects {
        self.0.wait().await
    }
}

pub(crate) struct Objects {
    pub client: Client,
    pub service_accounts: Lookup<MetaOnly>,
    pub pods: Lookup<Pod>,
    pub secrets: Lookup<MetaOnly>,
    pub nodes: Lookup<coracle_model::node::Node>,
    pods_by_node: OnceLock<Index<Pod>>,
}

impl Objects {
    /// From the cache, which may lack a pod that was just bound.
    pub fn pods_on(&self, node: &str) -> Vec<Arc<Pod>> {
        let node_of = |pod: &Pod| Vec::from_iter(pod.is_bound().then(|| pod.node_name.clone()));
        self.pods_by_node.get_or_init(|| self.pods.cache().index(node_of)).get(node)
    }
}

/// Finds objects in a cache that starts on first use.
pub(crate) struct Lookup<V> {
    resource: &'static Resource,
    client: Client,
    caches: Caches,
    cache: OnceLock<Cache<V>>,
}

impl<V: View> Lookup<V> {
    fn new(resource: &'static Resource, client: &Client, caches: &Caches) -> Self {
        Self { resource, client: client.clone(), caches: caches.clone(), cache: OnceLock::new() }
    }

    fn cache(&self) -> &Cache<V> {
        self.cache.get_or_init(|| self.caches.get(self.resource))
    }

    /// The object with this uid. A cache may lag, so only the API can say that there is none.
    pub async fn find(&self, key: &ObjectKey, uid: &str) -> Result<Option<Arc<V>>, Status> {
        let is_it = |object: &Arc<V>| uid.is_empty() || object.meta().uid == uid;
        if let Some(cached) = self.cache().get(key).filter(is_it) {
            return Ok(Some(cached));
        }
        Ok(Box::pin(self.client.get_if_exists::<V>(self.resource, key)).await?.map(Arc::new).filter(is_it))
    }
}
