//! Admission, through the real binary and kubectl.

mod built_in;
mod configuration;
mod policies;
mod quota;
mod webhooks;

use coracle_testkit::{Cluster, eventually};
use serde_json::{Value, json};

/// An API with no loops, whose pods need no ServiceAccount.
fn api() -> Cluster {
    Cluster::start(&["--api-only", "--disable-admission-plugins=ServiceAccount"])
}

fn pod(name: &str, mut spec: Value) -> String {
    if spec["containers"].is_null() {
        spec["containers"] = json!([{"name": "web", "image": "web:1"}]);
    }
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}).to_string()
}

/// Waits until creating `manifest` is refused with `reason`, since a new rule takes a moment to be seen.
#[track_caller]
fn refused(cluster: &Cluster, manifest: &str, reason: &str) {
    eventually(reason, || {
        let ran = cluster.run_with_input("kubectl create --dry-run=server -f -", manifest);
        if ran.code != 0 && ran.stderr.contains(reason) { Ok(()) } else { Err(ran.stdout + &ran.stderr) }
    });
}

/// Waits until creating `manifest` gives an object that `accepts` likes, and returns the warnings.
#[track_caller]
fn admitted(cluster: &Cluster, manifest: &str, accepts: impl Fn(&Value) -> bool) -> String {
    eventually("the object to be admitted", || {
        let ran = cluster.run_with_input("kubectl create --dry-run=server -o json -f -", manifest);
        let object = serde_json::from_str(&ran.stdout).unwrap_or(Value::Null);
        if ran.code == 0 && accepts(&object) { Ok(ran.stderr) } else { Err(ran.stdout + &ran.stderr) }
    })
}
