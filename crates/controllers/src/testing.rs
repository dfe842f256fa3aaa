//! Short ways for unit tests to make objects and to read plans.

use std::sync::{Arc, LazyLock};

use coracle_client::Verb;
use coracle_model::Time;
use coracle_model::json::{Edit, Read};
use coracle_model::pod::Pod;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::plan::{Plan, Write};

/// Noon on Monday 6 January 2025.
pub static NOW: LazyLock<Time> = LazyLock::new(|| "2025-01-06T12:00:00Z".parse().unwrap());

pub fn ago(seconds: i64) -> Time {
    NOW.plus_seconds(-seconds)
}

pub fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

#[derive(Clone)]
pub struct Object(pub Value);

/// An object that is an hour old, whose uid is its name.
pub fn object(name: &str) -> Object {
    let metadata =
        json!({"name": name, "namespace": "ns", "uid": name, "generation": 1, "creationTimestamp": ago(3600)});
    Object(json!({"metadata": metadata, "spec": {}, "status": {}}))
}

pub fn pod(name: &str) -> Object {
    object(name).with("spec.containers", json!([{"name": "main"}]))
}

pub fn views<V: DeserializeOwned>(objects: &[Object]) -> Vec<Arc<V>> {
    objects.iter().cloned().map(Object::view).collect()
}

impl Object {
    pub fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        self.0.put(path, value);
        self
    }

    pub fn labelled(mut self, key: &str, value: &str) -> Self {
        self.0.place("metadata.labels").map_mut().insert(key.into(), value.into());
        self
    }

    pub fn annotated(mut self, key: &str, value: &str) -> Self {
        self.0.place("metadata.annotations").map_mut().insert(key.into(), value.into());
        self
    }

    pub fn created(self, seconds_ago: i64) -> Self {
        self.with("metadata.creationTimestamp", json!(ago(seconds_ago)))
    }

    pub fn deleting(self) -> Self {
        self.with("metadata.deletionTimestamp", json!(*NOW))
    }

    pub fn on(self, node: &str) -> Self {
        self.with("spec.nodeName", node)
    }

    pub fn ready(self, seconds_ago: i64) -> Self {
        let ready = json!([{"type": "Ready", "status": "True", "lastTransitionTime": ago(seconds_ago)}]);
        self.with("status.phase", "Running").with("status.conditions", ready)
    }

    pub fn phase(self, phase: &str) -> Self {
        self.with("status.phase", phase)
    }

    pub fn view<V: DeserializeOwned>(self) -> Arc<V> {
        Arc::new(parse(self.0))
    }

    pub fn build(self) -> Arc<Pod> {
        self.view()
    }
}

fn describe(write: &Write) -> String {
    let request = &write.request;
    let body = request.body.as_ref().unwrap();
    let verb = match request.verb {
        Verb::Create => "create",
        Verb::Delete => "delete",
        _ => "patch",
    };
    let names = [request.name.as_str(), body.at("metadata.name").text(), body.at("metadata.generateName").text()];
    let copies = if write.copies == 1 { String::new() } else { format!(" x{}", write.copies) };
    format!("{verb} {} {}{copies}", request.resource.plural, names.into_iter().find(|name| !name.is_empty()).unwrap())
}

impl Plan {
    /// A line for each write but the status, with `then` between stages.
    pub fn summary(&self) -> Vec<String> {
        let stages = self.stages.iter().filter(|stage| !stage.is_empty());
        stages.map(|stage| stage.iter().map(describe).collect::<Vec<_>>()).collect::<Vec<_>>().join(&"then".to_string())
    }

    pub fn body(&self, write: usize) -> &Value {
        self.stages.iter().flatten().nth(write).unwrap().request.body.as_ref().unwrap()
    }

    /// The fields of the status that change, or null.
    pub fn status_patch(&self) -> Value {
        self.status.as_ref().map_or(Value::Null, |write| write.request.body.as_ref().unwrap()["status"].clone())
    }

    pub fn condition(&self, kind: &str) -> String {
        let status = self.status_patch();
        let condition = status["conditions"].find("type", kind);
        format!("{} {}", condition["status"].text(), condition["reason"].text()).trim().to_string()
    }

    /// Of the Events that are recorded if all goes well.
    pub fn reasons(&self) -> Vec<&str> {
        let announced = self.stages.iter().flatten().chain(&self.status).filter_map(|write| write.if_done.as_ref());
        announced.chain(&self.events).map(|event| event.reason.as_str()).collect()
    }
}
