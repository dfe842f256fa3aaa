//! What the API server calls: admission webhooks, a conversion webhook and an aggregated API.

use std::sync::Mutex;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::request::Parts;
use serde_json::{Value, json};

use super::ACCOUNT_FOLDER;
use crate::kit::{Read, merged};

pub async fn answer(head: &Parts, body: Value) -> Option<Value> {
    let (request, object) = (&body["request"], &body["request"]["object"]);
    let mut response = match head.uri.path().split('/').skip(1).collect::<Vec<_>>()[..] {
        ["apis", group, "v1", ref rest @ ..] => return notes(head, group, rest, body),
        ["openapi", "v3"] => {
            let group = format!("{}.example.com", std::fs::read_to_string(format!("{ACCOUNT_FOLDER}/namespace")).ok()?);
            let path = format!("apis/{group}/v1");
            return Some(json!({"paths": {&path: {"serverRelativeURL": format!("/openapi/v3/{path}")}}}));
        }
        ["openapi", "v3", "apis", group, "v1"] => {
            return Some(json!({"openapi": "3.0.0", "info": {"title": group, "version": "v1"}, "paths": {}}));
        }
        ["convert"] => {
            let objects =
                request["objects"].items().iter().map(|old| convert(old, request["desiredAPIVersion"].text()));
            json!({"result": {"status": "Success"}, "convertedObjects": objects.collect::<Vec<_>>()})
        }
        ["deny"] => json!({"allowed": false, "status": {"code": 403, "message": "the agent says no"}}),
        ["slow"] => {
            tokio::time::sleep(Duration::from_secs(5)).await;
            json!({"allowed": true})
        }
        // Adds a key to `data`, whose value shows which keys were there before.
        ["add", key] => {
            let before: Vec<_> = object["data"].as_object()?.keys().map(String::as_str).collect();
            adding(&format!("/data/{key}"), json!(before.join("+")))
        }
        ["label"] => adding("/metadata/labels/mutated", json!("true")),
        ["init"] => adding(
            "/spec/initContainers",
            json!([{"name": "added", "image": object["spec"]["containers"][0]["image"]}]),
        ),
        _ => return None,
    };
    response["uid"] = request["uid"].clone();
    Some(json!({"apiVersion": body["apiVersion"], "kind": body["kind"], "response": response}))
}

fn adding(path: &str, value: Value) -> Value {
    let patch = json!([{"op": "add", "path": path, "value": value}]).to_string();
    json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch)})
}

/// `v1` has `address: HOST:PORT`, where `v2` has `host` and `port`.
fn convert(object: &Value, version: &str) -> Value {
    let fields = match object["address"].text().split_once(':') {
        Some((host, port)) => json!({"host": host, "port": port, "address": null}),
        None => {
            let address = format!("{}:{}", object["host"].text(), object["port"].text());
            json!({"address": address, "host": null, "port": null})
        }
    };
    merged(merged(object.clone(), &fields), &json!({"apiVersion": version}))
}

/// An API with one kind, `Note`, each of which records who wrote it.
fn notes(head: &Parts, group: &str, path: &[&str], body: Value) -> Option<Value> {
    static NOTES: Mutex<Vec<Value>> = Mutex::new(Vec::new());
    let (mut notes, version) = (NOTES.lock().ok()?, format!("{group}/v1"));
    match (head.method.as_str(), path) {
        ("GET", []) => {
            let notes = json!({"name": "notes", "kind": "Note", "namespaced": false, "verbs": ["create"]});
            Some(json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": version, "resources": [notes]}))
        }
        ("GET", ["notes"]) => Some(json!({"kind": "NoteList", "apiVersion": version, "items": *notes})),
        ("POST", ["notes"]) => {
            notes.push(merged(body, &json!({"author": head.headers.get("x-remote-user")?.to_str().ok()?})));
            notes.last().cloned()
        }
        ("DELETE", ["notes", name]) => {
            let index = notes.iter().position(|note| note["metadata"]["name"] == *name)?;
            Some(notes.remove(index))
        }
        _ => None,
    }
}
