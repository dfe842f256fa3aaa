//! What admission is told of a request.

use std::fmt::Display;

use coracle_model::{Resource, Status, User};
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
#[derive(Clone, Copy, Debug)]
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
