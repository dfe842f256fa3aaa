//! The verbs, over any transport.

use std::sync::Arc;

use coracle_model::{Meta, ObjectKey, Resource, Status, Str, null_as_default};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Changes, PatchKind, Reply, Request, Transport, Verb};

/// Which objects of a resource to list or watch. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    pub namespace: Str,
    pub labels: String,
    pub fields: String,
}

impl Scope {
    pub fn namespace(namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..Self::default() }
    }

    pub fn object(key: &ObjectKey) -> Self {
        Self::namespace(&key.namespace).fields(coracle_model::FieldSelector::equals("metadata.name", &key.name))
    }

    pub fn labels(self, selector: impl ToString) -> Self {
        Self { labels: selector.to_string(), ..self }
    }

    pub fn fields(self, selector: impl ToString) -> Self {
        Self { fields: selector.to_string(), ..self }
    }

    pub fn request(&self, verb: Verb, resource: &Resource) -> Request {
        [("labelSelector", &self.labels), ("fieldSelector", &self.fields)]
            .into_iter()
            .filter(|(_, selector)| !selector.is_empty())
            .fold(Request::new(verb, resource, &self.namespace, ""), |request, (name, selector)| {
                request.param(name, selector)
            })
    }
}

/// Boxed, which keeps the futures of all callers small, and their code too.
type Answer<'a> = BoxFuture<'a, Result<Reply, Status>>;

/// Clones share the record of what was written.
#[derive(Clone)]
pub struct Client {
    transport: Arc<dyn Transport>,
    written: Arc<Mutex<Vec<(Resource, u64)>>>,
}

impl Client {
    pub fn new(transport: Arc<dyn Transport>) -> Self {
        Self { transport, written: Arc::default() }
    }

    pub fn transport(&self) -> &Arc<dyn Transport> {
        &self.transport
    }

    /// The revision of this client's latest write to `resource`, or zero.
    pub fn last_write(&self, resource: &Resource) -> u64 {
        self.written.lock().iter().find(|(written, _)| written.is(resource)).map_or(0, |(_, revision)| *revision)
    }

    /// The general form of the methods below, for subresources and options.
    pub fn call(&self, request: Request) -> Answer<'_> {
        Box::pin(async move {
            let written_to = (!request.verb.is_read()).then(|| request.resource.clone());
            let reply = self.transport.call(request).await?;
            if let Some(resource) = written_to {
                self.note_write(resource, reply.revision);
            }
            Ok(reply)
        })
    }

    fn note_write(&self, resource: Resource, revision: u64) {
        let mut written = self.written.lock();
        match written.iter_mut().find(|(known, _)| known.is(&resource)) {
            Some((_, latest)) => *latest = revision.max(*latest),
            None => written.push((resource, revision)),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, resource: &Resource, key: &ObjectKey) -> Result<T, Status> {
        self.call(Request::new(Verb::Get, resource, &key.namespace, &key.name)).await?.decode()
    }

    pub async fn get_if_exists<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        key: &ObjectKey,
    ) -> Result<Option<T>, Status> {
        ignore_not_found(self.get(resource, key).await)
    }

    pub async fn list<T: DeserializeOwned>(&self, resource: &Resource, scope: &Scope) -> Result<Vec<T>, Status> {
        #[derive(Deserialize)]
        #[serde(bound = "T: DeserializeOwned")]
        struct List<T> {
            #[serde(default, deserialize_with = "null_as_default")]
            items: Vec<T>,
        }
        Ok(self.call(scope.request(Verb::List, resource)).await?.decode::<List<T>>()?.items)
    }

    pub async fn watch(&self, request: Request) -> Result<Changes, Status> {
        self.transport.watch(request).await
    }

    pub async fn get_path<T: DeserializeOwned>(&self, path: &str) -> Result<T, Status> {
        self.transport.get_path(path).await?.decode()
    }

    pub fn create(&self, resource: &Resource, namespace: &str, object: Value) -> Answer<'_> {
        self.call(Request::new(Verb::Create, resource, namespace, "").body(object))
    }

    pub fn update(&self, resource: &Resource, key: &ObjectKey, object: Value) -> Answer<'_> {
        self.call(Request::new(Verb::Update, resource, &key.namespace, &key.name).body(object))
    }

    /// A `metadata.resourceVersion` in the patch makes it a compare-and-swap.
    pub fn patch(&self, resource: &Resource, key: &ObjectKey, kind: PatchKind, patch: Value) -> Answer<'_> {
        self.call(Request::new(Verb::Patch(kind), resource, &key.namespace, &key.name).body(patch))
    }

    /// Merges `status` into the status of this very object, and not of a later one with its name.
    pub fn patch_status(&self, resource: &Resource, meta: &Meta, kind: PatchKind, status: Value) -> Answer<'_> {
        let mut patch = json!({"metadata": {"uid": meta.uid}});
        patch["status"] = status;
        let request = Request::new(Verb::Patch(kind), resource, &meta.namespace, &meta.name);
        self.call(request.subresource("status").body(patch))
    }

    /// Deletes this very object with the default options.
    pub fn delete(&self, resource: &Resource, meta: &Meta) -> Answer<'_> {
        self.delete_with(resource, &meta.key(), json!({"preconditions": {"uid": meta.uid}}))
    }

    pub fn delete_with(&self, resource: &Resource, key: &ObjectKey, options: Value) -> Answer<'_> {
        self.call(Request::new(Verb::Delete, resource, &key.namespace, &key.name).body(options))
    }
}

pub fn ignore_not_found<T>(result: Result<T, Status>) -> Result<Option<T>, Status> {
    match result {
        Err(status) if status.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
