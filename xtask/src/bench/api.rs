//! The API alone: creates and gets from h2load, 32 at a time with a ServiceAccount's token, and one large list.

use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use coracle_client::{Request, Scope, Verb};
use coracle_model::Resource;
use coracle_model::resource::{CUSTOM_RESOURCE_DEFINITIONS, PODS, ROLE_BINDINGS, ROLES, SERVICE_ACCOUNTS};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::report::{Figures, Unit, grouped};
use super::target::{Target, poll};

const OBJECTS: usize = 10_000;
const GETS: usize = 30_000;
pub const WIDGETS: &Resource = &Resource::known("bench.example.com", "v1", "widgets", "Widget", true);

pub fn pods(target: &Target, figures: &mut Figures) -> Result<()> {
    if let Some((_, took)) = target.start {
        figures.time("API ready, with no loops and no node", took);
    }
    load(target, figures, PODS, pod_spec(target), OBJECTS)
}

pub fn ten_times_the_pods(target: &Target, figures: &mut Figures) -> Result<()> {
    load(target, figures, PODS, pod_spec(target), 10 * OBJECTS)
}

pub fn pod_spec(target: &Target) -> Value {
    let resources = json!({"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"memory": "128Mi"}});
    let ports = json!([{"containerPort": 8080}]);
    json!({"containers": [{"name": "web", "image": target.image, "ports": ports, "resources": resources}]})
}

pub fn custom_resources(target: &Target, figures: &mut Figures) -> Result<()> {
    let spec = json!({
        "type": "object",
        "required": ["image"],
        "properties": {
            "image": {"type": "string", "maxLength": 256},
            "least": {"type": "integer", "default": 1},
            "most": {"type": "integer", "default": 3},
        },
        "x-kubernetes-validations": [{"rule": "self.least <= self.most"}],
    });
    define_widgets(target, spec)?;
    load(target, figures, WIDGETS, json!({"image": target.image, "most": 5}), OBJECTS)
}

/// `spec` is the schema of a widget's spec.
pub fn define_widgets(target: &Target, spec: Value) -> Result<()> {
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let definition = json!({
        "metadata": {"name": WIDGETS.to_string()},
        "spec": {
            "group": WIDGETS.group, "scope": "Namespaced", "names": {"plural": WIDGETS.plural, "kind": WIDGETS.kind},
            "versions": [{"name": WIDGETS.version, "served": true, "storage": true, "schema": schema}],
        },
    });
    target.create(CUSTOM_RESOURCE_DEFINITIONS, "", definition)?;
    let is_served = || target.block_on(target.client.list::<IgnoredAny>(WIDGETS, &Scope::default())).is_ok();
    poll("the custom resource", Duration::from_millis(10), || Ok(is_served()))
}

fn load(target: &Target, figures: &mut Figures, resource: &Resource, spec: Value, objects: usize) -> Result<()> {
    let (Resource { kind, plural, .. }, count) = (resource, grouped(objects));
    let namespace = target.namespace()?;
    let token = token_for(target, resource, &namespace)?;
    let metadata = json!({"generateName": "web-", "labels": {"app": "web"}});
    let object = json!({"apiVersion": resource.api_version(), "kind": kind, "metadata": metadata, "spec": spec});
    let mut body = tempfile::NamedTempFile::new()?;
    body.write_all(object.to_string().as_bytes())?;
    let first = target.create(resource, &namespace, object)?;
    let url = format!("{}{}/namespaces/{namespace}/{plural}", target.access.server, resource.group_path());

    let h2load = |count: usize| {
        let mut command = Command::new("h2load");
        command.args(["-n", &count.to_string(), "-c4", "-m8", "-H", &format!("authorization: Bearer {token}")]);
        command
    };
    let creates =
        rate(h2load(objects - 1).args(["-H", "content-type: application/json", &url, "-d"]).arg(body.path()))?;
    figures.add(&format!("{kind} creates over HTTP/2, up to {count}"), Unit::PerSecond, creates);
    let gets = rate(h2load(GETS).arg(format!("{url}/{}", first["metadata"]["name"].as_str().unwrap_or_default())))?;
    figures.add(&format!("{kind} gets over HTTP/2, among {count}"), Unit::PerSecond, gets);

    for _ in 0..3 {
        let began = Instant::now();
        rate(Command::new("h2load").args(["-n1", "-H", &format!("authorization: Bearer {token}"), &url]))?;
        figures.time(&format!("List {count} {plural}"), began.elapsed());
    }
    target.measure_memory(figures, &format!("Memory with {count} {plural}"));
    let listed = target.block_on(target.client.list::<IgnoredAny>(resource, &Scope::namespace(&namespace)))?.len();
    ensure!(listed == objects, "listed {listed} {plural} of {objects}");
    Ok(())
}

/// A token for the namespace's default ServiceAccount, which a Role lets use `resource`.
pub fn token_for(target: &Target, resource: &Resource, namespace: &str) -> Result<String> {
    let rule =
        json!({"apiGroups": [resource.group], "resources": [resource.plural], "verbs": ["create", "get", "list"]});
    target.create(ROLES, namespace, json!({"metadata": {"name": "bench"}, "rules": [rule]}))?;
    let binding = json!({
        "metadata": {"name": "bench"},
        "roleRef": {"apiGroup": ROLES.group, "kind": "Role", "name": "bench"},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": namespace}],
    });
    target.create(ROLE_BINDINGS, namespace, binding)?;
    let ask = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
    let request = Request::new(Verb::Create, SERVICE_ACCOUNTS, namespace, "default").subresource("token").body(ask);
    let granted: Value = target.block_on(target.client.call(request)).context("asking for a token")?.decode()?;
    // Upstream's authorizer learns of the binding a moment after it is stored.
    std::thread::sleep(Duration::from_secs(1));
    Ok(granted["status"]["token"].as_str().context("the reply holds no token")?.into())
}

/// Runs h2load and returns its requests per second. Every answer must be a 2xx.
pub fn rate(h2load: &mut Command) -> Result<f64> {
    let output = h2load.output().context("running h2load, from the package nghttp2-client")?;
    let report = String::from_utf8_lossy(&output.stdout);
    let before = |unit: &str| report.split_once(unit)?.0.split_whitespace().next_back()?.parse::<f64>().ok();
    ensure!(before(" total,").is_some() && before(" total,") == before(" 2xx"), "some requests failed:\n{report}");
    before(" req/s").context("h2load gave no rate")
}
