//! What admission is told of a request.

use std::fmt::Display;

use coracle_model::{Resource, Status, User};
use futures::future::BoxFuture;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    /// Also a patch, or an apply to an object that exists.
    Update,
    /// Also each object of a `deletecollection`.
    Delete,
    /// `exec`, `attach`, `portforward` and `proxy`.
    Connect,
}

impl Operation {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }
}

/// The object that goes with these carries its `apiVersion` and `kind`. It is the subresource's own body (a Scale, a
/// Binding, an Eviction, a PodExecOptions) where there is one, and null on a delete.
#[derive(Clone, Copy)]
pub struct Attributes<'a> {
    pub operation: Operation,
    pub resource: &'a Resource,
    pub subresource: &'a str,
    /// Empty for a resource that has no namespace, Namespace included.
    pub namespace: &'a str,
    /// Empty until a `generateName` has been made into a name.
    pub name: &'a str,
    pub user: &'a User,
    pub dry_run: bool,
    /// The stored object, on an update or a delete.
    pub old: Option<&'a Value>,
    /// The DeleteOptions, if there are any.
    pub options: Option<&'a Value>,
    /// As the request's query gives them, or empty.
    pub field_manager: &'a str,
    pub field_validation: &'a str,
    /// The JSON of the `managedFields` of the object and of `old`, which neither holds. Empty where there are none.
    pub managed_fields: [&'a [u8]; 2],
    pub versions: &'a dyn Versions,
}

/// What only the API knows of a request's resource.
pub trait Versions: Sync {
    /// Normalizes and defaults the request's object after a webhook has patched it.
    fn settle(&self, object: &mut Value) -> Result<(), Status>;

    /// The other versions and groups that serve the same objects.
    fn equivalents(&self) -> Vec<Resource>;

    fn convert<'a>(
        &'a self,
        object: Value,
        from: &'a Resource,
        to: &'a Resource,
    ) -> BoxFuture<'a, Result<Value, Status>>;
}

impl Attributes<'_> {
    /// Whether this is `operation` on a `resource` itself, and not on a subresource.
    pub fn is(&self, operation: Operation, resource: &Resource) -> bool {
        self.operation == operation && self.subresource.is_empty() && self.resource.is(resource)
    }

    /// A 403 that names the object, by its `generateName` if need be.
    pub fn forbid(&self, object: &Value, cause: impl Display) -> Status {
        let name = if self.name.is_empty() { object["metadata"]["generateName"].as_str() } else { Some(self.name) };
        Status::forbidden(self.resource, name.unwrap_or_default(), cause)
    }
}
