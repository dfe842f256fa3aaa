//! One request that a plan asks for. Each change to an object holds only if the object is still as the plan saw it.

use coracle_client::{PatchKind, Request, Verb};
use coracle_model::json::Edit;
use coracle_model::{Meta, Resource};
use serde::Serialize;
use serde_json::{Value, json};

use super::Event;

#[derive(Clone, Debug)]
pub struct Write {
    pub request: Request,
    /// How many times to send it, for objects that the server names.
    pub copies: usize,
    /// A name that the server generated is added to its message.
    pub if_done: Option<Event>,
    /// The refusal is added to its message.
    pub if_refused: Option<Event>,
}

impl Write {
    fn new(verb: Verb, resource: &Resource, namespace: &str, name: &str, body: Value) -> Self {
        let request = Request::new(verb, resource, namespace, name).body(body);
        Self { request, copies: 1, if_done: None, if_refused: None }
    }

    pub fn create(resource: &Resource, namespace: &str, object: Value) -> Self {
        Self::new(Verb::Create, resource, namespace, "", object)
    }

    pub fn patch(resource: &Resource, meta: &Meta, merge_patch: Value) -> Self {
        Self::patch_as(PatchKind::Merge, resource, meta, merge_patch)
    }

    pub fn patch_as(kind: PatchKind, resource: &Resource, meta: &Meta, mut patch: Value) -> Self {
        patch.put("metadata.resourceVersion", meta.resource_version.to_string());
        Self::new(Verb::Patch(kind), resource, &meta.namespace, &meta.name, patch)
    }

    /// Sends only the fields that differ, and nothing if none does.
    pub fn status<S: Serialize + PartialEq>(resource: &Resource, meta: &Meta, old: &S, new: &S) -> Option<Self> {
        (old != new)
            .then(|| Self::patch(resource, meta, json!({"status": merge_diff(&json!(old), json!(new))})).on("status"))
    }

    /// Changes nothing, but fails if the cache's copy of the object is out of date.
    pub fn confirm(resource: &Resource, meta: &Meta) -> Self {
        Self::patch(resource, meta, json!({})).on("status")
    }

    pub fn remove_finalizer(resource: &Resource, meta: &Meta, finalizer: &str) -> Self {
        let others: Vec<_> = meta.finalizers.iter().filter(|other| *other != finalizer).collect();
        Self::patch(resource, meta, json!({"metadata": {"finalizers": others}}))
    }

    pub fn add_finalizer(resource: &Resource, meta: &Meta, finalizer: &str) -> Self {
        let all: Vec<&str> = meta.finalizers.iter().map(AsRef::as_ref).chain([finalizer]).collect();
        Self::patch(resource, meta, json!({"metadata": {"finalizers": all}}))
    }

    pub fn remove_owner(resource: &Resource, meta: &Meta, uid: &str) -> Self {
        let others: Vec<_> = meta.owner_references.iter().filter(|owner| owner.uid != uid).collect();
        Self::patch(resource, meta, json!({"metadata": {"ownerReferences": others}}))
    }

    /// Deletes this very object, whatever has changed in it, and leaves its dependents to the garbage collector.
    pub fn delete(resource: &Resource, meta: &Meta) -> Self {
        let options = json!({"preconditions": {"uid": meta.uid}, "propagationPolicy": "Background"});
        Self::new(Verb::Delete, resource, &meta.namespace, &meta.name, options)
    }

    pub fn delete_if_unchanged(resource: &Resource, meta: &Meta) -> Self {
        Self::delete(resource, meta).with("preconditions.resourceVersion", meta.resource_version.to_string())
    }

    /// Sets one more field of the body.
    pub fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        self.request.body.get_or_insert_default().put(path, value);
        self
    }

    pub fn on(self, subresource: &str) -> Self {
        Self { request: self.request.subresource(subresource), ..self }
    }

    pub fn copies(self, copies: usize) -> Self {
        Self { copies, ..self }
    }

    pub fn if_done(self, reason: &str, message: impl Into<String>) -> Self {
        self.announcing(Event::normal(reason, message))
    }

    pub fn announcing(self, event: Event) -> Self {
        Self { if_done: Some(event), ..self }
    }

    pub fn if_refused(self, reason: &str, message: impl Into<String>) -> Self {
        Self { if_refused: Some(Event::warning(reason, message)), ..self }
    }
}

/// The JSON merge patch that turns `old` into `new`.
pub fn merge_diff(old: &Value, new: Value) -> Value {
    match (old, new) {
        (Value::Object(old), Value::Object(mut patch)) => {
            for (key, before) in old {
                let change = match patch.remove(key) {
                    Some(after) if after == *before => continue,
                    Some(after) => merge_diff(before, after),
                    None => Value::Null,
                };
                patch.insert(key.clone(), change);
            }
            Value::Object(patch)
        }
        (_, new) => new,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_holds_what_changed_and_a_null_for_what_went() {
        let old = json!({"same": 1, "gone": 1, "list": [1, 2], "map": {"same": 1, "gone": 1}});
        let new = json!({"same": 1, "new": 1, "list": [1], "map": {"same": 1}});
        assert_eq!(merge_diff(&old, new), json!({"gone": null, "new": 1, "list": [1], "map": {"gone": null}}));
    }
}
