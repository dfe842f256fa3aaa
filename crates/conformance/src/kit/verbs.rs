//! The API's verbs. Those that start with `try_` leave the reply to the caller; the others must succeed.

use http::HeaderMap;
use serde_json::{Value, json};

use super::cluster::Resource;
use super::{Document, Read, Reply, Test, eventually, merged, name_of, pods};

pub const JSON: &str = "application/json";
pub const MERGE: &str = "application/merge-patch+json";

impl Test<'_> {
    #[track_caller]
    fn resource(&self, path: &str) -> Resource {
        let name = path.trim_start_matches('*').split(['/', '?']).next().unwrap_or_default();
        let found = self.resources.borrow().get(name).cloned();
        found.unwrap_or_else(|| panic!("discovery does not list {name}"))
    }

    #[track_caller]
    pub fn url(&self, path: &str) -> String {
        if path.starts_with('/') {
            return self.fill(path);
        }
        let Resource { api_version, plural, namespaced, .. } = self.resource(path);
        let root = if api_version == "v1" { "api" } else { "apis" };
        let scope = if namespaced && !path.starts_with('*') { "namespaces/<ns>/" } else { "" };
        let rest = path.find(['/', '?']).map_or("", |at| &path[at..]);
        self.fill(&format!("/{root}/{api_version}/{scope}{plural}{rest}"))
    }

    pub fn send(&self, method: &str, path: &str, content_type: &str, body: &str) -> Reply {
        self.cluster.send(&self.cluster.https, method, &self.url(path), content_type, &self.fill(body))
    }

    pub fn send_with(&self, headers: &[(&'static str, &str)], method: &str, path: &str, body: &str) -> Reply {
        let mut all = HeaderMap::new();
        for (name, value) in headers {
            all.append(*name, self.fill(value).parse().expect("a header's value"));
        }
        self.cluster.send(&self.cluster.https.with_headers(all), method, &self.url(path), JSON, &self.fill(body))
    }

    pub fn try_get(&self, path: &str) -> Reply {
        self.send("GET", path, JSON, "")
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.try_get(path).ok()
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.get(path)["items"].items().to_vec()
    }

    /// The names in a list, separated by spaces.
    #[track_caller]
    pub fn names(&self, path: &str) -> String {
        self.list(path).iter().map(name_of).collect::<Vec<_>>().join(" ")
    }

    /// A whole object: `body` with its kind, its name and the [defaults of pods](pods::complete).
    #[track_caller]
    pub fn object(&self, resource: &str, name: &str, body: &(impl Document + ?Sized)) -> Value {
        let Resource { api_version, kind, .. } = self.resource(resource);
        let head = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": self.fill(name)}});
        let mut object = merged(head, &body.read(self));
        pods::complete(&mut object, &self.cluster.images[0]);
        object
    }

    #[track_caller]
    pub fn try_create(&self, resource: &str, name: &str, body: &(impl Document + ?Sized)) -> Reply {
        let reply = self.send("POST", resource, JSON, &self.object(resource, name, body).to_string());
        if reply.code < 300 && !self.resource(resource).namespaced && !name.is_empty() && !resource.contains('?') {
            self.to_undo.borrow_mut().push((self.url(&format!("{resource}/{name}")), None));
        }
        reply
    }

    #[track_caller]
    pub fn create(&self, resource: &str, name: &str, body: &(impl Document + ?Sized)) -> Value {
        self.try_create(resource, name, body).ok()
    }

    #[track_caller]
    pub fn try_patch(&self, path: &str, patch: &(impl Document + ?Sized)) -> Reply {
        self.send("PATCH", path, MERGE, &patch.read(self).to_string())
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: &(impl Document + ?Sized)) -> Value {
        self.try_patch(path, patch).ok()
    }

    /// A strategic merge patch.
    #[track_caller]
    pub fn edit(&self, path: &str, patch: &str) -> Value {
        self.send("PATCH", path, "application/strategic-merge-patch+json", &patch.read(self).to_string()).ok()
    }

    /// Reads the object, merges `change` in and puts it back, again if another writer came between.
    #[track_caller]
    pub fn try_update(&self, path: &str, change: &(impl Document + ?Sized)) -> Reply {
        let change = change.read(self);
        eventually(path, || {
            let reply = self.send("PUT", path, JSON, &merged(self.get(path), &change).to_string());
            if reply.code == 409 { Err(reply.text) } else { Ok(reply) }
        })
    }

    #[track_caller]
    pub fn update(&self, path: &str, change: &(impl Document + ?Sized)) -> Value {
        self.try_update(path, change).ok()
    }

    pub fn try_delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, JSON, "")
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Value {
        self.try_delete(path).ok()
    }

    /// Deletes an object, and waits until it is gone.
    #[track_caller]
    pub fn remove(&self, path: &str) {
        self.delete(path);
        self.gone(path);
    }
}
