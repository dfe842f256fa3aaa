//! Starts many one-container pods with one `kubectl`, and reads what became of them.

use coracle_testkit::{Cluster, eventually};
use serde_json::{Value, json};

pub const BUSYBOX: &str = "localhost:5000/busybox:1";

pub struct Pod(Value);

impl Pod {
    /// Runs the image's own command once.
    pub fn of(name: &str, image: &str) -> Self {
        let container = json!({"name": "app", "image": image, "imagePullPolicy": "IfNotPresent"});
        let spec = json!({"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "containers": [container]});
        Self(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}))
    }

    pub fn busybox(name: &str, script: &str) -> Self {
        Self::of(name, BUSYBOX).script(script)
    }

    /// Errors go to standard output too, so that the order of lines is certain.
    pub fn script(self, script: &str) -> Self {
        self.container("command", json!(["sh", "-c", format!("exec 2>&1; {}", script.replace('$', "$$"))]))
    }

    pub fn container(mut self, field: &str, value: Value) -> Self {
        self.0["spec"]["containers"][0][field] = value;
        self
    }

    pub fn security(self, context: Value) -> Self {
        self.container("securityContext", context)
    }

    pub fn spec(mut self, field: &str, value: Value) -> Self {
        self.0["spec"][field] = value;
        self
    }

    fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().expect("a name")
    }
}

pub fn create<'a>(cluster: &Cluster, pods: impl IntoIterator<Item = &'a Pod>) {
    let documents: Vec<_> = pods.into_iter().map(|pod| pod.0.to_string()).collect();
    cluster.run_with_input("kubectl create --validate=false -f -", &documents.join("\n")).succeeded();
}

/// Waits until each pod has ended, and compares its log.
#[track_caller]
pub fn expect_logs(cluster: &Cluster, cases: &[(Pod, &str)]) {
    create(cluster, cases.iter().map(|(pod, _)| pod));
    wait_for_each(cluster, "pods", cases, |pod, _, object| {
        object["metadata"]["name"] == pod.name()
            && object["status"]["containerStatuses"][0]["state"]["terminated"].is_object()
    });
    for (pod, expected) in cases {
        assert_eq!(cluster.kubectl(&format!("logs {}", pod.name())), *expected, "the log of {}", pod.name());
    }
}

/// Waits until each pod has a warning that holds the text.
#[track_caller]
pub fn expect_warnings(cluster: &Cluster, cases: &[(Pod, &str)]) {
    create(cluster, cases.iter().map(|(pod, _)| pod));
    wait_for_each(cluster, "events", cases, |pod, text, event| {
        let says = event["message"].as_str().is_some_and(|message| message.contains(text));
        event["involvedObject"]["name"] == pod.name() && event["type"] == "Warning" && says
    });
}

#[track_caller]
fn wait_for_each(cluster: &Cluster, kind: &str, cases: &[(Pod, &str)], shows: fn(&Pod, &str, &Value) -> bool) {
    eventually(kind, || {
        let list = cluster.get(kind);
        let items = list["items"].as_array().expect("a list");
        let missing = cases.iter().find(|(pod, text)| !items.iter().any(|item| shows(pod, text, item)));
        missing.map_or(Ok(()), |(pod, text)| Err(format!("{} has not got to {text:?}", pod.name())))
    });
}
