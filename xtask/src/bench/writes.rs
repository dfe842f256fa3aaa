//! Each way to change an object, on small objects and large ones; and writes that pass CEL rules or webhooks.

use std::time::Instant;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use coracle_client::{PatchKind, Scope};
use coracle_model::Resource;
use coracle_model::resource::{
    CONFIG_MAPS, DEPLOYMENTS, MUTATING_WEBHOOK_CONFIGURATIONS, VALIDATING_WEBHOOK_CONFIGURATIONS,
};
use coracle_testkit::Webhook;
use futures::future::try_join_all;
use http::Method;
use serde_json::{Value, json};

use super::api::{WIDGETS, define_widgets};
use super::report::Figures;
use super::rollout::deployment;
use super::target::{Target, of_kind, poll};
use super::wire::{JSON, Wire};

/// Each has an object of its own.
const WRITERS: usize = 8;
/// Stand for a writer's object and for the value that changes with each write.
const NAME: &str = "its-name";
const TURN: &str = "its-turn";

pub fn run(target: &Target, figures: &mut Figures) -> Result<()> {
    changes(target, figures, "a small Deployment", 1, 60)?;
    changes(target, figures, "a Deployment with 1,000 variables", 1000, 4)?;
    rules(target, figures)?;
    webhooks(target, figures)
}

fn changes(target: &Target, figures: &mut Figures, subject: &str, variables: usize, turns: usize) -> Result<()> {
    let variable = |number| json!({"name": format!("SETTING_{number}"), "value": format!("value {number}")});
    let changed = json!({"name": "TURN", "value": TURN});
    let env: Vec<_> = [changed.clone()].into_iter().chain((1..variables).map(variable)).collect();
    let containers = |env: Value| json!({"containers": [{"name": "web", "image": target.image, "env": env}]});
    let whole = of_kind(DEPLOYMENTS, deployment(NAME, 1, containers(env.into())));
    let in_template = |spec: &Value| json!({"spec": {"template": {"spec": spec}}});
    let replace = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/env/0/value", "value": TURN}]);

    for (name, kind, body) in [
        ("Server-side applies", Some(PatchKind::Apply), whole.clone()),
        ("Updates", None, whole.clone()),
        ("Strategic patches", Some(PatchKind::Strategic), in_template(&containers(json!([changed])))),
        ("Merge patches", Some(PatchKind::Merge), in_template(&whole["spec"]["template"]["spec"])),
        ("JSON patches", Some(PatchKind::Json), replace),
    ] {
        let namespace = target.namespace()?;
        write(target, DEPLOYMENTS, &namespace, Some(PatchKind::Apply), &whole, 0..1)?;
        let began = Instant::now();
        write(target, DEPLOYMENTS, &namespace, kind, &body, 1..turns + 1)?;
        figures.rate(&format!("{name} of {subject}"), WRITERS * turns, began.elapsed());
        check_generations(target, DEPLOYMENTS, &namespace, turns + 1)?;
    }
    Ok(())
}

fn rules(target: &Target, figures: &mut Figures) -> Result<()> {
    let text = json!({"type": "string", "maxLength": 64});
    let route = json!({
        "type": "object",
        "required": ["host", "port"],
        "properties": {"host": text, "port": {"type": "integer"}, "weight": {"type": "integer", "default": 1}},
        "x-kubernetes-validations": [{"rule": "self.host.endsWith('.example.com') && self.port < 65536"}],
    });
    let spec = json!({
        "type": "object",
        "properties": {"turn": text, "routes": {"type": "array", "maxItems": 1000, "items": route}},
        "x-kubernetes-validations": [{"rule": "self.routes.all(route, route.weight > 0 && route.host.matches('^[a-z0-9.-]+$'))"}],
    });
    define_widgets(target, spec)?;
    for (subject, routes, turns) in [("2 entries", 2, 60), ("1,000 entries", 1000, 4)] {
        let routes: Vec<_> =
            (0..routes).map(|port| json!({"host": format!("h{port}.example.com"), "port": port})).collect();
        let widget = json!({
            "apiVersion": WIDGETS.api_version(), "kind": WIDGETS.kind,
            "metadata": {"name": NAME}, "spec": {"turn": TURN, "routes": routes},
        });
        let namespace = target.namespace()?;
        // Upstream holds the first creates of a new kind back for two seconds.
        write(target, WIDGETS, &namespace, Some(PatchKind::Apply), &widget, 0..1)?;
        let began = Instant::now();
        write(target, WIDGETS, &namespace, Some(PatchKind::Apply), &widget, 1..turns + 1)?;
        figures.rate(
            &format!("Applies of a custom resource with CEL rules on {subject}"),
            WRITERS * turns,
            began.elapsed(),
        );
        check_generations(target, WIDGETS, &namespace, turns + 1)?;
    }
    Ok(())
}

fn webhooks(target: &Target, figures: &mut Figures) -> Result<()> {
    let label = BASE64_STANDARD
        .encode(json!([{"op": "add", "path": "/metadata/labels", "value": {"seen": "yes"}}]).to_string());
    let server = Webhook::start(move |path, review| {
        let mut response = json!({"uid": review["request"]["uid"], "allowed": true});
        if path == "/mutate" {
            (response["patchType"], response["patch"]) = (json!("JSONPatch"), json!(label));
        }
        json!({"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response})
    });
    let namespace = target.namespace()?;
    for (resource, path) in
        [(VALIDATING_WEBHOOK_CONFIGURATIONS, "/validate"), (MUTATING_WEBHOOK_CONFIGURATIONS, "/mutate")]
    {
        let hook = json!({
            "name": "bench.example.com", "clientConfig": server.client_config(path),
            "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
        });
        target.create(resource, "", json!({"metadata": {"name": namespace}, "webhooks": [hook]}))?;
    }
    let map = |bytes: usize| json!({"metadata": {"generateName": "settings-"}, "data": {"text": "x".repeat(bytes)}});
    let is_labelled = || Ok(target.create(CONFIG_MAPS, &namespace, map(1))?["metadata"]["labels"]["seen"] == "yes");
    poll("the webhooks", std::time::Duration::from_millis(20), is_labelled)?;
    for (size, bytes, count) in [("100 bytes", 100, 1000), ("200 KB", 200_000, 100)] {
        let began = Instant::now();
        target.create_all(CONFIG_MAPS, &namespace, std::iter::repeat_n(map(bytes), count))?;
        figures.rate(&format!("Creates of {size} through two webhooks"), count, began.elapsed());
    }
    ensure!(is_labelled()?, "the webhook was passed over");
    Ok(())
}

/// Each writer sends `body` once for each turn: as a patch of `kind`, or as an update.
fn write(
    target: &Target,
    resource: &Resource,
    namespace: &str,
    kind: Option<PatchKind>,
    body: &Value,
    turns: std::ops::Range<usize>,
) -> Result<()> {
    let (wire, body) = (Wire::new(target, JSON)?, body.to_string());
    let (method, content_type) = kind.map_or((Method::PUT, JSON), |kind| (Method::PATCH, kind.content_type()));
    let writer = async |number: usize| {
        let name = format!("web-{number}");
        let path =
            format!("{}/namespaces/{namespace}/{}/{name}?fieldManager=bench", resource.group_path(), resource.plural);
        let body = body.replace(NAME, &name);
        for turn in turns.clone() {
            wire.send(method.clone(), &path, content_type, body.replace(TURN, &turn.to_string()).into()).await?;
        }
        anyhow::Ok(())
    };
    target.block_on(try_join_all((0..WRITERS).map(writer))).map(drop)
}

/// Shows that every write changed its object.
fn check_generations(target: &Target, resource: &Resource, namespace: &str, generation: usize) -> Result<()> {
    let objects: Vec<Value> = target.block_on(target.client.list(resource, &Scope::namespace(namespace)))?;
    let changed = objects.iter().filter(|object| object["metadata"]["generation"] == generation).count();
    ensure!(changed == WRITERS, "{changed} of {WRITERS} {resource} reached generation {generation}");
    Ok(())
}
