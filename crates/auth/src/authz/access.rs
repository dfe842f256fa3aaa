//! What a request asks for, in the terms that authorizers judge.

use coracle_model::{FieldSelector, Resource, Status, User};

/// Either `path` is set, for a request about no resource, or the fields from `group` to `field_selector` are.
#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    pub user: &'a User,
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`. For a path, the HTTP
    /// method in lower case.
    pub verb: &'a str,
    pub group: &'a str,
    pub version: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
    /// For a Namespace, its own name.
    pub namespace: &'a str,
    /// Empty for a create, whose name is not in its URL.
    pub name: &'a str,
    pub field_selector: Option<&'a FieldSelector>,
    pub path: &'a str,
}

impl<'a> Access<'a> {
    pub fn new(user: &'a User) -> Self {
        Self {
            user,
            verb: "",
            group: "",
            version: "",
            resource: "",
            subresource: "",
            namespace: "",
            name: "",
            field_selector: None,
            path: "",
        }
    }

    pub fn to_resource(user: &'a User, verb: &'a str, resource: &'a Resource) -> Self {
        Self { verb, group: &resource.group, version: &resource.version, resource: &resource.plural, ..Self::new(user) }
    }

    pub fn to_path(user: &'a User, verb: &'a str, path: &'a str) -> Self {
        Self { verb, path, ..Self::new(user) }
    }

    pub(crate) fn is_for_path(&self) -> bool {
        !self.path.is_empty() && self.resource.is_empty()
    }

    pub(crate) fn is_read(&self) -> bool {
        matches!(self.verb, "get" | "list" | "watch")
    }

    /// A list or watch that selects one name is about that object alone.
    pub(crate) fn narrowed(&self) -> Self {
        let selected = self.field_selector.and_then(|selector| selector.required("metadata.name"));
        let selected = selected.filter(|_| self.name.is_empty() && matches!(self.verb, "list" | "watch"));
        Self { name: selected.unwrap_or(self.name), ..*self }
    }

    /// `pods` or `pods/log`.
    pub(crate) fn full_resource(&self) -> String {
        format!("{}{}{}", self.resource, if self.subresource.is_empty() { "" } else { "/" }, self.subresource)
    }

    /// The 403 for this request, whose message ends with `cause`.
    pub(crate) fn refusal(&self, cause: &str) -> Status {
        if self.is_for_path() {
            let mut status = Status::new(403, "Forbidden", format!("forbidden: {cause}"));
            status.details_mut();
            return status;
        }
        let resource = Resource {
            group: self.group.into(),
            plural: self.resource.into(),
            ..Resource::known("", "", "", "", false)
        };
        Status::forbidden(&resource, self.narrowed().name, cause)
    }

    pub(crate) fn forbidden(&self, reason: &str, advice: &str) -> Status {
        let target = match (self.is_for_path(), self.namespace) {
            (true, _) => format!("path {:?}", self.path),
            (_, "") => {
                format!("resource {:?} in API group {:?} at the cluster scope", self.full_resource(), self.group)
            }
            (_, namespace) => {
                format!(
                    "resource {:?} in API group {:?} in the namespace {namespace:?}",
                    self.full_resource(),
                    self.group
                )
            }
        };
        let colon = if reason.is_empty() { "" } else { ": " };
        self.refusal(&format!("User {:?} cannot {} {target}{colon}{reason}{advice}", self.user.name, self.verb))
    }
}
