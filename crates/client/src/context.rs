//! What one loop works with: its own identity, and the caches that all loops share.

use std::any::TypeId;
use std::sync::Arc;
use std::time::Duration;

use coracle_model::Resource;
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::cache::decode;
use crate::reflector::{Decode, Reflector};
use crate::{Cache, Client, Recorder, Scope, View};

/// A cache this late has lost its watch. Acting on old data then beats not acting: writes are still checked.
const LONGEST_CATCH_UP: Duration = Duration::from_secs(10);

type StartedCaches = HashMap<(TypeId, Resource), Arc<Reflector>>;

/// One cache for each pair of view and resource, started when it is first asked for.
#[derive(Clone)]
pub struct Caches {
    client: Client,
    started: Arc<Mutex<StartedCaches>>,
    scopes: Arc<[(Resource, Scope)]>,
}

impl Caches {
    /// `client` must be allowed to watch whatever the loops read.
    pub fn new(client: Client) -> Self {
        Self::within(client, Vec::new())
    }

    /// For a client that may see only a part of some resources.
    pub fn within(client: Client, scopes: Vec<(Resource, Scope)>) -> Self {
        Self { client, started: Arc::default(), scopes: scopes.into() }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn get<V: View>(&self, resource: &Resource) -> Cache<V> {
        Cache::of(self.reflector(TypeId::of::<V>(), resource, decode::<V>))
    }

    fn reflector(&self, view: TypeId, resource: &Resource, decode: Decode) -> Arc<Reflector> {
        let start = || {
            let scope = self.scopes.iter().find(|(limited, _)| limited.is(resource)).map(|(_, scope)| scope.clone());
            Reflector::start(&self.client, resource, scope.unwrap_or_default(), decode)
        };
        self.started.lock().entry((view, resource.clone())).or_insert_with(start).clone()
    }
}

#[derive(Clone)]
pub struct Context {
    pub client: Client,
    pub caches: Caches,
    pub recorder: Recorder,
    reads: Arc<Mutex<Vec<Arc<Reflector>>>>,
}

impl Context {
    /// `component` is the source of the loop's Events, such as `deployment-controller`.
    pub fn new(component: &str, client: Client, caches: &Caches) -> Self {
        Self { recorder: Recorder::new(&client, component, ""), client, caches: caches.clone(), reads: Arc::default() }
    }

    /// The shared cache of a whole resource. [`Self::caught_up`] waits for it from now on.
    pub fn cache<V: View>(&self, resource: &Resource) -> Cache<V> {
        let cache = self.caches.get::<V>(resource);
        self.note_read(cache.reflector());
        cache
    }

    fn note_read(&self, reflector: &Arc<Reflector>) {
        let mut reads = self.reads.lock();
        if !reads.iter().any(|known| Arc::ptr_eq(known, reflector)) {
            reads.push(reflector.clone());
        }
    }

    /// Waits until this loop's caches are filled and hold every write that it has made.
    pub async fn caught_up(&self) {
        let reads = self.reads.lock().clone();
        for reflector in reads {
            let mirror = &reflector.mirror;
            mirror.reached(0).await;
            let revision = self.client.last_write(&mirror.resource);
            if tokio::time::timeout(LONGEST_CATCH_UP, mirror.reached(revision)).await.is_err() {
                tracing::warn!("the cache of {} has not reached revision {revision}", mirror.resource);
            }
        }
    }
}
