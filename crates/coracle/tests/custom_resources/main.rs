//! CustomResourceDefinitions and their objects, through kubectl.

mod definitions;
mod objects;
mod versions;

use coracle_testkit::Cluster;
use serde_json::{Value, json};

const WIDGETS: &str = include_str!("widgets.yaml");

/// An API server that serves widgets. Nothing waits for that: the definition is in force once it is acknowledged.
fn with_widgets() -> Cluster {
    let cluster = Cluster::start(&["--api-only"]);
    cluster.apply(WIDGETS);
    cluster
}

fn widget(name: &str, spec: Value) -> String {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec}).to_string()
}

/// Sets what is at `path` in the definition.
fn redefine(cluster: &Cluster, path: &str, value: Value) {
    let patch = json!([{"op": "add", "path": path, "value": value}]);
    cluster.kubectl(&format!("patch crd widgets.example.com --type json -p '{patch}'"));
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}
