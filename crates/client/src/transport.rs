//! What travels between a client and the API, in one process or over HTTPS.

use bytes::Bytes;
use coracle_model::{Resource, Status, Str};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use serde::de::DeserializeOwned;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchKind {
    Json,
    Merge,
    Strategic,
    Apply,
}

impl PatchKind {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Json => "application/json-patch+json",
            Self::Merge => "application/merge-patch+json",
            Self::Strategic => "application/strategic-merge-patch+json",
            Self::Apply => "application/apply-patch+yaml",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch(PatchKind),
    Delete,
    DeleteCollection,
}

impl Verb {
    pub(crate) fn is_read(self) -> bool {
        matches!(self, Self::Get | Self::List | Self::Watch)
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub verb: Verb,
    pub resource: Resource,
    /// Empty for all namespaces, or for a resource that has none.
    pub namespace: Str,
    pub name: Str,
    pub subresource: Str,
    /// The query string's pairs, not encoded.
    pub params: Vec<(&'static str, String)>,
    /// The object, the patch or the DeleteOptions. An object may leave out `apiVersion` and `kind`.
    pub body: Option<Value>,
}

impl Request {
    pub fn new(verb: Verb, resource: &Resource, namespace: &str, name: &str) -> Self {
        Self {
            verb,
            resource: resource.clone(),
            namespace: namespace.into(),
            name: name.into(),
            subresource: Str::default(),
            params: Vec::new(),
            body: None,
        }
    }

    pub fn subresource(self, subresource: &str) -> Self {
        Self { subresource: subresource.into(), ..self }
    }

    pub fn param(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.params.push((name, value.into()));
        self
    }

    pub fn body(self, body: Value) -> Self {
        Self { body: Some(body), ..self }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// JSON. In one process it leaves out `managedFields`, which no loop reads.
    pub body: Bytes,
    /// After a write, the revision that a watch of the request's resource reaches once it has shown the write.
    /// Zero if nothing was stored.
    pub revision: u64,
}

impl Reply {
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Status> {
        serde_json::from_slice(&self.body).map_err(|error| Status::internal(format_args!("decoding a reply: {error}")))
    }
}

/// One event of a watch. Objects are JSON that carries the event's `resourceVersion`.
#[derive(Clone, Debug)]
pub enum Change {
    Added(Bytes),
    Modified(Bytes),
    Deleted(Bytes),
    Bookmark { revision: u64, ends_initial_events: bool },
}

pub type Changes = BoxStream<'static, Result<Change, Status>>;

/// A connection to the API with one identity. A failure to reach it is a 503.
pub trait Transport: Send + Sync + 'static {
    /// Any verb but [`Verb::Watch`].
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Reply, Status>>;

    fn watch(&self, request: Request) -> BoxFuture<'_, Result<Changes, Status>>;

    /// A GET of a path that is no object's, such as `/apis` or `/apis/apps/v1`.
    fn get_path<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Result<Reply, Status>>;
}
