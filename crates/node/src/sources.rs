//! The ConfigMaps and Secrets that pods refer to. Each is watched by name, while some pod needs it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use coracle_client::{Cache, Client, Scope, view};
use coracle_model::resource::SECRETS;
use coracle_model::{Meta, ObjectKey, Resource, Str, null_as_default};
use foldhash::HashMap;
use parking_lot::Mutex;
use serde::Deserialize;

use crate::life::Outcome;
use crate::pod::Handle;

/// A ConfigMap or a Secret.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Object {
    pub metadata: Meta,
    #[serde(deserialize_with = "null_as_default")]
    data: BTreeMap<String, String>,
    #[serde(deserialize_with = "null_as_default")]
    binary_data: BTreeMap<String, String>,
}

view!(Object);

impl Object {
    /// Its keys and values.
    pub fn entries(&self, resource: &Resource) -> BTreeMap<&str, Vec<u8>> {
        let data = self.data.iter().map(|(key, stored)| (key.as_str(), bytes_of(resource, stored)));
        data.chain(self.binary_data.iter().map(|(key, stored)| (key.as_str(), decode(stored)))).collect()
    }

    /// An entry that can be a variable, which leaves out a ConfigMap's `binaryData`.
    pub fn text(&self, resource: &Resource, key: &str) -> Option<String> {
        self.data.get(key).map(|stored| String::from_utf8_lossy(&bytes_of(resource, stored)).into_owned())
    }

    pub fn texts(&self, resource: &Resource) -> BTreeMap<&str, String> {
        self.data.keys().filter_map(|key| Some((key.as_str(), self.text(resource, key)?))).collect()
    }
}

fn bytes_of(resource: &Resource, stored: &str) -> Vec<u8> {
    if resource.is(SECRETS) { decode(stored) } else { stored.into() }
}

/// The API has checked that it is Base64.
fn decode(stored: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(stored).unwrap_or_default()
}

type Name = (Str, ObjectKey);
/// Pods by the address of their handle.
type Readers = Arc<Mutex<HashMap<usize, Weak<Handle>>>>;

pub struct Sources {
    client: Client,
    watched: Mutex<HashMap<Name, Weak<Source>>>,
}

/// One watched object. The watch ends when the last pod lets go.
pub struct Source {
    name: Name,
    cache: Cache<Object>,
    readers: Readers,
    sources: Arc<Sources>,
}

impl Sources {
    pub fn new(client: Client) -> Self {
        Self { client, watched: Mutex::default() }
    }

    /// The object, if it exists. From now on `pod` hears when it appears or changes.
    pub async fn get(
        self: &Arc<Self>,
        pod: &Arc<Handle>,
        resource: &Resource,
        key: ObjectKey,
    ) -> anyhow::Result<Option<Arc<Object>>> {
        let source = self.watch(resource, &key);
        source.cache.try_synced().await.with_context(|| format!("failed to watch {resource} {:?}", key.name))?;
        if source.readers.lock().insert(Arc::as_ptr(pod).addr(), Arc::downgrade(pod)).is_none() {
            let sources = &mut pod.held.lock().sources;
            sources.reserve_exact(1);
            sources.push(source.clone());
        }
        Ok(source.cache.get(&key))
    }

    /// Like [`Self::get`], but a missing object is an error unless it is `optional`.
    pub async fn require(
        self: &Arc<Self>,
        pod: &Arc<Handle>,
        resource: &Resource,
        key: ObjectKey,
        optional: bool,
    ) -> anyhow::Result<Option<Arc<Object>>> {
        let name = key.name.clone();
        let object = self.get(pod, resource, key).await?;
        anyhow::ensure!(optional || object.is_some(), "{} {name:?} not found", resource.kind.to_lowercase());
        Ok(object)
    }

    fn watch(self: &Arc<Self>, resource: &Resource, key: &ObjectKey) -> Arc<Source> {
        let name = (resource.plural.clone(), key.clone());
        let mut watched = self.watched.lock();
        if let Some(source) = watched.get(&name).and_then(Weak::upgrade) {
            return source;
        }
        let (cache, readers) = (Cache::start(&self.client, resource, Scope::object(key)), Readers::default());
        let to_tell = readers.clone();
        cache.subscribe(move |_, _| {
            let readers: Vec<_> = to_tell.lock().values().filter_map(Weak::upgrade).collect();
            readers.iter().for_each(|pod| pod.send(Outcome::SourcesChanged));
        });
        let source = Arc::new(Source { name: name.clone(), cache, readers, sources: self.clone() });
        watched.insert(name, Arc::downgrade(&source));
        source
    }
}

impl Source {
    pub fn leave(&self, pod: &Arc<Handle>) {
        self.readers.lock().remove(&Arc::as_ptr(pod).addr());
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        let mut watched = self.sources.watched.lock();
        if watched.get(&self.name).is_some_and(|source| source.strong_count() == 0) {
            watched.remove(&self.name);
        }
    }
}
