//! The clusters and manifests that the tests start from.

use coracle_model::json::Edit;
use coracle_testkit::Cluster;
use serde_json::{Value, json};

/// Has the nodes `sim-1` and `sim-2`, of two CPUs each.
pub fn two_nodes() -> Cluster {
    two_nodes_with(&[])
}

pub fn two_nodes_with(flags: &[&str]) -> Cluster {
    Cluster::start(
        &[&["--no-local-node", "--simulated-nodes=2", "--simulated-node-size=cpu=2,memory=4Gi"], flags].concat(),
    )
}

#[derive(Clone)]
pub struct Manifest(pub Value);

pub fn object(api_version: &str, kind: &str, name: &str) -> Manifest {
    Manifest(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}))
}

pub fn template(name: &str) -> Value {
    let container = json!({"name": "main", "image": "app:1", "ports": [{"name": "http", "containerPort": 8080}]});
    json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}})
}

/// Its pods have the label `app=NAME`.
pub fn workload(kind: &str, name: &str) -> Manifest {
    object("apps/v1", kind, name)
        .with("spec", json!({"selector": {"matchLabels": {"app": name}}, "template": template(name)}))
}

pub fn deployment(name: &str, replicas: i32) -> Manifest {
    workload("Deployment", name).with("spec.replicas", replicas)
}

/// A simulated container that is not to be restarted succeeds at once, unless it is told otherwise.
pub fn job(name: &str) -> Manifest {
    object("batch/v1", "Job", name)
        .with("spec.template", template(name))
        .with("spec.template.spec.restartPolicy", "Never")
}

pub fn endless_job() -> Manifest {
    job("endless").simulating("after", "1h")
}

pub fn budget(name: &str, min_available: i32) -> Manifest {
    let spec = json!({"minAvailable": min_available, "selector": {"matchLabels": {"app": name}}});
    object("policy/v1", "PodDisruptionBudget", name).with("spec", spec)
}

pub fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

impl Manifest {
    pub fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        self.0.put(path, value);
        self
    }

    /// Sets a field of the template's container.
    pub fn with_container(mut self, path: &str, value: impl Into<Value>) -> Self {
        self.0.items_mut("spec.template.spec.containers")[0].put(path, value);
        self
    }

    /// Has the simulated containers misbehave in this way.
    pub fn simulating(self, what: &str, value: &str) -> Self {
        self.with("spec.template.metadata.annotations", json!({format!("coracle.local/simulate-{what}"): value}))
    }
}

pub trait Drive {
    fn put(&self, manifests: &[Manifest]);
    /// Waits until a template, given for each of `kubectl get WHAT`, yields these lines in any order.
    fn wait_for_each(&self, what: &str, template: &str, expected: &[&str]);
    /// Waits for an Event about the objects called `name` whose message has `words` in it.
    fn wait_for_event(&self, name: &str, reason: &str, words: &str);
    fn wait_for_none(&self, what: &str);
}

impl Drive for Cluster {
    #[track_caller]
    fn put(&self, manifests: &[Manifest]) {
        self.apply(&manifests.iter().map(|manifest| manifest.0.to_string()).collect::<String>());
    }

    #[track_caller]
    fn wait_for_each(&self, what: &str, template: &str, expected: &[&str]) {
        let mut expected = expected.to_vec();
        expected.sort_unstable();
        let script =
            format!(r#"kubectl get {what} -o jsonpath='{{range .items[*]}}{template}{{"\n"}}{{end}}' | LC_ALL=C sort"#);
        self.wait_until(&script, |lines| lines.lines().map(str::trim).eq(expected.iter().copied()));
    }

    #[track_caller]
    fn wait_for_event(&self, name: &str, reason: &str, words: &str) {
        let selector = format!("involvedObject.name={name},reason={reason}");
        let script = format!("kubectl get events -A --field-selector {selector} -o jsonpath='{{..message}}'");
        self.wait_until(&script, |messages| messages.contains(words));
    }

    #[track_caller]
    fn wait_for_none(&self, what: &str) {
        self.wait_for(&format!("kubectl get {what} --ignore-not-found -o name"), "");
    }
}

pub const NAME: &str = "{.metadata.name}";
pub const IMAGE: &str = "{.spec.containers[0].image}";

pub fn reason_of(condition: &str) -> String {
    format!(r#"{{.status.conditions[?(@.type=="{condition}")].reason}}"#)
}
