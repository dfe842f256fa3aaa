//! A request on a resource and its answer, whichever way it came in.

use std::sync::Arc;

use bytes::Bytes;
use coracle_auth::Access;
use coracle_client::Verb;
use coracle_kinds::Kind;
use coracle_model::{FieldSelector, Resource, Status, User, resource};
use coracle_schema::Format;
use coracle_store::{Key, Object, Revision};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::Api;
use crate::encoded::Encoded;
use crate::params::Params;
use crate::served::Served;

/// What a request names. The resource need not exist.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Target<'a> {
    pub group: &'a str,
    pub version: &'a str,
    pub plural: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub subresource: &'a str,
}

/// The verb as discovery and RBAC spell it.
pub(crate) fn verb_name(verb: Verb) -> &'static str {
    match verb {
        Verb::Get => "get",
        Verb::List => "list",
        Verb::Watch => "watch",
        Verb::Create => "create",
        Verb::Update => "update",
        Verb::Patch(_) => "patch",
        Verb::Delete => "delete",
        Verb::DeleteCollection => "deletecollection",
    }
}

impl<'a> Target<'a> {
    pub fn new(resource: &'a Resource, namespace: &'a str, name: &'a str, subresource: &'a str) -> Self {
        let Resource { group, version, plural, .. } = resource;
        Self { group, version, plural, namespace, name, subresource }
    }

    pub fn access(&self, user: &'a User, verb: &'a str) -> Access<'a> {
        let is_namespace = self.group.is_empty() && self.plural == resource::NAMESPACES.plural;
        Access {
            user,
            verb,
            group: self.group,
            version: self.version,
            resource: self.plural,
            subresource: self.subresource,
            namespace: if is_namespace { self.name } else { self.namespace },
            name: self.name,
            path: "",
            field_selector: None,
        }
    }

    pub async fn authorize(&self, api: &Api, user: &User, verb: Verb, params: &Params) -> Result<(), Status> {
        let selects = matches!(verb, Verb::List | Verb::Watch | Verb::DeleteCollection);
        let fields = selects.then(|| params.text("fieldSelector").parse::<FieldSelector>().ok()).flatten();
        let access = Access { field_selector: fields.as_ref(), ..self.access(user, verb_name(verb)) };
        api.config.auth.authorize(&access).await
    }
}

pub(crate) enum Payload {
    Bytes(Format, Bytes),
    Value(Value),
}

#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub api: &'a Arc<Api>,
    pub served: &'a Arc<Served>,
    pub user: &'a User,
    pub namespace: &'a str,
    pub name: &'a str,
    pub subresource: &'a str,
    pub params: &'a Params,
    /// The field manager, unless the request names one.
    pub agent: &'a str,
    pub dry_run: bool,
    pub warnings: &'a Mutex<Vec<String>>,
}

impl<'a> Call<'a> {
    pub fn kind(&self) -> &'a Kind {
        &self.served.kind
    }

    pub fn resource(&self) -> &'a Resource {
        self.served.resource()
    }

    pub fn target(&self) -> Target<'a> {
        Target::new(self.resource(), self.namespace, self.name, self.subresource)
    }

    pub fn key(&self) -> Key {
        Key::new(self.namespace, self.name)
    }

    pub fn stored(&self) -> Result<Arc<Object>, Status> {
        self.served.collection.get(&self.key()).ok_or_else(|| self.not_found())
    }

    pub fn not_found(&self) -> Status {
        Status::not_found(self.resource(), self.name)
    }

    pub fn warn(&self, warnings: Vec<String>) {
        if !warnings.is_empty() {
            self.warnings.lock().extend(warnings);
        }
    }
}

pub(crate) struct Answer {
    pub code: u16,
    /// Of what was stored, or zero.
    pub revision: Revision,
    pub content: Content,
}

pub(crate) enum Content {
    /// An object of the row's kind.
    Object(Encoded),
    /// An object of another kind: a Status, a Scale, a TokenRequest.
    Other(Value),
    List(Listing),
}

pub(crate) struct Listing {
    pub metadata: Value,
    pub objects: Vec<Encoded>,
}

impl Answer {
    pub fn ok(content: Content) -> Self {
        Self { code: 200, revision: 0, content }
    }

    /// The Status that a binding or an eviction answers with.
    pub fn done(revision: Revision) -> Self {
        Self { code: 201, revision, content: Content::Other(success("code", json!(201))) }
    }
}

pub(crate) fn success(field: &str, value: Value) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", field: value})
}
