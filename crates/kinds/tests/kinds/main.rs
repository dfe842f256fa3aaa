//! Every built-in kind, through the steps of a write.

mod refusals;
mod tables;
mod writes;

use std::sync::Arc;

use coracle_kinds::{Findings, Kind, Part, Write, builtin};
use coracle_model::json::{Edit, Read};
use coracle_model::{Time, User};
use coracle_schema::{Format, Schema};
use serde_json::Value;

/// At least one valid object of each stored kind, between them using most fields.
const VALID: [&str; 6] = [
    include_str!("valid/access.yaml"),
    include_str!("valid/cluster.yaml"),
    include_str!("valid/network.yaml"),
    include_str!("valid/pods.yaml"),
    include_str!("valid/storage.yaml"),
    include_str!("valid/workloads.yaml"),
];

fn yaml(text: &str) -> Value {
    coracle_schema::parse(Format::Yaml, format!("---\n{text}").as_bytes()).expect("valid YAML").value
}

fn samples() -> impl Iterator<Item = Value> {
    VALID.iter().flat_map(|file| file.split("\n---\n")).map(yaml)
}

/// The sample named as in `Pod/web`.
fn sample(name: &str) -> Value {
    samples()
        .find(|each| format!("{}/{}", each["kind"].text(), each.at("metadata.name").text()) == name)
        .expect("a sample of that name")
}

fn kind_of(object: &Value) -> &'static Arc<Kind> {
    builtin()
        .iter()
        .find(|kind| object["kind"] == *kind.resource.kind && object["apiVersion"] == *kind.resource.api_version())
        .expect("a built-in kind")
}

/// What the API does to a decoded object. `None` if it would not decode.
fn write(mut object: Value, old: Option<&Value>, part: Part) -> Option<(Value, Findings)> {
    let kind = kind_of(&object);
    coracle_schema::normalize(&mut object, &Schema::builtin(&kind.resource.api_version(), &kind.resource.kind)?)
        .ok()?;
    kind.set_defaults(&mut object);
    object.fill("metadata.namespace", kind.resource.namespaced.then_some("default"));
    object.fill("metadata.uid", "0b1d");
    let write = Write { part, old, user: &User::new("fabio", &[]), now: Time::from_unix(0) };
    kind.prepare(&mut object, &write);
    let findings = kind.validate(&object, &write);
    Some((object, findings))
}

#[track_caller]
fn created(object: Value) -> Value {
    let (object, findings) = write(object, None, Part::Main).expect("an object that decodes");
    assert_eq!(findings.errors, [], "{object}");
    object
}

/// `object` after a strategic merge patch.
fn patched(object: &Value, patch: &str) -> Value {
    let (mut object, schema) =
        (object.clone(), Schema::builtin(object["apiVersion"].text(), object["kind"].text()).expect("a built-in kind"));
    coracle_schema::patch::apply(coracle_schema::patch::PatchType::Strategic, &mut object, yaml(patch), &schema)
        .expect("a patch that applies");
    object
}
