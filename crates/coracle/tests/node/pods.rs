//! Short ways to make pods and to ask about them.

use coracle_testkit::{Cluster, Host, Registry};
use serde_json::{Value, json};

pub const BUSYBOX: &str = "localhost:5000/busybox:1";
/// Stays up, and ends cleanly on SIGTERM.
pub const IDLE: &str = "trap 'exit 0' TERM; sleep 9999 & wait";
pub const STATE: &str = ".status.containerStatuses[0].state";

pub struct Pods {
    pub cluster: Cluster,
    _registry: Registry,
}

impl std::ops::Deref for Pods {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

pub fn merged(mut value: Value, more: Value) -> Value {
    for (key, field) in more.as_object().expect("an object") {
        value[key] = field.clone();
    }
    value
}

pub fn container(name: &str, script: &str, more: Value) -> Value {
    merged(json!({"name": name, "image": BUSYBOX, "command": ["sh", "-c", script]}), more)
}

/// A pod with one container, `app`, that runs `script`.
pub fn pod(name: &str, script: &str, container_fields: Value, spec_fields: Value) -> Value {
    let spec = json!({"containers": [container("app", script, container_fields)], "terminationGracePeriodSeconds": 60});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": merged(spec, spec_fields)})
}

/// Like [`pod`], but it runs once.
pub fn task(name: &str, script: &str, container_fields: Value, spec_fields: Value) -> Value {
    pod(name, script, container_fields, merged(json!({"restartPolicy": "Never"}), spec_fields))
}

pub fn create(cluster: &Cluster, objects: &[Value]) {
    let documents: String = objects.iter().map(|object| format!("{object}\n")).collect();
    cluster.run_with_input("kubectl create -f -", &documents).succeeded();
}

impl Pods {
    pub fn start(flags: &[&str]) -> Self {
        Self::start_on(Host::sealed(), flags)
    }

    pub fn start_on(host: Host, flags: &[&str]) -> Self {
        let registry = Registry::start(&host);
        Self { cluster: Cluster::start_on(host, flags), _registry: registry }
    }

    /// Waits until the field at a JSONPath of the pod is `expected`.
    #[track_caller]
    pub fn expect(&self, pod: &str, path: &str, expected: &str) {
        self.wait_for_field(&format!("pod {pod}"), &format!("{{{path}}}"), expected);
    }

    #[track_caller]
    pub fn expect_within(&self, pod: &str, path: &str, part: &str) {
        self.wait_until(&format!("kubectl get pod {pod} -o jsonpath='{{{path}}}'"), |field| field.contains(part));
    }

    #[track_caller]
    pub fn expect_ready(&self, pod: &str, status: &str) {
        self.expect(pod, r#".status.conditions[?(@.type=="Ready")].status"#, status);
    }

    #[track_caller]
    pub fn expect_waiting(&self, pod: &str, reason: &str) {
        self.expect(pod, &format!("{STATE}.waiting.reason"), reason);
    }

    #[track_caller]
    pub fn expect_ended_by(&self, pod: &str, cause: &str) {
        self.expect_within(pod, r".metadata.annotations.coracle\.local/endings", &format!(r#""by":"{cause}""#));
    }

    /// Waits for an Event whose `Reason: message` begins with `start`.
    #[track_caller]
    pub fn expect_event(&self, name: &str, start: &str) {
        self.wait_until(&events_of(name), |events| events.lines().any(|event| event.starts_with(start)));
    }

    /// The log of a pod that is to succeed.
    #[track_caller]
    pub fn output(&self, pod: &str) -> String {
        let phase = format!("kubectl get pod {pod} -o jsonpath={{.status.phase}}");
        let phase = self.wait_until(&phase, |phase| matches!(phase, "Succeeded" | "Failed"));
        let log = self.kubectl(&format!("logs {pod} -c app"));
        assert_eq!(phase, "Succeeded", "{log}");
        log
    }
}

pub fn events_of(name: &str) -> String {
    let lines = r#"{range .items[*]}{.reason}: {.message}{"\n"}{end}"#;
    format!("kubectl get events --field-selector involvedObject.name={name} -o jsonpath='{lines}'")
}
